"""Fitting and serving on other families of model, and under a LoRA."""

import json
import shlex

import numpy as np
import peft
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

from credence.adapter.format import load_adapter
from credence.engines.http_client import HttpClient
from credence.engines.selection import open_embedded
from credence.engines.vllm.engine import VllmEngine, lora_flags
from credence.engines.vllm.launcher import launched_vllm
from credence.errors import CredenceError, RequestError
from credence.training.lora.packing import packs
from credence.training.lora.tuner import Tuner
from credence.training.output_embedding import load_output_embedding
from credence.training.states import RecoveredStates
from support import ROOT, command, serve, user
from tiny_models import FAMILIES, tiny_model, write_log

CHAT = {"messages": user("What is in box 7000?"), "temperature": 0, "max_tokens": 2}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {family: tiny_model(family, tmp_path_factory.mktemp(family)) for family in FAMILIES}


async def fitted(folder, *options):
    log = write_log(folder.with_suffix(".jsonl"), 240)
    run_file = folder.with_suffix(".sqlite")
    await command(
        "fit", "--data", log, "--out", folder, "--out-of-scope", 0, "--run-file", run_file, *options
    )
    return load_adapter(folder)


@pytest.fixture(scope="module")
async def lora_adapter(models, tmp_path_factory):
    return await fitted(
        tmp_path_factory.mktemp("lora") / "a", "--model", models["llama"], "--lora", "--lora-epochs", 3
    )


async def choice_of(engine, adapters, request):
    async with serve(engine, adapters) as server, HttpClient(server.url) as client:
        return (await client.call("chat/completions", request))["choices"][0]


@pytest.mark.parametrize("family", FAMILIES)
async def test_reads_states_and_packs_match_transformers(models, family):
    name, token_ids, rows = models[family], list(range(300, 340)), list(range(500, 628))
    with torch.no_grad():
        reference = AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")
        expected = reference(torch.tensor([token_ids])).logits[0].log_softmax(-1).numpy()
    embedding = load_output_embedding(name)
    with open_embedded(name) as engine:
        assert await engine.read(name, token_ids, rows) == pytest.approx(expected[-1, rows], abs=1e-3)
        supplied = (await engine.replay(name, token_ids, 37)).logprobs
        assert supplied == pytest.approx(expected[[36, 37, 38], token_ids[37:]], abs=1e-3)
        recovered = await RecoveredStates(engine, name, embedding).state(token_ids)
    packed = Tuner(name).states([[*token_ids[:9], 5, 6], token_ids], "aa")[1]
    for state in (recovered, packed):
        assert np.std(embedding.logits(state, rows) - expected[-1, rows]) < 0.02


@pytest.mark.parametrize(("family", "states"), [("qwen3", "local"), ("gemma2", "http")])
async def test_a_fit_on_logged_answers_is_served(models, tmp_path, capsys, family, states):
    adapter = await fitted(tmp_path / "a", "--model", models[family], "--states", states)
    assert adapter.held_out["all"]["auroc"] > 0.7
    with open_embedded(models[family]) as engine:
        confidence = (await choice_of(engine, [adapter], CHAT))["confidence"]
    assert confidence["adapter"] == adapter.id
    assert confidence["reason"] in ("truncated", "no_answer")  # random weights may loop
    capsys.readouterr()
    options = [
        "--model",
        models[family],
        "--adapter",
        tmp_path / "a",
        "--run-file",
        tmp_path / "eval",
        "--json",
    ]
    await command("eval", "--data", write_log(tmp_path / "test.jsonl", 100, 500), *options)
    [result] = json.loads(capsys.readouterr().out)["results"]
    assert (result["answers"], result["uncalibrated"]) == (100, 0)
    assert result["auroc"] > 0.7


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_a_quantised_output_embedding_is_scaled_back(tmp_path, dtype):
    tensors = {"lm_head.weight": torch.eye(2).to(dtype), "lm_head.weight_scale": torch.tensor([[2.0], [3.0]])}
    save_file(tensors | {"model.embed_tokens.weight": torch.ones(2, 2)}, tmp_path / "model.safetensors")
    assert load_output_embedding(str(tmp_path)).rows.tolist() == [[2, 0], [0, 3]]


def test_a_packed_output_embedding_is_not_mistaken_for_a_tied_one(tmp_path):
    tensors = {
        "lm_head.qweight": torch.ones(2, 2, dtype=torch.int32),
        "model.embed_tokens.weight": torch.eye(2),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(CredenceError, match="unquantised original"):
        load_output_embedding(str(tmp_path))


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=8))
def test_a_packed_token_sees_its_own_prefix_and_nothing_else(sequences):
    [pack] = packs(sequences, [""] * len(sequences))
    seen = pack.visible()
    for index, sequence in enumerate(sequences):
        assert [pack.tokens[node] for node in np.flatnonzero(seen[pack.paths[index][-1]])] == sequence


async def test_a_lora_changes_the_read_and_not_the_answer(models, lora_adapter):
    name, lora = models["llama"], lora_adapter.lora
    assert lora_adapter.held_out["all"]["auroc"] > 0.7
    with open_embedded(name) as engine:
        plain = await choice_of(engine, [], CHAT)
        scored = await choice_of(engine, [lora_adapter], CHAT | {"cache_salt": "anew"})
        under, base = [await engine.read(model, [5, 6, 7], [8, 9]) for model in (lora.name, name)]
        assert scored["message"] == plain["message"]
        assert under != pytest.approx(base, abs=1e-3)
        with pytest.raises(RequestError, match="--lora-task stated"):
            await choice_of(engine, [lora_adapter], CHAT | {"confidence": {"method": "stated"}})


async def test_a_lora_that_the_engine_ignores_is_refused(models, lora_adapter, monkeypatch):
    monkeypatch.setattr("credence.engines.embedded.lora.Loras.select", lambda *_: None)
    with (
        open_embedded(models["llama"]) as engine,
        pytest.raises(CredenceError, match="does not apply the LoRA"),
    ):
        await choice_of(engine, [lora_adapter], CHAT)


@pytest.mark.vllm
async def test_one_vllm_serves_our_lora_and_a_users_each_with_its_adapter(models, lora_adapter, tmp_path):
    name, tuned = models["llama"], tmp_path / "tuned"
    config = peft.LoraConfig(target_modules=["v_proj", "down_proj"], init_lora_weights=False, lora_alpha=32)
    peft.get_peft_model(AutoModelForCausalLM.from_pretrained(name), config).save_pretrained(tuned)
    flags = lora_flags([tuned, lora_adapter.folder / lora_adapter.lora.name])
    script = shlex.quote(str(ROOT / "benchmarks/vllm-cpu.sh"))
    async with launched_vllm(f"{script} {{model}} --dtype bfloat16 {flags}", name) as client:
        engine, url = (
            VllmEngine(client),
            ["--engine-url", client.base_url, f"--engine-api-key={client.api_key}"],
        )
        own = await fitted(tmp_path / "own", "--model", "tuned", *url)
        async with serve(engine, [lora_adapter, own]) as server, HttpClient(server.url) as api:
            cards = {card["id"]: card["adapter"] for card in (await api.call("models"))["data"]}
            assert cards == {name: lora_adapter.id, "tuned": own.id}
            for model in cards:
                [choice] = (await api.call("chat/completions", CHAT | {"model": model}))["choices"]
                [unscored] = (await client.call("chat/completions", CHAT | {"model": model}))["choices"]
                assert choice["message"]["content"] == unscored["message"]["content"]
                assert (choice["confidence"]["adapter"], choice["confidence"]["reason"]) == (
                    cards[model],
                    "truncated",
                )
        with pytest.raises(CredenceError, match="canaries"):
            await choice_of(engine, [own.model_copy(update={"base_model": name})], CHAT)
    assert own.held_out["all"]["auroc"] > 0.7

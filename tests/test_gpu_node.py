"""What a node needs to work at its first start: its model's recipe, and no wait for a fit."""

import asyncio
import json
import logging
import os
from pathlib import Path
from unittest.mock import AsyncMock

import numpy as np
import pytest

from credence.adapter.format import load_adapter, save_adapter
from credence.answers.embedder import Embedder
from credence.answers.judge import Grader
from credence.data.collector import Collector
from credence.data.source import Source
from credence.engines import pool
from credence.engines.http_client import HttpClient
from credence.engines.pool import Pool
from credence.errors import CredenceError, EngineError, RequestError
from credence.server import replica
from credence.server.lifecycle import running_server
from credence.settings import EngineSettings, ServerSettings
from credence.shipped import RECIPES, usual_recipe
from credence.training import collection
from credence.training.collection import DatasetBuilder
from credence.training.plan import plan_requests
from credence.training.recipe import Continuations, OutOfScope, Recipe, load_recipe
from credence.training.rollouts import RolloutCollector
from fake_vllm import running_fake
from support import CREDENCE, ROOT, command, eventually, run, serve_command, user

LARGE = ["qwen3-8b", "llama-3.1-8b", "gpt-oss-20b", "gemma-3-12b", "smollm3-3b"]


class LastTokens:
    name = "test"

    async def state(self, token_ids):
        return np.float32(token_ids[-2:])


def sums(count):
    source = Source(data="generated:arithmetic", questions=count, samples=0, prefixes=False)
    return plan_requests(Recipe(sources=[source], out_of_scope=OutOfScope(requests=0)), RECIPES)


@pytest.mark.parametrize("name", LARGE)
def test_a_large_model_is_fitted_by_its_own_recipe_on_the_default_sources(name):
    recipe, default = load_recipe(RECIPES / f"{name}.toml"), load_recipe(RECIPES / "default.toml")
    assert usual_recipe(recipe.model.lower()).stem == recipe.name == name
    assert [source.name for source in recipe.sources] == [source.name for source in default.sources]


def test_a_model_that_thinks_has_room_to_do_so_in_every_source():
    assert {source.max_tokens for source in load_recipe(RECIPES / "qwen3-8b.toml").all_sources} == {4096}


@pytest.mark.parametrize("model", [None, "org/unknown", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_any_other_model_is_fitted_by_the_default_recipe(model):
    assert usual_recipe(model).name == "default.toml"


async def test_vllms_options_are_the_common_ones_and_the_recipes(tmp_path):
    found = {}
    for model in ("org/unknown", "Qwen/Qwen3-8B"):
        await command("vllm-config", "--model", model, "--out", tmp_path / "vllm.yaml")
        found[model] = json.loads((tmp_path / "vllm.yaml").read_text())
    assert found["org/unknown"] == {"max-model-len": "auto", "scheduling-policy": "priority"}
    assert found["Qwen/Qwen3-8B"].items() > (found["org/unknown"] | {"reasoning-parser": "qwen3"}).items()


@pytest.mark.vllm
async def test_vllms_own_parser_takes_every_recipes_options_and_lets_a_flag_override_them(tmp_path):
    files = [tmp_path / f"{name}.yaml" for name in [*LARGE, "granite-4.0-350m"]]
    for file in files:
        await command(
            "vllm-config", "--model", load_recipe(RECIPES / f"{file.stem}.toml").model, "--out", file
        )
    status, output, errors = await run(
        ROOT / ".venv-vllm/bin/python", ROOT / "tests/parse_as_vllm.py", *files
    )
    assert status == 0, errors
    lengths, policies, parsers, retentions = zip(*json.loads(output.splitlines()[-1]), strict=True)
    assert (set(lengths), set(policies)) == ({-1}, {"fcfs"})
    assert parsers == ("hermes", "llama3_json", "openai", None, "hermes", "hermes")
    assert retentions[2:4] == (None, None)


async def test_a_server_answers_before_its_adapter_is_there_and_then_takes_it(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(replica, "POLL_SECONDS", 0.02)
    given = {"engine": EngineSettings(urls=(fake.url,)), "adapters": (tmp_path / "later",), "port": 0}
    with pytest.raises(CredenceError, match="Cannot read the adapter"):
        await running_server(ServerSettings(**given)).__aenter__()
    settings = ServerSettings(**given, wait_for_adapter=True)
    async with running_server(settings) as server, HttpClient(server.url) as client:

        async def confidence():
            reply = await client.call("chat/completions", {"messages": user("Where?")})
            return reply["choices"][0]["confidence"]

        async def is_calibrated():
            return (await confidence())["calibrated"]

        assert (await confidence())["reason"] == "no_adapter"
        save_adapter(await fake.scripted_adapter(), tmp_path / "later")
        assert await eventually(is_calibrated, 5)


async def test_an_adapter_comes_from_the_hubs_cache_also_by_a_variable(fake, tmp_path):
    commit = "a" * 40
    adapter = await fake.scripted_adapter()
    save_adapter(adapter, tmp_path / "models--org--ours/snapshots" / commit)
    variables = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "CREDENCE_ENGINE_URL": fake.url}
    variables["CREDENCE_ADAPTER"] = f"hf://org/ours@{commit}"
    async with (
        serve_command(CREDENCE, "serve", env=os.environ | variables) as (_, url),
        HttpClient(url) as client,
    ):
        assert (await client.call("models"))["data"][0]["adapter"] == adapter.id


def test_a_hub_name_that_is_none_says_so():
    with pytest.raises(CredenceError, match="Cannot download the adapter hf://a/b/c"):
        load_adapter(Path("hf://a/b/c"))


async def test_a_pool_shares_work_evenly_and_moves_it_from_a_replica_that_fails():
    done = []

    async def work(name):
        await asyncio.sleep(0)
        if name == "dead":
            raise EngineError("It died.")
        done.append(name)

    replicas = Pool(["a", "dead", "b"])
    await asyncio.gather(*(replicas.run(work) for _ in range(30)))
    assert len(done) == 30
    assert min(done.count("a"), done.count("b")) >= 10


@pytest.mark.parametrize(("error", "tries"), [(EngineError, pool.ATTEMPTS), (RequestError, 1)])
async def test_a_pool_gives_up_in_the_end_and_at_once_on_a_bad_request(error, tries):
    calls = []

    async def work(name):
        calls.append(name)
        raise error("No.")

    with pytest.raises(error):
        await Pool(["only"]).run(work)
    assert len(calls) == tries


async def test_a_fit_outlasts_an_engines_failures(fake, store):
    statuses = [500, None, 503, 500]
    fake.refusal = lambda path: statuses.pop() if statuses and "chat" in path else None
    [model] = await fake.engine.models()
    rollouts = await RolloutCollector(Collector(fake.engine, model, store), LastTokens()).collect(sums(4), 1)
    assert (len(rollouts), statuses) == (4, [])


async def test_a_fit_uses_every_replica_with_the_same_weights(fake, store, monkeypatch, caplog):
    monkeypatch.setattr(collection, "check_states", AsyncMock())
    [model] = await fake.engine.models()
    builder = DatasetBuilder(fake.engine, model, None, LastTokens(), Grader(), store, Embedder(), 2)
    async with running_fake() as same, running_fake() as other:
        other.weights = 1
        with caplog.at_level(logging.INFO):
            dataset = await builder.build(
                sums(20), Continuations(token_budget=0), [same.engine, other.engine]
            )
    asked = [
        sum("seed" not in c and c.get("max_tokens") == 256 for c in each.chats)
        for each in (fake, same, other)
    ]
    assert len(dataset.drawn) == sum(asked) == 20
    assert min(asked[:2]) >= 5
    assert asked[2] == 0
    assert "20 answers to 20 questions, from 2 of 3 replicas" in caplog.text

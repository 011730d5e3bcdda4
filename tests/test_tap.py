"""The tap: when the gateway uses it, what it falls back on, and that fitting and serving agree."""

import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from transformers import AutoModelForCausalLM

from credence.adapter.feature_names import TAP_FEATURES
from credence.adapter.tap_head import pool_weights
from credence.engines.base import Tap
from credence.engines.http_client import HttpClient
from credence.errors import RequestError
from credence.evaluation.metrics import auroc
from credence.scoring.features import span_features
from credence.scoring.generation import generations_in
from credence.scoring.matching import verified_scorers
from credence.training import tap_training
from credence.training.tap_training import TapSettings, train_tap_head
from fake_vllm import LAYER
from support import MODEL, chunks_of, scraped, scripted_api, serve, user
from test_sampling_api import EARLY, PARTS, SCA, VOTE

ASK = {"messages": user("How many?")}


async def confidence_of(api, request=ASK, route="chat/completions"):
    reply = await api.call(route, request)
    return reply.get("choices", [reply])[0]["confidence"]


@pytest.fixture
async def api(fake):
    fake.taps, fake.text = True, '{"a": 1,\n\n"b": 2}'
    fake.belief = lambda text: {"1": 0.9, "2": 0.2}.get(text[-1], 0.6)
    async with scripted_api(fake, PARTS) as client:
        yield client


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        ("chat/completions", {"response_format": {"type": "json_object"}, "confidence": {"fields": True}}),
        ("chat/completions", {"confidence": {"segments": "sentence", "stop_below": 0.7}}),
        ("chat/completions", {"confidence": {"lookahead": {}}}),
        *((route, {"max_samples": 2}) for route in (VOTE, EARLY, SCA)),
        ("confidence/score", {}),
        (
            "confidence/score",
            {"messages": [*ASK["messages"], {"role": "assistant", "content": "One.\n\nTwo."}]},
        ),
    ],
)
async def test_everything_that_scores_needs_no_read_and_no_logprobs(api, fake, route, fields):
    before = await scraped(api.base_url)
    confidence = await confidence_of(api, ASK | fields, route)
    assert (confidence["signal"], fake.reads) == ("tap", [])
    assert confidence.get("fields", {"/a": 0.9, "/b": 0.2}) == {"/a": 0.9, "/b": 0.2}
    assert not any("logprobs" in chat for chat in fake.chats)
    assert (await scraped(api.base_url))("signals_total", signal="tap") == before(
        "signals_total", signal="tap"
    ) + 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"taps": False}, "Install `credence-tap`"),
        ({"tap_state": {"protocol": 1, "active": False, "reason": "It is vLLM 9."}}, "It is vLLM 9"),
        ({"tap_state": {"protocol": 2}}, "another release"),
        ({"tap_state": {"protocol": 1, "active": True, "layers": [3]}}, f'"layers": [3, {LAYER}]'),
        ({"spoil_state": lambda state: [state[0] + 2, 1]}, "fail the adapter's canaries"),
        ({"spoil_state": lambda state: [math.nan, 1]}, "fail the adapter's canaries"),
    ],
)
async def test_a_missing_or_wrong_tap_leaves_the_read_and_the_log_says_so_once(fake, caplog, change, cause):
    fake.taps = True
    adapter = await fake.scripted_adapter()
    vars(fake).update(change)
    async with serve(fake.engine, [adapter]) as server, HttpClient(server.url) as api:
        confidence = await confidence_of(api)
        await verified_scorers(fake.engine, None, [adapter], again=True)
    assert (confidence["signal"], confidence["calibrated"]) == ("read", True)
    assert (caplog.text.count(cause), caplog.text.count("one more request")) == (1, 1)


@pytest.mark.parametrize("stream", [False, True])
async def test_no_request_fails_when_vllm_forgets_the_projection_or_the_plugin_turns_off(api, fake, stream):
    async def ask():
        return (
            (await chunks_of(api, ASK))[-1]["choices"][0]["confidence"]
            if stream
            else await confidence_of(api)
        )

    fake.projections.clear()
    again = await ask()
    fake.tap_state["active"] = False
    assert [(c["signal"], c["score"]) for c in (again, await ask())] == [("tap", 0.6), ("read", 0.6)]


async def test_rows_that_are_lost_leave_the_text_and_no_score(api, fake):
    fake.spoil_chunk = lambda chunk: chunk | {"tap": [{"index": 0, "error": "rows are missing"}]}
    [choice] = (await api.call("chat/completions", ASK))["choices"]
    assert (choice["message"]["content"], choice["confidence"]["reason"]) == (fake.text, "read_failed")


@pytest.mark.parametrize("scored", [True, False])
async def test_no_client_reaches_the_plugin_or_sees_a_row(api, fake, scored):
    request = ASK | {"confidence": scored, "logprobs": True, "return_token_ids": True}
    for name in ("vllm_xargs", "kv_transfer_params"):
        with pytest.raises(RequestError, match=name):
            await api.call("chat/completions", request | {name: {"credence_tap": f"raw:{LAYER}"}})
    for route in ("tap", "tap/projections"):
        with pytest.raises(RequestError, match="Not Found"):
            await api.call(route, {})
    fake.spoil_chunk = lambda chunk: chunk | {"new_field": "rows"}
    assert "rows" not in json.dumps(
        [await api.call("chat/completions", request), await chunks_of(api, request)]
    )


@given(st.lists(st.floats(0, 20), max_size=9))
def test_each_pool_is_a_mean_of_states(surprisal):
    weights = pool_weights(["before", "last", "mean", "surprising"], np.array(surprisal))
    assert weights.sum(axis=0) == pytest.approx([1] * 4, abs=1e-5)
    assert (weights[0, 0], weights[-1, 1], weights[0, 2:].any()) == (1, 1, not surprisal)


def test_attention_finds_the_one_token_that_tells_and_is_served_as_it_was_trained(monkeypatch):
    """One marked token says whether a span is right. The others say as much, at random."""
    rng = np.random.default_rng(0)
    right, spans = rng.random(1500) < 0.4, []
    for label in right:
        count = rng.integers(8, 16)
        states, surprisal = rng.normal(size=(count + 1, 8)) + 3, rng.exponential(size=count)
        states[rng.integers(1, count + 1), :2] = 9, 3 + (2 * label - 1) * 1.5
        spans.append(
            (states.astype(np.float16), surprisal, span_features("answer", surprisal, 0, len(surprisal)))
        )
    models, head_of = [], tap_training._Ensemble.head
    monkeypatch.setattr(
        tap_training._Ensemble, "head", lambda self, names: models.append(self) or head_of(self, names)
    )

    def served(settings):
        head = train_tap_head(
            spans.__getitem__, 1.0 * right[:1000], np.arange(1000), TAP_FEATURES["answer"], settings
        )
        weight, bias = head.projection
        return np.array([head.logit(states @ weight.T + bias, *rest) for states, *rest in spans[1000:]])

    plain, attended = served(TapSettings(attention_pools=0)), served(TapSettings(penalty=1))
    assert auroc(right[1000:], attended) > auroc(right[1000:], plain) + 0.15
    batch = tap_training._Spans(spans.__getitem__, TapSettings().pools).batch(range(1000, 1500))
    assert expit(attended) == pytest.approx(models[-1](batch).mean(1).sigmoid().detach().numpy(), abs=1e-3)


async def test_a_real_engines_rows_are_transformers_states_generated_or_replayed(engine):
    layer = await engine.open_tap(MODEL, None)
    request = {"model": MODEL, "messages": user("Name a fruit."), "temperature": 0, "max_tokens": 6}
    [answer] = generations_in(await engine.complete(request | {"return_token_ids": True}, Tap(layer)))
    model, seen = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"), []
    for norm in (model.model.layers[layer].input_layernorm, model.model.norm):
        norm.register_forward_hook(
            lambda *arguments: seen.append(arguments[2][0, len(answer.prompt_ids) - 1 :])
        )
    with torch.no_grad():
        logprobs = (
            model(torch.tensor([answer.all_ids])).logits[0, len(answer.prompt_ids) - 1 : -1].log_softmax(-1)
        )
    expected = torch.cat(seen, dim=1).numpy()
    assert answer.rows == pytest.approx(expected[: len(answer.rows)], abs=0.02)
    assert answer.logprobs == pytest.approx(
        logprobs[range(len(logprobs)), answer.token_ids].tolist(), abs=2e-3
    )
    weight = np.random.default_rng(0).normal(size=(3, model.config.hidden_size)).astype("<f4")
    delta = await engine.replay(
        MODEL, answer.all_ids, len(answer.prompt_ids), tap=Tap(layer, weight, np.ones(3, "<f4"))
    )
    projected = expected[:, : weight.shape[1]] @ weight.T + 1
    assert np.frombuffer(delta.rows, "<f4") == pytest.approx(projected.ravel(), abs=0.02)

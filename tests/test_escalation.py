"""`escalate_below`, with a larger model on vLLM and on any other server."""

import json
from contextlib import asynccontextmanager

import numpy as np
import pytest

from credence.adapter.format import save_adapter
from credence.errors import CredenceError, EngineError, RequestError
from credence.evaluation.escalation import escalation_curve
from credence.settings import EngineSettings
from support import chunks_of, command, response_events, scraped, scripted_api, text_of, user


def asking(below, **options):
    return {"messages": user("Where?"), "confidence": {"escalate_below": below} | options}


@asynccontextmanager
async def escalating(fake, larger, scored=True):
    larger.belief = lambda text: 0.8
    adapters = [await larger.scripted_adapter()] if scored else []
    larger.keys.clear()
    settings = EngineSettings(larger.name, urls=(larger.url,), api_key="its-own")
    async with scripted_api(fake, escalation=settings, larger_adapters=adapters) as client:
        yield client


async def test_only_a_doubtful_answer_is_replaced_and_nothing_of_it_is_shown(either_signal, larger):
    async with escalating(either_signal, larger) as client:
        before = await scraped(client.base_url)
        kept = await client.call("chat/completions", asking(0.4))
        assert not larger.chats
        whole = await client.call("chat/completions", asking(0.6))
        chunks = await chunks_of(client, asking(0.6))
        events = await response_events(
            client.base_url, {"input": "Where?", "confidence": {"escalate_below": 0.6}}
        )
        after = await scraped(client.base_url)
    assert (kept["model"], kept["choices"][0]["confidence"]["escalated"]) == ("fake", False)
    assert whole["choices"][0]["message"]["content"] == text_of(chunks) == larger.text
    assert len(chunks) > len(larger.text)  # the larger model's text is not held back
    assert {reply["model"] for reply in (whole, *chunks, events[-1]["response"])} == {"larger"}
    for scored in (whole["choices"][0], chunks[-1]["choices"][0], events[-1]["response"]):
        assert scored["confidence"].items() >= {"escalated": True, "calibrated": True, "score": 0.8}.items()
    assert "Paris" not in json.dumps([whole, chunks, events])
    assert whole["usage"]["completion_tokens"] == len(either_signal.text) + len(larger.text) + 2
    assert whole["usage"]["escalation"]["completion_tokens"] == len(larger.text) + 1
    for name, labels, gain in (
        ("escalations_total", {"outcome": "answered"}, 3),
        ("answers_total", {"model": "fake"}, 4),
        ("tokens_total", {"model": "larger", "kind": "answer"}, 3 * (len(larger.text) + 1)),
    ):
        assert after(name, **labels) - before(name, **labels) == gain
    assert larger.keys == {"Bearer its-own"}
    assert "Bearer its-own" not in either_signal.keys


async def test_a_hopeless_first_answer_is_cut(fake, larger):
    fake.taps, fake.text, fake.pause = True, "No.\n\n" + "And on. " * 100, 0.002
    fake.belief = lambda text: 0.05
    async with escalating(fake, larger) as client:
        reply = await client.call("chat/completions", asking(0.6))
    assert reply["choices"][0]["confidence"]["escalated"]
    assert fake.tokens_sent < 200


async def test_another_server_gets_standard_fields_alone_and_its_answer_is_uncalibrated(fake, larger):
    larger.is_vllm = False
    async with escalating(fake, larger, scored=False) as client:
        chunks = await chunks_of(
            client, asking(0.6) | {"top_k": 5, "tool_choice": "none", "logit_bias": {"7": 1}}
        )
        sent = set(larger.chats[0])
        with pytest.raises(RequestError, match="would withhold them all"):
            await client.call("chat/completions", asking(0.6, abstain_below=0.3))
        assert len(larger.chats) == 1
        with pytest.raises(RequestError, match="cannot take `documents`"):
            await client.call("chat/completions", asking(0.6) | {"documents": [{"text": "Lyon."}]})
    assert sent == {"model", "messages", "tool_choice", "stream", "stream_options"}
    assert text_of(chunks) == larger.text
    expected = {"escalated": True, "calibrated": False, "score": None, "reason": "no_adapter"}
    assert chunks[-1]["choices"][0]["confidence"].items() >= expected.items()


@pytest.mark.parametrize("is_vllm", [True, False])
async def test_where_the_larger_model_fails_the_client_gets_an_error_and_the_first_goes_on(
    fake, larger, is_vllm
):
    larger.is_vllm = is_vllm
    async with escalating(fake, larger, scored=is_vllm) as client:
        larger.refusal = lambda path: 500
        for ask in (lambda r: client.call("chat/completions", r), lambda r: chunks_of(client, r)):
            with pytest.raises(EngineError, match="too doubtful") as failure:
                await ask(asking(0.6))
            assert "Paris" not in str(failure.value)
        assert len(fake.chats) == 2
        assert await client.call("chat/completions", asking(0.4))


async def test_a_vllm_that_fails_its_checks_still_answers_without_a_score(fake, larger):
    larger.refusal = lambda path: 404 if path == "/tokenize" else None
    async with escalating(fake, larger, scored=False) as client:
        [choice] = (await client.call("chat/completions", asking(0.6)))["choices"]
    assert (choice["message"]["content"], choice["confidence"]["score"]) == (larger.text, None)


async def test_what_escalation_cannot_go_with_is_refused_before_any_answer(fake, larger):
    async with scripted_api(fake) as client:
        with pytest.raises(RequestError, match="--escalate-to"):
            await client.call("chat/completions", asking(0.1))
    async with escalating(fake, larger) as client:
        for route, request, cause in (
            ("chat/completions", asking(0.6) | {"n": 2}, "one model"),
            ("chat/completions", asking(0.6, max_error=0.1), "escalated"),
            ("tts/early-stop", asking(0.6), "chat route"),
        ):
            with pytest.raises(RequestError, match=cause):
                await client.call(route, request)
    assert not fake.chats
    larger.refusal = lambda path: 401
    with pytest.raises(CredenceError, match="--escalate-api-key"):
        await escalating(fake, larger, scored=False).__aenter__()


def test_the_curve_is_what_each_threshold_would_do():
    rng = np.random.default_rng(0)
    scores, own, larger = rng.integers(10, size=99) / 10, rng.random(99) < 0.4, rng.random(99) < 0.7
    for threshold, share, accuracy in zip(*escalation_curve(scores, own, larger), strict=True):
        assert share == pytest.approx((scores < threshold).mean())
        assert accuracy == pytest.approx(np.where(scores < threshold, larger, own).mean())


async def test_eval_names_the_threshold_for_an_accuracy_and_compares_two_adapters(
    fake, larger, tmp_path, capsys
):
    fake.text, larger.text = "7", "8"
    fake.belief = lambda text: 0.9 if "seven" in text else 0.3
    rows = [
        {"question": f"{word} {n}?", "answer": a}
        for word, a in (("seven", 7), ("eight", 8))
        for n in range(6)
    ]
    (tmp_path / "q.json").write_text(json.dumps(rows))
    save_adapter(adapter := await fake.scripted_adapter(), tmp_path / "new")
    adapter.readouts["answer"].calibrator.slope = 0
    save_adapter(adapter, tmp_path / "old")
    await command(
        *("eval", "--data", tmp_path / "q.json", "--engine-url", fake.url, "--run-file", tmp_path / "run"),
        *("--adapter", tmp_path / "new", "--against", tmp_path / "old", "--json"),
        *("--escalate-to", larger.name, "--escalate-url", larger.url, "--wanted-accuracy", 1),
        *("--report", tmp_path / "report.html", "--baseline-samples", 0),
    )
    [result] = json.loads(capsys.readouterr().out)["results"]
    assert result["escalation"]["needed"]["Credence"] == {"threshold": 0.3001, "share": 0.5}
    assert (result["auroc"], result["against"]["auroc"], result["against"]["auroc_gain"]) == (1, 0.5, 0.5)
    page = (tmp_path / "report.html").read_text()
    assert "set escalate_below to 0.3001" in page
    assert "Share escalated" in page

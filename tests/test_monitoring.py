"""What /metrics says, from one process and from several."""

import asyncio
from contextlib import AsyncExitStack

import numpy as np
import psutil
import pytest

from credence.adapter.format import load_adapter
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError
from credence.server.observer import FEWEST_SCORES, Drift
from credence.shipped import ADAPTERS
from support import (
    CREDENCE,
    chunks_of,
    eventually,
    free_port,
    is_ready,
    scraped,
    scripted_api,
    serve,
    serve_command,
    user,
)

ASK = {"messages": user("How many?")}


async def test_each_kind_of_event_is_counted(fake):
    fake.text = "7"
    async with scripted_api(fake) as api:
        before = await scraped(api.base_url)
        await chunks_of(api, ASK)
        await api.call("chat/completions", ASK | {"confidence": {"abstain_below": 0.9}})
        await api.call("chat/completions", ASK | {"temperature": 2})
        await api.call("tts/early-stop", ASK | {"threshold": 0.1, "max_samples": 5})
        fake.last_event = b"data: garbage\n\n"
        with pytest.raises(CredenceError):
            await chunks_of(api, ASK | {"confidence": False})
        for route, fields in [("chat/completions", {"model": "mine"}), ("mine", {})]:
            with pytest.raises(CredenceError):
                await api.call(route, ASK | fields)
        after = await scraped(api.base_url)

    def added(name, **labels):
        return after(name, **labels) - before(name, **labels)

    assert [added("requests_total", status=status) for status in ("200", "404", "502")] == [4, 2, 1]
    assert [added("errors_total", fault=fault) for fault in ("client", "server")] == [2, 1]
    assert [added("answers_total", outcome=outcome) for outcome in ("calibrated", "out_of_scope")] == [3, 1]
    assert [added("tokens_total", kind=kind) for kind in ("prompt", "answer")] == [4 * 9, 4 * 2]
    assert [added("read_tokens_total", cache=cache) for cache in ("hit", "miss")] == [4 * 8, 4 * 2]
    assert [added("samples_total", kind=kind) for kind in ("used", "saved")] == [1, 4]
    assert [added("score_bucket", le=le, route="/v1/chat/completions") for le in ("0.4", "0.5")] == [0, 2]
    assert [
        added(name) for name in ("abstained_total", "first_token_seconds_count", "scoring_seconds_count")
    ] == [1, 2, 4]
    assert added("sequences_in_flight") == 0
    assert "mine" not in str([sample.labels for sample in after.samples])


async def test_a_real_engine_reads_from_its_cache(engine):
    without_tap = load_adapter(ADAPTERS / "smollm2-135m").model_copy(update={"tap": None})
    async with serve(engine, [without_tap]) as server, HttpClient(server.url) as client:
        before = await scraped(server.url)
        await client.call("chat/completions", {"messages": user("Count to three. " * 12), "max_tokens": 4})
        after = await scraped(server.url)
    hit, miss = (
        after("read_tokens_total", cache=c) - before("read_tokens_total", cache=c) for c in ("hit", "miss")
    )
    assert hit > 32 >= miss


def test_drift_follows_the_latest_scores():
    rng = np.random.default_rng(0)
    drift = Drift(rng.random(2000).tolist())
    alike = [drift.add(score) for score in rng.random(1000)]
    assert alike[: FEWEST_SCORES - 1] == [None] * (FEWEST_SCORES - 1)
    assert max(alike[FEWEST_SCORES:]) < 0.12
    assert [drift.add(score) for score in rng.random(1000) / 2][-1] == pytest.approx(0.5, abs=0.03)


async def test_workers_share_their_counts_and_one_that_dies_is_replaced(http, fake):
    port = free_port()
    options = ["--engine-url", fake.url, "--workers", 2, "--metrics-port", port]
    async with serve_command(CREDENCE, "serve", *options) as (process, url):

        def workers():
            found = psutil.process_iter(["ppid", "cmdline"])
            return {
                p for p in found if p.info["ppid"] == process.pid and "spawn_main" in str(p.info["cmdline"])
            }

        async def ask_only(worker):
            others = workers() - {worker}
            async with AsyncExitStack() as stack, HttpClient(url) as client:
                for other in others:
                    other.suspend()
                    stack.callback(other.resume)
                await eventually(lambda: is_ready(client))
                await asyncio.gather(*(client.call("chat/completions", ASK) for _ in range(5)))

        first, second = await eventually(lambda: len(workers()) == 2 and workers())
        await ask_only(first)
        await ask_only(second)
        first.kill()
        [third] = await eventually(lambda: workers() - {first, second})
        await ask_only(third)
        total = await scraped(f"http://127.0.0.1:{port}")
        assert (total("requests_total", status="200"), total("replicas")) == (15, 1)
        assert (await http.get(url.replace("/v1", "/metrics"))).status == 404
        process.kill()
        await eventually(lambda: all(map(has_ended, (second, third))))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True

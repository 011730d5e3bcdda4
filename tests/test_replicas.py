"""Several engines behind one gateway, and engines that die, freeze and come back, over real sockets."""

import asyncio
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import psutil
import pytest
from yarl import URL

from credence.adapter.format import save_adapter
from credence.engines.http_client import HttpClient
from credence.errors import EngineError
from credence.server import replica
from credence.server.lifecycle import running_server
from credence.settings import EngineSettings, ServerSettings
from fake_vllm import running_fake
from support import ROOT, chunks_of, eventually, free_port, is_ready, text_of, user


def ask(text):
    return {"messages": user(text)}


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(replica, "POLL_SECONDS", 0.05)


@pytest.fixture
async def gateway(fake, tmp_path):
    save_adapter(await fake.adapter(), tmp_path)

    @asynccontextmanager
    async def start(*urls, wait=False, **engine):
        settings = ServerSettings(
            EngineSettings(urls=urls, **engine), (tmp_path,), port=0, wait_for_engine=wait
        )
        async with running_server(settings) as server, HttpClient(server.url) as client:
            client.gateway = server.gateway
            yield client

    return start


class EngineProcess:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"

    async def start(self, *options):
        arguments = [
            ROOT / "tests/fake_vllm.py",
            "--host",
            "127.0.0.1",
            "--port",
            self.port,
            "--pause",
            0.002,
        ]
        self.process = await asyncio.create_subprocess_exec(sys.executable, *map(str, [*arguments, *options]))
        async with HttpClient(self.url) as client:
            await eventually(lambda: is_ready(client, "models"))

    async def kill(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()


@pytest.fixture
async def engine_process():
    process = EngineProcess()
    await process.start()
    yield process
    await process.kill()


async def replicas_are(client, **counts):
    return await eventually(lambda: all(client.gateway.states[state] == n for state, n in counts.items()))


async def test_requests_go_to_the_least_loaded_replica_and_their_reads_and_samples_stay_there(gateway, fake):
    async with running_fake() as other, gateway(fake.url, other.url) as client, AsyncExitStack() as stack:
        for engine in (fake, other):
            engine.chats_may_finish.clear()
        for number in range(6):
            await anext(
                await stack.enter_async_context(aclosing(client.stream("chat/completions", ask(f"{number}"))))
            )
        assert (len(fake.chats), len(other.chats)) == (3, 3)
        for engine in (fake, other):
            engine.chats_may_finish.set()
            engine.text = "7"
        votes = [ask(f"How many {letter}?") | {"max_samples": 3} for letter in "abcdef"]
        await asyncio.gather(*(client.call("tts/self-consistency", vote) for vote in votes))
    for engine in (fake, other):
        visits = Counter(tuple(ids[:11]) for ids, _ in engine.ranks if ids[:3] == engine.encode("How"))
        assert set(visits.values()) == {6}


async def test_a_read_keeps_the_rank_of_its_answer(gateway, fake):
    async with gateway(fake.url, data_parallel_size=3) as client:
        await asyncio.gather(*(chunks_of(client, ask(f"§{number}")) for number in range(9)))
    visits = Counter((ids[1], rank) for ids, rank in fake.ranks if ids[0] == ord("§"))
    assert list(visits.values()) == [2] * 9
    assert {rank for _, rank in visits} == {"0", "1", "2"}


async def test_each_address_of_a_headless_service_is_a_replica_while_it_is_listed(gateway, fake, monkeypatch):
    addresses, look_up = [], socket.getaddrinfo

    def cluster_dns(host, port, *rest, **options):
        if host != "vllm.test":
            return look_up(host, port, *rest, **options)
        if not addresses:
            raise socket.gaierror
        return [found for address in addresses for found in look_up(address, port, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", cluster_dns)
    port = URL(fake.url).port
    async with (
        running_fake("127.0.0.2", port) as other,
        gateway(f"dns+http://vllm.test:{port}", wait=True) as client,
    ):
        assert not await is_ready(client)
        addresses += ["127.0.0.1", "127.0.0.2"]
        await replicas_are(client, ready=2)
        addresses.remove("127.0.0.1")
        await replicas_are(client, ready=1, down=0)
        await asyncio.gather(*(chunks_of(client, ask("Hi")) for _ in range(4)))
        assert (len(fake.chats), len(other.chats)) == (0, 4)


async def test_when_one_of_two_dies_no_request_fails_and_other_weights_get_no_traffic(
    gateway, fake, engine_process
):
    fake.echoes = True
    async with gateway(fake.url, engine_process.url) as client:

        async def keep_asking():
            for number in range(40):
                [choice] = (await client.call("chat/completions", ask(f"Q{number}")))["choices"]
                assert choice["message"]["content"] == f"Q{number}"

        asking = asyncio.gather(*(keep_asking() for _ in range(4)))
        await eventually(lambda: len(fake.chats) > 10)
        await engine_process.kill()
        streams = await asyncio.gather(*(chunks_of(client, ask("New")) for _ in range(8)))
        await asking
        assert [text_of(stream) for stream in streams] == ["New"] * 8

        await engine_process.start("--weights", 1)
        await replicas_are(client, ready=1, refused=1)
        fake.chats.clear()
        await asyncio.gather(*(chunks_of(client, ask("Hi")) for _ in range(8)))
        assert len(fake.chats) == 8

        await engine_process.kill()
        await engine_process.start()
        await replicas_are(client, ready=2)


async def test_weights_that_change_without_an_outage_are_found(gateway, fake):
    async with gateway(fake.url) as client:
        fake.weights = 1
        assert await replicas_are(client, ready=0, refused=1)


async def test_one_noisy_check_does_not_take_a_replica_out(gateway, fake, monkeypatch):
    monkeypatch.setattr(replica, "POLL_SECONDS", 60)
    async with gateway(fake.url) as client:
        [only], states = client.gateway._replicas.values(), []
        for fake.weights in (1, 1, 0, 1, 1, 1):
            await only.check()
            states.append(only.state)
    assert states == ["ready"] * 5 + ["refused"]


async def test_a_failed_check_is_repeated_at_once(gateway, fake, monkeypatch):
    monkeypatch.setitem(replica._POLLS_A_CHECK, "ready", 10**6)
    async with gateway(fake.url) as client:
        [only], fake.weights = client.gateway._replicas.values(), 1
        await only.check()
        assert await replicas_are(client, refused=1)


def chats_get(statuses):
    """A `refusal` that gives each chat the next of these."""
    return lambda path: next(statuses, None) if "chat" in path else None


@pytest.mark.parametrize("status", [429, 503])
async def test_an_overloaded_replica_passes_requests_on_and_is_the_last_choice(gateway, fake, status):
    fake.text, refusals = "7", iter([status] * 100)
    async with running_fake() as busy, gateway(fake.url, busy.url) as client:
        busy.refusal = chats_get(refusals)
        streams = await asyncio.gather(*(chunks_of(client, ask("Hi")) for _ in range(4)))
        for _ in range(10):
            await client.call("tts/self-consistency", ask("How many?") | {"max_samples": 2})
        assert client.gateway.states["ready"] == 2
    assert [text_of(stream) for stream in streams] == ["7"] * 4
    assert 96 <= len(list(refusals)) < 100


@pytest.mark.parametrize(("refused", "failed"), [(1, 1), (3, 0)])
async def test_a_vote_goes_on_without_a_refused_sample_and_moves_without_all(gateway, fake, refused, failed):
    async with gateway(fake.url, data_parallel_size=2) as client:
        fake.text, fake.refusal = "7", chats_get(iter([429] * refused))
        vote = (await client.call("tts/self-consistency", ask("How many?") | {"max_samples": 3}))["tts"]
    assert (vote["samples_used"], vote["samples_failed"]) == (3 - failed, failed)


@pytest.mark.parametrize(("status", "stream"), [(429, True), (503, False)])
async def test_overload_takes_no_replica_out_and_reaches_the_client_as_429(
    gateway, fake, http, status, stream
):
    async with gateway(fake.url, data_parallel_size=4) as client:
        paths = []
        fake.refusal = lambda path: paths.append(path) or status
        for one in client.gateway._replicas.values():
            for look in (one.poll, one.check) * 3:
                await look()
        assert client.gateway.states["ready"] == 4
        response = await http.post(client.base_url / "chat/completions", json=ask("Hi") | {"stream": stream})
    assert (response.status, response.headers["Retry-After"]) == (429, "1")
    assert paths.count("/v1/chat/completions") == 3


async def test_dropped_connections_and_moves_share_one_count(gateway, fake):
    sent = []

    def drop(path):
        if "chat" in path:
            sent.append(path)
            fake.drop_next_chat = True

    async with gateway(fake.url, data_parallel_size=4) as client:
        fake.refusal = drop
        with pytest.raises(EngineError, match="went away"):
            await client.call("chat/completions", ask("Hi"))
    assert len(sent) == 3


async def test_a_killed_gateway_takes_its_vllm_and_a_stubborn_worker_along():
    vllm = """sh -c '(trap "" TERM; echo started; exec sleep 100) & wait'"""
    program = (
        "import uvloop; from credence.engines.vllm.launcher import launched_vllm; "
        f"uvloop.run(launched_vllm({vllm!r}, 'model').__aenter__())"
    )
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", program, stdout=subprocess.PIPE)
    assert await process.stdout.readline() == b"started\n"
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()

    def is_dead(member):
        try:
            return member.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert await eventually(lambda: all(map(is_dead, family)))
    await process.wait()


async def test_a_request_that_fails_on_two_replicas_is_not_handed_to_a_third(gateway, fake):
    fake.text = None
    async with gateway(fake.url, data_parallel_size=3) as client:
        with pytest.raises(EngineError):
            await client.call("chat/completions", ask("Hi"))
    assert len(fake.chats) == 2


@pytest.mark.parametrize(
    ("fault", "cause"), [(signal.SIGKILL, "broke off"), (signal.SIGSTOP, "stopped answering")]
)
async def test_an_engine_that_dies_or_freezes_mid_stream(gateway, engine_process, monkeypatch, fault, cause):
    async with gateway(engine_process.url) as client:
        stream = client.stream("chat/completions", ask("x" * 1000))
        await anext(stream)
        monkeypatch.setattr(replica, "POLL_DEADLINE_SECONDS", 0.1)
        engine_process.process.send_signal(fault)
        with pytest.raises(EngineError, match=cause):
            await anext(chunk async for chunk in stream if chunk["choices"][0].get("confidence"))
        await replicas_are(client, ready=0)
        monkeypatch.setattr(replica, "POLL_DEADLINE_SECONDS", 10)
        if fault == signal.SIGSTOP:
            engine_process.process.send_signal(signal.SIGCONT)
        else:
            await engine_process.start()
        await eventually(lambda: is_ready(client))
        assert (await chunks_of(client, ask("Again")))[-1]["choices"][0]["confidence"]["calibrated"]


@pytest.mark.parametrize("stream", [False, True])
async def test_an_engine_that_answers_polls_but_not_requests_times_out(gateway, fake, stream):
    async with gateway(fake.url, timeout=0.5) as client:
        fake.chats_may_finish.clear()
        with pytest.raises(EngineError, match="nothing for too long"):
            await (chunks_of(client, ask("Hi")) if stream else client.call("chat/completions", ask("Hi")))
        fake.chats_may_finish.set()
        await eventually(lambda: is_ready(client))
        assert text_of(await chunks_of(client, ask("Hi"))) == fake.text


async def test_a_thousand_streams_at_once_are_whole_and_apart(gateway, fake):
    fake.echoes, fake.tokens_a_chunk = True, 4
    texts = [f"{number}.\n\nOf {number}." for number in range(1000)]
    async with gateway(fake.url) as client:
        fake.chats_may_finish.clear()
        asking = asyncio.gather(*(chunks_of(client, ask(text)) for text in texts))
        await eventually(lambda: fake.open_streams == 1000, 60)
        fake.chats_may_finish.set()
        streams = await asking
        alone = (await chunks_of(client, ask(texts[617])))[-1]["choices"][0]["confidence"]
    assert [text_of(stream) for stream in streams] == texts
    confidences = [stream[-1]["choices"][0]["confidence"] for stream in streams]
    assert [[s["end"] for s in c["segments"] if s["score"]] for c in confidences] == [
        [t.index("O"), len(t)] for t in texts
    ]
    assert confidences[617] == alone

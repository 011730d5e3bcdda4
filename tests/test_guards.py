"""Keys, limits, CORS, logs and draining."""

import asyncio
import json
import os
import signal
from contextlib import AsyncExitStack, aclosing, closing, suppress

import aiohttp
import pytest
from yarl import URL

from credence.adapter.format import save_adapter
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError, EngineError
from credence.server import admission, connection, endpoint, lifecycle, salts
from credence.server.lifecycle import listen
from credence.settings import ServerSettings
from support import CREDENCE, ROUTES, chunks_of, eventually, is_ready, serve, serve_command, text_of, user

ASK = {"messages": user("Hi")}


async def test_every_v1_route_needs_one_of_the_keys_and_the_probes_none(http, fake):
    async with serve(fake.engine, api_keys=("old", "new")) as server:
        root = URL(server.url).origin()
        described = (await (await http.get(root / "openapi.json")).json())["paths"]
        routes = [
            (method, path) for path, item in described.items() for method in item if path.startswith("/v1")
        ]
        assert len(routes) >= 7
        for method, path in [*routes, ("get", "/v1/unknown")]:
            for key in (None, "", "Bearer ", "Bearer ne", "Bearer é", "Basic new", "Bearer old new"):
                headers = {} if key is None else {"Authorization": key}
                assert (
                    await http.request(method, root.with_path(path), json=ASK, headers=headers)
                ).status == 401
        assert fake.chats == []
        for key in ("old", "new"):
            headers = {"Authorization": f"bearer {key}"}
            assert (
                await http.post(f"{server.url}/chat/completions", json=ASK, headers=headers)
            ).status == 200
        assert [(await http.get(root / path)).status for path in ("health", "ready")] == [200, 200]


async def test_the_clients_key_is_not_passed_on_and_the_engines_is(fake):
    environment = os.environ | {"CREDENCE_API_KEY": "first second", "CREDENCE_ENGINE_API_KEY": "engines"}
    async with (
        serve_command(CREDENCE, "serve", "--engine-url", fake.url, env=environment) as (_, url),
        HttpClient(url, "second") as client,
    ):
        await client.call("chat/completions", ASK)
    assert fake.keys == {"Bearer engines"}


def test_listening_beyond_loopback_needs_a_key_or_an_opt_out():
    with pytest.raises(CredenceError, match=r"--api-key.*--allow-no-key"):
        listen(ServerSettings(host="0.0.0.0", port=0))
    for options in (
        {"host": "localhost"},
        {"host": "0.0.0.0", "api_keys": ("k",)},
        {"host": "0.0.0.0", "allow_no_key": True},
    ):
        with listen(ServerSettings(port=0, **options)) as listener:
            assert listener.getsockname()[1]


@pytest.mark.parametrize(
    ("origins", "allowed"),
    [((), None), (("https://other.example",), None), (("https://app.example",), "https://app.example")],
)
async def test_cors_is_closed_unless_an_origin_is_named(http, fake, origins, allowed):
    asking = {
        "Origin": "https://app.example",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    async with serve(fake.engine, api_keys=("k",), cors_origins=origins) as server:
        preflight = await http.options(f"{server.url}/chat/completions", headers=asking)
    assert preflight.headers.get("Access-Control-Allow-Origin") == allowed


async def test_work_past_the_limit_gets_429_until_a_place_is_free(http, fake):
    fake.chats_may_finish.clear()
    async with serve(fake.engine, max_in_flight=3) as server, HttpClient(server.url) as client:

        async def status(route="chat/completions", **fields):
            async with http.post(f"{server.url}/{route}", json=ASK | {"stream": True} | fields) as response:
                assert response.headers.get("Retry-After") == ("1" if response.status == 429 else None)
                return response.status

        async with AsyncExitStack() as stack:
            for _ in range(2):
                await anext(await stack.enter_async_context(aclosing(client.stream("chat/completions", ASK))))
            assert await status("tts/early-stop", max_samples=2) == 429
            assert await status(user="x" * admission.BYTES_A_SEQUENCE) == 429
            assert await status() == 200
        fake.chats_may_finish.set()

        async def a_large_request_alone_is_let_in():
            return await status("tts/early-stop", max_samples=8) == 200

        assert await eventually(a_large_request_alone_is_let_in)


@pytest.mark.parametrize(("length", "status"), [(2**40, b"413"), (100, b"408")])
async def test_a_body_that_never_comes_is_not_waited_for(fake, monkeypatch, length, status):
    monkeypatch.setattr(admission, "BODY_DEADLINE_SECONDS", 0.05)
    async with serve(fake.engine) as server:
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(server.url).port)
        writer.write(
            b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{" % length
        )
        assert (await reader.readline()).split()[1] == status
        writer.close()


async def test_uploads_that_send_no_body_hold_no_places(http, fake):
    head = b"POST /v1/chat/completions HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 33554432\r\n\r\n{"
    async with serve(fake.engine, max_in_flight=2) as server, AsyncExitStack() as stack:
        for _ in range(4):
            reader, writer = await asyncio.open_connection("127.0.0.1", URL(server.url).port)
            stack.callback(writer.close)
            writer.write(head)
            assert b"100 Continue" in await reader.readline()
        for n in (2, 3):
            assert (await http.post(f"{server.url}/chat/completions", json=ASK | {"n": n})).status == 200


@pytest.mark.parametrize("first", [b"", b"GET /health HTTP/1.1\r\n\r\n"])
@pytest.mark.parametrize("then", [b"", b"\r\n", b"POST /v1/chat/completions HTTP/1.1\r\nHost: loc"])
async def test_a_connection_without_whole_headers_is_closed(fake, monkeypatch, first, then):
    monkeypatch.setattr(connection, "HEADERS_DEADLINE_SECONDS", 0.05)
    monkeypatch.setattr(lifecycle, "_KEEP_ALIVE_SECONDS", 0.05)
    async with serve(fake.engine) as server, asyncio.timeout(10):
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(server.url).port)
        if first:
            writer.write(first)
            await reader.readuntil(b"}")
        writer.write(then)
        with closing(writer), suppress(ConnectionResetError):
            assert await reader.read() == b""


async def test_the_deadline_for_headers_spares_a_long_answer(fake, monkeypatch):
    monkeypatch.setattr(connection, "HEADERS_DEADLINE_SECONDS", 0.2)
    fake.pause = 0.03
    async with serve(fake.engine) as server, HttpClient(server.url) as client:
        assert text_of(await chunks_of(client, ASK)) == fake.text
    assert len(fake.chats) == 1


async def test_endless_headers_are_cut_off(http, fake):
    async with serve(fake.engine) as server:
        with suppress(aiohttp.ClientConnectionError):
            assert (await http.get(f"{server.url}/models", headers={"X-Long": "x" * 2**21})).status == 400


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [
        ({}, {"Host": "other.example"}, 403),
        ({}, {"Host": "127.0.0.1.other.example:80"}, 403),
        ({}, {"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({}, {"Origin": "http://other.example"}, 403),
        ({}, {"Origin": "null"}, 403),
        ({}, {"Host": "localhost:1", "Origin": "http://localhost:2", "Sec-Fetch-Site": "same-site"}, 403),
        ({}, {"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({}, {"Host": "[::1]:1"}, 200),
        ({}, {"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"cors_origins": ("http://app.example",)}, {"Origin": "http://app.example"}, 200),
        ({"allow_no_key": True}, {"Host": "proxy.example", "Origin": "https://proxy.example"}, 200),
        ({"allow_no_key": True}, {"Origin": "http://other.example"}, 403),
        ({"api_keys": ("k",)}, {"Host": "a.example", "Origin": "null", "Authorization": "Bearer k"}, 200),
    ],
)
async def test_other_sites_cannot_use_a_server_without_a_key(http, fake, settings, headers, status):
    async with serve(fake.engine, **settings) as server:
        response = await http.post(f"{server.url}/chat/completions", json=ASK, headers=headers)
    assert (response.status, len(fake.chats)) == (status, status == 200)


async def test_each_key_has_a_cache_of_its_own_on_every_route_and_gateway(fake, monkeypatch):
    monkeypatch.setattr(salts, "_ROUNDS", 1)
    fake.text, adapter, seen, replay = "7", await fake.scripted_adapter(), [], fake.replay
    fake.replay = lambda body: seen.append(body) or replay(body)

    async def salt_of(server, key, **fields):
        seen.clear()
        fake.chats = fake.reads = seen
        async with HttpClient(server.url, key) as client:
            for route, request in ROUTES.items():
                await client.call(route, request | fields)
            await client.call("chat/completions", ASK | fields | {"confidence": False})
        [salt] = {body["cache_salt"] for body in seen}
        return salt

    async with serve(fake.engine, [adapter], api_keys=("a", "b")) as server:
        first = await salt_of(server, "a")
        others = [await salt_of(server, "b"), *[await salt_of(server, k, cache_salt=first) for k in "ab"]]
    assert len({first, *others}) == 4
    async with serve(fake.engine, [adapter], api_keys=("c", "a")) as server:
        assert await salt_of(server, "a") == first


async def test_a_request_has_a_deadline(fake, monkeypatch):
    monkeypatch.setattr(endpoint, "REQUEST_DEADLINE_SECONDS", 0.05)
    fake.chats_may_finish.clear()
    async with serve(fake.engine) as server, HttpClient(server.url) as client:
        with pytest.raises(EngineError, match="The request took over"):
            await chunks_of(client, ASK)
    fake.chats_may_finish.set()


async def test_logs_are_json_with_request_ids_and_hold_no_prompt_or_key(http, fake, tmp_path):
    save_adapter(await fake.scripted_adapter(), tmp_path)
    fake.text, fake.belief = "Secret answer", lambda text: None if "Secret" in text else 0.5
    options = [
        "--engine-url",
        fake.url,
        "--adapter",
        tmp_path,
        "--api-key",
        "SecretKey",
        "--log-format",
        "json",
    ]
    async with serve_command(CREDENCE, "serve", *options) as (process, url):

        async def post(route, identity, key="SecretKey", **fields):
            headers = {"Authorization": f"Bearer {key}", "X-Request-Id": identity}
            async with http.post(
                f"{url}/{route}", json={"messages": user("Secret")} | fields, headers=headers
            ) as response:
                await response.read()
                return response.headers["X-Request-Id"]

        assert await post("chat/completions", "mine-1") == "mine-1"
        made_up = await post("Secret?key=Secret", 'Secret "id"')
        await post("chat/completions", "a", key="SecretGuess")
        await post("chat/completions", "b", model="Secret")
        process.terminate()
        await process.wait()
        log = process.log.read_text()
    assert "Secret" not in log
    lines = [json.loads(line) for line in log.splitlines()]
    assert [(line["level"], line.get("status")) for line in lines if line.get("request_id") == "mine-1"] == [
        ("WARNING", None),
        ("INFO", 200),
    ]
    assert [(line["route"], line["status"]) for line in lines if line.get("request_id") == made_up] == [
        ("other", 404)
    ]


@pytest.mark.parametrize("workers", [1, 2])
async def test_sigterm_lets_a_stream_finish_takes_no_new_one_and_ends_the_rest_cleanly(fake, workers):
    fake.pause, fake.texts = 0.02, {1: "x" * 40, 2: "x" * 4000}
    options = ["--engine-url", fake.url, "--workers", workers, "--drain-seconds", 3]
    async with serve_command(CREDENCE, "serve", *options) as (process, url), HttpClient(url) as client:
        await eventually(lambda: is_ready(client))
        short, long = (client.stream("chat/completions", ASK | {"seed": seed}) for seed in (1, 2))
        await asyncio.gather(anext(short), anext(long))
        process.send_signal(signal.SIGTERM)
        assert text_of([chunk async for chunk in short]) == fake.texts[1]
        with pytest.raises(EngineError, match=r"cannot be reached|went away"):
            await client.call("chat/completions", ASK)
        with pytest.raises(EngineError, match="shutting down"):
            [chunk async for chunk in long]
        assert await process.wait() == 0

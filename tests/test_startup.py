"""What stops the server at start, what only warns, and the vLLM that we start ourselves."""

import json
import math
import os
import shlex
import signal
import socket
import sys

import psutil
import pytest

from credence.adapter.format import FILE_NAME, load_adapter, save_adapter
from credence.engines.http_client import HttpClient
from credence.engines.vllm.launcher import launched_vllm
from credence.errors import CredenceError
from credence.scoring.matching import shipped_adapters, verified_scorers
from credence.server.lifecycle import running_server
from credence.settings import EngineSettings, ServerSettings
from support import CREDENCE, MODEL, ROOT, eventually, serve, serve_command, user

FAKE_COMMAND = shlex.join([sys.executable, str(ROOT / "tests/fake_vllm.py")])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights": 1}, "canaries.*credence fit --model fake"),
        ({"token_offset": 1}, "another tokenizer.*credence fit"),
        ({"spoil_read": lambda found: {"token_id:7": -1.0}}, "ignores `logprob_token_ids`.*vLLM 0.32"),
        ({"spelling": "token_id:5"}, "without --return-tokens-as-token-ids"),
        ({"processed_logprobs": True}, "--logprobs-mode raw_logprobs"),
    ],
)
async def test_an_engine_that_would_give_wrong_scores(fake, change, cause):
    adapter = await fake.adapter()
    vars(fake).update(change)
    with pytest.raises(CredenceError, match=cause):
        await verified_scorers(fake.engine, None, [adapter])


async def test_an_adapter_for_another_model(fake):
    with pytest.raises(CredenceError, match=r"Serve \S+ as it was fitted.*credence fit --model fake"):
        await verified_scorers(fake.engine, None, shipped_adapters()[:1])
    with pytest.raises(CredenceError, match=r"fitted for \S+, but the engine serves fake.*credence fit"):
        await verified_scorers(fake.engine, None, [await fake.adapter(), shipped_adapters()[0]])


async def test_an_adapter_serves_the_same_weights_under_another_name(fake):
    adapter = (await fake.adapter()).model_copy(update={"base_model": "elsewhere/fake"})
    assert (await verified_scorers(fake.engine, None, [adapter]))["fake"].adapter is adapter


async def test_canaries_tell_real_weights_apart(embedded):
    """The two SmolLM2 models share a tokenizer and a chat template."""
    [larger] = [adapter for adapter in shipped_adapters() if adapter.name == "smollm2-360m"]
    with pytest.raises(CredenceError, match="canaries"):
        await verified_scorers(embedded, None, [larger])


async def test_a_model_without_an_adapter_is_served_uncalibrated(fake, caplog):
    async with serve(fake.engine) as server, HttpClient(server.url) as client:
        confidence = (await client.call("chat/completions", {"messages": user("Hi")}))["choices"][0][
            "confidence"
        ]
    assert (confidence["calibrated"], confidence["reason"], confidence["adapter"]) == (
        False,
        "no_adapter",
        None,
    )
    assert confidence["score"] == pytest.approx(math.exp(fake.token_logprob))
    assert "credence fit --model fake" in caplog.text


async def test_a_taken_port_a_missing_engine_and_an_unknown_model(fake):
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        for settings, cause in [
            (ServerSettings(port=taken.getsockname()[1]), "Cannot listen"),
            (ServerSettings(EngineSettings(urls=(nobody,)), port=0), "No vLLM answers"),
            (ServerSettings(EngineSettings(urls=("localhost:8100",)), port=0), "needs a URL such as"),
            (ServerSettings(EngineSettings("other", urls=(fake.url,)), port=0), "does not serve other"),
        ]:
            with pytest.raises(CredenceError, match=cause):
                await running_server(settings).__aenter__()


def test_an_adapter_is_the_same_after_saving(tmp_path):
    adapter = shipped_adapters()[0]
    save_adapter(adapter, tmp_path)
    assert load_adapter(tmp_path).model_dump() == adapter.model_dump()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content.update(format_version=99), "format version 99"),
        (lambda content: content.pop("scope"), "damaged: `scope`"),
        (lambda content: content["canaries"].clear(), "damaged"),
        (lambda content: content["canaries"][0]["read"].pop(), "damaged"),
        (lambda content: content["readouts"]["answer"]["rows"].pop(), "damaged"),
        (lambda content: content["readouts"]["prefix"]["rows"].pop(), "damaged"),
        (lambda content: content["readouts"].pop("prefix"), "damaged"),
    ],
)
def test_a_damaged_adapter(tmp_path, damage, cause):
    content = shipped_adapters()[0].model_dump(mode="json")
    damage(content)
    (tmp_path / FILE_NAME).write_text(json.dumps(content))
    with pytest.raises(CredenceError, match=cause):
        load_adapter(tmp_path)


@pytest.mark.parametrize(
    ("command", "cause"), [("no-such-vllm {model}", "--vllm-command"), ("false", "status 1")]
)
async def test_a_vllm_that_does_not_start(command, cause):
    with pytest.raises(CredenceError, match=cause):
        await launched_vllm(command, MODEL).__aenter__()


async def test_our_vllm_is_restarted_when_it_dies_and_stopped_when_we_stop():
    environment = os.environ | {"CREDENCE_ENGINE": "vllm", "CREDENCE_VLLM_COMMAND": FAKE_COMMAND}
    async with serve_command(CREDENCE, "serve", env=environment) as (process, url), HttpClient(url) as client:
        [first] = psutil.Process(process.pid).children()
        first.kill()

        async def answered_by_another():
            try:
                await client.call("chat/completions", {"messages": user("Hi")})
            except CredenceError:
                return None
            return [child for child in psutil.Process(process.pid).children() if child != first]

        [second] = await eventually(answered_by_another)
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0
    assert not second.is_running()


async def test_the_gateway_alone_never_loads_torch(fake):
    async with serve_command(CREDENCE, "serve", "--engine-url", fake.url) as (process, _):
        libraries = [mapped.path for mapped in psutil.Process(process.pid).memory_maps()]
    assert any("numpy" in path for path in libraries)
    assert not any("libtorch" in path for path in libraries)

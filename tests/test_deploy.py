"""The files in deploy/ and docker-compose.yml, against the real tools."""

import asyncio
import json
import os
import re
from contextlib import suppress

import aiohttp
import kubernetes_validate
import pytest
import yaml

from credence.adapter.format import save_adapter
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError
from credence.shipped import DEFAULT_MODEL
from support import (
    CREDENCE,
    MODEL,
    ROOT,
    chunks_of,
    eventually,
    free_port,
    is_ready,
    run,
    serve_command,
    user,
)

pytestmark = pytest.mark.deploy

DEPLOY = ROOT / "deploy"
SECRETS = {"CREDENCE_API_KEY": "for-clients", "VLLM_API_KEY": "for-vllm", "GRAFANA_PASSWORD": "for-grafana"}
MANIFESTS = [
    item for path in sorted(DEPLOY.glob("kubernetes/*.yaml")) for item in yaml.safe_load_all(path.read_text())
]


async def compose(*options, **variables):
    command = ["docker-compose", "--env-file", ".env.example", *options, "config", "--format", "json"]
    status, output, errors = await run(*command, cwd=ROOT, env={"PATH": os.environ["PATH"]} | variables)
    return json.loads(output)["services"] if status == 0 else errors


async def test_compose_has_a_stack_for_each_kind_of_node_and_publishes_only_what_has_a_key():
    gpu, cpu = await compose(**SECRETS), await compose("--profile", "cpu", **SECRETS)
    assert set(gpu) == {"vllm-config", "vllm", "fit", "gateway", "prometheus", "grafana"}
    assert set(cpu) == {"fit-cpu", "gateway-cpu", "prometheus", "grafana"}
    published = {
        (name, p.get("host_ip"), p["target"]) for name, s in (gpu | cpu).items() for p in s.get("ports", [])
    }
    assert published == {("gateway", None, 8000), ("gateway-cpu", None, 8000), ("grafana", "127.0.0.1", 3000)}


async def test_a_variable_chooses_the_profile_and_no_gateway_waits_for_a_fit():
    for profile, gateway in {"gpu": "gateway", "": "gateway", "cpu": "gateway-cpu"}.items():
        services = await compose(COMPOSE_PROFILES=profile, **SECRETS)
        assert ("vllm" in services) == (gateway == "gateway")
        assert "depends_on" not in services[gateway]
        assert services[gateway]["environment"]["CREDENCE_WAIT_FOR_ADAPTER"] == "1"


@pytest.mark.parametrize("missing", SECRETS)
async def test_compose_has_no_default_secret(missing):
    assert f"{missing} is missing a value" in await compose(**SECRETS | {missing: ""})


async def test_one_variable_chooses_the_model():
    services = json.dumps(await compose("--profile", "*", CREDENCE_MODEL="org/other", **SECRETS))
    assert "org/other" in services
    assert DEFAULT_MODEL not in services


async def test_the_cpu_services_command_lines_fit_if_missing_and_then_serve(tmp_path):
    services = await compose("--profile", "cpu", CREDENCE_MODEL=MODEL, **SECRETS)
    fit, gateway = (
        (
            [CREDENCE, *services[name]["command"]],
            {"cwd": tmp_path, "env": os.environ | services[name]["environment"]},
        )
        for name in ("fit-cpu", "gateway-cpu")
    )
    status, _, errors = await run(*fit[0], **fit[1])
    assert status == 0, errors
    async with serve_command(*gateway[0], **gateway[1]) as (_, url), HttpClient(url, "for-clients") as client:
        reply = await client.call("chat/completions", {"messages": user("What is 2 + 3?"), "temperature": 0})
    assert reply["choices"][0]["confidence"]["calibrated"]


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda item: f"{item['kind']}-{item['metadata']['name']}")
def test_a_manifest_matches_its_schema(manifest):
    kubernetes_validate.validate(manifest, "1.33", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest | {"spek": {}}, "1.33", strict=True)


async def test_the_gateway_pods_command_line_finds_its_engine_by_name(fake, tmp_path):
    save_adapter(await fake.adapter(), tmp_path)
    [pod] = [
        m["spec"]["template"]["spec"]
        for m in MANIFESTS
        if (m["kind"], m["metadata"]["name"]) == ("Deployment", "credence")
    ]
    here = fake.url.replace("127.0.0.1", "localhost")
    arguments = [
        a.replace("http://vllm:8000/v1", here).replace("/adapters/$(CREDENCE_MODEL)", str(tmp_path))
        for a in pod["containers"][0]["args"]
    ]
    async with serve_command(CREDENCE, *arguments) as (_, url), HttpClient(url) as client:
        assert await eventually(lambda: is_ready(client))


async def test_each_alert_fires_when_it_should_and_not_before():
    status, output, errors = await run("promtool", "test", "rules", ROOT / "tests/alerts_test.yml")
    assert status == 0, output + errors
    tested = re.findall(r"alertname: (\w+)", (ROOT / "tests/alerts_test.yml").read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text()))


async def test_a_real_prometheus_has_data_for_every_dashboard_query_and_every_alerts_metrics(
    http, fake, larger, tmp_path
):
    fake.text = "7"
    save_adapter(await fake.adapter(), tmp_path)
    metrics_port, port = free_port(), free_port()
    config = (
        (DEPLOY / "prometheus/prometheus.yml")
        .read_text()
        .replace("gateway:9464", f"127.0.0.1:{metrics_port}")
    )
    alerts = DEPLOY / "prometheus/alerts.yml"
    (tmp_path / "prometheus.yml").write_text(config.replace("15s", "1s").replace("alerts.yml", str(alerts)))
    panels = json.loads((DEPLOY / "grafana/dashboards/credence.json").read_text())["panels"]
    empty = {
        target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]
    }
    empty |= set(re.findall(r"credence_\w+", alerts.read_text()))
    assert len(empty) > 20

    async def has_data(query):
        with suppress(aiohttp.ClientError):
            async with http.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": query}) as response:
                series = (await response.json())["data"]["result"]
            return series and all(one["value"][1] != "NaN" for one in series)

    async def load_and_query():
        request = {"messages": user("How many?")}
        await asyncio.gather(*(chunks_of(client, request) for _ in range(40)))
        await client.call("tts/early-stop", request)
        await client.call("chat/completions", request | {"confidence": {"escalate_below": 1}})
        for is_random in (True, False):
            graded = await client.call("chat/completions", request)
            await client.call("feedback", {"id": graded["id"], "right": True, "random": is_random})
        with suppress(CredenceError):
            await client.call("chat/completions", {})
        empty.difference_update([query for query in empty if await has_data(query)])
        await asyncio.sleep(0.3)
        return not empty

    flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
        "--log.level=error",
    ]
    prometheus = await asyncio.create_subprocess_exec("prometheus", *flags, cwd=tmp_path)
    options = [
        "--engine-url",
        fake.url,
        "--adapter",
        tmp_path,
        "--workers",
        2,
        "--metrics-port",
        metrics_port,
        *("--store", tmp_path / "store", "--escalate-to", "larger", "--escalate-url", larger.url),
    ]
    try:
        async with serve_command(CREDENCE, "serve", *options) as (_, url), HttpClient(url) as client:
            await eventually(lambda: is_ready(client))
            with suppress(TimeoutError):
                await eventually(load_and_query, 60)
    finally:
        prometheus.terminate()
        await prometheus.wait()
    assert empty == set()

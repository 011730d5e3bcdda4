"""Installed away from the checkout, the server finds its shipped adapter."""

import os
import sys

import pytest

from credence.engines.http_client import HttpClient
from support import MODEL, ROOT, run, serve_command, user

pytestmark = pytest.mark.package


@pytest.mark.parametrize("origin", ["wheel", "git"])
async def test_an_installed_copy_serves_calibrated_scores(tmp_path, origin):
    source = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        status, _, errors = await run(
            sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT
        )
        assert status == 0, errors
        [source] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    # Dependencies come from the tests' own environment, which spares a second torch.
    install = ["install", "--no-deps", "--no-build-isolation", "--target", site, source]
    status, _, errors = await run(sys.executable, "-m", "pip", *install)
    assert status == 0, errors
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    _, folder, _ = await run(sys.executable, "-c", "from credence.shipped import *; print(ADAPTERS)", **away)
    assert folder.strip() == str(site / "credence/adapters")
    assert (site / "credence/models/prompts.toml").is_file()
    async with (
        serve_command(site / "bin/credence", "serve", "--model", MODEL, **away) as (_, url),
        HttpClient(url) as client,
    ):
        request = {"messages": user("What is the capital of France?"), "temperature": 0}
        reply = await client.call("chat/completions", request)
    assert reply["choices"][0]["confidence"]["reason"] is None

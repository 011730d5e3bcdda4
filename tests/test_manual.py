"""The manual's links lead somewhere, and its examples work."""

import asyncio
import re
import shlex

import pytest
import typer.main

from credence.cli import app
from credence.data.files.loading import load_questions
from credence.engines.selection import open_embedded
from credence.shipped import DEFAULT_MODEL
from support import ROOT, run, serve

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "tap/README.md", *sorted(ROOT.glob("docs/*.md"))]
ADDRESS = "http://127.0.0.1:8000/v1"


def blocks(language):
    return [
        block
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


def anchors(page):
    titles = re.findall(
        r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE
    )
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_every_link_has_one_target():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchors(target).count(anchor) != 1):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_every_command_has_the_options_that_it_is_shown_with():
    commands = typer.main.get_command(app).commands
    shown = [
        line for block in blocks("sh") for line in re.findall(r"^(?:\S+/)?credence (.*)", block, re.MULTILINE)
    ]
    assert len(shown) > 20
    for name, *words in (shlex.split(line, comments=True) for line in shown):
        known = {flag for option in commands[name].params for flag in option.opts}
        assert {word for word in words if word.startswith("--")} <= known, name


def test_the_question_files_that_are_shown_can_be_read(tmp_path):
    shown = [block for block in blocks("json") if block.startswith('{"question"')]
    assert shown
    for block in shown:
        (tmp_path / "rows.jsonl").write_text(block)
        assert len(load_questions(tmp_path / "rows.jsonl")) == len(block.splitlines())


@pytest.mark.clients
async def test_the_python_and_curl_examples_run_on_the_default_model():
    curls = [block for block in blocks("sh") if block.startswith("curl") and "feedback" not in block]
    with open_embedded(DEFAULT_MODEL) as engine:
        async with serve(engine) as server:
            names = {"model": DEFAULT_MODEL}  # the later examples use the first one's client
            for block in blocks("python"):
                printed = []
                names["print"] = lambda *values, printed=printed: printed.append(values)
                await asyncio.to_thread(exec, block.replace(ADDRESS, server.url), names)
                assert printed, block
            for block in curls:
                assert '"calibrated"' in (await run("bash", "-c", block.replace(ADDRESS, server.url)))[1]

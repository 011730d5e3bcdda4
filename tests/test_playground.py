"""The playground and the report, in Chromium."""

import json
import os
import shutil

import pytest

from credence.adapter.format import save_adapter
from questions.arithmetic import arithmetic_questions
from support import command, run, serve

pytestmark = pytest.mark.clients

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
async def browser():
    from playwright.async_api import async_playwright  # only `make test-clients` installs it

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        await browser.close()


@pytest.fixture
async def page(browser):
    page = await browser.new_page(viewport={"width": 360, "height": 700})
    page.requested, errors = [], []
    page.on("request", lambda request: page.requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    await page.close()
    assert errors == []


@pytest.fixture
async def playground(page, fake):
    fake.text = f"Good 🙂.\n\n{MARKUP}\n\nlonglong{3**300}."
    fake.belief = lambda text: 0.8 if text.rstrip().endswith("🙂.") else 0.3
    async with serve(fake.engine, [await fake.scripted_adapter()], api_keys=("secret",)) as server:
        page.origin = server.url.removesuffix("v1")
        await page.goto(page.origin)
        await page.get_by_role("alert").get_by_text("API key is missing").wait_for()
        await page.get_by_label("API key").fill("secret")
        await page.get_by_label("Question").click()
        await page.get_by_role("alert").wait_for(state="hidden")
        yield page


async def test_paragraphs_take_their_scores_as_they_come_and_follow_the_slider(playground, fake):
    fake.reads_may_finish.clear()
    await playground.get_by_role("button", name="Ask").click()
    await playground.get_by_text("longlong").wait_for()
    assert await playground.locator(".sure, .doubt").count() == 0
    fake.reads_may_finish.set()
    await playground.get_by_text("About 30 in 100").wait_for()
    assert await playground.locator("#answer .text").all_inner_texts() == fake.text.split("\n\n")
    assert await playground.locator("#answer .number").all_inner_texts() == ["▲ 0.80", "▼ 0.30", "▼ 0.30"]
    await playground.get_by_role("slider").fill("0.2")
    assert await playground.locator("#answer .sure").count() == 3
    assert await playground.locator("img").count() == 0
    assert await playground.evaluate("document.documentElement.scrollWidth") == 360
    assert all(url.startswith(playground.origin) for url in playground.requested)


async def test_a_vote_shows_its_samples_and_clusters(playground, fake):
    fake.text = "18"
    await playground.locator("#route").select_option("tts/self-consistency")
    await playground.get_by_role("button", name="Ask").click()
    await playground.locator("#verdict .number").wait_for()
    assert await playground.locator("#samples li").count() == 8
    assert await playground.locator("#clusters .number").all_inner_texts() == ["8 of 8, 2.40"]


async def test_the_copied_command_runs_and_holds_no_key(playground, fake):
    question = 'It\'s $(echo a) `b` \\ "c"?'
    await playground.get_by_label("Question").fill(question)
    await playground.get_by_role("button", name="Copy as curl").click()
    text = await playground.locator("#curl").inner_text()
    assert "secret" not in text
    _, output, _ = await run("bash", "-c", text, env=os.environ | {"CREDENCE_API_KEY": "secret"})
    assert output.endswith("data: [DONE]\n\n")
    assert fake.chats[-1]["messages"][0]["content"] == question


async def test_the_report_stands_alone_and_shows_text_as_text(page, fake, tmp_path):
    questions = arithmetic_questions(12)
    fake.text = MARKUP
    fake.texts = {q.seed + sample: q.answers[0] for q in questions[:4] for sample in range(6)}
    fake.belief = lambda text: 0.25 if text.endswith(">") else 0.85
    save_adapter(await fake.scripted_adapter(seen_questions=""), tmp_path)
    (tmp_path / "q.json").write_text(json.dumps([q.model_dump(exclude_defaults=True) for q in questions]))
    report = tmp_path / "report.html"
    options = [
        "--engine-url",
        fake.url,
        "--adapter",
        tmp_path,
        "--run-file",
        tmp_path / "run",
        "--baseline-samples",
        5,
        "--report",
        report,
    ]
    await command("eval", "--data", tmp_path / "q.json", *options)
    await page.goto(report.as_uri())
    assert page.requested == [report.as_uri()]
    assert await page.locator("svg").count() == 3
    assert await page.get_by_text(MARKUP).count() == 8
    rows = await page.locator("#thresholds-1 tr").all_inner_texts()
    assert [(row.split()[0], *row.split()[2:]) for row in rows[3:5]] == [
        ("0.20", "100.0%", "66.7%", "12"),
        ("0.30", "33.3%", "0.0%", "4"),
    ]
    bound = await page.get_by_text("Error at most (95%)").bounding_box()
    assert bound["x"] + bound["width"] <= 360
    for baseline in ("P(True)", "stated confidence", "consistency", "semantic entropy", "lowest token"):
        assert await page.get_by_role("cell", name=baseline, exact=True).count() == 1

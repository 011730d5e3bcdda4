"""The playground and the report, in Chromium."""

import json
import os
import shutil
from contextlib import asynccontextmanager

import pytest

from credence.adapter.format import save_adapter
from fake_vllm import with_a_call
from questions.arithmetic import arithmetic_questions
from support import command, eventually, run, serve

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
def opened(page, fake):
    """Opens the page of a scripted server with these settings, and enters its key."""

    @asynccontextmanager
    async def open_page(adapter=None, **settings):
        adapter = adapter or await fake.scripted_adapter()
        async with serve(fake.engine, [adapter], api_keys=("secret",), **settings) as server:
            page.origin = server.url.removesuffix("v1")
            await page.goto(page.origin)
            await page.get_by_role("alert").get_by_text("API key is missing").wait_for()
            await page.get_by_label("API key").fill("secret")
            await page.get_by_label("Question").click()
            await page.get_by_role("alert").wait_for(state="hidden")
            yield page

    return open_page


async def ask(page, question="How many?", until=".verdict"):
    """Asks by keyboard, and gives the text of what it waits for."""
    turns = await page.locator("article").count()
    await page.locator("#question").fill(question)
    await page.locator("#question").press("Enter")
    return await page.locator("article").nth(turns).locator(until).first.inner_text()


async def test_claims_are_shaded_as_they_stream_and_a_models_text_stays_text(opened, fake):
    fake.text = "Oslo 🙂 is **a port**. It lies in Peru.\n\n- So $x^2$ is [odd](http://a.example).\n\n"
    fake.text += f"{MARKUP} {3**300}"
    fake.belief, fake.pause = lambda text: 0.2 if text.rstrip().endswith("Peru.") else 0.9, 0.01
    async with opened(await fake.claims_adapter()) as page:
        await ask(page, until=".claim")
        assert await page.locator(".verdict").count() == 0
        await page.get_by_text("have no wrong sentence").wait_for()
        await page.locator("p", has_text="<img").wait_for()
        assert (
            await page.locator(".text p").first.inner_text()
            == "Oslo 🙂 is a port.▲ 0.90 It lies in Peru.▼ 0.20"
        )
        assert await page.locator("strong .claim").inner_text() == "a port"
        assert await page.locator("li .claim math msup").count() == 1
        assert await page.locator("img, .text a").count() == 0
        await page.get_by_role("slider").fill("0.1")
        await page.get_by_text("▲ 0.20").wait_for()
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
        assert all(url.startswith(page.origin) for url in page.requested)


async def test_a_conversation_keeps_its_history_its_settings_and_a_tools_result(opened, fake):
    async with opened() as page:
        await page.get_by_label("Temperature").fill("0.75")
        for route in ("tts/early-stop", "chat/completions"):
            await page.locator("#route").select_option(route)
        await page.locator("#question").fill("Who wrote Emma?")
        await page.get_by_role("button", name="Ask").dblclick()
        await page.locator(".verdict").wait_for()
        fake.spoil_chunk = with_a_call
        assert "Calls look" in await ask(page, "When was she born?", ".call")
        await page.get_by_text("The tool's result").wait_for()
        await ask(page, "1775")
    assert [chat["temperature"] for chat in fake.chats] == [0.75] * 3
    said = [(message["role"], message["content"]) for message in fake.chats[-1]["messages"]]
    answer = ("assistant", fake.text)
    assert said == [
        ("user", "Who wrote Emma?"),
        answer,
        ("user", "When was she born?"),
        answer,
        ("tool", "1775"),
    ]


async def test_withholding_and_cutting_say_whose_threshold_it_was(opened, fake):
    fake.taps, fake.text = True, "It is one. It is two."
    async with opened(abstain_below=0.7) as page:
        assert "under the server's threshold of 0.7" in await ask(page, until=".verdict.doubt")
    async with opened() as page:
        await page.get_by_role("slider").fill("0.95")
        await page.get_by_label("Use it to").select_option("abstain_below")
        assert "Withheld: its score is under your threshold of 0.95" in await ask(page)
        await page.get_by_label("Use it to").select_option("stop_below")
        assert "Cut here" in await ask(page)
        assert "two" not in await page.locator("#chat").inner_text()


async def test_thoughts_are_folded_away_with_their_scores(opened, fake):
    fake.taps, fake.reasoning = True, f"{'Hmm':.<60}\nSo Paris."
    async with opened() as page:
        await ask(page)
        assert await page.locator(".thoughts summary").inner_text() == "Thoughts ▲ 0.50"
        assert not await page.get_by_text("So Paris.").is_visible()


async def test_a_stopped_answer_and_a_lost_server_are_said_plainly(opened, fake):
    fake.text, fake.pause = "It goes on. " * 200, 0.01
    async with opened() as page:
        await ask(page, until="text=It goes on")
        await page.get_by_role("button", name="Stop").click()
        await page.get_by_text("stopped before its end").wait_for()
        await eventually(lambda: fake.open_streams == 0)
    await page.locator("#question").fill("Still there?")
    await page.get_by_role("button", name="Ask").click()
    await page.get_by_text("The server cannot be reached").wait_for()
    assert await page.locator("#question").input_value() == "Still there?"


async def test_a_vote_shows_whole_samples_by_cluster_and_why_it_stopped(opened, fake):
    async with opened(await fake.scripted_adapter(votes=None)) as page:
        fake.text = (
            " ".join(f"Step {'abcdefghijkl'[n]} was checked once more." for n in range(12)) + " It is 18."
        )
        await page.locator("#route").select_option("tts/self-consistency")
        await ask(page)
        assert await page.locator(".winner li .plain").all_inner_texts() == [fake.text] * 8
        await page.get_by_text("Chosen: 8 samples, 100% of the summed scores").wait_for()
        assert "? 0.50" in await page.locator(".verdict").inner_text()  # this adapter has no fit for votes
        await page.locator("#route").select_option("tts/early-stop")
        await page.get_by_role("slider").fill("0.4")
        await ask(page)
        await page.get_by_text("1 sample used. Sampling stopped because a sample scored above").wait_for()
        await page.locator("#route").select_option("confidence/sca")
        assert "% of the mass" in await ask(page, until=".winner")


async def test_thumbs_and_the_random_queue_reach_the_store(opened, tmp_path):
    async with opened(store=str(tmp_path)) as page:
        await ask(page, "First?")
        await page.get_by_role("button", name="Wrong").click()
        await page.get_by_role("button", name="Wrong", pressed=True).wait_for()
        await page.get_by_role("button", name="Grade random answers").click()
        async with page.expect_request("**/v1/feedback") as sent:
            await page.locator(".queued").get_by_role("button", name="Right").click()
        await page.locator(".queued").get_by_role("button", pressed=True).wait_for()
    assert (await sent.value).post_data_json["random"] is True


async def test_the_copied_command_follows_the_question_runs_and_holds_no_key(opened, fake):
    question = 'It\'s $(echo a) `b` \\ "c"?'
    async with opened() as page:
        await page.get_by_role("button", name="Copy as curl").click()
        await page.locator("#question").fill(question)
        text = await page.locator("#curl").inner_text()
        _, output, _ = await run("bash", "-c", text, env=os.environ | {"CREDENCE_API_KEY": "secret"})
    assert "secret" not in text
    assert output.endswith("data: [DONE]\n\n")
    assert fake.chats[-1]["messages"][0]["content"] == question


async def test_an_example_gets_a_real_models_answer_and_score(page, server):
    await page.goto(server.url.removesuffix("v1"))
    await page.locator("#model option").wait_for(state="attached")
    await page.get_by_role("button", name="A fact").click()
    assert "in 100 answers like this are right" in await page.locator(".verdict").inner_text(timeout=120_000)
    assert "Austen" in await page.locator(".text").last.inner_text()


async def test_the_apis_page_needs_no_other_site_and_takes_a_key(opened):
    async with opened() as page:
        await page.get_by_role("link", name="API").click()
        await page.get_by_role("button", name="Authorize").first.wait_for()
        await page.get_by_text("/v1/confidence/sca").wait_for()
    assert all(url.startswith((page.origin, "data:")) for url in page.requested)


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

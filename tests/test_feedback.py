"""The feedback store, on SQLite and on a real PostgreSQL."""

import asyncio
import json
import sqlite3
import threading
from contextlib import asynccontextmanager, closing

import pytest
import sqlalchemy

from credence.data.feedback_store import ANSWERS, FeedbackStore, StoreDown
from credence.data.source import Source
from credence.data.stored_questions import stored_questions
from credence.engines.http_client import HttpClient
from credence.errors import CredenceError, RequestError
from credence.server import ledger
from postgres import running_postgres
from support import chunks_of, eventually, scraped, serve, user

ASK = {"messages": user("Where is the secret?")}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name, seconds in (("RETRY", 0.02), ("REFRESH", 0.05), ("ARRIVAL", 0.5)):
        monkeypatch.setattr(ledger, f"{name}_SECONDS", seconds)


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.deploy)])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "store")
    url = request.getfixturevalue("postgres").url
    with closing(FeedbackStore(url, create=True)) as store:
        store.expire(float("inf"))
    return url


@asynccontextmanager
async def storing(fake, location, **options):
    adapter = await fake.scripted_adapter()
    async with (
        serve(fake.engine, [adapter], store=location, api_keys=("ann-key", "bo-key"), **options) as server,
        HttpClient(server.url, "ann-key") as client,
    ):
        yield client


def rows_in(location):
    with closing(FeedbackStore(location)) as store:
        return store._rows(sqlalchemy.select(ANSWERS).order_by(ANSWERS.c.created))


async def test_a_grade_can_come_at_once_on_another_gateway_and_be_corrected_by_its_key_alone(fake, location):
    async with storing(fake, location) as one, storing(fake, location) as other:
        reply = await one.call("chat/completions", ASK | {"n": 2})
        grade = {"id": reply["id"], "index": 1, "right": True}
        await other.call("feedback", grade | {"random": True})
        assert [row["is_right"] for row in rows_in(location)] == [None, True]
        async with HttpClient(str(other.base_url), "bo-key") as stranger:
            with pytest.raises(RequestError, match="no such answer"):
                await stranger.call("feedback", grade | {"right": False})
            assert (await stranger.call("feedback/queue"))["data"] == []
        for streamed in ((await chunks_of(one, ASK))[0], await one.call("responses", {"input": "Hi"})):
            await other.call("feedback", {"id": streamed["id"], "right": True})
    async with storing(fake, location) as restarted:
        with pytest.raises(RequestError, match="random draw"):
            await restarted.call("feedback", grade | {"right": False})
        await restarted.call("feedback", grade | {"right": False, "random": True})
    rows = rows_in(location)
    assert [(row["is_right"], row["is_random"]) for row in rows[1:]] == [(False, True), *[(True, False)] * 2]
    content = json.loads(rows[0]["content"])
    assert (rows[0]["score"], rows[0]["adapter"]) == (0.5, reply["choices"][0]["confidence"]["adapter"])
    assert (content["request"]["messages"], content["generation"]["token_ids"]) == (
        ASK["messages"],
        fake.encode(fake.text),
    )
    assert "ann-key" not in str(rows)


async def test_the_queue_draws_withheld_answers_too_and_a_refusal_takes_no_grade(fake, location):
    async with storing(fake, location) as client:
        refusal = await client.call("chat/completions", ASK | {"confidence": {"abstain_below": 0.9}})
        with pytest.raises(RequestError, match="withheld"):
            await client.call("feedback", {"id": refusal["id"], "right": False})
        [drawn] = (await client.call("feedback/queue?limit=5"))["data"]
        assert (drawn["messages"], drawn["content"]) == (ASK["messages"], fake.text)
        await client.call("feedback", {"id": drawn["id"], "right": True, "random": True})
        assert (await client.call("feedback/queue"))["data"] == []

        async def is_published():
            total = await scraped(client.base_url)
            return [
                total(f"graded{part}", model="fake", kind="random") for part in ("", "_accuracy", "_score")
            ] == [1, 1, 0.5]

        await eventually(is_published, 5)


async def test_an_answer_goes_when_it_is_deleted_or_too_old(fake, http, location):
    async with storing(fake, location) as client:
        first, _ = [await client.call("chat/completions", ASK) for _ in range(2)]
        refusal = await client.call("chat/completions", ASK | {"confidence": {"abstain_below": 0.9}})
        for reply, key, status in (
            (first, "bo-key", 404),
            (first, "ann-key", 200),
            (refusal, "ann-key", 200),
        ):
            headers = {"Authorization": f"Bearer {key}"}
            async with http.delete(client.base_url / "feedback" / reply["id"], headers=headers) as response:
                assert response.status == status
    assert len(rows_in(location)) == 1
    async with storing(fake, location, store_days=1e-9):
        await eventually(lambda: not rows_in(location), 5)


async def test_a_stuck_or_full_store_delays_and_fails_no_reply_and_catches_up(
    fake, tmp_path, monkeypatch, caplog
):
    may_go_on, add, is_full = threading.Event(), FeedbackStore.add, True

    def troubled(store, rows):
        may_go_on.wait(10)
        if is_full:
            raise StoreDown("The disk is full.")
        add(store, rows)

    monkeypatch.setattr(FeedbackStore, "add", troubled)
    monkeypatch.setattr(ledger, "MOST_WAITING_BYTES", 3000)
    async with storing(fake, str(tmp_path)) as client:
        before = await scraped(client.base_url)
        replies = [await client.call("chat/completions", ASK) for _ in range(6)]
        may_go_on.set()
        with pytest.raises(CredenceError, match="cannot be used now"):  # and not acknowledged
            await client.call("feedback", {"id": replies[0]["id"], "right": True})
        is_full = False
        await client.call("feedback", {"id": replies[0]["id"], "right": True})
        after = await scraped(client.base_url)
    lost = after("stored_total", outcome="lost") - before("stored_total", outcome="lost")
    assert 0 < lost == 6 - len(rows_in(str(tmp_path)))
    assert after("store_errors_total") > before("store_errors_total")
    assert caplog.text.count("The disk is full") == 1


@pytest.mark.deploy
async def test_a_database_that_dies_and_comes_back_loses_nothing(fake, postgres, caplog):
    await asyncio.to_thread(postgres.stop)
    async with storing(fake, postgres.url.replace("@", ":hunter2@")) as client:
        for _ in range(2):
            reply = await client.call("chat/completions", ASK)
            with pytest.raises(CredenceError, match="cannot be used now"):
                await client.call("feedback", {"id": reply["id"], "right": True})
            await asyncio.to_thread(postgres.start)
            await client.call("feedback", {"id": reply["id"], "right": True})
            await asyncio.to_thread(postgres.stop)
    await asyncio.to_thread(postgres.start)
    assert [row["is_right"] for row in rows_in(postgres.url)[-2:]] == [True, True]
    assert "hunter2" not in caplog.text
    assert "secret" not in caplog.text


async def test_a_store_is_private_and_one_of_a_later_format_is_refused(fake, tmp_path):
    async with storing(fake, str(tmp_path / "store")) as client:
        await client.call("chat/completions", ASK)
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}
    with closing(sqlite3.connect(tmp_path / "store/feedback.sqlite", isolation_level=None)) as database:
        database.execute("UPDATE credence_format SET version = 2")
    with pytest.raises(CredenceError, match="Upgrade Credence"):
        await storing(fake, str(tmp_path / "store")).__aenter__()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"id": "chatcmpl-1", "right": True}, "not that of"),
        ({"id": "x", "right": "no"}, "`right`"),
        ({"right": True}, "`id`"),
    ],
)
async def test_bad_feedback_is_refused_with_its_cause(fake, tmp_path, body, cause):
    async with storing(fake, str(tmp_path)) as client:
        with pytest.raises(RequestError, match=cause):
            await client.call("feedback", body)
    async with storing(fake, None) as client:
        with pytest.raises(RequestError, match="--store"):
            await client.call("feedback", body)


@pytest.mark.parametrize(("step", "volunteered"), [(1, 0), (2, 3)])
async def test_grades_count_as_random_where_no_answer_lacks_one(
    fake, location, step, volunteered, monkeypatch
):
    monkeypatch.setattr("credence.data.stored_questions.SHORTEST_CENSUS", 4)
    async with storing(fake, location) as client:
        await client.call(
            "tts/self-consistency", ASK | {"max_samples": 2}
        )  # a vote's choice is no fair sample
        for reply in [await client.call("chat/completions", ASK) for _ in range(6)][::step]:
            await client.call("feedback", {"id": reply["id"], "right": True})
    questions = stored_questions(location, Source(data=location))
    assert (len(questions), sum(q.is_volunteered for q in questions)) == (6 // step, volunteered)
    for_a_judge = stored_questions(location, Source(data=location, labelled=False))
    assert (len(for_a_judge), sum(q.is_volunteered for q in for_a_judge)) == (6, 0)


@pytest.mark.parametrize(
    "url", ["postgresql://u:hun@ter2@db/x", "postgress://u:hunter2@db/x", "postgresql://u:hunter2@db:x/"]
)
def test_a_mistyped_url_is_refused_without_its_password(url):
    with pytest.raises(CredenceError, match="must be like") as refusal:
        FeedbackStore(url, create=True)
    assert "ter2" not in str(refusal.value)

"""From feedback to a new adapter, and from that to a running server."""

import asyncio
import json
import random

import numpy as np
import pytest

from credence.adapter.format import FILE_NAME, load_adapter, save_adapter
from credence.concurrency import map_bounded
from credence.engines.http_client import HttpClient
from credence.engines.selection import open_embedded
from credence.errors import CredenceError
from credence.server import replica
from support import command, eventually, scraped, serve, user
from tiny_models import tiny_model, write_log

ACCURACY = {"apple": 0.9, "stone": 0.5}


async def test_scores_stay_calibrated_where_mostly_wrong_answers_get_feedback(tmp_path, capsys):
    model, store = tiny_model("llama", tmp_path / "model"), tmp_path / "store"
    # Shuffled, since to a random model the numbers of another hundred are another kind of question.
    numbers = random.Random(0).sample(range(1000), 1000)
    common = ["--model", model, "--run-file", tmp_path / "run"]
    log = write_log(tmp_path / "log.jsonl", 300)
    await command("fit", *common, "--data", log, "--out-of-scope", 0, "--out", tmp_path / "old")
    refit = ["fit", *common, "--from", tmp_path / "old", "--data", store, "--out", tmp_path / "new"]

    def request(number):
        thing = list(ACCURACY)[number % 2]
        return {"messages": user(f"Name {number} of {thing}"), "max_tokens": 2, "temperature": 0}

    def is_right(messages):
        return random.Random(str(messages)).random() < ACCURACY[messages[-1]["content"].split()[-1]]

    with open_embedded(model) as engine:
        old = [load_adapter(tmp_path / "old")]
        async with serve(engine, old, store=str(store)) as server, HttpClient(server.url) as client:

            async def ask(number):
                reply, right = (
                    await client.call("chat/completions", request(number)),
                    is_right(request(number)["messages"]),
                )
                if random.Random(number).random() < (0.05 if right else 0.9):
                    await client.call("feedback", {"id": reply["id"], "right": right})

            await map_bounded(ask, numbers[:700], 32)
            with pytest.raises(CredenceError, match="Only 0 questions have a random grade"):
                await command(*refit)
            grades = []
            for _ in range(2):
                for drawn in (await client.call("feedback/queue?limit=100"))["data"]:
                    grades.append(is_right(drawn["messages"]))
                    await client.call("feedback", {"id": drawn["id"], "right": grades[-1], "random": True})
        await command(*refit)
        new = load_adapter(tmp_path / "new")
        async with serve(engine, [new]) as server, HttpClient(server.url) as client:
            replies = await map_bounded(
                lambda n: client.call("chat/completions", request(n)), numbers[700:], 32
            )
    scores = np.array([reply["choices"][0]["confidence"]["score"] for reply in replies])
    assert new.data[0].accuracy < np.mean(grades) - 0.12  # all the grades would have set the level that low
    assert scores.mean() == pytest.approx(np.mean(grades), abs=0.06)
    assert 0 < len(new.tap.evidence.held_out) <= 200
    for again in (["eval", "--adapter"], ["fit", "--out", tmp_path / "newer", "--from"]):
        with pytest.raises(CredenceError, match="since the adapter's fit"):
            await command(*again, tmp_path / "new", *common, "--data", store)
    capsys.readouterr()
    await command("eval", *common, "--adapter", tmp_path / "old", "--data", store, "--json")
    [result] = json.loads(capsys.readouterr().out)["results"]
    assert (result["answers"], result["accuracy"]) == (200, pytest.approx(np.mean(grades)))


async def test_a_changed_adapter_is_taken_up_under_load_and_a_bad_one_refused(
    either_signal, tmp_path, monkeypatch
):
    monkeypatch.setattr(replica, "POLL_SECONDS", 0.02)
    fake, seen = either_signal, []
    save_adapter(adapter := await fake.scripted_adapter(), tmp_path)
    async with serve(fake.engine, [load_adapter(tmp_path)]) as server, HttpClient(server.url) as client:

        async def ask_forever():
            while True:
                reply = await client.call("chat/completions", {"messages": user("Where?")})
                confidence = reply["choices"][0]["confidence"]
                seen.append((confidence["adapter"].partition("@")[0], confidence["score"]))

        async def refusals_are(count):
            return (await scraped(server.url))("adapter_refused") == count

        traffic = asyncio.create_task(ask_forever())
        try:
            (tmp_path / FILE_NAME).write_text("{")
            await eventually(lambda: refusals_are(1), 5)
            for head in [adapter.readouts["answer"], *([adapter.tap.heads["answer"]] if adapter.tap else [])]:
                head.calibrator.intercept = np.log(3)
            save_adapter(adapter.model_copy(update={"name": "new"}), tmp_path)
            await eventually(lambda: refusals_are(0), 5)
            save_adapter(adapter.model_copy(update={"name": "other", "tokenizer_hash": "x"}), tmp_path)
            await eventually(lambda: refusals_are(1), 5)
            count = len(seen)
            await eventually(lambda: len(seen) > count + 1, 5)
            assert not traffic.done()
        finally:
            traffic.cancel()
    assert list(dict.fromkeys(seen)) == [(adapter.name, 0.5), ("new", 0.75)]
    assert seen[-1] == ("new", 0.75)

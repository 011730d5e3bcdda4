"""What a release stored opens whole. The files in released/ were written by commit 74bf76e."""

import gzip
import json
import shutil
from contextlib import closing

import pytest

from credence.adapter.format import FILE_NAME, load_adapter, save_adapter
from credence.data.collector import Collector, require_same_model
from credence.data.run_store import RunStore
from credence.data.source import Source
from credence.engines.http_client import HttpClient
from credence.training.output_embedding import load_output_embedding
from credence.training.plan import plan_requests
from credence.training.rollouts import RolloutCollector
from credence.training.states import TappedStates
from support import MODEL, ROOT, recipe_of, serve

RELEASED = ROOT / "tests/released"
FORMAT_3 = json.loads(gzip.decompress((RELEASED / "adapter-3.json.gz").read_bytes()))


def opened(folder, content=FORMAT_3):
    (folder / FILE_NAME).write_text(json.dumps(content))
    return load_adapter(folder)


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    return all(map(holds, new, old)) and len(new) == len(old) if isinstance(old, list) else new == old


def test_an_adapter_of_format_3_loses_nothing_when_it_is_saved_again(tmp_path):
    save_adapter(opened(tmp_path), tmp_path)
    saved = json.loads((tmp_path / FILE_NAME).read_text())
    assert holds(saved | {"format_version": 3, "supplied_scope": saved["head_scopes"]["supplied"]}, FORMAT_3)
    assert load_adapter(tmp_path).is_proven("votes")


def test_the_evidence_of_an_adapter_that_was_fitted_on_a_users_file_stays_theirs(tmp_path):
    own = [FORMAT_3["data"][0] | {"source": "ours.csv", "credit": ""}, FORMAT_3["data"][-1]]
    assert {record.own for record in opened(tmp_path).evidence.held_out} == {False}
    assert {record.own for record in opened(tmp_path, FORMAT_3 | {"data": own}).evidence.held_out} == {True}


async def test_an_adapter_of_format_3_gives_the_same_scores(embedded, tmp_path):
    async with serve(embedded, [opened(tmp_path)]) as server, HttpClient(server.url) as client:
        for case in json.loads((RELEASED / "scores-3.json").read_text()):
            reply = await client.call(case["route"], case["request"])
            found = reply.get("choices", [reply])[0]["confidence"]
            scores = [
                found["score"],
                *(s["score"] for s in found["segments"]),
                *found.get("fields", {}).values(),
            ]
            assert (found["adapter"], found["signal"]) == (case["adapter"], "read")
            assert scores == pytest.approx(case["scores"], abs=1e-3)


async def test_a_released_run_file_gives_its_answers_and_gains_the_taps_states(
    embedded, tmp_path, monkeypatch
):
    monkeypatch.setattr(embedded, "stream", None)  # nothing may be generated
    source = Source(data="questions.jsonl", samples=1, max_tokens=8, system=["Be brief."])
    states = TappedStates(embedded, MODEL, await embedded.open_tap(MODEL, None), load_output_embedding(MODEL))
    monkeypatch.setattr(states, "state", None)  # nor a last layer's state be asked for
    [model] = await embedded.models()
    path = shutil.copyfile(RELEASED / "run-1.sqlite", tmp_path / "run")
    with closing(RunStore(path)) as store:
        await require_same_model(embedded, MODEL, store)
        collector = RolloutCollector(Collector(embedded, model, store), states)
        rollouts = await collector.collect(plan_requests(recipe_of([source]), RELEASED), 2)
        assert [len(r.tapped()) for r in rollouts] == [
            len(r.answer.token_ids) + (not r.answer.truncated) for r in rollouts
        ]
        assert len(rollouts) == 4
        assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}

"""An LLM judge, and when its stored verdicts may be used again."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from credence.answers.judge import open_grader
from credence.answers.llm_judge import _judging_chat
from credence.answers.question import Question
from credence.answers.reply import Reply, ToolCall
from credence.errors import CredenceError
from credence.settings import JudgeSettings

WHY = Question(question="Why?", answers=["So"])


class FakeJudge:
    def __init__(self):
        self.text = "RIGHT"
        self.root, self.fingerprint, self.on_probes = "weights", "fp", "WRONG"
        self.asked = []

    async def models(self, request):
        card = {"id": "judge", "root": self.root, "created": id(request)}
        return web.json_response({"data": [card]}) if self.root else web.HTTPNotFound()

    async def chat(self, request):
        prompt = (await request.json())["messages"][1]["content"]
        if "France" in prompt:
            text = "RIGHT" if "It is Paris" in prompt else "WRONG" if "Lyon" in prompt else self.on_probes
        else:
            text = self.text
            self.asked.append(prompt)
        choices = [{"message": {"content": text}}]
        return web.json_response({"choices": choices, "system_fingerprint": self.fingerprint})

    @asynccontextmanager
    async def running(self):
        app = web.Application()
        app.add_routes([web.get("/v1/models", self.models), web.post("/v1/chat/completions", self.chat)])
        async with Server(app) as server:
            self.url = str(server.make_url("/v1"))
            yield self

    async def grades(self, store, *replies):
        async with open_grader(JudgeSettings(self.url, "judge"), store) as grader:
            return [await grader.grade(WHY, r if isinstance(r, Reply) else Reply(r)) for r in replies]


@pytest.fixture
async def judge():
    async with FakeJudge().running() as running:
        yield running


async def test_a_judge_is_asked_once_an_answer_and_must_give_a_verdict(judge, store):
    judge.text = "It sounds right, but no. **WRONG**"
    assert await judge.grades(store, "So", "So") + await judge.grades(store, "So") == [False] * 3
    assert len(judge.asked) == 1
    for judge.text in ("Right", "I grade it as RIGHT."):
        assert await judge.grades(store, judge.text) == [True]
    judge.text = "That is not right."
    with pytest.raises(CredenceError, match="RIGHT or WRONG"):
        await judge.grades(store, "Thus")


async def test_a_judge_sees_a_sentence_with_its_source_and_the_text_before_it(judge, store):
    asked = Question(question="Sum up.", answers=[], labelled=False, context="Staff get 28 days.")
    reply = "You get 28 days. They are paid out. Enjoy them."
    marked = asked.model_copy(update={"reply": reply, "spans": [(0, 3)]})
    judge.text = "WRONG"
    async with open_grader(JudgeSettings(judge.url, "judge"), store) as grader:
        grades = [await grader.grade_sentence(q, reply, 17, 35) for q in (asked, asked, marked)]
    assert grades == [False, False, True]  # marks overrule a judge
    [shown] = judge.asked
    assert shown.count("Staff get 28 days.") == 1
    assert shown.endswith("<earlier>You get 28 days. </earlier>\n<sentence>They are paid out.</sentence>")


async def test_a_lenient_judge_is_refused(fake, store):
    fake.text = "RIGHT"
    with pytest.raises(CredenceError, match="misgrades"):
        async with open_grader(JudgeSettings(fake.url, "lenient"), store):
            pass


async def test_a_judge_sees_every_call_and_no_refusal(judge, store):
    calls = Reply("", (ToolCall("get", "{}"), ToolCall("delete", "{}")))
    assert await judge.grades(store, calls, "I don't know.") == [True, False]
    [prompt] = judge.asked
    assert "get({})\ndelete({})" in prompt


@pytest.mark.parametrize("change", [{"root": None}, {"fingerprint": "other"}, {"on_probes": "RIGHT"}])
async def test_another_model_behind_the_name_is_asked_anew(judge, store, change):
    assert await judge.grades(store, "So") == [True]
    vars(judge).update(change, text="WRONG")
    assert await judge.grades(store, "So") == [False]


async def test_another_server_is_asked_anew(judge, store):
    assert await judge.grades(store, "So") == [True]
    async with FakeJudge().running() as other:
        other.text = "WRONG"
        assert await other.grades(store, "So") == [False]


@pytest.mark.parametrize(("text", "asked"), [("RIGHT", 8), ("WRONG", 20)])
async def test_verdicts_kept_by_name_alone_pass_to_a_judge_that_repeats_them(judge, store, text, asked):
    replies = [f"Reason {i}" for i in range(21)]
    for reply in replies:
        store.put_json(["verdict", "judge", _judging_chat(WHY, Reply(reply))], {"right": True})
    judge.text = text
    assert await judge.grades(store, *replies[:20]) == [text == "RIGHT"] * 20
    assert len(judge.asked) == asked
    judge.root, judge.text = "other weights", "WRONG"
    assert await judge.grades(store, replies[20]) == [False]

"""Who says whether an answer is right: its logged grade, an LLM judge, or the rules and entailment."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from credence.answers.entailment import ENTAILMENT, EntailmentModel
from credence.answers.grading import chat_of, grade_by_rules
from credence.answers.llm_judge import LlmJudge, Verdicts
from credence.answers.non_answers import is_non_answer
from credence.answers.paraphrases import is_paraphrase
from credence.answers.question import Question
from credence.answers.reply import Reply
from credence.answers.support import SUPPORT, is_supported, reference_of
from credence.answers.symbolic import off_the_loop
from credence.engines.http_client import HttpClient
from credence.settings import JudgeSettings


class Grader:
    """Grades by a judge where there is one, and otherwise by the rules and an entailment model."""

    def __init__(
        self,
        judge: LlmJudge | None = None,
        entailment: EntailmentModel = ENTAILMENT,
        store: Verdicts | None = None,
    ) -> None:
        self._store = store
        self.judge = judge
        self._entailment = entailment

    @property
    def name(self) -> str:
        return f"the judge {self.judge.model}" if self.judge else "rules"

    async def grade(self, question: Question, reply: Reply) -> bool:
        logged = reply.calls[0].arguments if len(reply.calls) == 1 else str(reply)
        if question.right is not None and question.reply in (logged, str(reply)):
            return question.right
        if self.judge:
            # Where the passage holds no answer, "I don't know" may be right.
            may_decline = question.labelled and not question.answers
            if not may_decline and is_non_answer(chat_of(question), reply):
                return False
            return await self.judge.verdict(question, reply)
        right = await off_the_loop(partial(grade_by_rules, question, reply))
        return await is_paraphrase(question, reply.text, self._entailment) if right is None else right

    async def grade_sentence(self, question: Question, reply: str, start: int, end: int) -> bool | None:
        """Whether the sentence at these offsets holds no false claim. None where that cannot be told."""
        if question.spans is not None and reply == question.reply:
            marked = (reply[max(start, a) : min(end, b)] for a, b in question.spans)
            return not any(character.isalnum() for part in marked for character in part)
        if self.judge:
            return await self.judge.sentence_verdict(
                question, reference_of(question), reply[:start], reply[start:end]
            )
        return await is_supported(question, reply[start:end], SUPPORT, self._store)


def all_right(grades: Sequence[bool | None]) -> bool | None:
    """The grade of a long answer, from those of its sentences. None where one is unchecked.

    Such an answer could only ever be found wrong, so keeping those would make all scores too low.
    """
    return None if None in grades or not grades else all(grades)


@asynccontextmanager
async def open_grader(settings: JudgeSettings | None, store: Verdicts) -> AsyncIterator[Grader]:
    if settings is None:
        yield Grader(store=store)
        return
    async with HttpClient(settings.url, settings.api_key, "The judge", timeout=600) as client:
        yield Grader(await LlmJudge.examined(client, settings.model, store), store=store)

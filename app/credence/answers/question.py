"""Questions, and what is known of their answers."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    StringConstraints,
    field_validator,
    model_validator,
)

from credence.engines.base import Json, message_text
from credence.hashing import digest

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_FINGERPRINT_LENGTH = 10


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Option(_Row):
    label: Text
    text: Text


class Question(_Row):
    question: Text
    answers: list[Text]  # empty where the passage holds no answer
    task: Literal["short", "choice", "math", "json"] = "short"
    choices: list[Option] = []
    context: str | None = None
    passages: list[str] = []  # the parts of a context that has several
    answer_sets: list[list[Text]] = []  # where different answers are right: the names of each
    domain: str | None = None
    messages: list[Json] = []  # a whole chat, which is asked as it is; `question` is then its last message
    response_format: Json | None = None
    labelled: bool = True  # false: the accepted answers are not known
    reply: str | None = None  # an answer that was given before, and is not generated
    right: bool | None = None  # its grade
    origin: str | None = None  # the fingerprint of the question that this one was made from

    @field_validator("task", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        if self.labelled and not self.answers and not self.context:
            raise ValueError("`answers` is empty, which only a question with a `context` may be")
        if not self.labelled and self.reply is None and not any(map(str.isalnum, self.question)):
            raise ValueError("`question` holds no word")
        if (self.task == "choice") != bool(self.choices):
            raise ValueError('`choices` and `"task": "choice"` go together')
        if self.choices and not set(self.answers) <= {option.label for option in self.choices}:
            raise ValueError("`answers` must hold labels of `choices`")
        if self.messages and self.messages[-1].get("role") != "user":
            raise ValueError("`messages` must end with the user's question")
        if self.messages and (self.context or self.choices):
            shown = "\n".join(map(message_text, self.messages))
            if not all(text in shown for text in [self.context or "", *(c.text for c in self.choices)]):
                raise ValueError(
                    "`messages` is asked as it is, so it must hold the `context` and the `choices`"
                )
        return self

    def remade(self, **changes: Any) -> Self:
        """A changed copy that remembers which question it was made from."""
        return self.model_copy(update=changes | {"origin": self.origin or self.fingerprint})

    def held_to(self, schema: Json) -> Self:
        wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        return self.model_copy(update={"response_format": wanted})

    @property
    def settings(self) -> Json:
        """What its request holds beside the messages."""
        return {"response_format": self.response_format} if self.response_format else {}

    @property
    def identity(self) -> str:
        """The same wherever the question stands, so seeds and splits survive a changed file."""
        earlier = map(str, self.messages[:-1])
        return digest(
            "\n".join([self.question, self.context or "", *(c.text for c in self.choices), *earlier])
        )

    @property
    def group(self) -> str:
        """Questions on one passage stay together in splits and in resampling."""
        return digest(self.context or self.question)

    @property
    def fingerprint(self) -> str:
        """A short name for the question as it is asked."""
        return self.identity[-_FINGERPRINT_LENGTH:]

    @property
    def passage_fingerprints(self) -> set[str]:
        passages = filter(None, self.passages or [self.context])
        return {digest(f"passage {passage}", _FINGERPRINT_LENGTH) for passage in passages}

    @property
    def fingerprints(self) -> set[str]:
        """What an adapter keeps of a question, so that `eval` can leave it out in any form."""
        return {self.fingerprint, self.origin or self.fingerprint} | self.passage_fingerprints

    @property
    def seed(self) -> int:
        return int(self.identity[-7:], 16)


def first_distinct(endless: Iterator[Question], count: int) -> list[Question]:
    unique: dict[str, Question] = {}
    while len(unique) < count:
        question = next(endless)
        unique[question.question] = question
    return list(unique.values())


def sample_questions(questions: Iterable[Question], limit: int | None, skip: int = 0) -> list[Question]:
    """A fixed random sample without repeats, after the first `skip`. A larger limit only adds to it."""
    unique = {(question.identity, question.reply or ""): question for question in questions}
    chosen = [unique[key] for key in sorted(unique)[skip:][:limit]]
    # Questions on one passage go together, so that the engine computes the passage once.
    return sorted(chosen, key=lambda question: digest(question.context or ""))

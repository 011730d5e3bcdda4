"""Questions with known answers, and the JSON Lines files that hold them."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from credence.errors import CredenceError
from credence.sampling.numbers import parse_number

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, row: Any) -> Any:
        return {key.strip().lower(): value for key, value in row.items()} if isinstance(row, dict) else row


class Option(_Row):
    label: Text
    text: Text


class Question(_Row):
    question: Text
    answers: list[Text]  # empty where the passage holds no answer
    task: Literal["short", "choice", "math"] = "short"
    choices: list[Option] = []
    context: str | None = None
    answer_sets: list[list[Text]] = []  # where different answers are right: the names of each
    domain: str | None = None

    @field_validator("answers", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("task", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        if not self.answers and not self.context:
            raise ValueError("`answers` is empty, which only a question with a `context` may be")
        if (self.task == "choice") != bool(self.choices):
            raise ValueError('`choices` and `"task": "choice"` go together')
        if self.choices and not set(self.answers) <= {option.label for option in self.choices}:
            raise ValueError("`answers` must hold labels of `choices`")
        if self.task == "math" and any(parse_number(answer) is None for answer in self.answers):
            raise ValueError("the `answers` of a `math` question must be numbers")
        return self

    @property
    def identity(self) -> str:
        """The same wherever the question stands, so seeds and splits survive a changed file."""
        return digest("\n".join([self.question, self.context or "", *(c.text for c in self.choices)]))

    @property
    def group(self) -> str:
        """Questions on one passage stay together in splits and in resampling."""
        return digest(self.context or self.question)

    @property
    def fingerprint(self) -> str:
        """What an adapter keeps of a question, so that `eval` can leave it out."""
        return self.identity[-10:]

    @property
    def seed(self) -> int:
        return int(self.identity[-7:], 16)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def load_questions(path: Path) -> list[Question]:
    """Every row is checked before anything is generated."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(file)
    except (OSError, UnicodeDecodeError) as error:
        raise CredenceError(f"Cannot read {path} as UTF-8 JSON Lines: {error}") from None
    questions = []
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                questions.append(Question.model_validate_json(line))
            except ValidationError as error:
                where = f"{path}, line {number}"
                if error.errors()[0]["type"] == "json_invalid":
                    where += " is not one whole JSON object, as each line must be"
                raise CredenceError.from_validation(error, where) from None
    if not questions:
        raise CredenceError(f"{path} holds no questions.")
    return questions


def first_distinct(endless: Iterator[Question], count: int) -> list[Question]:
    unique: dict[str, Question] = {}
    while len(unique) < count:
        question = next(endless)
        unique[question.question] = question
    return list(unique.values())


def sample_questions(questions: Iterable[Question], limit: int | None, skip: int = 0) -> list[Question]:
    """A fixed random sample without repeats, after the first `skip`. A larger limit only adds to it."""
    unique = {question.identity: question for question in questions}
    chosen = [unique[identity] for identity in sorted(unique)[skip:][:limit]]
    # Questions on one passage go together, so that the engine computes the passage once.
    return sorted(chosen, key=lambda question: digest(question.context or ""))

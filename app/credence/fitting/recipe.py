"""A recipe says which questions a fit asks, how, and how often."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from credence.engines.base import Json
from credence.errors import CredenceError
from credence.fitting.arithmetic import arithmetic_questions
from credence.fitting.facts import fact_questions
from credence.fitting.prompts import Styles, styled_chat
from credence.fitting.questions import Question, load_questions, sample_questions
from credence.scoring.scope import DEFAULT_TEMPERATURE
from credence.shipped import RECIPES

GENERATED_ARITHMETIC = "generated:arithmetic"
GENERATED_FACTS = "generated:facts"

_Model = TypeVar("_Model", bound=BaseModel)


class Source(BaseModel):
    model_config = ConfigDict(extra="forbid")

    data: str  # a JSON Lines file, GENERATED_ARITHMETIC or GENERATED_FACTS
    questions: int | None = Field(None, gt=0)
    samples: int = Field(2, ge=0, le=64)  # beside one greedy answer
    max_tokens: int = Field(256, gt=0)
    credit: str = ""

    @property
    def name(self) -> str:
        """Without its folder, which has no place in an adapter that is passed on."""
        return Path(self.data).name


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str
    name: str
    sources: list[Source]


@dataclass(frozen=True)
class Ask:
    """One question in one style, with the requests that draw its answers."""

    source: Source
    question: Question
    requests: list[Json]  # without `model`

    @property
    def messages(self) -> list[Json]:
        return list(self.requests[0]["messages"])


def load_recipe(path: Path) -> Recipe:
    return _load_toml(path, Recipe)


def plan_asks(sources: list[Source], data_dir: Path) -> list[Ask]:
    """No ask depends on another source, so adding a source regenerates nothing."""
    styles = _load_toml(RECIPES / "prompts.toml", Styles)
    asks = []
    for source in sources:
        for question in _questions(source, data_dir):
            base = {"messages": styled_chat(question, styles), "max_tokens": source.max_tokens}
            requests = [base | {"temperature": 0.0}]
            if source.samples:
                sampling = {"temperature": DEFAULT_TEMPERATURE, "n": source.samples}
                requests.append(base | sampling | {"seed": question.seed})
            asks.append(Ask(source, question, requests))
    return asks


def _questions(source: Source, data_dir: Path) -> list[Question]:
    if source.data == GENERATED_ARITHMETIC:
        return arithmetic_questions(source.questions or 1000)
    found = fact_questions() if source.data == GENERATED_FACTS else load_questions(data_dir / source.data)
    return sample_questions(found, source.questions)


def _load_toml(path: Path, shape: type[_Model]) -> _Model:
    try:
        return shape.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise CredenceError.from_validation(error, str(path)) from None
    except (OSError, ValueError) as error:
        raise CredenceError(f"Cannot read the recipe {path}: {error}") from None

"""A recipe says which questions a fit asks, how, and how often."""

import tomllib
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from credence.errors import CredenceError
from credence.fitting.files.tables import Layout
from credence.scoring.scope import DEFAULT_TEMPERATURE

_Model = TypeVar("_Model", bound=BaseModel)
_Temperatures = Annotated[list[Annotated[float, Field(gt=0, le=2)]], Field(min_length=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Source(_Strict):
    data: str  # a file, or `hf://` or `generated:` and a name
    columns: dict[str, str] = {}  # by role, where their names are not the usual ones
    encoding: str = Layout.encoding
    questions: int | None = Field(None, gt=0)
    skip: int = Field(0, ge=0)  # so that two sources can take different questions from one file
    longest_question: int | None = Field(None, gt=0)  # in characters; short questions are the easy ones
    samples: int = Field(2, ge=0, le=64)  # beside one greedy answer
    temperatures: _Temperatures = [DEFAULT_TEMPERATURE]  # a question's samples all take one of these
    max_tokens: int = Field(256, gt=0)
    system: list[str] = []  # system prompts, in place of the usual styles'
    explained: bool = False  # ask for worked or explained answers
    prefixes: bool = True  # also learn from the bare question and from parts of answers
    several_answers: bool = False  # many different answers are right; such a source fits SCA alone
    credit: str = ""

    @property
    def name(self) -> str:
        """Without its folder, which has no place in an adapter that is passed on."""
        return Path(self.data).name + " (explained)" * self.explained


class Continuations(_Strict):
    """FineCE's tree. Its authors use 30 samples and 3 clusters; more questions are worth more than that."""

    token_budget: int = Field(40_000, ge=0)
    samples: int = Field(4, ge=2, le=64)
    clusters: int = Field(2, ge=1)
    depth: int = Field(2, ge=1)


class Votes(_Strict):
    """Questions that the read-out never saw get more samples, to fit voting on and to bound its error."""

    questions: int = Field(480, ge=0)
    samples: int = Field(8, ge=2, le=64)
    temperatures: _Temperatures = [DEFAULT_TEMPERATURE, DEFAULT_TEMPERATURE, 0.6]


class Recipe(_Strict):
    model: str | None = None
    name: str | None = None
    continuations: Continuations = Continuations()
    votes: Votes = Votes()
    sources: list[Source] = []


def load_recipe(path: Path) -> Recipe:
    return load_toml(path, Recipe)


def load_toml(path: Path, shape: type[_Model]) -> _Model:
    try:
        return shape.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise CredenceError.from_validation(error, str(path)) from None
    except (OSError, ValueError) as error:
        raise CredenceError(f"Cannot read the recipe {path}: {error}") from None

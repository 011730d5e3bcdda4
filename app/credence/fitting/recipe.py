"""A recipe says which questions a fit asks, how, and how often."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from credence.errors import CredenceError
from credence.fitting.files.tables import HUB, Layout
from credence.scoring.scope import DEFAULT_TEMPERATURE
from credence.shipped import RECIPES

GENERATED = "generated:"
OUT_OF_SCOPE = "generated:out-of-scope"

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
    long_system: bool = False  # long system prompts that hold no answer, so that none is taken for a passage
    chatty: bool = False  # greetings and pleasantries, so that no question is taken for small talk
    explained: bool = False  # ask for worked or explained answers
    prefixes: bool = True  # also learn from the bare question and from parts of answers
    several_answers: bool = False  # many different answers are right; such a source fits SCA alone
    votes: bool = True  # some of its questions get more samples, to fit votes on
    retrieval: int | None = Field(None, gt=0)  # add distracting passages, up to this many characters
    json_share: float = Field(0, ge=0, le=1)  # of the questions are asked for a JSON object of one field
    supplied: bool = False  # fit the score of answers that others wrote, and generate nothing
    show_options: bool = False  # with `supplied`: the question lists its options
    replies: bool = True  # false: ask again where the file has a logged reply
    log_temperature: float | None = Field(None, ge=0, le=2)  # at which its logged replies were drawn
    labelled: bool = True  # false: the file needs no answers
    credit: str = ""

    @property
    def name(self) -> str:
        """Without its folder, which has no place in an adapter that is passed on."""
        marks = {"explained": self.explained, "retrieval": self.retrieval, "supplied": self.supplied}
        marks |= {
            "options shown": self.show_options,
            "JSON": self.json_share == 1,
            "long prompts": self.long_system,
        }
        remark = ", ".join(mark for mark, holds in marks.items() if holds)
        return Path(self.data).name + f" ({remark})" * bool(remark)

    @property
    def use(self) -> Literal["answers", "supplied", "sca", "scope"]:
        if self.data == OUT_OF_SCOPE:
            return "scope"
        return "supplied" if self.supplied else "sca" if self.several_answers else "answers"


class OutOfScope(_Strict):
    """Poems, code and the like, which the scope test learns from."""

    requests: int = Field(400, ge=0, le=2000)
    max_tokens: int = Field(128, gt=0)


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
    extends: str | None = None  # a recipe beside this one, or a shipped one, whose sources come first
    continuations: Continuations = Continuations()
    votes: Votes = Votes()
    out_of_scope: OutOfScope = OutOfScope()
    sources: list[Source] = []

    def ask_as(self, max_tokens: int | None, temperature: float | None, samples: int | None) -> None:
        """What is given replaces each source's own setting."""
        self.out_of_scope.max_tokens = max_tokens or self.out_of_scope.max_tokens
        for source in self.sources:
            source.max_tokens = max_tokens or source.max_tokens
            source.samples = source.samples if samples is None else samples
            source.log_temperature = source.log_temperature if temperature is None else temperature
            if temperature:
                source.temperatures = self.votes.temperatures = [temperature]

    def drop_labels(self) -> None:
        """A supplied answer has no samples to agree with."""
        self.sources = [
            s.model_copy(update={"labelled": False, "replies": False}) for s in self.sources if not s.supplied
        ]

    @property
    def all_sources(self) -> list[Source]:
        if not self.out_of_scope.requests:
            return self.sources
        sizes = {"questions": self.out_of_scope.requests, "max_tokens": self.out_of_scope.max_tokens}
        credit = "Credence's own, model-written"
        return [
            *self.sources,
            Source.model_validate(
                sizes | {"data": OUT_OF_SCOPE, "samples": 1, "json_share": 0.1, "credit": credit}
            ),
        ]


def located(data: str) -> str:
    """A name from the command line, which --data-dir must leave alone."""
    return data if data.startswith((HUB, GENERATED)) else str(Path(data).absolute())


def load_recipe(path: Path) -> Recipe:
    recipe = load_toml(path, Recipe)
    if recipe.extends:
        beside = path.parent / recipe.extends
        base = load_toml(beside if beside.exists() else RECIPES / recipe.extends, Recipe)
        if base.extends:
            raise CredenceError(f"{path} extends {recipe.extends}, which must not extend another.")
        own = {name: getattr(recipe, name) for name in recipe.model_fields_set}
        return base.model_copy(update=own | {"sources": base.sources + recipe.sources})
    return recipe


def load_toml(path: Path, shape: type[_Model]) -> _Model:
    try:
        return shape.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise CredenceError.from_validation(error, str(path)) from None
    except (OSError, ValueError) as error:
        raise CredenceError(f"Cannot read the recipe {path}: {error}") from None

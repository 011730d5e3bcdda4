"""A recipe says which questions a fit asks, how, and how often."""

import math
import tomllib
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from credence.adapter.scope import DEFAULT_TEMPERATURE
from credence.data.source import OUT_OF_SCOPE, Source, Temperatures
from credence.engines.base import Json
from credence.errors import CredenceError
from credence.shipped import RECIPES

MOST_VOTE_SAMPLES = 64
_FEWEST_VOTE_QUESTIONS, _CONTINUED_TOKENS_A_QUESTION = 140, 20

_Model = TypeVar("_Model", bound=BaseModel)


class OutOfScope(BaseModel, extra="forbid"):
    """Poems, small talk and the like, which the scope test learns from."""

    requests: int = Field(400, ge=0, le=2000)
    max_tokens: int = Field(48, gt=0)  # the opening of a poem shows what it is


class Continuations(BaseModel, extra="forbid"):
    """FineCE's tree. Its authors use 30 samples and 3 clusters; more questions are worth more than that."""

    token_budget: int = Field(40_000, ge=0)
    samples: int = Field(4, ge=2, le=64)
    clusters: int = Field(2, ge=1)
    depth: int = Field(2, ge=1)


class Votes(BaseModel, extra="forbid"):
    """Questions that the read-out never saw get more samples, to fit voting on and to bound its error."""

    questions: int = Field(480, ge=0)
    samples: int = Field(8, ge=2, le=MOST_VOTE_SAMPLES)
    temperatures: Temperatures = [DEFAULT_TEMPERATURE, DEFAULT_TEMPERATURE, 0.6]
    # A third of the calibration questions get twice the samples, and a third are drawn under one of these.
    # They span the settings that Llama, Qwen and Gemma ship with.
    narrowings: list[dict[Literal["top_p", "top_k", "min_p"], int | float]] = [
        {"top_p": 0.9},
        {"top_p": 0.8, "top_k": 20},
    ]


class Recipe(BaseModel, extra="forbid"):
    model: str | None = None
    name: str | None = None
    extends: str | None = None  # a recipe beside this one, or a shipped one, whose sources come first
    includes: list[str] = []  # recipes whose sources are added to this one's
    scale: float = Field(1, gt=0, le=1)  # the share of the `questions` of both kinds that is asked
    each: Json = {}  # fields for each source that does not give its own
    max_tokens: int | None = Field(None, gt=0)  # in place of every source's, as a model that thinks needs
    vllm: dict[str, str | bool] = {}  # which `credence vllm-config` reads
    continuations: Continuations = Continuations()
    votes: Votes = Votes()
    out_of_scope: OutOfScope = OutOfScope()
    sources: list[Source] = []

    def ask_as(self, max_tokens: int | None, temperature: float | None, samples: int | None) -> None:
        """What is given replaces each source's own setting."""
        self.max_tokens = max_tokens or self.max_tokens
        self.out_of_scope.max_tokens = max_tokens or self.out_of_scope.max_tokens
        for source in self.sources:
            source.max_tokens = max_tokens or source.max_tokens
            source.samples = source.samples if samples is None else samples
            source.log_temperature = source.log_temperature if temperature is None else temperature
            if temperature:
                source.temperatures = self.votes.temperatures = [temperature]

    def cover_default(self, temperature: float) -> None:
        """Also sample at the model's own default, which a request without a temperature gets."""
        for source in self.sources:
            if source.log_temperature is None:
                source.log_temperature = temperature
            if temperature and temperature not in source.temperatures:
                source.temperatures = [temperature, *source.temperatures]
        if temperature and temperature != self.votes.temperatures[0]:
            self.votes.temperatures = [temperature, temperature, *dict.fromkeys(self.votes.temperatures)]

    def size_to(self, questions: int) -> None:
        """Keep the parts that nobody sized in proportion to a fit of so many questions."""
        if "questions" not in self.votes.model_fields_set:
            self.votes.questions = min(self.votes.questions, max(questions // 5, _FEWEST_VOTE_QUESTIONS))
        if "token_budget" not in self.continuations.model_fields_set:
            budget = min(self.continuations.token_budget, questions * _CONTINUED_TOKENS_A_QUESTION)
            self.continuations.token_budget = budget

    def for_model(self, name: str) -> None:
        """Choose this model's replies: in a store, and by `{model}` in the name of a file."""
        for source in self.sources:
            source.data = source.data.replace("{model}", name)
            source.model = source.model or name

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


def load_recipe(path: Path) -> Recipe:
    """That at `path`, or else the shipped one of that name."""
    path = RECIPES / path if not path.exists() and (RECIPES / path).is_file() else path
    recipe = load_toml(path, Recipe)
    scaled: list[Source] = []
    if recipe.extends:
        base = _named(recipe.extends, path)
        if base.extends:
            raise CredenceError(f"{path} extends {recipe.extends}, which must not extend another.")
        scaled = base.sources
        own = {name: getattr(recipe, name) for name in recipe.model_fields_set}
        joined = {"sources": base.sources + recipe.sources, "each": base.each | recipe.each}
        recipe = base.model_copy(update=own | joined)
    included = [source for name in recipe.includes for source in _named(name, path).sources]
    recipe.sources = recipe.sources + included
    for source in scaled + included:
        source.questions = source.questions and math.ceil(source.questions * recipe.scale)
    try:
        recipe.sources = [Source(**recipe.each | s.model_dump(exclude_unset=True)) for s in recipe.sources]
    except ValidationError as error:
        raise CredenceError.from_validation(error, f"{path}, under [each]") from None
    recipe.ask_as(recipe.max_tokens, None, None)
    return recipe


def _named(name: str, beside: Path) -> Recipe:
    return load_toml(path if (path := beside.parent / name).exists() else RECIPES / name, Recipe)


def load_toml(path: Path, shape: type[_Model]) -> _Model:
    try:
        return shape.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise CredenceError.from_validation(error, str(path)) from None
    except (OSError, ValueError) as error:
        raise CredenceError(f"Cannot read the recipe {path}: {error}") from None

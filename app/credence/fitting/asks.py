"""From a recipe to the requests that a fit sends."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from credence.engines.base import Json
from credence.fitting.arithmetic import arithmetic_questions
from credence.fitting.facts import fact_questions
from credence.fitting.files.loading import load_questions
from credence.fitting.files.tables import HUB, Layout
from credence.fitting.prompts import Styles, styled_chat
from credence.fitting.questions import Question, digest, sample_questions
from credence.fitting.recipe import Recipe, Source, Votes, load_toml
from credence.fitting.splits import Part, split_groups
from credence.fitting.word_problems import word_problems
from credence.scoring.scope import DEFAULT_TEMPERATURE
from credence.shipped import RECIPES

_GENERATORS: dict[str, Callable[[int], list[Question]]] = {
    "generated:arithmetic": arithmetic_questions,
    "generated:word-problems": word_problems,
    "generated:stories": partial(word_problems, wordings="stories.toml"),
}
_GENERATED_FACTS = "generated:facts"
_GENERATED_BY_DEFAULT = 1000


@dataclass(frozen=True, eq=False)
class Ask:
    """One question in one style."""

    source: Source
    question: Question
    messages: list[Json]
    part: Part
    vote_temperature: float | None = None
    vote: Json | None = None  # the request for the samples that a vote needs beyond the usual ones

    def request(self, **sampling: object) -> Json:
        """Without `model`."""
        return {"messages": self.messages, "max_tokens": self.source.max_tokens} | sampling

    @property
    def temperature(self) -> float:
        return self.source.temperatures[self.question.seed % len(self.source.temperatures)]

    @property
    def requests(self) -> list[Json]:
        requests = [self.request(temperature=0.0)]
        if self.source.samples:
            requests.append(
                self.request(temperature=self.temperature, n=self.source.samples, seed=self.question.seed)
            )
        return [*requests, self.vote] if self.vote else requests


def plan_asks(recipe: Recipe, data_dir: Path) -> list[Ask]:
    """The usual requests of one source do not depend on another, so adding a source regenerates little."""
    styles = load_toml(RECIPES / "prompts.toml", Styles)
    asked = [(source, question) for source in recipe.sources for question in _questions(source, data_dir)]
    parts = split_groups(question.group for source, question in asked if not source.several_answers)
    asks = [
        Ask(
            source,
            question,
            styled_chat(
                question,
                styles.model_copy(update={"system": source.system or styles.system}),
                source.explained,
            ),
            parts.get(question.group, "calibration"),
        )
        for source, question in asked
    ]
    voted = {ask: _with_vote(ask, recipe.votes) for ask in _vote_questions(asks, recipe.votes.questions)}
    return [voted.get(ask, ask) for ask in asks]


def _questions(source: Source, data_dir: Path) -> list[Question]:
    if source.data in _GENERATORS:
        count = source.skip + (source.questions or _GENERATED_BY_DEFAULT)
        return _GENERATORS[source.data](count)[source.skip :]
    if source.data == _GENERATED_FACTS:
        found = fact_questions()
    else:
        where = source.data if source.data.startswith(HUB) else data_dir / source.data
        found = load_questions(where, Layout(source.columns, source.encoding))
    if source.longest_question:
        found = [question for question in found if len(question.question) <= source.longest_question]
    return sample_questions(found, source.questions, source.skip)


def _vote_questions(asks: list[Ask], count: int) -> list[Ask]:
    """Half of them fit the rules of a vote, and half bound its error."""
    sampled = [ask for ask in asks if ask.source.samples and not ask.source.several_answers]
    shuffled = sorted(sampled, key=lambda ask: digest(f"vote {ask.question.identity}"))
    return [
        ask
        for part in ("calibration", "held_out")
        for ask in [a for a in shuffled if a.part == part][: count // 2]
    ]


def _with_vote(ask: Ask, votes: Votes) -> Ask:
    # A bound needs many cases of one kind, so the held-out votes are all at the API's default.
    temperatures = votes.temperatures if ask.part == "calibration" else [DEFAULT_TEMPERATURE]
    temperature = temperatures[ask.question.seed % len(temperatures)]
    missing = votes.samples - (ask.source.samples if temperature == ask.temperature else 0)
    # vLLM adds a choice's index to the seed, so this one lies beyond the usual samples' seeds.
    request = ask.request(temperature=temperature, n=missing, seed=ask.question.seed + 100)
    return replace(ask, vote_temperature=temperature, vote=request if missing > 0 else None)

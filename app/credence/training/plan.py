"""From a recipe to the requests that a fit sends."""

import logging
import os
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from credence.adapter.calibration import is_own_data
from credence.answers.question import Question
from credence.data.prompts import Styles, styled_chat
from credence.data.selection import questions_of
from credence.data.source import Source
from credence.data.template import RequestTemplate
from credence.engines.base import Json
from credence.errors import CredenceError
from credence.hashing import digest
from credence.shipped import RECIPES
from credence.training.recipe import MOST_VOTE_SAMPLES, Recipe, Votes, load_toml
from credence.training.splits import Part, split_groups

logger = logging.getLogger(__name__)

_Asked = tuple[Source, Question]


@dataclass(frozen=True, eq=False)
class PlannedRequest:
    """One question in one style."""

    source: Source
    question: Question
    messages: list[Json]
    settings: Json
    part: Part
    vote_temperature: float | None = None
    vote: Json | None = None  # the request for the samples that a vote needs beyond the usual ones
    vote_narrowing: Json = field(default_factory=dict)  # with one, the usual samples take no part in the vote

    def request(self, **sampling: object) -> Json:
        """Without `model`."""
        return self.settings | {"messages": self.messages, "max_tokens": self.source.max_tokens} | sampling

    @property
    def temperature(self) -> float:
        if self.question.served:
            return self.question.served.temperature
        if self.question.reply is not None and self.source.log_temperature is not None:
            return self.source.log_temperature
        return self.source.temperatures[self.question.seed % len(self.source.temperatures)]

    @property
    def is_own(self) -> bool:
        return is_own_data(self.source.name, self.source.credit)

    @property
    def is_sampled(self) -> bool:
        return self.question.reply is None and self.source.samples > 0

    @property
    def requests(self) -> list[Json]:
        if self.question.reply is not None:
            return [self.request(temperature=self.temperature)]
        if self.source.contrast:  # only the state after the prompt is wanted
            return [self.request(temperature=0.0, max_tokens=1)]
        requests = [self.request(temperature=0.0)]
        if self.is_sampled:
            requests.append(
                self.request(temperature=self.temperature, n=self.source.samples, seed=self.question.seed)
            )
        return [*requests, self.vote] if self.vote else requests


def plan_requests(
    recipe: Recipe, data_dir: Path, template: RequestTemplate | None = None, contexts: Sequence[str] = ()
) -> list[PlannedRequest]:
    """The usual requests of one source do not depend on another, so adding a source regenerates little."""
    styles = load_toml(RECIPES / "prompts.toml", Styles)
    sources = recipe.all_sources
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # generated sets are built in other processes
        found = pool.map(partial(_questions, data_dir=data_dir), sources)
        asked = [(source, q) for source, some in zip(sources, found, strict=True) for q in some]
    asked = [(_for_claims(source) if q.task == "long" else source, q) for source, q in asked]
    # A family such as Python is out of scope only where no source covers it.
    covered = {question.domain for source, question in asked if source.use == "answers"}
    asked = [(source, q) for source, q in asked if source.use != "scope" or q.domain not in covered]
    if template and template.has_context:
        asked = _with_contexts(asked, contexts or [q.context for _, q in asked if q.context])
    parts = {
        use: split_groups(question.group for source, question in asked if source.use == use)
        for use in ("answers", "supplied", "scope", "claims")
    }
    asks = []
    for source, question in asked:
        system = source.system or (styles.long_system if source.long_system else styles.system)
        own = styles.model_copy(update={"system": system})
        if source.chatty:
            own.wrappers = dict.fromkeys(styles.wrappers, styles.chatty)
        if template or (question.reply is not None and not source.supplied):  # a log is read as it was
            messages = (template or RequestTemplate()).chat(question)
        else:
            messages = styled_chat(question, own, source.explained)
        settings = (template.settings if template else {}) | _thinking(source, question) | question.settings
        part = parts[source.use][question.group] if source.use in parts else "calibration"
        asks.append(PlannedRequest(source, question, messages, settings, part))
    return asks


def _with_contexts(asked: list[_Asked], contexts: Sequence[str]) -> list[_Asked]:
    """A poem, too, arrives with some retrieved passage, so our own requests borrow the user's."""
    return [
        (source, q.model_copy(update={"context": contexts[q.seed % len(contexts)], "family": q.group}))
        if contexts and not q.context and source.use in ("scope", "contrast")
        else (source, q)
        for source, q in asked
    ]


def _thinking(source: Source, question: Question) -> Json:
    """One of the ways in which clients turn thinking on or off. Each is a setting that the scope lists."""
    if source.thinking_share is None:
        return {}
    rng = random.Random(f"thinking {question.identity}")
    is_on = rng.random() < source.thinking_share
    by_template: Json = {"chat_template_kwargs": {"enable_thinking": is_on}}
    return rng.choice([by_template, {} if is_on else {"reasoning_effort": "none"}])


def _for_claims(source: Source) -> Source:
    return source.model_copy(update={"claims": True, "prefixes": False})


def _questions(source: Source, data_dir: Path) -> list[Question]:
    try:
        return questions_of(source, data_dir)
    except CredenceError as error:
        if not source.optional:
            raise
        logger.warning("The fit goes on without %s. %s", source.name, error)
        return []


def with_votes(asks: list[PlannedRequest], votes: Votes) -> list[PlannedRequest]:
    """The same requests, of which some also draw the samples of a vote."""
    voted = {ask: _with_vote(ask, votes) for ask in _vote_questions(asks, votes.questions)}
    return [voted.get(ask, ask) for ask in asks]


def _vote_questions(asks: list[PlannedRequest], count: int) -> list[PlannedRequest]:
    """Half of them fit the rules of a vote, and half bound its error."""
    sampled = [ask for ask in asks if ask.is_sampled and ask.source.use == "answers" and ask.source.votes]
    shuffled = sorted(sampled, key=lambda ask: digest(f"vote {ask.question.identity}"))
    return [
        ask
        for part in ("calibration", "held_out")
        for ask in [a for a in shuffled if a.part == part][: count // 2]
    ]


def _with_vote(ask: PlannedRequest, votes: Votes) -> PlannedRequest:
    # A bound needs many cases of one kind, so the held-out votes are all drawn in the first way.
    temperature, samples, narrowing = votes.temperatures[0], votes.samples, dict[str, float]()
    if ask.part == "calibration":
        temperature = votes.temperatures[ask.question.seed % len(votes.temperatures)]
        rng = random.Random(f"vote {ask.question.identity}")
        way = rng.choice(["usual", "more", "narrower"])
        if way == "more":
            samples = min(2 * samples, MOST_VOTE_SAMPLES)
        elif way == "narrower" and votes.narrowings:
            narrowing = {str(name): value for name, value in rng.choice(votes.narrowings).items()}
    missing = samples - (ask.source.samples if temperature == ask.temperature and not narrowing else 0)
    # vLLM adds a choice's index to the seed, so this one lies beyond the usual samples' seeds.
    request = ask.request(temperature=temperature, n=missing, seed=ask.question.seed + 100, **narrowing)
    return replace(
        ask, vote_temperature=temperature, vote=request if missing > 0 else None, vote_narrowing=narrowing
    )

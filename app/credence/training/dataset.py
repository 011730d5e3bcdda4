"""What the model gave, with its grades, and what any adapter says about where it came from."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from statistics import fmean

from credence.adapter.feature_names import Purpose
from credence.adapter.format import Adapter, DataSummary
from credence.adapter.scope import ANY_VALUE, Scope, settings_of
from credence.engines.base import Engine, Json
from credence.training.examples import Table, use_of
from credence.training.output_embedding import OutputEmbedding
from credence.training.rollouts import Rollout
from credence.training.states import StateSource

logger = logging.getLogger(__name__)

# How far past the longest fitted prompt or answer a score still counts as calibrated.
_LENGTH_MARGIN = 2
# After so many different values of a setting, such as schemas, any other counts as fitted too.
_VALUES_THAT_GENERALISE = 50
# These become text in the prompt, so the scope test judges them as it does the messages.
_PART_OF_THE_PROMPT = {"tools", "documents"}
# Of the model's own greedy answers, so many teach the supplied head what whole sentences look like.
_OWN_AMONG_SUPPLIED = 3000


@dataclass(frozen=True)
class Dataset:
    engine: Engine
    model: str
    embedding: OutputEmbedding
    states: StateSource
    drawn: list[Rollout]
    trees: list[list[Rollout]]
    surprisal_threshold: float
    targets: dict[Rollout, float]
    grader: str | None  # None: the targets are shares of agreeing samples
    clusters: dict[tuple[Rollout, ...], list[int]] = field(
        default_factory=dict
    )  # found once for both signals
    forced: list[Rollout] = field(default_factory=list)  # answers after thoughts that were ended
    thought_end: list[int] = field(default_factory=list)
    # For each sentence of a long answer. None: the reference does not say.
    sentence_grades: dict[Rollout, list[bool | None]] = field(default_factory=dict)

    def of_use(self, *uses: str) -> list[Rollout]:
        return [r for r in chain(self.drawn, *self.trees, self.forced) if r.ask.source.use in uses]

    @cached_property
    def answers(self) -> list[Rollout]:
        return self.of_use("answers", "sca")

    def table(self, purpose: Purpose) -> Table:
        if purpose != "supplied":
            return Table.of(purpose, self.answers, self.targets)
        supplied = self.of_use("supplied")
        own = [
            r for r in self.answers if r.temperature == 0 and r.ask.part == "readout" and not r.ask.settings
        ]
        spared = {r.ask.question.group for r in supplied if r.ask.part != "readout"}
        own = [rollout for rollout in own if rollout.ask.question.group not in spared]
        own.sort(key=lambda rollout: rollout.ask.question.seed)
        return Table.of(purpose, supplied + own[: min(_OWN_AMONG_SUPPLIED, len(supplied) // 2)], self.targets)

    def out_of_scope(self, purpose: Purpose) -> Table:
        return Table.of(purpose, self.of_use("scope"), {})

    def provenance(self, fitted: list[Purpose], base: Adapter | None, findings: Json) -> Json:
        """An adapter's fields that say what its heads were fitted on, of which `base` gave the others."""
        scopes = (
            {p: base.head_scopes.get(p, base.scope) for p in {*base.readouts, *base.head_scopes}}
            if base
            else {}
        )
        for purpose in fitted:
            own = _scope(self.answers if use_of(purpose) == "answers" else self.of_use(use_of(purpose)))
            scopes[purpose] = _adapted(scopes[purpose], own, purpose) if purpose in scopes else own
        seen = {
            mark
            for r in self.of_use("answers", "sca", "supplied", "claims")
            for mark in r.ask.question.fingerprints
        }
        spent = sum(len(r.answer.token_ids) - r.origin for r in chain.from_iterable(self.trees))
        fitting: Json = {
            "states": self.states.name,
            "grader": self.grader,
            "continued_prefixes": len(self.trees),
        }
        fitting |= {"continuation_tokens": spent} | ({"from": base.id} if base else {})
        served = [r.ask.question.served.created for r in self.drawn if r.ask.question.served]
        if until := max([*served, base.served_until if base else 0]):
            fitting["served_until"] = until
        return {
            "base_model": self.model,
            "revision": self.embedding.revision,
            "labelled": self.grader is not None and ("answer" in fitted or not base or base.labelled),
            "thought_end": self.thought_end or (base.thought_end if base else []),
            "scope": scopes["answer"],
            "head_scopes": {
                purpose: scope
                for purpose, scope in scopes.items()
                if scope != scopes["answer"] or purpose == "claim"
            },
            "data": self._data(base.data if base else [], "answer" in fitted),
            "fitting": (base.fitting if base else {}) | fitting | findings,
            "seen_questions": " ".join(sorted(seen.union(base.seen_questions.split() if base else ()))),
        }

    def _data(self, old: list[DataSummary], has_answers: bool) -> list[DataSummary]:
        """The sources of heads that stay as they were stay too."""
        own = self._summaries()
        replaced = {"answers", "sca", "scope"} if has_answers else {"scope"} & {each.use for each in own}
        kept = [each for each in old if each.use not in replaced]
        return own + kept if has_answers else kept + own

    def _summaries(self) -> list[DataSummary]:
        by_source: dict[str, list[Rollout]] = {}
        for rollout in chain(self.drawn, *self.trees):
            by_source.setdefault(rollout.ask.source.name, []).append(rollout)
        return [
            DataSummary(
                source=name,
                use=some[0].ask.source.use,
                credit=some[0].ask.source.credit,
                questions=len({rollout.ask.question.identity for rollout in some}),
                answers=len(some),
                accuracy=round(fmean(grades), 4)
                if self.grader and (grades := [self.targets[r] for r in some if r in self.targets])
                else None,
            )
            for name, some in by_source.items()
        ]


def _adapted(old: Scope, new: Scope, purpose: Purpose) -> Scope:
    """A correction leaves what a head knows of temperatures and lengths, but it is for one way of asking."""
    if lost := {name for way in old.settings for name in way} - {n for way in new.settings for n in way}:
        names = ", ".join(f"`{name}`" for name in sorted(lost))
        logger.warning(
            "The %s head no longer covers requests with %s, since the data has none", purpose, names
        )
    limits = ("max_temperature", "max_prompt_tokens", "max_answer_tokens")
    return new.model_copy(update={name: max(getattr(old, name), getattr(new, name)) for name in limits})


def _scope(rollouts: list[Rollout]) -> Scope:
    found = [settings_of(ask.settings) for ask in {rollout.ask for rollout in rollouts}]
    varied = {n for n in set().union(*found) if len({s.get(n) for s in found}) > _VALUES_THAT_GENERALISE}
    varied |= _PART_OF_THE_PROMPT
    ways = {tuple(sorted((n, ANY_VALUE if n in varied else v) for n, v in s.items())) for s in found}
    return Scope(
        max_temperature=max(rollout.temperature for rollout in rollouts),
        max_prompt_tokens=_LENGTH_MARGIN * max(len(r.answer.prompt_ids) for r in rollouts),
        max_answer_tokens=_LENGTH_MARGIN * max(len(r.answer.token_ids) for r in rollouts),
        settings=[dict(way) for way in sorted(ways)],
    )

"""What the model gave, with its grades, and what any adapter says about where it came from."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from statistics import fmean
from typing import Any

from credence.adapter.canaries import record_canaries, tokenizer_hash
from credence.adapter.feature_names import Purpose
from credence.adapter.format import Adapter, DataSummary
from credence.adapter.readout import Readout
from credence.adapter.scope import ANY_VALUE, Scope, settings_of
from credence.engines.base import Engine
from credence.training.examples import Table
from credence.training.output_embedding import OutputEmbedding
from credence.training.rollouts import Rollout
from credence.training.states import StateSource

# How far past the longest fitted prompt or answer a score still counts as calibrated.
_LENGTH_MARGIN = 2
# After so many different values of a setting, such as schemas, any other counts as fitted too.
_VALUES_THAT_GENERALISE = 50
# Of the model's own greedy answers, so many teach the supplied read-out what whole sentences look like.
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

    def of_use(self, *uses: str) -> list[Rollout]:
        return [r for r in chain(self.drawn, *self.trees) if r.ask.source.use in uses]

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

    async def adapter(self, name: str, readouts: dict[Purpose, Readout], **parts: Any) -> Adapter:
        graded = self.of_use("answers", "sca", "supplied")
        spent = sum(len(r.answer.token_ids) - r.origin for r in chain.from_iterable(self.trees))
        fitting: dict[str, Any] = {"states": self.states.name, "grader": self.grader}
        fitting |= {
            "continued_prefixes": len(self.trees),
            "continuation_tokens": spent,
            **parts.pop("fitting"),
        }
        own = {
            "name": name,
            "base_model": self.model,
            "revision": self.embedding.revision,
            "tokenizer_hash": await tokenizer_hash(self.engine, self.model),
            "labelled": self.grader is not None,
            "scope": _scope(self.answers or self.drawn),
            "supplied_scope": _scope(self.of_use("supplied")) if self.of_use("supplied") else None,
            "data": self._summaries(),
            "fitting": fitting,
            "canaries": await record_canaries(self.engine, self.model, readouts["answer"].rows),
            "readouts": readouts,
            "seen_questions": " ".join(sorted({rollout.ask.question.fingerprint for rollout in graded})),
        }
        return Adapter.model_validate(own | parts)

    def _summaries(self) -> list[DataSummary]:
        by_source: dict[str, list[Rollout]] = {}
        for rollout in chain(self.drawn, *self.trees):
            by_source.setdefault(rollout.ask.source.name, []).append(rollout)
        return [
            DataSummary(
                source=name,
                credit=some[0].ask.source.credit,
                questions=len({rollout.ask.question.identity for rollout in some}),
                answers=len(some),
                accuracy=round(fmean(self.targets[r] for r in some), 4)
                if self.grader and some[0] in self.targets
                else None,
            )
            for name, some in by_source.items()
        ]


def _scope(rollouts: list[Rollout]) -> Scope:
    found = [settings_of(ask.settings) for ask in {rollout.ask for rollout in rollouts}]
    varied = {n for n in set().union(*found) if len({s.get(n) for s in found}) > _VALUES_THAT_GENERALISE}
    ways = {tuple(sorted((n, ANY_VALUE if n in varied else v) for n, v in s.items())) for s in found}
    return Scope(
        max_temperature=max(rollout.temperature for rollout in rollouts),
        max_prompt_tokens=_LENGTH_MARGIN * max(len(r.answer.prompt_ids) for r in rollouts),
        max_answer_tokens=_LENGTH_MARGIN * max(len(r.answer.token_ids) for r in rollouts),
        settings=[dict(way) for way in sorted(ways)],
    )

"""A score for each leaf of a JSON answer: one read after each value."""

from credence.concurrency import few_at_a_time
from credence.engines.base import Json
from credence.scoring.leaves import Leaf, find_leaves
from credence.scoring.scorer import READS_IN_FLIGHT, Scorer
from credence.scoring.transcript import Answer

# Each read sends its whole prefix, so the leaves past this many get no score.
MAX_FIELDS = 256


async def score_fields(scorer: Scorer, request: Json, answer: Answer | None) -> dict[str, float | None]:
    if answer is None:
        return {}
    leaves = find_leaves(answer)
    located = [leaf for leaf in leaves.values() if leaf][:MAX_FIELDS]

    async def score(leaf: Leaf) -> tuple[str, float | None]:
        return leaf.pointer, (await scorer.score_field(request, answer, leaf, located)).score

    return dict.fromkeys(leaves) | dict(await few_at_a_time(score, located, READS_IN_FLIGHT))

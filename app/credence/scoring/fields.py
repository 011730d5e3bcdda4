"""A score for each leaf of a JSON answer: one read after each value."""

from credence.concurrency import map_bounded
from credence.engines.base import Json
from credence.scoring.generation import Generation
from credence.scoring.json_fields import JsonField, find_fields
from credence.scoring.scorer import READS_IN_FLIGHT, Scorer

# Each read sends its whole prefix, so the leaves past this many get no score.
MAX_FIELDS = 256


async def score_fields(scorer: Scorer, request: Json, answer: Generation | None) -> dict[str, float | None]:
    if answer is None:
        return {}
    leaves = find_fields(answer)
    located = [leaf for leaf in leaves.values() if leaf][:MAX_FIELDS]

    async def score(leaf: JsonField) -> tuple[str, float | None]:
        return leaf.pointer, (await scorer.score_field(request, answer, leaf, located)).score

    return dict.fromkeys(leaves) | dict(await map_bounded(score, located, READS_IN_FLIGHT))

"""A score for each leaf of a JSON answer."""

from credence.concurrency import map_bounded
from credence.engines.base import Json
from credence.scoring.confidence import Confidence
from credence.scoring.generation import Generation
from credence.scoring.json_fields import find_fields
from credence.scoring.scorer import READS_IN_FLIGHT, Scorer

# A read sends its whole prefix, so the leaves past this many get no score.
MAX_FIELDS = 256


async def with_fields(
    scorer: Scorer, request: Json, answer: Generation | None, whole: Confidence
) -> Confidence:
    """`whole` with its `fields`. They share its flag, so a doubt about a field is the answer's too."""
    if answer is None:
        return whole.model_copy(update={"fields": {}})
    leaves = find_fields(answer)
    located = [leaf for leaf in leaves.values() if leaf][:MAX_FIELDS]
    found = await map_bounded(
        lambda own: scorer.score_field(request, answer, own, located), located, READS_IN_FLIGHT
    )
    doubt = next((part.doubt for part in found if part.doubt and part.score is not None), None)
    confidence = whole.with_score(whole.score, whole.doubt or doubt)
    confidence.fields = dict.fromkeys(leaves) | {
        f.pointer: part.score for f, part in zip(located, found, strict=True)
    }
    return confidence

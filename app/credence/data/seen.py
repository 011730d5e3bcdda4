"""Which questions of a file an adapter's fit has seen, in whatever form it asked them."""

from itertools import islice

from credence.answers.question import Question
from credence.data.retrieval import retrieved_contexts
from credence.data.supplied import without_options

_SHIPPED_RETRIEVAL = 17500  # characters, in the recipes of the released adapters
# A fit takes the first contexts, less those that are too long for its model.
_CONTEXTS_A_LOOK = 20


def without_seen(questions: list[Question], seen: set[str], retrieval: int | None) -> list[Question]:
    """The questions that are not in `seen`, and that share no passage with one that is."""
    for most_characters in {retrieval or _SHIPPED_RETRIEVAL, _SHIPPED_RETRIEVAL} if seen else ():
        seen = seen | _seen_in_retrieval(questions, seen, most_characters)
    marks = [q.fingerprints | without_options(q).fingerprints for q in questions]
    seen = seen.union(
        *(
            question.passage_fingerprints
            for question, own in zip(questions, marks, strict=True)
            if (own - question.passage_fingerprints) & seen
        )
    )
    return [question for question, own in zip(questions, marks, strict=True) if not own & seen]


def _seen_in_retrieval(questions: list[Question], seen: set[str], most_characters: int) -> set[str]:
    """Older adapters name a retrieval question only as it was asked, so its context is made again."""
    contexts, found = retrieved_contexts(questions, most_characters), set[str]()
    while met := [q for some in islice(contexts, _CONTEXTS_A_LOOK) for q in some if q.fingerprint in seen]:
        found.update(*(question.fingerprints for question in met))
    return found

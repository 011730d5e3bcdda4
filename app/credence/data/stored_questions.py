"""The graded answers of a feedback store, as questions for `fit` and `eval`."""

import json
import sys
from collections import Counter
from contextlib import closing
from itertools import groupby
from operator import itemgetter

from pydantic import ValidationError

from credence.adapter.scope import is_text_only, temperature_of
from credence.answers.question import Question, RequestFields, Served
from credence.data.feedback_store import FeedbackStore
from credence.data.source import Source
from credence.data.store_location import HOW_TO_DRAW
from credence.engines.base import Json, message_text
from credence.errors import CredenceError
from credence.scoring.generation import Generation

_JUDGED_BY_DEFAULT = 1000
# So many answers in a row all have a grade only where nobody chose which to grade.
SHORTEST_CENSUS = 50
_ROWS_A_QUERY = 500


def stored_questions(location: str, source: Source) -> list[Question]:
    """In the order of a random draw. For a judge, that is of all answers, and else of the graded ones."""
    with closing(FeedbackStore(location)) as store:
        rows = _of_one_model(store.outline(source.served_after), source)
        chosen = _chosen(rows, source)
        questions = []
        for start in range(0, len(chosen), _ROWS_A_QUERY):
            some = chosen[start : start + _ROWS_A_QUERY]
            contents = {(r["id"], r["choice"]): r["content"] for r in store.contents({r["id"] for r in some})}
            for row in some:  # a server may have deleted one meanwhile
                content = contents.get((row["id"], row["choice"]))
                if content and (found := _question(row, json.loads(content))):
                    questions.append(found)
    kinds = Counter(question.is_volunteered for question in questions)
    print(
        f"{store.name}: {len(rows):,} answers, {kinds[False]:,} in a random draw, {kinds[True]:,} with a "
        f"volunteered grade, and {len(chosen) - len(questions):,} left out as empty, or not a chat in text",
        file=sys.stderr,
    )
    if not questions:
        since = " that was served since the adapter's fit" * bool(source.served_after)
        raise CredenceError(f"The store {store.name} holds no graded answer{since}. {HOW_TO_DRAW}")
    return questions


def _of_one_model(rows: list[Json], source: Source) -> list[Json]:
    models = sorted({row["model"] for row in rows})
    if len(models) > 1 and source.model not in models:
        raise CredenceError(f"The store holds answers of {' and '.join(models)}. Choose one with --model.")
    return [row for row in rows if len(models) == 1 or row["model"] == source.model]


def _chosen(rows: list[Json], source: Source) -> list[Json]:
    """Up to the limit of each kind, with `is_random` settled."""
    if not source.labelled:
        return [row | {"is_random": True} for row in rows[: source.questions or _JUDGED_BY_DEFAULT]]
    for is_graded, run in groupby(
        sorted(rows, key=itemgetter("created")), lambda r: r["is_right"] is not None
    ):
        if is_graded and len(census := list(run)) >= SHORTEST_CENSUS:
            for row in census:
                row["is_random"] = True
    graded = [row for row in rows if row["is_right"] is not None]
    return [
        r for kind in (True, False) for r in [r for r in graded if r["is_random"] == kind][: source.questions]
    ]


def _question(row: Json, content: Json) -> Question | None:
    request, reply = content["request"], Generation.from_stored(content["generation"]).reply
    asked = [message_text(message) for message in request["messages"] if message["role"] == "user"]
    if not (asked and content["generation"]["token_ids"] and is_text_only(request)):
        return None
    served = Served(
        generation=content["generation"],
        created=row["created"],
        temperature=temperature_of(request),
        model_names=[row["model"], content["weights"]],
        volunteered=not row["is_random"],
    )
    try:
        return Question(
            question=asked[-1],
            answers=[],
            labelled=False,
            messages=request["messages"],
            request={name: request[name] for name in RequestFields.model_fields if name in request},
            reply=str(reply),
            right=row["is_right"],
            served=served,
        )
    except ValidationError:  # an empty question, or a chat that the model was to go on with
        return None

"""The questions that a source stands for."""

import logging
import random
import sys
from pathlib import Path

from credence.answers.question import Question, sample_questions
from credence.answers.support import reference_of
from credence.data.files.loading import read_questions
from credence.data.files.tables import HUB, Layout
from credence.data.generated import generated_questions
from credence.data.retrieval import with_distractors
from credence.data.seen import without_seen
from credence.data.source import GENERATED, Source
from credence.data.store_location import is_database_url, is_store
from credence.data.supplied import with_supplied_answers
from credence.errors import CredenceError

logger = logging.getLogger(__name__)

_JSON_KEYS = ("answer", "answer", "result", "response", "final_answer")
_GENERATED_BY_DEFAULT = 1000


def questions_of(source: Source, data_dir: Path) -> list[Question]:
    return chosen_from(load_source(source, data_dir), source)


def load_source(source: Source, data_dir: Path) -> list[Question]:
    """All the questions of a source. A summary of how a file was understood goes to stderr."""
    if source.data.startswith(GENERATED):
        count = source.skip + (source.questions or _GENERATED_BY_DEFAULT)
        return generated_questions(source.data.removeprefix(GENERATED), data_dir, count)
    where = (
        source.data if source.data.startswith(HUB) or is_database_url(source.data) else data_dir / source.data
    )
    if is_store(str(where)):
        from credence.data.stored_questions import stored_questions  # the database library is slow to import

        return stored_questions(str(where), source)
    # A long answer can be checked against its request's own sources, with no accepted answer.
    reading = read_questions(
        where, Layout(source.columns, source.encoding, source.labelled and not source.claims)
    )
    print(reading.summary(), file=sys.stderr)
    return reading.to_ask


def chosen_from(found: list[Question], source: Source) -> list[Question]:
    if source.claims:
        found = [question.as_long() for question in found]
    if not source.replies:
        found = [
            question.model_copy(update={"reply": None, "right": None, "spans": None, "served": None})
            for question in found
        ]
    if source.labelled:
        _require_references(found, source)
    if found and found[0].served:  # they are drawn already, and repeats are real traffic
        return found
    if source.retrieval:
        return with_distractors(found, source.retrieval, source.questions)
    if source.longest_question:
        found = [question for question in found if len(question.question) <= source.longest_question]
    if source.data.startswith(GENERATED):
        chosen = found[source.skip :][: source.questions]
    else:
        chosen = sample_questions(found, source.questions, source.skip)
    if source.supplied and not source.claims:
        return with_supplied_answers(chosen, found, source)
    return [_as_json(q) if random.Random(q.seed).random() < source.json_share else q for q in chosen]


def unseen_questions(found: list[Question], source: Source, seen: set[str]) -> list[Question]:
    """What `chosen_from` gives of the questions that no fit saw: a score on the others would flatter it."""
    # A store is cut by time. Most of what a fit saw there was wrong, so leaving that out would flatter too.
    left = found if found and found[0].served else without_seen(found, seen, source.retrieval)
    if len(left) == len(found):
        return chosen_from(found, source)
    logger.info(
        "%d questions of %s are left out: the adapter was fitted on them, or on their passages",
        len(found) - len(left),
        source.name,
    )
    try:
        chosen = chosen_from(left, source) if left else []
    except CredenceError:  # too few passages are left for retrieval
        chosen = []
    if not (chosen := [question for question in chosen if question.fingerprint not in seen]):
        raise CredenceError(
            f"The adapter was fitted on every question of {source.name}. Measure it on others."
        )
    return chosen


def _require_references(questions: list[Question], source: Source) -> None:
    for number, question in enumerate(questions, start=1):
        if question.task == "long" and question.spans is None and not reference_of(question):
            raise CredenceError(
                f"Row {number} of {source.name} gives nothing to check a long answer against. Give its "
                "passage as `context`, a text as `reference`, or a reply with its `spans`, or use a judge."
            )


def _as_json(question: Question) -> Question:
    key = _JSON_KEYS[question.seed % len(_JSON_KEYS)]
    schema = {"type": "object", "properties": {key: {"type": "string"}}}
    return question.held_to(schema | {"required": [key], "additionalProperties": False})

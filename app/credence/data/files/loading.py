"""From a file's rows to questions. Every row is checked before anything is generated."""

import logging
import re
from pathlib import Path

from pydantic import ValidationError

from credence.answers.numbers import parse_number
from credence.answers.question import Question
from credence.data.files.columns import ROLES, find_columns
from credence.data.files.drafts import draft_of
from credence.data.files.tables import HUB, Layout, Row, read_rows
from credence.engines.base import Json
from credence.errors import CredenceError

logger = logging.getLogger(__name__)

# Nobody can mend a row of the hub's, so this share of a data set may be left out.
_MOST_BAD_HUB_ROWS = 0.01
_NUMERIC_SHARE = 0.9
_LOOKS_NUMERIC = re.compile(r"[-+−$€£(]*[\d.,][\d.,'’\s/]*[)%€]?")


def load_questions(source: str | Path, layout: Layout | None = None) -> list[Question]:
    layout, source = layout or Layout(), str(source)
    if unknown := layout.columns.keys() - ROLES.keys():
        raise CredenceError(f"`{unknown.pop()}` is no role of a column. The roles are: {', '.join(ROLES)}.")
    rows = read_rows(source, layout)
    if not rows:
        raise CredenceError(f"{source} holds no questions.")
    known: dict[tuple[str, ...], dict[str, str]] = {}
    drafts = []
    for row in rows:
        if (names := tuple(row.fields)) not in known:
            known[names] = find_columns(names, layout.columns, layout.labelled, row.place)
        drafts.append(draft_of(row, known[names], layout.labelled))
    _settle_numbered_options(rows, drafts)
    _settle_tasks(rows, drafts)
    questions, problems = [], []
    for row, draft in zip(rows, drafts, strict=True):
        try:
            questions.append(Question.model_validate(draft))
        except ValidationError as error:
            problems.append(CredenceError.from_validation(error, row.place))
            if len(problems) > _MOST_BAD_HUB_ROWS * len(rows) * source.startswith(HUB):
                raise problems[0] from None
    if problems:
        logger.warning("%d rows are left out, such as %s", len(problems), problems[0])
    return questions


def _settle_numbered_options(rows: list[Row], drafts: list[Json]) -> None:
    """Data sets count options from 0 or from 1. Only a reading that suits every row is taken."""
    numbered = [
        (row, draft, answer)
        for row, draft in zip(rows, drafts, strict=True)
        for answer in draft["answers"]
        if draft["choices"] and answer.isdecimal() and all(o["label"] != answer for o in draft["choices"])
    ]
    readings = [
        [
            {str(i): o["label"] for i, o in enumerate(d["choices"], first)}.get(answer)
            for _, d, answer in numbered
        ]
        for first in (0, 1)
    ]
    readings.append([{o["text"]: o["label"] for o in d["choices"]}.get(answer) for _, d, answer in numbered])
    possible = {tuple(reading) for reading in readings if all(reading)}
    if len(possible) != 1:
        row, _, answer = numbered[0]
        raise CredenceError(
            f"{row.place}: the answer `{answer}` could count options from 0 or from 1, or be an option's "
            "text, and no one reading suits the whole file. Give the option's letter."
        )
    for (_, draft, answer), label in zip(numbered, possible.pop(), strict=True):
        draft["answers"][draft["answers"].index(answer)] = label


def _settle_tasks(rows: list[Row], drafts: list[Json]) -> None:
    """A file of numbers is graded by final numbers. One odd cell must not turn all of it into text."""
    answers = [answer for draft in drafts for answer in draft["answers"]]
    is_numeric = sum(bool(_LOOKS_NUMERIC.fullmatch(answer)) for answer in answers) >= _NUMERIC_SHARE * len(
        answers
    )
    for row, draft in zip(rows, drafts, strict=True):
        task = draft.setdefault(
            "task", "choice" if draft["choices"] else "math" if is_numeric and draft["answers"] else "short"
        )
        for answer in draft["answers"] if str(task).lower() == "math" else ():
            if (row.decimal_comma and "," in answer) or parse_number(answer) is None:
                raise CredenceError(
                    f"{row.place}: the answers of a `math` question must be numbers such as 1234.5, and "
                    f"`{answer}` is not plainly one. To compare it as text, set `task` to `short`."
                )

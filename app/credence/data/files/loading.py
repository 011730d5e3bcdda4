"""From a file's rows to questions. Every row is checked before anything is generated."""

import logging
import re
from decimal import Decimal
from pathlib import Path

from pydantic import ValidationError

from credence.answers.numbers import parse_number
from credence.answers.question import Question
from credence.data.files.columns import ROLES, cells_of
from credence.data.files.drafts import draft_of
from credence.data.files.exports import Export, export_of
from credence.data.files.tables import HUB, Layout, Row, read_rows
from credence.data.reading import Reading, printable
from credence.engines.base import Json
from credence.errors import CredenceError

logger = logging.getLogger(__name__)

# Nobody can mend a row of the hub's, so this share of a data set may be left out.
_MOST_BAD_HUB_ROWS = 0.01
_NUMERIC_SHARE = 0.9
_LOOKS_NUMERIC = re.compile(r"[-+−$€£(]*[\d.,][\d.．,'’\s/]*(?:[-)%€]|[eE][-+]?\d\d?)?")
_SCIENTIFIC = re.compile(r"-?\d+(?:\.\d+)?[eE][-+]?\d\d?")
_DOTTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_MATHEMATICAL = re.compile(r"[\d\\^=+π√]")
_PLAIN = Export("", "")

_Drafts = list[tuple[Row, Json]]


def load_questions(source: str | Path, layout: Layout | None = None) -> list[Question]:
    return read_questions(source, layout or Layout()).to_ask


def read_questions(source: str | Path, layout: Layout) -> Reading:
    if unknown := layout.columns.keys() - ROLES.keys():
        raise CredenceError(f"`{unknown.pop()}` is no role of a column. The roles are: {', '.join(ROLES)}.")
    reading = Reading(str(source), uses_ungraded_replies="reply" in layout.columns or not layout.labelled)
    drafts: _Drafts = []
    for row in read_rows(reading.source, layout):
        try:
            export = export_of(tuple(row.fields)) or _PLAIN
            for fields in export.unpack(row.fields):
                cells, columns = cells_of(fields, export, layout.columns)
                drafts.append((row, draft := draft_of(cells, columns, layout.labelled)))
                str(draft["context"]).encode()  # half of an escaped character would fail later, in a digest
                reading.note(export.name, columns.roles, columns.ignored)
                if row.is_short and draft["labelled"] and not draft["answers"] and draft["context"]:
                    raise ValueError("a cell is missing. If the passage holds no answer, give an empty one.")
        except (ValueError, RecursionError) as error:
            raise CredenceError(printable(f"{row.place}: {error}")) from None
    if not drafts:
        raise CredenceError(f"{source} holds no questions.")
    _settle_options(drafts)
    _settle_tasks(drafts)
    problems = []
    for row, draft in drafts:
        try:
            reading.questions.append(Question.model_validate(draft))
            reading.rows.append(row.fields)
        except ValidationError as error:
            problems.append(CredenceError.from_validation(error, printable(row.place)))
            if len(problems) > _MOST_BAD_HUB_ROWS * len(drafts) * reading.source.startswith(HUB):
                raise problems[0] from None
    if problems:
        logger.warning("%d rows are left out, such as %s", len(problems), problems[0])
    return reading


def _settle_options(drafts: _Drafts) -> None:
    """An answer may be an option's label, its text, or its place from 0 or 1. The whole file decides."""
    answers = [
        (row, draft["answers"], index, _option_readings(answer, draft["choices"]))
        for row, draft in drafts
        for index, answer in enumerate(draft["answers"] if draft["choices"] else ())
    ]
    numbered = [ways for _, given, index, ways in answers if given[index].isdecimal() and "label" not in ways]
    for_numbers = {way for way in ("text", "from 0", "from 1") if all(way in ways for ways in numbered)}
    shown = {way for *_, ways in answers if len(ways.keys() & {"label", "text"}) == 1 for way in ways}
    for row, given, index, ways in answers:
        if given[index].isdecimal() and "label" not in ways:
            labels = {ways[way] for way in for_numbers}
        else:
            named = ways.keys() & {"label", "text"}
            labels = {ways[way] for way in named & shown or named} or {given[index]}
        if len(labels) != 1:
            raise CredenceError(
                f"{row.place}: the answer `{printable(given[index])}` could be an option's letter or its "
                "text, or count options from 0 or from 1, and the other rows do not settle it. Give every "
                "answer as a letter, and the options labels that differ from their texts."
            )
        given[index] = labels.pop()


def _option_readings(answer: str, options: list[Json]) -> dict[str, str]:
    """The label that each way of reading an answer gives."""
    ways: dict[str, str] = {}
    for place, option in reversed(list(enumerate(options))):
        names = {"label": option["label"], "text": option["text"], "from 0": place, "from 1": place + 1}
        ways |= {way: option["label"] for way in names if str(names[way]).casefold() == answer.casefold()}
    return ways


def _settle_tasks(drafts: _Drafts) -> None:
    """In a file of numbers, a number is graded as one, and the odd name or phrase as text."""
    answers = [answer for _, draft in drafts for answer in draft["answers"]]
    numbers = set(filter(_LOOKS_NUMERIC.fullmatch, answers))
    is_numeric = sum(answer in numbers for answer in answers) >= _NUMERIC_SHARE * len(answers)
    has_points = any(re.fullmatch(r"-?\d*\.\d+", n) and not _DOTTED_THOUSANDS.fullmatch(n) for n in numbers)
    for row, draft in drafts:
        own = draft["answers"] = list(dict.fromkeys(draft["answers"]))
        is_math = is_numeric and own and all(answer in numbers and answer[-1] != "%" for answer in own)
        task = draft.setdefault("task", "choice" if draft["choices"] else "math" if is_math else "short")
        for index, answer in enumerate(own if str(task).strip().lower() == "math" else ()):
            own[index] = answer.replace("−", "-").removeprefix("+")
            if _SCIENTIFIC.fullmatch(own[index]):
                own[index] = f"{Decimal(own[index]).normalize():f}"
            is_unclear = "," in answer or (_DOTTED_THOUSANDS.fullmatch(own[index]) and not has_points)
            is_formula = answer not in numbers and _MATHEMATICAL.search(answer)
            if not is_formula and ((row.decimal_comma and is_unclear) or parse_number(own[index]) is None):
                raise CredenceError(
                    f"{row.place}: the answers of a `math` question must be formulas, or numbers such as "
                    f"1234.5, and `{printable(answer)}` is not plainly one. Write it with a decimal point "
                    "and no thousands mark, in a file separated by commas. To compare it as text, set "
                    "`task` to `short`."
                )

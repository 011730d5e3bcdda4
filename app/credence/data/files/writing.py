"""Rows as a file of the kind that its name says. In a spreadsheet, no text becomes a formula."""

import csv
import io
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from credence.engines.base import Json
from credence.errors import CredenceError

_OPENS_A_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?")
_MOST_CELL_CHARACTERS = 32_767  # Excel's

_as_json = partial(json.dumps, ensure_ascii=False, default=str)


def writer_for(path: Path) -> Callable[[list[Json]], bytes]:
    writers: dict[str, Callable[[list[Json]], bytes]] = {
        ".jsonl": lambda rows: _encoded("".join(f"{_as_json(row)}\n" for row in rows)),
        ".json": lambda rows: _encoded(_as_json(rows, indent=1)),
        ".csv": partial(_delimited, ","),
        ".tsv": partial(_delimited, "\t"),
        ".xlsx": _workbook,
    }
    if (writer := writers.get(path.suffix.lower())) is None:
        raise CredenceError(f"Cannot tell how to write {path}. Its name must end in {', '.join(writers)}.")
    return writer


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _grid(rows: list[Json]) -> list[list[Any]]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = ([row.get(name) for name in names] for row in rows)
    return [names, *([_as_json(c) if isinstance(c, list | dict) else c for c in row] for row in cells)]


def _delimited(separator: str, rows: list[Json]) -> bytes:
    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and _OPENS_A_FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
        return f"'{cell}" if is_formula else cell

    text = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons could find a formula inside a cell.
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(as_text, row) for row in _grid(rows))
    return _encoded(f"\ufeff{text.getvalue()}")  # Excel takes a file for UTF-8 only by this mark


def _workbook(rows: list[Json]) -> bytes:
    import openpyxl  # type: ignore[import-untyped]
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell  # type: ignore[import-untyped]

    grid = _grid(rows)
    for number, row in enumerate(grid):
        if any(isinstance(cell, str) and len(cell) > _MOST_CELL_CHARACTERS for cell in row):
            raise CredenceError(
                f"Row {number} has a text of over {_MOST_CELL_CHARACTERS:,} characters, which no workbook's "
                "cell can hold. Write a .csv or .jsonl file, for which the answers are reused."
            )
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()

    def as_text(text: str) -> Any:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda c: f"_x{ord(c[0]):04X}_", text))
        cell.data_type = "s"
        return cell

    for row in grid:
        sheet.append([as_text(cell) if isinstance(cell, str) else cell for cell in row])
    book.save(content)
    return content.getvalue()

"""From a file, or a data set of the hub, to rows that know where they stand."""

import csv
import io
import json
import string
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from yarl import URL

from credence.data.files.columns import is_header, plain_name
from credence.errors import CredenceError

HUB = "hf://"
_SEPARATORS, _NO_SEPARATOR = ",;\t|", "\0"
_MOST_TITLE_ROWS = 20
_MOST_CELL_CHARACTERS = 2**24  # a long passage is past the csv module's default

_Grid = Iterable[tuple[str, list[Any]]]


@dataclass(frozen=True)
class Layout:
    """What a user can say about a file that its own names do not."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by role
    encoding: str = "utf-8-sig"
    labelled: bool = True  # false: questions alone will do


@dataclass(frozen=True)
class Row:
    place: str
    fields: dict[str, Any]
    decimal_comma: bool = False  # whether it comes from a kind of file that may write 1.5 as 1,5


def read_rows(source: str, layout: Layout) -> list[Row]:
    if source.startswith(HUB):
        return _hub_rows(source)
    path = Path(source)
    try:
        match path.suffix.lower():
            case ".csv" | ".tsv" | ".tab":
                return _delimited_rows(path, layout)
            case ".xlsx" | ".xlsm" | ".xls" | ".ods":
                return _sheet_rows(path, layout)
            case ".parquet":
                return _parquet_rows(path)
            case _:
                return _json_rows(path, layout)
    except UnicodeError as error:
        raise CredenceError(
            f"{path} is not {layout.encoding} text ({error}). Save it as UTF-8, or give --encoding."
        ) from None
    except (OSError, LookupError, ValueError, RecursionError) as error:
        raise CredenceError(f"Cannot read {path}: {error}") from None


def _json_rows(path: Path, layout: Layout) -> list[Row]:
    text = path.read_text(layout.encoding)
    first_line = text.lstrip().partition("\n")[0].strip()
    if (
        not (first_line.startswith("{") and first_line.endswith("}") and text.strip() != first_line)
        and text.strip()
    ):
        whole = _parsed(text, str(path))
        # An export may wrap its rows in an object, as in {"data": [...]}.
        if isinstance(whole, dict) and not is_header(whole, layout.columns, layout.labelled):
            lists = [value for value in whole.values() if isinstance(value, list)]
            whole = lists[0] if len(lists) == 1 else whole
        return _numbered(path, whole if isinstance(whole, list) else [whole])
    lines = ((f"{path}, line {number}", line) for number, line in enumerate(text.split("\n"), start=1))
    return [_row(place, _parsed(line, place)) for place, line in lines if line.strip()]


def _parsed(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise CredenceError(f"{place} is not valid JSON: {error}.") from None


def _row(place: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise CredenceError(f"{place} is not an object with named fields.")
    return Row(place, value)


def _numbered(source: object, values: Iterable[Any]) -> list[Row]:
    return [_row(f"{source}, row {number}", value) for number, value in enumerate(values, start=1)]


def _parquet_rows(path: Path) -> list[Row]:
    import pyarrow.parquet

    return _numbered(path, pyarrow.parquet.read_table(path).to_pylist())


def _hub_rows(source: str) -> list[Row]:
    import datasets

    name, _, query = source.removeprefix(HUB).partition("?")
    options = {"split": "train"} | dict(URL(f"?{query}").query)
    if unknown := options.keys() - {"config", "split"}:
        raise CredenceError(f"{source}: a data set takes `config` and `split`, and not `{unknown.pop()}`.")
    try:
        return _numbered(
            source, datasets.load_dataset(name, options.get("config"), split=options["split"]).to_list()
        )
    except Exception as error:  # the library, the hub's client and the network each have their own kinds
        raise CredenceError(f"Cannot load {source}: {error}") from None


def _sheet_rows(path: Path, layout: Layout) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise ValueError(error) from None
    grids = [
        _filled((f"{path}, sheet {name}, row {number}", cells) for number, cells in enumerate(rows, start=1))
        for name, rows in sheets.items()
    ]
    tables = [rows for grid in grids if (rows := _table(list(grid), layout)) is not None]
    if not tables:
        raise _no_header(path)
    return [row for rows in tables for row in rows]


def _delimited_rows(path: Path, layout: Layout) -> list[Row]:
    """The separator is the one under which a header appears, so it is never guessed from the data."""
    csv.field_size_limit(_MOST_CELL_CHARACTERS)
    text = path.read_text(layout.encoding)

    def grid(separator: str, strict: bool) -> Iterator[tuple[str, list[str]]]:
        reader, line = (
            csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict),
            1,
        )
        try:
            for cells in reader:
                yield f"{path}, line {line}", cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise CredenceError(f"{path}, line {line}: a quotation mark is out of place ({error}).") from None

    def header(separator: str) -> list[str]:
        found = _header(list(islice(_filled(grid(separator, strict=False)), _MOST_TITLE_ROWS + 1)), layout)
        return found[0] if found else []

    headers = {separator: names for separator in _SEPARATORS if (names := header(separator))}
    if not headers:
        raise _no_header(path)
    separator = max(headers, key=lambda separator: len(headers[separator]))
    if len(headers[separator]) == 1:  # a comma is then text, unless each line ends with one
        ending = (header(_NO_SEPARATOR) or headers[separator])[0][-1]
        separator = ending if ending in _SEPARATORS else _NO_SEPARATOR
    rows = _table(list(_filled(grid(separator, strict=True))), layout) or []
    return [Row(row.place, row.fields, decimal_comma=separator == ";") for row in rows]


def _filled(grid: _Grid) -> Iterator[tuple[str, list[Any]]]:
    """Without empty rows, or the empty cells at a row's end."""
    for place, cells in grid:
        cells = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            yield place, cells


def _header(grid: list[tuple[str, list[Any]]], layout: Layout) -> tuple[list[str], int] | None:
    """The columns' names, and the index of the first row of data."""
    top = [cells for _, cells in grid[: _MOST_TITLE_ROWS + 1]]
    named = [is_header(cells, layout.columns, layout.labelled) for cells in top]
    for index, cells in enumerate(top):
        is_title = len(cells) == 1 and any(named[index + 1 : index + 2])  # such as "Questions"
        if named[index] and not is_title:
            return list(map(str, cells)), index + 1
    # MMLU's files have no header: a question, its options, and the right one's letter.
    for index, cells in enumerate(top[:-1]):
        letters = list(string.ascii_uppercase[: len(cells) - 2])
        if len(letters) > 1 and str(cells[-1]).upper() in letters:
            if (
                sum(len(later) == len(cells) and str(later[-1]).upper() in letters for later in top[index:])
                > len(top[index:]) / 2
            ):
                return ["question", *letters, "answer"], index
        elif len(cells) > 3 and all(cells):
            break
    return None


def _table(grid: list[tuple[str, list[Any]]], layout: Layout) -> list[Row] | None:
    if not (header := _header(grid, layout)):
        return None
    names, start = header
    plain = list(map(plain_name, names))
    if twice := next((name for name in names if name and plain.count(plain_name(name)) > 1), None):
        raise CredenceError(f"{grid[start - 1][0]}: two columns are named `{twice}`.")
    rows = []
    for place, cells in grid[start:]:
        if len(cells) > len(names):
            raise CredenceError(
                f"{place} has {len(cells)} cells, and the header {len(names)}. Is a separator unquoted?"
            )
        if list(map(plain_name, cells)) != plain:  # files that were joined repeat their header
            rows.append(Row(place, dict(zip(names, cells + [""] * len(names), strict=False))))
    return rows


def _no_header(path: Path) -> CredenceError:
    return CredenceError(
        f"{path} has no header that names a question and an answer in its first {_MOST_TITLE_ROWS} rows. "
        "Add one, or name its columns with --column question=NAME --column answers=NAME. "
        "For questions alone, `fit` takes --no-labels."
    )

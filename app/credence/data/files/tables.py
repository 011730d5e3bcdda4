"""From a file, or a data set of the hub, to rows that know where they stand."""

import csv
import gzip
import io
import json
import logging
import string
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from yarl import URL

from credence.data.files.cells import plain_name
from credence.data.files.columns import is_header
from credence.data.files.workbooks import read_sheets
from credence.data.reading import printable
from credence.errors import CredenceError

logger = logging.getLogger(__name__)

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
    is_short: bool = False  # whether it has fewer cells than its header


def read_rows(source: str, layout: Layout) -> list[Row]:
    if source.startswith(HUB):
        return _hub_rows(source)
    path = Path(source)
    try:
        is_gzipped = path.suffix.lower() == ".gz"
        content = io.BytesIO(gzip.decompress(path.read_bytes()) if is_gzipped else path.read_bytes())
        match (Path(path.stem) if is_gzipped else path).suffix.lower():
            case ".csv" | ".tsv" | ".tab":
                return _delimited_rows(path, io.TextIOWrapper(content, layout.encoding).read(), layout)
            case ".xlsx" | ".xlsm" | ".xls" | ".ods" as suffix:
                return _sheet_rows(path, read_sheets(content, suffix), layout)
            case ".parquet":
                import pyarrow.parquet

                return _numbered(path, pyarrow.parquet.ParquetFile(content).read().to_pylist())
            case _:
                return _json_rows(path, io.TextIOWrapper(content, layout.encoding).read(), layout)
    except UnicodeError as error:
        raise CredenceError(
            f"{path} is not {layout.encoding} text ({error}). Save it as UTF-8, or give --encoding."
        ) from None
    except (OSError, LookupError, ValueError, RecursionError, EOFError, zlib.error) as error:
        raise CredenceError(f"Cannot read {path}: {error}") from None


def _json_rows(path: Path, text: str, layout: Layout) -> list[Row]:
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


def _sheet_rows(path: Path, sheets: dict[str, list[list[Any]]], layout: Layout) -> list[Row]:
    grids = {
        name: list(
            _filled((f"{path}, sheet {name}, row {n}", cells) for n, cells in enumerate(rows, start=1))
        )
        for name, rows in zip(map(printable, sheets), sheets.values(), strict=True)
    }
    tables = {name: rows for name in grids if (rows := _table(grids[name], layout)) is not None}
    if not tables:
        raise _no_header(path)
    known = [plain_name(name) for rows in tables.values() for row in rows[:1] for name in row.fields if name]
    for name in (name for name in grids if grids[name] and name not in tables):
        for place, cells in grids[name][:-1][:_MOST_TITLE_ROWS]:
            if sum(bool(get_close_matches(plain_name(cell), known, cutoff=0.8)) for cell in cells) > 1:
                raise CredenceError(f"{place} looks like a misspelt header. Give it the other sheets' names.")
        logger.warning(
            "%s: the sheet %s has no header with a question and an answer, and is left out", path, name
        )
    return [row for rows in tables.values() for row in rows]


def _delimited_rows(path: Path, text: str, layout: Layout) -> list[Row]:
    """The separator is the one under which a header appears, so it is never guessed from the data."""
    csv.field_size_limit(_MOST_CELL_CHARACTERS)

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
    return [replace(row, decimal_comma=separator == ";") for row in rows]


def _filled(grid: _Grid) -> Iterator[tuple[str, list[Any]]]:
    """Without empty rows, or the spaces around cells."""
    for place, cells in grid:
        if _trimmed(cells := [cell.strip() if isinstance(cell, str) else cell for cell in cells]):
            yield place, cells


def _trimmed(cells: list[Any]) -> list[Any]:
    return cells[: max((number for number, cell in enumerate(cells, start=1) if cell != ""), default=0)]


def _header(grid: list[tuple[str, list[Any]]], layout: Layout) -> tuple[list[str], int] | None:
    """The columns' names, and the index of the first row of data."""
    top = [_trimmed(cells) for _, cells in grid[: _MOST_TITLE_ROWS + 1]]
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
    counts = Counter(plain := list(map(plain_name, names)))
    if twice := next((name for name in names if name and counts[plain_name(name)] > 1), None):
        raise CredenceError(f"{grid[start - 1][0]}: two columns are named `{printable(twice)}`.")
    rows = []
    for place, written in grid[start:]:
        if len(cells := _trimmed(written)) > len(names):
            raise CredenceError(
                f"{place} has {len(cells)} cells, and the header {len(names)}. Is a separator unquoted?"
            )
        if list(map(plain_name, cells)) != plain:  # files that were joined repeat their header
            fields = dict(zip(names, cells + [""] * len(names), strict=False))
            rows.append(Row(place, fields, is_short=len(written) < len(names)))
    return rows


def _no_header(path: Path) -> CredenceError:
    return CredenceError(
        f"{path} has no header that names a question and an answer in its first {_MOST_TITLE_ROWS} rows. "
        "Add one, or name its columns with --column question=NAME --column answers=NAME. "
        "For questions alone, give --no-labels."
    )

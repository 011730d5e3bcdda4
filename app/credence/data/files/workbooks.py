"""The cells of a workbook's sheets."""

from typing import Any, BinaryIO


def read_sheets(content: BinaryIO, suffix: str) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_filelike(content) as book:
            sheets: dict[str, list[list[Any]]] = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise ValueError(error) from None
    if suffix in (".xlsx", ".xlsm") and any(type(c) is float for s in sheets.values() for r in s for c in r):
        import openpyxl  # type: ignore[import-untyped]

        # A cell that shows 25% holds 0.25, and calamine does not give formats.
        for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True):
            for cell in (cell for row in sheet.iter_rows() for cell in row):
                if type(cell.value) in (int, float) and cell.number_format.endswith("%"):
                    sheets[sheet.title][cell.row - 1][cell.column - 1] = f"{cell.value * 100:.12g}%"
    return sheets

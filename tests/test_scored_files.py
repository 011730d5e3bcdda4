"""`credence score`."""

import csv
import json

import openpyxl
import pytest

from credence.adapter.format import save_adapter
from credence.data.files.writing import writer_for
from credence.errors import CredenceError
from support import command

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =A1", "\t=A1"]


async def test_rows_come_back_whole_and_in_order_and_a_second_run_generates_nothing(fake, tmp_path):
    fake.belief = lambda text: 0.9 if "Given" in text else 0.25
    save_adapter(await fake.scripted_adapter(), tmp_path)
    (tmp_path / "in.csv").write_text("Ticket;Question;Response\n007;Where?;\n\n008;Who?;Given\n009;Where?;\n")
    score = ["score", "--data", tmp_path / "in.csv", "--out", tmp_path / "out.jsonl", "--adapter", tmp_path]
    score += ["--engine-url", fake.url, "--run-file", tmp_path / "run", "--concurrency", 1]
    await command(*score)
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [(row["Ticket"], row["credence_answer"], row["credence_score"]) for row in rows] == [
        ("007", fake.text, 0.25),
        ("008", "Given", 0.9),
        ("009", fake.text, 0.25),
    ]
    with pytest.raises(CredenceError, match="--overwrite"):
        await command(*score)
    await command(*score, "--overwrite")
    assert [chat["messages"][-1]["content"] for chat in fake.chats].count("Where?") == 1


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    rows = [{"=name": text, "more": {"a": [1]}} for text in [*FORMULAS, "-12.5", "a\x07b"]]
    for name in ("out.csv", "out.xlsx"):
        (tmp_path / name).write_bytes(writer_for(tmp_path / name)(rows))
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == [
            *(f"'{t}" for t in ["=name", *FORMULAS]),
            "-12.5",
            "a\x07b",
        ]
    cells = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows())
    assert {cell.data_type for row in cells for cell in row} == {"s"}
    assert [row[0].value for row in cells[1:7]] == FORMULAS
    assert cells[1][1].value == '{"a": [1]}'


def test_what_a_file_cannot_hold_is_refused(tmp_path):
    with pytest.raises(CredenceError, match=r"must end in \.jsonl"):
        writer_for(tmp_path / "out.pdf")
    with pytest.raises(CredenceError, match="Row 1 has a text"):
        writer_for(tmp_path / "out.xlsx")([{"a": "x" * 40_000}])

"""The layouts in which other tools export questions: one table, and the cell formats that it names."""

import csv
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from credence.engines.base import Json


@dataclass(frozen=True)
class Export:
    """Patterns are separated by spaces, and each matches a whole column name in any letter case."""

    name: str
    marks: str  # a row is of this layout if each of these matches one of its columns
    nests: str = "(?!)"  # columns whose fields count as columns
    columns: Mapping[str, str] = field(default_factory=dict)  # by role; the first that is filled is taken
    rows: Callable[[Json], list[Json]] = lambda row: [row]  # undoes the tool's own cell formats

    def unpack(self, row: Json) -> list[Json]:
        try:
            return self.rows(row)
        except (LookupError, TypeError, AttributeError, csv.Error) as error:
            raise ValueError(
                f"this has the columns of a {self.name} export, but not its cells ({error!r})."
            ) from None


@lru_cache(maxsize=1024)
def matching(pattern: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if re.fullmatch(pattern, name, re.IGNORECASE))


@lru_cache(maxsize=256)
def export_of(names: tuple[str, ...]) -> Export | None:
    return next((one for one in EXPORTS if all(matching(mark, names) for mark in one.marks.split())), None)


def _split_passages(row: Json) -> list[Json]:
    """DeepEval joins passages with bars in CSV and JSON Lines."""
    joined = [name for name in matching(".*context", tuple(row)) if isinstance(row[name], str)]
    return [row | {name: row[name].split("|") for name in joined if not row[name].startswith('["')}]


def _by_annotation(task: Json) -> list[Json]:
    """A row for each annotation, with a column for each control, as Label Studio's JSON-MIN export has."""
    rows = []
    for annotation in task["annotations"] or [{}]:
        if not annotation.get("was_cancelled") and not annotation.get("skipped"):
            row = {name: value for name, value in task.items() if name != "annotations"}
            for result in annotation.get("result") or ():
                if values := result.get("value", {}).get(result["type"].replace("textarea", "text")):
                    is_single = isinstance(values, list) and len(values) == 1
                    row[result["from_name"]] = values[0] if is_single else values
            rows.append(row)
    return rows


_ASSERTION = re.compile(
    r"([a-z][a-z0-9-]*)(?:\([\d.]+\))?:(.*)|((?:not|is|contains)-[a-z-]+|moderation)", re.DOTALL
)
_ANSWERING = {"equals", "contains", "icontains", "starts-with", "similar", "factuality"}


def _asserted_answers(row: Json) -> list[Json]:
    """promptfoo's assertions must all hold, so they give answers only if just one of them names any."""
    names = matching(r"__expected\d*|assert", tuple(row))
    assertions = [(one["type"], one.get("value")) for one in row.get("assert") or ()]
    for text in (str(row[name]) for name in names if name != "assert" and row[name] not in (None, "")):
        parts = _ASSERTION.fullmatch(text)
        assertions.append((parts[1] or parts[3], parts[2]) if parts else ("equals", text))
    found = []
    for kind, value in assertions:
        if kind in _ANSWERING:
            found.append(value if kind == "similar" and isinstance(value, list) else [value])
        elif kind in ("contains-any", "icontains-any"):
            found.append(
                next(csv.reader([value], skipinitialspace=True)) if isinstance(value, str) else value
            )
        elif kind in ("contains-all", "icontains-all"):
            found.append([])
    is_plain = len(found) == 1 and not re.search(r"\{\{.*?\}\}|file://", str(found[0])[:1000])
    return [{name: row[name] for name in row if name not in names} | {names[0]: found[0] if is_plain else []}]


_ASKED = r"inputs?[._](question|query|prompt|input) inputs?[._](text|user_?input|user_?query|message)"
_SAID = "{0}[._]answers? {0}[._](output|text|response|result|content|message|label) {0}".format
_EXPECTED = r"expected[\W_]?output"
_TRUTH = rf"{_EXPECTED}|expected[\W_]?response|ground[\W_]?truths?"
_REPLY = "reply|response|output answer"

# The first layout that fits a row is taken. Roles that it leaves out go by their usual names.
EXPORTS = (
    Export("OpenAI batch", "custom_id body", nests="body"),
    Export("OpenAI preferences", "input preferred_output", "input", {"answers": "preferred_output"}),
    Export("OpenAI evals", "input ideal", columns={"answers": "ideal"}),
    Export(
        "RAGAS",
        "user_input (retrieved|reference)_contexts|reference|response",
        columns={
            "question": "question|prompt user_input",
            "answers": "reference",
            "context": "retrieved_contexts reference_contexts",
        },
    ),
    Export("RAGAS 0.1", "question contexts", columns={"answers": _TRUTH, "reply": _REPLY}),
    Export(
        "DeepEval",
        f"input {_EXPECTED} actual_?output|retrieval_?context",
        columns={"answers": _EXPECTED, "context": "retrieval_?context context"},
        rows=_split_passages,
    ),
    Export(
        "promptfoo",
        r"__expected\d*|vars __expected\d*|assert",
        "vars",
        {"answers": r"__expected\d*|assert"},
        _asserted_answers,
    ),
    Export(
        "Langfuse",
        f"input {_EXPECTED}",
        f"input|{_EXPECTED}",
        {"question": _ASKED, "answers": _SAID(_EXPECTED)},
    ),
    Export(
        "LangSmith runs",
        r"inputs(\..+)? run_type|reference_outputs|reference\..+",
        "inputs|outputs|reference(_outputs)?",
        {"question": _ASKED, "answers": _SAID("reference(_outputs)?"), "reply": _SAID("outputs")},
    ),
    Export(
        "LangSmith",
        r"inputs(\..+)?|input_(question|query|input|messages) outputs(\..+)?|output_(?!tokens).+",
        "inputs?|outputs?",
        {"question": _ASKED, "answers": _SAID("outputs?")},
    ),
    Export("Label Studio", "data annotations", nests="data", rows=_by_annotation),
    Export("ARC", "question answerKey", "question", {"question": r"question\.stem"}),
    Export("replies beside references", f"answer {_TRUTH}", columns={"answers": _TRUTH, "reply": _REPLY}),
    Export("chats", "messages"),
    Export("requests", "request response", nests="request"),
)

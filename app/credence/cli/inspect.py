"""`credence inspect`."""

import json
import sys
from typing import Annotated

from typer import Option

from credence.cli import options as shared
from credence.errors import CredenceError


def inspect(
    data: Annotated[list[str], Option(metavar="FILE|hf://NAME", help="Questions to read. Repeatable.")],
    column: shared.Columns = None,
    encoding: shared.Encoding = "utf-8-sig",
    labels: Annotated[bool, Option(help="With --no-labels, the rows need no answers.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print each row as one line of JSON.")] = False,
) -> None:
    """Show how a question file is understood, without loading the model."""
    from credence.data.files.loading import read_questions
    from credence.data.files.tables import Layout
    from credence.data.reading import as_understood, printable
    from credence.logs import configure_logging

    configure_logging("text", serving=False)
    layout = Layout(shared.columns_of(column), encoding, labels)
    try:
        for reading in [read_questions(name, layout) for name in data]:
            print(reading.summary(), file=sys.stderr if as_json else sys.stdout)
            for question in reading.questions if as_json else ():
                print(json.dumps(as_understood(question)))
    except CredenceError as error:
        sys.exit(f"Error: {printable(str(error))}")

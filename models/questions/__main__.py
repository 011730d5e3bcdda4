"""Writes one set as JSON Lines: python -m questions NAME [--data-dir DIR] [--count N], run in models/."""

import argparse
import sys
from pathlib import Path

from credence.errors import CredenceError
from questions.catalogue import build

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name")
parser.add_argument("--data-dir", type=Path, default=Path(), help="local copies of the public sets")
parser.add_argument("--count", type=int, default=1000, help="for a set that is made from templates")
arguments = parser.parse_args()
try:
    for question in build(arguments.name, arguments.data_dir, arguments.count):
        sys.stdout.buffer.write(question.model_dump_json(exclude_defaults=True).encode() + b"\n")
except CredenceError as error:
    sys.exit(str(error))

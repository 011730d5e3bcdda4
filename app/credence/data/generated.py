"""The sets that the scripts in models/questions build."""

import subprocess
import sys
from pathlib import Path

from credence.answers.question import Question
from credence.errors import CredenceError
from credence.shipped import RECIPES


def generated_questions(name: str, data_dir: Path, count: int) -> list[Question]:
    """A set that is made from templates has `count` questions, and any other has all that there are."""
    options = [f"--data-dir={data_dir.absolute()}", f"--count={count}", "--", name]
    done = subprocess.run([sys.executable, "-m", "questions", *options], cwd=RECIPES, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CredenceError(f"Cannot build generated:{name}. {cause}")
    return [Question.model_validate_json(line) for line in done.stdout.splitlines()]

"""Values and equality of formulas, by math-verify in a child process.

A thread would not do: SymPy holds the GIL, cannot be interrupted, and can be made to work for ever.
"""

import asyncio
import atexit
import json
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from credence.errors import CredenceError

_Result = TypeVar("_Result")
_LONGEST_FORMULA = 300


class _Worker:
    """The child process, which starts at the first need and again after a task has ended it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def ask(self, formulas: tuple[str, ...]) -> str | bool | None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            if line := self._exchange(json.dumps(formulas) + "\n"):
                answer: str | bool | None = json.loads(line)
                return answer
            self._stop()
            return None

    def _start(self) -> None:
        self._stop()
        # Without -P, this package's `numbers` would hide the standard library's.
        command = [sys.executable, "-P", str(Path(__file__).with_name("symbolic_worker.py"))]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        if not self._exchange(""):
            self._stop()
            message = "Comparing formulas needs math-verify, which did not start. The log has the cause."
            raise CredenceError(message, status=503)

    def _exchange(self, line: str) -> str:
        assert self._process and self._process.stdin and self._process.stdout  # noqa: PT018
        with suppress(BrokenPipeError):
            print(line, end="", file=self._process.stdin, flush=True)
        return self._process.stdout.readline()

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


_WORKER = _Worker()
# One thread waits for the worker, so that waiting formulas cannot use up the event loop's shared threads.
_THREAD = ThreadPoolExecutor(1, "formulas")


@lru_cache(4096)
def _ask(*formulas: str) -> str | bool | None:
    return _WORKER.ask(formulas)


def formula_value(latex: str) -> Fraction | None:
    """None for a formula that is no real number, cannot be read, or takes too long. It blocks."""
    written = _ask(latex) if len(latex) <= _LONGEST_FORMULA else None
    return Fraction(written) if written else None


def formulas_equal(first: str, second: str) -> bool:
    """Formulas that cannot be compared in time are equal only if they are written alike. It blocks."""
    if first.replace(" ", "") == second.replace(" ", ""):
        return True
    return max(len(first), len(second)) <= _LONGEST_FORMULA and bool(_ask(*sorted((first, second))))


async def off_the_loop(work: Callable[[], _Result]) -> _Result:
    """The result of work that calls the functions above."""
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work)

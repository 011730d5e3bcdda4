"""The child process in which math-verify works. It answers one JSON line with another.

It imports nothing of Credence, and the system ends it when a task takes too much time.
"""

import json
import logging
import re
import resource
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify
from sympy.parsing import sympy_parser

_CPU_SECONDS = 2
_MEMORY_BYTES = 2**30
_LONGEST_VALUE = 400
_evaluate_as_python = sympy_parser.parse_expr


def _numerals_only(text: str, *args: Any, **options: Any) -> Any:
    """SymPy turns a string into a value by running it as Python, which only a numeral may reach."""
    if not re.fullmatch(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?", text):
        raise ValueError("not a numeral")
    return _evaluate_as_python(text, *args, **options)


@lru_cache(256)
def _parsed(latex: str) -> Any:
    # Only the LaTeX grammar is used: math-verify's reader of plain expressions runs them as Python.
    [expression] = parse(rf"\boxed{{{latex}}}", [LatexExtractionConfig()], "no_fallback", parsing_timeout=0)
    return expression


def value(latex: str) -> str | None:
    number = _parsed(latex).doit()
    if not (number.is_number and number.is_real):
        return None
    written = str(number if number.is_Rational else sympy.N(number, 20))
    return written if len(written) <= _LONGEST_VALUE and not re.search(r"e[-+]\d{3}", written) else None


def equal(first: str, second: str) -> bool:
    a, b = _parsed(first), _parsed(second)
    return bool(verify(a, b, timeout_seconds=0) or verify(b, a, timeout_seconds=0))


def main() -> None:
    logging.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when its input does
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    # SymPy imports much at its first use, which must not count against a task or meet the guard.
    is_ready = equal("(x+1)^2", "x^2+2x+1")
    sympy_parser.parse_expr = _numerals_only
    print(json.dumps(is_ready), flush=True)
    for line in sys.stdin:
        # This signal's default action ends even a loop in C, which math-verify's own timeout cannot.
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        texts = json.loads(line)
        try:
            result = value(*texts) if len(texts) == 1 else equal(*texts)
        except Exception:  # the parser and SymPy raise errors of every kind on text that is no formula
            result = None
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()

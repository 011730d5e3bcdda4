"""Accepted JSON values and tool calls, and whether a reply matches them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from credence.answers.json_leaves import DECODER, leaves_in, leaves_of, pointer_below
from credence.answers.reply import ToolCall


@dataclass(frozen=True)
class AcceptedCall:
    name: str | None  # None: any function
    arguments: Any
    alternatives: dict[str, list[Any]] = field(default_factory=dict)  # other right values of an argument
    optional: Sequence[str] = ()  # arguments that may be left out

    def has_name_of(self, call: ToolCall) -> bool:
        return None in (self.name, call.name) or self.name == call.name

    def matches(self, call: ToolCall) -> bool:
        return self.has_name_of(call) and same_leaves(argument_leaves(call), self.leaves_for(call))

    def leaves_for(self, call: ToolCall) -> dict[str, Any]:
        """The leaves of the right arguments that are nearest to those of `call`."""
        if not (self.alternatives or self.optional):
            return leaves_of(self.arguments)
        given, nearest = argument_leaves(call), {}
        for name, first in self.arguments.items():
            below = pointer_below("", name) + "/"
            own = {pointer: leaf for pointer, leaf in given.items() if f"{pointer}/".startswith(below)}
            others = (v for v in self.alternatives.get(name, ()) if same_leaves(own, leaves_of({name: v})))
            if own or name not in self.optional:
                nearest[name] = next(others, first)
        return leaves_of(nearest)


def accepted_calls(answer: str) -> list[AcceptedCall]:
    """The calls that an accepted answer stands for: bare arguments, a named call, or a list of those."""
    try:
        value = DECODER.decode(answer)
        return [_accepted_call(item) for item in (value if isinstance(value, list) else [value])]
    except (ValueError, RecursionError):
        return []


def _accepted_call(value: Any) -> AcceptedCall:
    match value:
        case {"function": {"name": str()} as call, **rest} if rest.keys() <= {"type", "id", "index"}:
            return _accepted_call({"arguments": {}} | call)
        case {"name": str(name), "arguments": dict() | str() as given, **rest} if rest.keys() <= _ENVELOPE:
            with suppress(ValueError):  # then these are bare arguments that look like a call
                arguments = DECODER.decode(given.strip() or "{}") if isinstance(given, str) else given
                leeway = _Leeway.model_validate(rest if isinstance(arguments, dict) else {})
                return AcceptedCall(name, arguments, leeway.alternatives, leeway.optional)
    return AcceptedCall(None, value)


class _Leeway(BaseModel):
    alternatives: dict[str, list[Any]] = {}
    optional: list[str] = []


_ENVELOPE = {"type", "id", "call_id", *_Leeway.model_fields}


def argument_leaves(call: ToolCall) -> dict[str, Any]:
    """Empty for arguments that are not JSON. Some engines write no arguments as an empty text."""
    return leaves_in(call.arguments.strip() or "{}")


def paired(calls: Sequence[ToolCall], accepted: Sequence[AcceptedCall]) -> list[AcceptedCall | None]:
    """The accepted call that each call is an attempt at. Calls of one turn come in any order."""
    shared = [
        (not wanted.matches(call), -_shared_leaves(call, wanted), abs(i - j), i, j)
        for i, call in enumerate(calls)
        for j, wanted in enumerate(accepted)
        if wanted.has_name_of(call)
    ]
    pairs: dict[int, int] = {}
    for *_, i, j in sorted(shared):
        if i not in pairs and j not in pairs.values():
            pairs[i] = j
    return [accepted[pairs[i]] if i in pairs else None for i in range(len(calls))]


def makes_calls(calls: Sequence[ToolCall], answer: str) -> bool:
    """Whether these are the accepted calls, all of them and no others."""
    accepted = accepted_calls(answer)
    if len(calls) == 1 and same_leaves(argument_leaves(calls[0]), leaves_in(answer)):
        return True  # bare arguments may look like a named call
    return len(calls) == len(accepted) and all(
        wanted and wanted.matches(call) for call, wanted in zip(calls, paired(calls, accepted), strict=True)
    )


def _shared_leaves(call: ToolCall, wanted: AcceptedCall) -> int:
    leaves = wanted.leaves_for(call)
    return sum(same_value(leaf, leaves.get(pointer)) for pointer, leaf in argument_leaves(call).items())


def same_leaves(given: dict[str, Any], wanted: dict[str, Any]) -> bool:
    return (
        bool(given) and given.keys() == wanted.keys() and all(same_value(given[p], wanted[p]) for p in wanted)
    )


def same_value(given: Any, wanted: Any) -> bool:
    """Strings may differ in letter case, spacing and a closing full stop."""
    if isinstance(given, str) and isinstance(wanted, str):
        return given.casefold().strip(" .").split() == wanted.casefold().strip(" .").split()
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)

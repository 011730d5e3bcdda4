"""What an engine generates, as typed values."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

Json = dict[str, Any]


@dataclass(slots=True)
class Delta:
    """What one choice has gained since its last delta. An end-of-turn token counts among the tokens."""

    index: int
    content: str | None = None
    reasoning: str | None = None
    tool_calls: list[Json] = field(default_factory=list)  # OpenAI's pieces, each with its `index`
    token_ids: list[int] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)  # as the engine spells them
    # The model's own, before temperature and penalties. NaN where the engine gave no number.
    logprobs: list[float] = field(default_factory=list)
    rows: bytes = b""  # the tap's float32 row of the state that each token was drawn from
    logprob_entries: list[Json] | None = None  # OpenAI's, where the request has `logprobs`
    finish_reason: str | None = None
    stop_reason: str | int | None = None  # the stop string or token
    extras: Json = field(default_factory=dict)  # other fields of OpenAI's message, such as `refusal`

    @property
    def has_text(self) -> bool:
        return bool(self.content or self.reasoning or self.tool_calls)

    def cut(self, characters: int, tokens: int) -> Self:
        """The delta's first characters of content and first tokens, for a client to see."""
        return replace(
            self,
            content=(self.content or "")[: max(characters, 0)],
            tool_calls=[],
            token_ids=self.token_ids[: max(tokens, 0)],
            logprob_entries=self.logprob_entries and self.logprob_entries[: max(tokens, 0)],
        )


@dataclass(slots=True)
class Chunk:
    """One event of a stream, or a whole reply."""

    id: str
    created: int
    model: str
    deltas: list[Delta]
    prompt_ids: list[int] | None = None  # in a stream, on the first chunk alone
    usage: Json | None = None
    extras: Json = field(default_factory=dict)  # other fields that a client may see


def joined(deltas: Sequence[Delta]) -> Delta:
    """One choice's deltas as a single one."""
    if len(deltas) == 1:
        return deltas[0]
    entries = [delta.logprob_entries for delta in deltas if delta.logprob_entries is not None]
    return Delta(
        index=deltas[0].index,
        content=_text([delta.content for delta in deltas]),
        reasoning=_text([delta.reasoning for delta in deltas]),
        tool_calls=joined_calls([piece for delta in deltas for piece in delta.tool_calls]),
        token_ids=[token for delta in deltas for token in delta.token_ids],
        tokens=[token for delta in deltas for token in delta.tokens],
        logprobs=[logprob for delta in deltas for logprob in delta.logprobs],
        rows=b"".join(delta.rows for delta in deltas),
        logprob_entries=list(chain.from_iterable(entries)) if entries else None,
        finish_reason=deltas[-1].finish_reason,
        stop_reason=deltas[-1].stop_reason,
        extras={name: value for delta in deltas for name, value in delta.extras.items()},
    )


def joined_calls(pieces: Sequence[Json]) -> list[Json]:
    """Each tool call in one piece. Names and arguments add up, and of the rest the first value stands."""
    by_call: dict[int, list[Json]] = {}
    for piece in pieces:
        by_call.setdefault(piece["index"], []).append(piece)
    calls = []
    for own in by_call.values():
        call = {name: value for piece in reversed(own) for name, value in piece.items() if value is not None}
        if functions := [piece["function"] for piece in own if piece.get("function")]:
            call["function"] = {
                name: "".join(function.get(name) or "" for function in functions)
                for name in ("name", "arguments")
            }
        calls.append(call)
    return calls


def _text(pieces: list[str | None]) -> str | None:
    given = [piece for piece in pieces if piece is not None]
    return "".join(given) if given else None

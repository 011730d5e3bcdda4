"""From vLLM's JSON to typed chunks. A field that is not named here never reaches a client."""

import math
from base64 import b64decode
from dataclasses import dataclass, field
from typing import Any, NotRequired

from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from credence.engines.base import Json, is_logprob
from credence.engines.deltas import Chunk, Delta
from credence.engines.thoughts import ThoughtSplitter
from credence.engines.vllm.protocol import MISSHAPEN, expecting
from credence.errors import EngineError

_REPLY_EXTRAS = frozenset(
    "system_fingerprint service_tier prompt_logprobs prompt_text metrics kv_transfer_params "
    "ec_transfer_params".split()
)
_MESSAGE_EXTRAS = frozenset({"refusal", "annotations", "audio", "function_call", "reasoning_content"})
_TEXT_FIELDS = frozenset(
    "index text logprobs finish_reason stop_reason token_ids prompt_token_ids prompt_logprobs".split()
)
# Clients know no other finish reasons than these values.
_FINISH_REASONS = {reason: reason for reason in "stop length tool_calls content_filter function_call".split()}
_FINISH_REASONS["repetition"] = "length"


class _Function(TypedDict, total=False):
    name: str | None
    arguments: str | None


class _Call(TypedDict, total=False):
    index: int
    id: str | None
    type: str | None
    function: _Function | None


class _Message(TypedDict, total=False):
    content: str | None
    reasoning: str | None
    reasoning_content: str | None
    tool_calls: list[_Call] | None


class _Entry(TypedDict):
    token: str
    logprob: float | None


class _Logprobs(TypedDict, total=False):
    content: list[_Entry] | None


class _Choice(TypedDict):
    index: int
    delta: NotRequired[_Message]
    message: NotRequired[_Message]
    logprobs: NotRequired[_Logprobs | None]
    token_ids: NotRequired[list[int] | None]
    finish_reason: NotRequired[str | None]
    stop_reason: NotRequired[str | int | None]


class _Usage(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    completion_tokens_details: NotRequired[dict[str, Any] | None]


class _TapPiece(TypedDict):
    index: int
    rows: NotRequired[str]
    tokens: NotRequired[list[str]]
    logprobs: NotRequired[list[float | None]]


@with_config(ConfigDict(strict=True))
class _Reply(TypedDict):
    id: str
    created: int
    model: str
    choices: list[_Choice]
    prompt_token_ids: NotRequired[list[int] | None]
    usage: NotRequired[_Usage | None]
    tap: NotRequired[list[_TapPiece]]


_check_types = TypeAdapter(_Reply).validator.validate_python
_check_usage = TypeAdapter[_Usage | None](_Usage | None).validate_python


@dataclass
class _Tapped:
    """What the plugin has sent for one choice ahead of its token ids."""

    rows: bytes = b""
    tokens: list[str] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    lost: bool = False

    def add(self, piece: Json) -> None:
        self.lost |= "error" in piece
        if not self.lost:
            self.rows += b64decode(piece["rows"], validate=True)
            self.tokens += piece["tokens"]
            self.logprobs += map(_number, piece["logprobs"])

    def fill(self, delta: Delta) -> None:
        count = len(delta.token_ids)
        self.lost |= count > len(self.tokens)
        if count and not self.lost:
            size = len(self.rows) // len(self.tokens) * count
            delta.rows, self.rows = self.rows[:size], self.rows[size:]
            delta.tokens, self.tokens = self.tokens[:count], self.tokens[count:]
            delta.logprobs, self.logprobs = self.logprobs[:count], self.logprobs[count:]


class ReplyParser:
    """Fed the chunks of one reply, or all of it, and then flushed. It raises for what is not a reply."""

    def __init__(self, choices: int, tapped: bool, splits_thoughts: bool = False) -> None:
        self._splitters = [ThoughtSplitter() for _ in range(choices * splits_thoughts)]
        self._unfinished = set(range(choices))
        self._tapped = [_Tapped() for _ in range(choices * tapped)]

    def feed(self, reply: Json, body: str) -> Chunk:
        """`body` is the key of a choice's text: `message`, `delta`, or `text` for a plain completion."""
        try:  # this runs for each token, where `expecting` would cost more than the checks
            if body == "text":
                body = "delta"
                reply["choices"] = list(map(_as_chat_choice, reply["choices"]))
            _check_types(reply)
            for piece in reply.get("tap", ()) if self._tapped else ():
                self._tapped[piece["index"]].add(piece)
            deltas = [self._delta(choice, choice[body]) for choice in reply["choices"]]
        except MISSHAPEN:
            raise EngineError("The engine's reply does not hold choices. Is it a vLLM server?") from None
        ids, usage = reply.get("prompt_token_ids"), reply.get("usage")
        return Chunk(
            reply["id"], reply["created"], reply["model"], deltas, ids, usage, _kept(reply, _REPLY_EXTRAS)
        )

    def flush(self) -> None:
        if self._unfinished:
            raise EngineError("The engine ended its reply before the answer was finished.")

    def _delta(self, choice: Json, message: Json) -> Delta:
        if (index := choice["index"]) not in self._unfinished:
            raise ValueError
        delta = Delta(
            index,
            message.get("content"),
            message.get("reasoning") or message.get("reasoning_content"),
            [{"index": number} | call for number, call in enumerate(message.get("tool_calls") or ())],
            choice.get("token_ids") or [],
            extras=_kept(message, _MESSAGE_EXTRAS),
        )
        if logprobs := choice.get("logprobs"):
            delta.logprob_entries = entries = logprobs.get("content") or []
            delta.tokens = [entry["token"] for entry in entries]
            delta.logprobs = [_number(entry["logprob"]) for entry in entries]
        if self._tapped:
            self._tapped[index].fill(delta)
        if reason := choice.get("finish_reason"):
            if reason not in _FINISH_REASONS:
                raise EngineError(f"The engine gave up on the answer ({reason[:20]}).")
            delta.finish_reason, delta.stop_reason = _FINISH_REASONS[reason], choice.get("stop_reason")
            self._unfinished.remove(index)
        if self._splitters:
            self._splitters[index].feed(delta)
        return delta


def text_completion(reply: Json) -> Json:
    """A plain completion, or a chunk of one, with the fields that a client may see."""
    with expecting("choices and counts of tokens"):
        _check_usage(reply.get("usage"), strict=True)
        choices = [
            {"logprobs": None, "finish_reason": None} | _kept(choice, _TEXT_FIELDS)
            for choice in reply["choices"]
        ]
        return _kept(reply, _REPLY_EXTRAS | {"id", "created", "model", "usage"}) | {"choices": choices}


def _as_chat_choice(choice: Json) -> Json:
    logprobs = choice.get("logprobs") or {"tokens": [], "token_logprobs": []}
    pairs = zip(logprobs["tokens"], logprobs["token_logprobs"], strict=True)
    entries = [{"token": token, "logprob": value} for token, value in pairs]
    return choice | {"logprobs": {"content": entries}, "delta": {"content": choice["text"]}}


def _kept(fields: Json, names: frozenset[str]) -> Json:
    return {name: fields[name] for name in names.intersection(fields) if fields[name] is not None}


def _number(logprob: float | None) -> float:
    return logprob if logprob is not None and is_logprob(logprob) else math.nan

"""What an engine generated for one choice, reduced to what a score is computed from."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Self

import numpy as np

from credence.answers.reply import Reply, ToolCall
from credence.engines.base import Json
from credence.engines.deltas import Chunk, Delta, joined_calls

# Added to a request whose answer will be scored without a tap.
SCORING_FIELDS = {"logprobs": True, "return_token_ids": True}
_SAMPLING_FIELDS = (
    "model messages temperature top_p top_k min_p presence_penalty frequency_penalty repetition_penalty "
    "logit_bias stop cache_salt priority"
).split()
_ANCHOR = 24  # characters, by which a text is found among the tokens


@dataclass(frozen=True)
class Position:
    tokens: int  # how many of the answer's tokens come before it
    end: int  # its offset in the content


@dataclass(frozen=True)
class Generation:
    prompt_ids: list[int]
    token_ids: list[int]  # the text's tokens, with no end-of-turn token or stop string
    logprobs: list[float]  # one for each of `token_ids`
    text: str
    truncated: bool  # by a token limit or a stop string, before the model had finished
    tokens: list[str]  # as the engine spells `token_ids`
    reasoning: str = ""
    end_logprob: float = 0.0  # of the end-of-turn token
    calls: tuple[ToolCall, ...] = ()
    # The tap's: after the prompt, and then after each token. A token limit leaves the last one out.
    rows: np.ndarray | None = field(default=None, compare=False)

    @classmethod
    def replayed(cls, prompt_ids: list[int], text: str, delta: Delta) -> Self:
        """A whole answer that the engine was given, and did not generate."""
        rows = _as_rows(delta.rows, len(delta.token_ids) + 1)
        return cls(prompt_ids, delta.token_ids, delta.logprobs, text, False, delta.tokens, rows=rows)

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        fields = dict(stored)
        arguments = fields.pop("arguments")
        names = fields.pop("call_names", [None] * len(arguments))
        return cls(**fields, calls=tuple(map(ToolCall, names, arguments)))

    def stored(self) -> Json:
        """As a run file holds it. The rows are stored apart."""
        fields = {name: value for name, value in vars(self).items() if name not in ("calls", "rows")}
        return fields | {
            "arguments": [c.arguments for c in self.calls],
            "call_names": [c.name for c in self.calls],
        }

    @property
    def reply(self) -> Reply:
        return Reply(self.text, self.calls)

    @property
    def all_ids(self) -> list[int]:
        return self.prompt_ids + self.token_ids

    @property
    def is_cut_in_thought(self) -> bool:
        return self.truncated and bool(self.reasoning) and not self.text.strip()

    @property
    def thought_tokens(self) -> int:
        """How many tokens there are up to the end of the thoughts."""
        return self._tokens_around_gap()[0]

    @property
    def answer_start(self) -> int:
        """How many tokens come before the answer: the thoughts, and the tags that close them."""
        return self._tokens_around_gap()[1]

    def _tokens_around_gap(self) -> tuple[int, int]:
        if not (thoughts := self.reasoning.strip()):
            return 0, 0
        written, ends = "".join(self.tokens), list(accumulate(map(len, self.tokens)))
        end = min(max(written.find(thoughts[:_ANCHOR]), 0) + len(thoughts), len(written))
        if not written.endswith(tail := thoughts[-_ANCHOR:], 0, end):  # tokens cannot spell every character
            found = written.find(tail, max(end - 4 * _ANCHOR, 0))
            end = found + len(tail) if found >= 0 else end
        count = bisect_left(ends, end) + 1
        while count < len(self.tokens) and self.tokens[count].isspace():
            count += 1
        head = self.text.lstrip()[:_ANCHOR]
        start = written.find(head, end) if head else -1
        return count, max(bisect_right(ends, start), count) if start >= 0 else count

    def up_to(self, position: Position) -> Self:
        count = position.tokens
        return replace(
            self,
            token_ids=self.token_ids[:count],
            logprobs=self.logprobs[:count],
            tokens=self.tokens[:count],
            text=self.text[: position.end],
            truncated=True,
            end_logprob=0.0,
            rows=None if self.rows is None else self.rows[: count + 1],
        )

    def followed_by(self, rest: Self) -> Self:
        # A space at a segment's end belongs to the next token, which is written anew.
        text = self.text.rstrip(" ") if rest.text.startswith(" ") else self.text
        rows = None
        if self.rows is not None and rest.rows is not None:
            rows = np.vstack([self.rows[: len(self.token_ids)], rest.rows])
        return replace(
            rest,
            rows=rows,
            prompt_ids=self.prompt_ids,
            token_ids=self.token_ids + rest.token_ids,
            logprobs=self.logprobs + rest.logprobs,
            tokens=self.tokens + rest.tokens,
            text=text + rest.text,
            reasoning=self.reasoning,
        )

    def readable_in(self, context_length: int) -> Self:
        """A read generates one token, so an answer that fills the context is read a token early."""
        room = context_length - 1 - len(self.prompt_ids)
        return self if len(self.token_ids) <= room else self.up_to(Position(room, len(self.text)))


@dataclass
class Transcript:
    """Fed one choice's deltas, it gives the generation so far."""

    prompt_ids: list[int] | None = None
    token_ids: list[int] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    rows: bytearray = field(default_factory=bytearray)
    texts: list[str] = field(default_factory=list)
    reasonings: list[str] = field(default_factory=list)
    call_pieces: list[Json] = field(default_factory=list)
    finish_reason: str | None = None
    stop_reason: str | int | None = None
    rows_are_whole: bool = True

    def feed(self, delta: Delta) -> None:
        self.token_ids += delta.token_ids
        self.tokens += delta.tokens
        self.logprobs += delta.logprobs
        self.rows += delta.rows
        self.rows_are_whole &= bool(delta.rows) or not delta.token_ids
        self.texts.append(delta.content or "")
        self.reasonings.append(delta.reasoning or "")
        self.call_pieces += delta.tool_calls
        self.finish_reason, self.stop_reason = delta.finish_reason, delta.stop_reason

    def rows_between(self, start: int, end: int) -> np.ndarray | None:
        """Those of the states that these tokens were drawn from. None where any are missing."""
        if not (self.rows and self.rows_are_whole):
            return None
        size, end = len(self.rows) // len(self.token_ids), min(end, len(self.token_ids))
        return _as_rows(bytes(self.rows[start * size : end * size]), end - start)

    def generation(self, position: Position | None = None) -> Generation | None:
        """The whole answer, or its part before `position`.

        None where the engine left out ids or logprobs, or sent some that are not numbers.
        """
        if not self.prompt_ids or not self.token_ids or len(self.token_ids) != len(self.logprobs):
            return None
        if math.isnan(sum(self.logprobs[: position.tokens] if position else self.logprobs)):
            return None
        text, reasoning = "".join(self.texts), "".join(self.reasonings)
        rows = _as_rows(bytes(self.rows), len(self.token_ids)) if self.rows_are_whole else None
        whole = Generation(
            self.prompt_ids, self.token_ids, self.logprobs, text, True, self.tokens, reasoning, rows=rows
        )
        if position:
            return whole.up_to(position)
        answer = whole.up_to(Position(self._text_end(), len(text)))
        if not _can_spell(answer.tokens, reasoning + text):
            return None
        if self.finish_reason == "length" or isinstance(self.stop_reason, str):
            return answer
        functions = (call.get("function") or {} for call in joined_calls(self.call_pieces))
        calls = tuple(ToolCall(f.get("name", ""), f.get("arguments", "")) for f in functions)
        return replace(answer, truncated=False, end_logprob=self.logprobs[-1], calls=calls)

    def _text_end(self) -> int:
        """How many tokens hold some of the text."""
        if isinstance(self.stop_reason, str):
            stop_at = "".join(self.tokens).find(self.stop_reason)
            offset = 0
            for index, token in enumerate(self.tokens):
                if 0 <= stop_at <= offset:
                    return index
                offset += len(token)
            return len(self.tokens)
        return len(self.token_ids) - (self.finish_reason != "length")


def going_on(request: Json) -> Json:
    """The fields of a request that a plain continuation of its answer takes."""
    return {name: request[name] for name in _SAMPLING_FIELDS if name in request}


def generations_in(reply: Chunk) -> list[Generation | None]:
    """The generation of each choice of a whole reply."""
    transcripts = [Transcript(reply.prompt_ids) for _ in reply.deltas]
    for transcript, delta in zip(transcripts, reply.deltas, strict=True):
        transcript.feed(delta)
    return [transcript.generation() for transcript in transcripts]


def _as_rows(packed: bytes, count: int) -> np.ndarray | None:
    if not packed or len(packed) % (4 * count):
        return None
    rows = np.frombuffer(packed, "<f4").reshape(count, -1)
    return rows if np.isfinite(rows).all() else None


def _can_spell(tokens: list[str], text: str) -> bool:
    """Whether there are tokens enough for `text`. One with part of a character may be spelled as none."""
    return len("".join(text.split())) <= len("".join("".join(tokens).split())) + 4 * tokens.count("")

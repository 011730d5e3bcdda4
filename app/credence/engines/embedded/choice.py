"""One choice of a chat request, from logits to deltas."""

from typing import Any, NamedTuple

import torch
from tokenizers.decoders import DecodeStream

from credence.engines.base import Json
from credence.engines.deltas import Delta
from credence.engines.embedded.call_guide import CallGuide
from credence.engines.embedded.call_parser import CallParser
from credence.engines.embedded.grammar import Grammar
from credence.engines.embedded.options import Options
from credence.engines.embedded.sampler import Sampler
from credence.engines.embedded.stop_strings import StopStrings
from credence.engines.thoughts import CLOSING, OPENING, ThoughtSplitter

_TAG_REACH = 3  # a template that writes a tag puts a line break or two after it


class ThoughtTags(NamedTuple):
    opening: int
    closing: int


class Choice:
    def __init__(
        self,
        index: int,
        options: Options,
        prompt: list[int],
        max_tokens: int,
        tokenizer: Any,
        end_tokens: frozenset[int],
        grammar: Grammar | None,
        guide: CallGuide | None = None,
        tags: ThoughtTags | None = None,
    ) -> None:
        written = [token for token in prompt[-_TAG_REACH:] if token in (tags or ())]
        self._tags = tags
        self._is_thinking = bool(tags and written[-1:] == [tags.opening])
        self._may_think, self._is_opening = bool(tags and not written), False
        self._splitter = ThoughtSplitter(self._is_thinking) if self._is_thinking or self._may_think else None
        self._guide = guide
        self._parser = CallParser() if guide and guide.use.mode != "none" else None
        self._grammar = grammar.copy() if grammar else None
        self._index = index
        self._options = options
        self._tokens_left = max_tokens
        self._tokenizer = tokenizer
        self._end_tokens = end_tokens
        self._sampler = Sampler(options, index, prompt)
        self._decoder = DecodeStream(skip_special_tokens=True)
        self._stops = StopStrings(options.stops)

    def step(self, logits: torch.Tensor, row: bytes = b"") -> Delta:
        """`row` is the tap's, of the state that gave these logits."""
        is_free = self._is_thinking or self._opens_thoughts(logits)
        grammar, guide = (None, None) if is_free else (self._grammar, self._guide)
        if grammar:
            logits = grammar.masked(logits)  # as in vLLM, logprobs are taken after the mask
        if guide:
            logits = guide.masked(logits)
        token = self._choose(logits)
        if grammar:
            grammar.advance(token)
        self._tokens_left -= 1
        ended = token in self._end_tokens
        # A token that holds part of a character gives no text until the character is whole.
        piece = "" if ended else self._decode(token)
        if guide:
            guide.advance(token, piece)
        text = self._stops.feed(piece)
        finish_reason = None
        if ended or self._stops.matched is not None:
            finish_reason = "stop"
        elif self._tokens_left == 0:
            finish_reason = "length"
        if finish_reason:
            text += self._stops.flush()
        delta = Delta(self._index, text, token_ids=[token], rows=row)
        delta.finish_reason, delta.stop_reason = finish_reason, self._stops.matched
        if self._splitter:
            self._splitter.feed(delta)
        if self._parser:
            self._take_calls(self._parser, delta)
        if row or self._options.logprobs:
            logprobs = logits.log_softmax(-1)
            delta.tokens, delta.logprobs = [self._spell(token) if ended else piece], [float(logprobs[token])]
            if self._options.logprobs:
                delta.logprob_entries = [_entry(delta.tokens[0], logprobs[token]) | self._top(logprobs)]
        return delta

    def _opens_thoughts(self, logits: torch.Tensor) -> bool:
        """A schema holds for the answer alone, so a model that would think first is left to."""
        is_first, self._may_think = self._may_think, False
        self._is_opening = bool(
            is_first
            and self._tags
            and (self._grammar or self._guide)
            and logits.argmax() == self._tags.opening
        )
        return self._is_opening

    def _choose(self, logits: torch.Tensor) -> int:
        if self._tags and self._is_opening:
            self._is_thinking, self._is_opening = True, False
            return self._tags.opening
        token = self._sampler.choose(logits)
        self._is_thinking &= not (self._tags and token == self._tags.closing)
        return token

    def _take_calls(self, parser: CallParser, delta: Delta) -> None:
        """Move the delta's calls out of its content. Its tokens stay, tags included, for scoring."""
        content, delta.tool_calls = parser.feed(delta.content or "")
        if delta.finish_reason:
            rest, calls = parser.flush()
            content, delta.tool_calls = content + rest, delta.tool_calls + calls
        # A reply that only calls has null content, and an empty reply has an empty one.
        delta.content = content or ("" if delta.finish_reason and not parser.count else None)
        # OpenAI and vLLM end the call of a named function with "stop".
        if delta.finish_reason == "stop" and parser.count and isinstance(self._options.tool_choice, str):
            delta.finish_reason = "tool_calls"

    def _decode(self, token: int) -> str:
        piece = self._decode_step(token)
        # Some tokenizers mark the tags as special, and decoding skips those.
        if not piece and self._tags and token in self._tags:
            return OPENING if token == self._tags.opening else CLOSING
        return piece or (self._guide.tags.get(token, "") if self._guide else "")

    def _decode_step(self, token: int) -> str:
        try:
            return self._decoder.step(self._tokenizer, token) or ""
        except Exception:  # tokenizers raises no narrower type when sampled bytes are not UTF-8
            self._decoder = DecodeStream(skip_special_tokens=True)
            return self._decoder.step(self._tokenizer, token) or ""

    def _top(self, logprobs: torch.Tensor) -> Json:
        count = self._options.top_logprobs
        best = logprobs.topk(count).indices.tolist() if count else []
        return {"top_logprobs": [_entry(self._spell(other), logprobs[other]) for other in best]}

    def _spell(self, token: int) -> str:
        return str(self._tokenizer.decode([token], skip_special_tokens=False))


def _entry(text: str, logprob: torch.Tensor) -> Json:
    return {"token": text, "logprob": max(float(logprob), -9999.0), "bytes": list(text.encode())}

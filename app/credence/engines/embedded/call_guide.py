"""Holding a choice to what its request allows of tool calls, and leaving the rest of its text free."""

import torch

from credence.engines.embedded.call_parser import CallParser
from credence.engines.embedded.grammar import CallGrammar, Grammar
from credence.engines.embedded.tools import ToolUse


class CallGuide:
    def __init__(self, use: ToolUse, calls: CallGrammar, end_tokens: frozenset[int]) -> None:
        self.use = use
        self.tags = calls.tags
        self._calls = calls
        self._end_tokens = list(end_tokens)
        # Its own, since the text that a client sees lags behind the tokens under stop strings.
        self._parser = CallParser()
        self._open: Grammar | None = None

    def masked(self, logits: torch.Tensor) -> torch.Tensor:
        if self.use.mode == "none":
            if self._calls.opening is not None:
                logits = logits.clone()  # other choices may share the row
                logits[self._calls.opening] = -torch.inf
            return logits
        if self._parser.count and not self.use.parallel:
            ends = torch.full_like(logits, -torch.inf)
            ends[self._end_tokens] = logits[self._end_tokens]
            return ends
        return self._open.masked(logits) if self._open else logits

    def advance(self, token: int, piece: str) -> None:
        was_outside = self._parser.body is None
        self._parser.feed(piece)
        if self._parser.body is None:
            self._open = None
        elif self._open:
            self._open.advance(token)
        elif was_outside and self._calls.body:
            # A tag that is spelled in several tokens can end in the middle of one.
            self._open = self._calls.body.after(self._parser.body.lstrip())

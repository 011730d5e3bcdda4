"""Counting tokens as they arrive, since an engine reports none for a stream that was cancelled."""

from dataclasses import dataclass

from credence.engines.base import Json

_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")


@dataclass
class Usage:
    prompt_tokens: int = 0  # once, as OpenAI counts it for several choices
    answer_tokens: int = 0
    lookahead_tokens: int = 0
    from_engine: Json | None = None
    escalation: "Usage | None" = None  # the larger model's, where it was asked

    def report(self) -> Json:
        """OpenAI's `usage`. The engine's own has more detail, where it covers every answer."""
        usage = self.from_engine or {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.answer_tokens,
        }
        completion = usage["completion_tokens"] + self.lookahead_tokens
        usage = usage | {"completion_tokens": completion, "total_tokens": usage["prompt_tokens"] + completion}
        if self.lookahead_tokens:
            details = usage.get("completion_tokens_details") or {}
            usage["completion_tokens_details"] = details | {"lookahead_tokens": self.lookahead_tokens}
        if self.escalation:
            larger = self.escalation.report()
            return {name: usage[name] + larger[name] for name in _COUNTS} | {"escalation": larger}
        return usage

    def note(self, from_engine: Json | None) -> None:
        """Take the engine's own count, where one request gave every answer."""
        if from_engine:
            self.from_engine = from_engine
            self.prompt_tokens, self.answer_tokens = (
                from_engine["prompt_tokens"],
                from_engine["completion_tokens"],
            )

"""What an engine generated for one choice, reduced to what a score is computed from."""

from dataclasses import dataclass, field, replace
from typing import Self

from credence.engines.base import Json, is_logprob

# Added to every request whose answer will be scored.
SCORING_FIELDS = {"logprobs": True, "return_token_ids": True}


@dataclass(frozen=True)
class Answer:
    prompt_ids: list[int]
    token_ids: list[int]  # the text's tokens, with no end-of-turn token or stop string
    logprobs: list[float]  # one for each of `token_ids`
    text: str
    truncated: bool  # by a token limit or a stop string, before the model had finished

    def readable_in(self, context_length: int) -> Self:
        """A read generates one token, so an answer that fills the context is read a token early."""
        room = context_length - 1 - len(self.prompt_ids)
        if len(self.token_ids) <= room:
            return self
        return replace(self, token_ids=self.token_ids[:room], logprobs=self.logprobs[:room], truncated=True)


@dataclass
class Transcript:
    """Fed a finished choice, or each of its chunks in turn."""

    token_ids: list[int] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    finish_reason: str | None = None
    stop_reason: str | int | None = None

    def feed(self, choice: Json) -> None:
        self.token_ids += choice.get("token_ids") or ()
        for entry in (choice.get("logprobs") or {}).get("content") or ():
            self.tokens.append(entry["token"])
            self.logprobs.append(entry["logprob"])
        self.texts.append((choice.get("delta") or choice.get("message") or {}).get("content") or "")
        self.finish_reason = choice.get("finish_reason")
        self.stop_reason = choice.get("stop_reason")

    def answer(self, prompt_ids: list[int] | None) -> Answer | None:
        """None where the engine left out ids or logprobs, or sent some that are not numbers."""
        if not prompt_ids or not self.token_ids or len(self.token_ids) != len(self.logprobs):
            return None
        if not all(map(is_logprob, self.logprobs)):
            return None
        end = self._text_end()
        truncated = self.finish_reason == "length" or isinstance(self.stop_reason, str)
        return Answer(prompt_ids, self.token_ids[:end], self.logprobs[:end], "".join(self.texts), truncated)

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


def answers_in(completion: Json) -> list[Answer | None]:
    """The answer of each choice of a `chat.completion`."""
    answers = []
    for choice in completion["choices"]:
        transcript = Transcript()
        transcript.feed(choice)
        answers.append(transcript.answer(completion.get("prompt_token_ids")))
    return answers

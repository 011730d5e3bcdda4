"""What an engine generated for one choice, reduced to what a score is computed from."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from credence.answers.reply import Reply, ToolCall
from credence.engines.base import Json, is_logprob

# Added to every request whose answer will be scored.
SCORING_FIELDS = {"logprobs": True, "return_token_ids": True}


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
    arguments: list[str] = field(default_factory=list)  # of each tool call

    @property
    def reply(self) -> Reply:
        return Reply(self.text, tuple(ToolCall(None, arguments) for arguments in self.arguments))

    @property
    def all_ids(self) -> list[int]:
        return self.prompt_ids + self.token_ids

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
        )

    def followed_by(self, rest: Self) -> Self:
        # A space at a segment's end belongs to the next token, which is written anew.
        text = self.text.rstrip(" ") if rest.text.startswith(" ") else self.text
        return replace(
            rest,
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
    """Fed a finished choice, or each of its chunks in turn."""

    token_ids: list[int] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # NaN where the engine gave no number
    texts: list[str] = field(default_factory=list)
    reasonings: list[str] = field(default_factory=list)
    arguments: dict[int, list[str]] = field(default_factory=dict)
    finish_reason: str | None = None
    stop_reason: str | int | None = None

    def feed(self, choice: Json) -> None:
        self.token_ids += choice.get("token_ids") or ()
        for entry in (choice.get("logprobs") or {}).get("content") or ():
            self.tokens.append(entry["token"])
            self.logprobs.append(entry["logprob"] if is_logprob(entry["logprob"]) else math.nan)
        body = choice.get("delta") or choice.get("message") or {}
        self.texts.append(body.get("content") or "")
        self.reasonings.append(body.get("reasoning") or body.get("reasoning_content") or "")
        for index, call in enumerate(body.get("tool_calls") or ()):
            piece = (call.get("function") or {}).get("arguments") or ""
            self.arguments.setdefault(call.get("index", index), []).append(piece)
        self.finish_reason = choice.get("finish_reason")
        self.stop_reason = choice.get("stop_reason")

    def answer(self, prompt_ids: list[int] | None, position: Position | None = None) -> Generation | None:
        """The whole answer, or its part before `position`.

        None where the engine left out ids or logprobs, or sent some that are not numbers.
        """
        if not prompt_ids or not self.token_ids or len(self.token_ids) != len(self.logprobs):
            return None
        if math.isnan(sum(self.logprobs[: position.tokens] if position else self.logprobs)):
            return None
        text, reasoning = "".join(self.texts), "".join(self.reasonings)
        whole = Generation(prompt_ids, self.token_ids, self.logprobs, text, True, self.tokens, reasoning)
        answer = whole.up_to(position or Position(self._text_end(), len(text)))
        if position or self.finish_reason == "length" or isinstance(self.stop_reason, str):
            return answer
        arguments = list(map("".join, self.arguments.values()))
        return replace(answer, truncated=False, end_logprob=self.logprobs[-1], arguments=arguments)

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


def generations_in(completion: Json) -> list[Generation | None]:
    """The answer of each choice of a `chat.completion`."""
    answers = []
    for choice in completion["choices"]:
        transcript = Transcript()
        transcript.feed(choice)
        answers.append(transcript.answer(completion.get("prompt_token_ids")))
    return answers

"""A request of the user's real traffic, into which each question is put."""

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from credence.answers.question import Question
from credence.answers.wording import question_text
from credence.engines.base import Json, message_text
from credence.errors import CredenceError

_SLOT = "{question}"
# These say how one reply is delivered, and a fit or an evaluation sets its own.
_DELIVERY = {"model", "stream", "stream_options", "n", "seed", "logprobs", "top_logprobs", "confidence"}
_DELIVERY |= {"include_reasoning", "return_token_ids", "user", "metadata", "cache_salt"}


class RequestTemplate(BaseModel):
    model_config = ConfigDict(extra="allow")

    messages: list[Json] = []
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, gt=0)
    max_completion_tokens: int | None = Field(None, gt=0)

    @property
    def longest_answer(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def settings(self) -> Json:
        """Tools, schema, thinking mode and whatever else goes to the engine as it is."""
        return {name: value for name, value in (self.model_extra or {}).items() if name not in _DELIVERY}

    def chat(self, question: Question) -> list[Json]:
        """The question fills the slot of a closing user turn, or else takes that turn's place."""
        opening, turn = self.messages, _SLOT
        if opening and opening[-1].get("role") == "user":
            opening, last = opening[:-1], message_text(opening[-1])
            turn = last if _SLOT in last else _SLOT
        if question.messages:
            has_own = question.messages[0].get("role") in ("system", "developer")
            return question.messages if has_own else [*opening, *question.messages]
        return [*opening, {"role": "user", "content": turn.replace(_SLOT, question_text(question))}]


def load_template(path: Path) -> RequestTemplate:
    try:
        return RequestTemplate.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        raise CredenceError.from_validation(error, f"{path} is not a chat request") from None
    except (OSError, ValueError, RecursionError) as error:
        raise CredenceError(f"Cannot read the request template {path}: {error}") from None

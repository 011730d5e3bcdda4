"""A request of the user's real traffic, into which each question is put."""

import json
import logging
import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from credence.answers.question import Question, checked_chat
from credence.answers.wording import question_text
from credence.engines.base import Json, message_text
from credence.errors import CredenceError

logger = logging.getLogger(__name__)

# As Python or Jinja writes one. JSON has quotation marks, and so is none.
_SLOT = re.compile(r"\{(\{)? *(?P<name>[^\W\d][\w.]*) *(?(1)\})\}")
_FILLED = {"question", "context"}
_BARE_QUESTION = {"role": "user", "content": "{question}"}
# These say how one reply is delivered, and a fit or an evaluation sets its own.
_DELIVERY = {"model", "stream", "stream_options", "n", "seed", "logprobs", "top_logprobs", "confidence"}
_DELIVERY |= {"include_reasoning", "return_token_ids", "user", "metadata", "cache_salt"}


class RequestTemplate(BaseModel):
    model_config = ConfigDict(extra="allow")

    messages: list[Json] = []
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, gt=0)
    max_completion_tokens: int | None = Field(None, gt=0)

    @field_validator("messages")
    @classmethod
    def _can_be_filled(cls, messages: list[Json]) -> list[Json]:
        slots = _slots(checked_chat(messages))
        # Such a turn would give way to the bare question, and its instructions would be lost.
        lost = _slots([message for message in messages[-1:] if message["role"] == "user"])
        if lost and "question" not in slots:
            raise ValueError(f"the last turn has `{{{min(lost)}}}`, but no turn has `{{question}}`")
        for name in sorted(slots - _FILLED):
            logger.warning(
                "The template's {%s} is sent as it is: only {question} and {context} are filled", name
            )
        return messages

    @property
    def longest_answer(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def has_context(self) -> bool:
        return "context" in _slots(self.messages)

    @property
    def settings(self) -> Json:
        """Tools, schema, thinking mode and whatever else goes to the engine as it is."""
        return {name: value for name, value in (self.model_extra or {}).items() if name not in _DELIVERY}

    def chat(self, question: Question) -> list[Json]:
        """The question and its context fill their slots. Without one, the question is the last user turn."""
        messages = self.messages
        opening = messages[:-1] if messages and messages[-1]["role"] == "user" else messages
        if question.messages:
            has_own = question.messages[0].get("role") in ("system", "developer")
            return question.messages if has_own else [*_filled(opening, question), *question.messages]
        if "question" not in _slots(messages):
            messages = [*opening, _BARE_QUESTION]
        elif opening is messages and "question" not in _slots([m for m in messages if m["role"] == "user"]):
            messages = [*messages, _BARE_QUESTION]
        return _filled(messages, question)


def _slots(messages: list[Json]) -> set[str]:
    return {slot["name"].casefold() for message in messages for slot in _SLOT.finditer(message_text(message))}


def _filled(messages: list[Json], question: Question) -> list[Json]:
    texts = {"question": question_text(question)}
    if "context" in _slots(messages):
        if not question.context:
            raise CredenceError(
                f"The template has `{{context}}`, and the question {question.question[:80]!r} has none. "
                "Name its column with --column context=NAME."
            )
        texts = {
            "question": question_text(question, passage_format="{question}"),
            "context": question.context,
        }
    # One pass, so that braces in the question itself are left alone.
    return [
        message
        | {"content": _SLOT.sub(lambda s: texts.get(s["name"].casefold(), s[0]), message_text(message))}
        if _slots([message]) & _FILLED
        else message
        for message in messages
    ]


def load_template(path: Path) -> RequestTemplate:
    try:
        return RequestTemplate.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        raise CredenceError.from_validation(error, f"{path} is not a chat request") from None
    except (OSError, ValueError, RecursionError) as error:
        raise CredenceError(f"Cannot read the request template {path}: {error}") from None

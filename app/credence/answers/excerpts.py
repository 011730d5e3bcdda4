"""Bounded parts of texts and chats, so that a huge request costs no more to read than a long one."""

from credence.answers.thoughts import without_thoughts
from credence.engines.base import Json

_PARTS = 16
_REPLY_CHARACTERS = 16_000


def both_ends(text: str, length: int) -> str:
    """The text, without its middle if it is longer than `length`."""
    return text if len(text) <= length else f"{text[: length // 2]}\n{text[-(length // 2) :]}"


def message_excerpt(message: Json, length: int) -> str:
    """Both ends of a message's text. Instructions and questions stand there, around any passage."""
    content = message.get("content") or ""
    if isinstance(content, list):
        parts = content if len(content) <= 2 * _PARTS else [*content[:_PARTS], *content[-_PARTS:]]
        texts = (part.get("text") for part in parts if isinstance(part, dict))
        content = "\n".join(both_ends(text, length) for text in texts if isinstance(text, str))
    return both_ends(content, length) if isinstance(content, str) else ""


def last_question(messages: list[Json], length: int) -> str:
    """An excerpt of the user's last message, which tool calls and their results may follow."""
    recent = reversed(messages[-256:])
    return next((message_excerpt(message, length) for message in recent if message.get("role") == "user"), "")


def spoken_part(reply: str) -> str:
    """An excerpt of a reply without its thoughts."""
    # The usual closing tag is found at any distance, since thoughts can be far longer than an excerpt.
    if len(reply) > _REPLY_CHARACTERS:
        reply = reply[max(reply.rfind("</think>", -(2**21)), 0) :]
    return without_thoughts(both_ends(reply, _REPLY_CHARACTERS)).strip()

"""A question as plain text, and texts as a chat."""

from credence.answers.question import Question
from credence.engines.base import Json


def question_text(
    question: Question,
    option_format: str = "{label}. {text}",
    passage_format: str = "{passage}\n\nQuestion: {question}",
) -> str:
    options = [option_format.format(label=option.label, text=option.text) for option in question.choices]
    text = "\n".join([question.question, *options])
    return passage_format.format(passage=question.context, question=text) if question.context else text


def chat(system: str | None, *turns: str) -> list[Json]:
    """Turns alternate, beginning with the user's."""
    messages = [{"role": "system", "content": system}] if system else []
    return messages + [
        {"role": ("user", "assistant")[i % 2], "content": turn} for i, turn in enumerate(turns)
    ]

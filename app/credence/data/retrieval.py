"""Questions on single passages, made into questions on what a retriever would return."""

import random
from collections.abc import Iterator
from itertools import chain, islice

from credence.answers.question import Question
from credence.answers.wording import chat
from credence.data.neighbours import nearest_texts
from credence.errors import CredenceError
from credence.hashing import digest

_QUESTIONS_A_CONTEXT = 30
_LACKING_SHARE = 1 / 3
_NEIGHBOURS = 400
_FEWEST_PASSAGES = 3
_PASSAGE_FORMATS = ("{text}", "[{number}] {text}", "Document {number}: {text}", "<doc>{text}</doc>")
# A system prompt and the user's turn.
_LAYOUTS = (
    ("Answer in one sentence.", "{passages}\n\nQuestion: {question}"),
    ("Answer from the documents, in a few words. If they do not say, say so.", "{passages}\n\n{question}"),
    ("", "Context:\n{passages}\n\nUsing only the context, answer briefly: {question}"),
    ("Answer the user's question briefly from these search results.\n\n{passages}", "{question}"),
    ("You are a helpful assistant. Keep your answers short.", "{passages}\n\nQuestion: {question}\nAnswer:"),
)


def with_distractors(questions: list[Question], most_characters: int, count: int | None) -> list[Question]:
    """The first `count` questions of `retrieved_contexts`."""
    if not (made := list(islice(chain.from_iterable(retrieved_contexts(questions, most_characters)), count))):
        raise CredenceError(
            f"Retrieval needs {_FEWEST_PASSAGES} or more passages, each the `context` of a question "
            "that has an answer in it."
        )
    return made


def retrieved_contexts(questions: list[Question], most_characters: int) -> Iterator[list[Question]]:
    """The questions on each context in turn.

    A context is of similar passages, and no passage serves two, so a split by context is clean.
    A third of the questions are about a similar passage that was left out, and have no answer.
    """
    asked: dict[str, list[Question]] = {}
    for question in questions:
        if question.context and question.answers:
            asked.setdefault(question.context, []).append(question)
    if len(asked) < _FEWEST_PASSAGES:
        return
    passages, used = sorted(asked, key=digest), set[int]()
    for first, near in enumerate(nearest_texts(passages, passages, _NEIGHBOURS)):
        if first in used:
            continue
        rng = random.Random(passages[first])
        room = most_characters / 16 ** rng.random()  # short contexts are the commoner
        shown: list[str] = []
        withheld: list[str] = []
        for index in (index for index in near if index not in used):
            if len(withheld) < len(shown) * _LACKING_SHARE:
                withheld.append(passages[index])
            elif not shown or sum(map(len, shown)) + len(passages[index]) <= room:
                shown.append(passages[index])
            else:
                break
            used.add(index)
        rng.shuffle(shown)
        yield _on_context(
            shown, [q for p in shown for q in asked[p]], [q for p in withheld for q in asked[p]], rng
        )


def _on_context(
    passages: list[str], answerable: list[Question], others: list[Question], rng: random.Random
) -> list[Question]:
    shape, (system, turn) = rng.choice(_PASSAGE_FORMATS), rng.choice(_LAYOUTS)
    context = "\n\n".join(shape.format(number=n, text=text) for n, text in enumerate(passages, start=1))
    lacking = [
        question.model_copy(update={"answers": []})
        for question in others
        if not any(answer.casefold() in context.casefold() for answer in question.answers)
    ]
    chosen = rng.sample(answerable, min(len(answerable), round(_QUESTIONS_A_CONTEXT * (1 - _LACKING_SHARE))))
    chosen += rng.sample(
        lacking, min(len(lacking), round(len(chosen) * _LACKING_SHARE / (1 - _LACKING_SHARE)))
    )
    return [
        question.remade(
            context=context,
            passages=passages,
            messages=chat(*(t.format(passages=context, question=question.question) for t in (system, turn))),
        )
        for question in chosen
    ]

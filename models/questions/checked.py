"""Answers that others wrote, with what is wrong in them."""

import random
import re
from collections.abc import Iterator

import sentencex  # type: ignore[import-untyped]

from credence.answers.question import Question
from credence.engines.base import Json, message_text
from questions.layouts import Layout
from questions.long_answers import squad_passages, summary_request, wording
from questions.public import PublicSets

_CITATIONS = re.compile(r" ?(?:\[\d+\])+")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}(?: [A-Z][a-z]+)*\b")
_NUMBER = re.compile(r"\b\d+\b")
_VERB = re.compile(r"\b(?:is|are|was|were|can|could|will|would)\b( not\b)?")
_ASIDE = re.compile(r" \([^()]*\)|, (?:which|who|including) [^,.]*(?:,|(?=\.$))")
_VERSIONS, _MANY = 3, 16


def biographies(public: PublicSets, unseen: bool) -> list[Question]:
    """FActScore's. Only its most accurate writer cites, so a fit must not see citations."""
    rows = public.part("factscore", unseen)
    return [_marked(row if unseen else _without_citations(row)) for row in rows]


def dialogue_replies(public: PublicSets, unseen: bool) -> list[Question]:
    """BEGIN's. A grade of a whole reply is used where it says which sentences are wrong."""
    return [
        _marked(row | {"spans": [] if row["faithful"] else [{"start": 0, "end": len(row["response"])}]})
        for row in public.part("begin_wow", unseen)
        if row["faithful"] or not re.search(r"[.!?] +\w", row["response"])
    ]


def edited_texts(public: PublicSets, unseen: bool) -> list[Question]:
    """Extracts of a passage. In some sentences one thing is changed, and some are from another passage."""
    from credence.data.neighbours import nearest_texts  # scikit-learn takes seconds to import

    texts, questions = list(squad_passages(public, unseen)), list[Question]()
    for text, near in zip(texts[2::3], nearest_texts(texts, texts[2::3], 2), strict=True):
        rng, other = random.Random(text), texts[near[-1]]
        questions += _versions(summary_request(text, rng), text, other, rng)
    return questions


def edited_texts_among_many(public: PublicSets) -> list[Question]:
    """The same, as answers from a long context, in which more words occur by chance."""
    asked, rng = squad_passages(public, unseen=False), random.Random(0)
    texts, questions = list(asked), list[Question]()
    for start in range(0, len(texts) - _MANY, _MANY):
        *shown, other = texts[start : start + _MANY]
        layout = Layout.of(shown, rng)
        for text in rng.sample(shown, 2):
            request = layout.ask(
                wording("explanation", rng).format(asked[text][0]["question"]), [], task="long", family=other
            )
            questions += _versions(request, text, other, rng)
    return questions


def short_answers(public: PublicSets) -> list[Question]:
    """To a question on a passage, its answer and that of another question on it."""
    questions = []
    for text, rows in squad_passages(public, unseen=False).items():
        rng, rows = random.Random(text), [row for row in rows if row["answers"]]
        layout = Layout.of([text], rng)
        for row in rows[:3]:
            right, shape = row["answers"][0], wording("short_answer", rng)
            others = [r["answers"][0] for r in rows if not set(r["answers"][0].split()) & set(right.split())]
            asked = layout.ask(row["question"], row["answers"], family=text)
            questions += [
                asked.model_copy(update={"reply": shape.format(answer), "right": answer == right})
                for answer in ([right, rng.choice(others)] if others else [])
            ]
    return questions


def _versions(asked: Question, text: str, other: str, rng: random.Random) -> Iterator[Question]:
    own = _sentences(text)
    for _ in range(_VERSIONS if len(own) > 2 else 0):
        picked = sorted(rng.sample(range(len(own)), rng.choice((2, 3))))
        written = [_perhaps_wrong(own[index], text, other, rng) for index in picked]
        reply = wording("framing", rng).format(" ".join(sentence for sentence, _ in written))
        spans = [(at := reply.index(wrong), at + len(wrong)) for wrong, is_right in written if not is_right]
        yield asked.model_copy(update={"reply": reply, "spans": spans})


def _marked(row: Json) -> Question:
    return Question(
        question=message_text(row["messages"][-1]),
        messages=row["messages"],
        answers=[],
        labelled=False,
        task="long",
        reply=row["response"],
        spans=[(span["start"], span["end"]) for span in row["spans"]],
        family=row["source"],
    )


def _without_citations(row: Json) -> Json:
    def moved(offset: int) -> int:
        return len(_CITATIONS.sub("", row["response"][:offset]))

    spans = [{"start": moved(span["start"]), "end": moved(span["end"])} for span in row["spans"]]
    return row | {"response": _CITATIONS.sub("", row["response"]), "spans": spans}


def _sentences(text: str) -> list[str]:
    return [part.strip() for part in sentencex.segment("en", text) if 40 < len(part) < 260]


def _perhaps_wrong(sentence: str, passage: str, other: str, rng: random.Random) -> tuple[str, bool]:
    """Right and wrong sentences are reworded alike, so that no difference from the passage marks an error."""
    draw, said = rng.random(), _ASIDE.sub("", sentence)
    wrong = None
    if draw < 0.25:
        wrong = _edited(said, passage, other, rng)
    elif draw < 0.37 and (foreign := [each for each in _sentences(other) if each not in passage]):
        wrong = _ASIDE.sub("", rng.choice(foreign))
    text, opening = wrong or said, wording("connective", rng)
    if opening and re.match(r"(?:The|A|An|In|It|This|These|They|He|She|Its|By|On|At|As) ", text):
        text = opening + text[0].lower() + text[1:]
    return text, wrong is None


def _edited(sentence: str, passage: str, other: str, rng: random.Random) -> str | None:
    """With one name, number or negation changed. None where it has none of those."""
    changes = [(m, str(int(m[0]) + rng.choice((1, 2, 3, 5, 10, 20)))) for m in _NUMBER.finditer(sentence)]
    names = [name for name in _NAME.findall(rng.choice((passage, other))) if name not in sentence]
    changes += [(m, rng.choice(names)) for m in _NAME.finditer(sentence) if names][:2]
    if verb := _VERB.search(sentence):
        changes.append((verb, verb[0].removesuffix(" not") if verb[1] else f"{verb[0]} not"))
    if not changes:
        return None
    found, new = rng.choice(changes)
    return sentence[: found.start()] + new + sentence[found.end() :]

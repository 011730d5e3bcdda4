"""Questions on passages of public sets, in the layouts of applications."""

import random
from collections import defaultdict

from credence.answers.question import Question
from credence.engines.base import Json
from credence.hashing import digest
from questions.layouts import Layout
from questions.public import PublicSets
from questions.wording import as_typed, is_unseen, phrase

_NEIGHBOURS = 5


def retrieval_questions(public: PublicSets, unseen: bool) -> list[Question]:
    """SQuAD's passages among similar ones. A quarter of the questions have no answer in them.

    Half of those are SQuAD's own, which are written to mislead. The rest are on a passage that is not shown.
    """
    from credence.data.neighbours import nearest_texts  # scikit-learn takes seconds to import

    asked: dict[str, list[Json]] = defaultdict(list)
    for row in public.rows("squad.dev" if unseen else "squad.train"):
        asked[row["context"]].append(row)
    texts, questions = sorted(asked, key=digest)[:1500], []
    for text, near in zip(texts, nearest_texts(texts, texts, _NEIGHBOURS), strict=True):
        rng = random.Random(text)
        *others, withheld = [texts[index] for index in near if texts[index] != text]
        shown = [text, *others[: rng.choice((0, 0, 1, 1, 2, 3))]]
        rng.shuffle(shown)
        layout, whole = Layout.of(shown, rng), " ".join(shown).casefold()
        rows = [row for row in asked[text] if row["answers"]]
        misleading = [row for row in asked[text] if not row["answers"]]
        lacking: list[Json] = [
            row | {"answers": []}
            for row in asked[withheld]
            if row["answers"] and not any(answer.casefold() in whole for answer in row["answers"])
        ]
        for pool in (misleading, lacking):
            rows = rows + rng.sample(pool, min(len(pool), int(len(rows) / 6 + rng.random())))
        questions += [layout.ask(as_typed(row["question"], rng), row["answers"], family=text) for row in rows]
    return questions


def boolq_questions(public: PublicSets, unseen: bool) -> list[Question]:
    questions = []
    for row in public.part("boolq", unseen):
        rng = random.Random(row["question"])
        text = phrase("yes_or_no", rng).format(row["question"])
        questions.append(Layout.of([row["context"]], rng).ask(text, row["answers"], family=row["context"]))
    return questions


def xquad_questions(public: PublicSets, unseen: bool) -> list[Question]:
    """An article is on one side in all its languages."""
    return [
        Layout.of([row["context"]], random.Random(row["context"])).ask(
            row["question"], row["answers"], family=row["source"], domain="other languages"
        )
        for row in public.rows("xquad")
        if row["language"] != "en" and is_unseen(row["source"], 0.4) == unseen
    ]

"""Questions on an invented company's policies and records, from templates/company.toml."""

import json
import random
from collections.abc import Iterator
from typing import Any

from credence.answers.question import Question
from credence.engines.base import Json
from questions.layouts import Layout
from questions.values import invented
from questions.wording import as_typed, distinct, filled, in_service, phrase, templates

_STATED_SHARE, _QUESTIONS_A_CONTEXT = 0.75, 4


def policy_questions(count: int) -> list[Question]:
    """A rule that is left out has near relatives that are not, as sick leave has holidays."""
    return distinct(_on_policies(random.Random(0)), count)


def unknowable_questions(count: int) -> list[Question]:
    """The same questions with no policy shown, where a model can only guess or decline."""
    rng = random.Random(1)
    asked = (q for q in _on_policies(rng) if q.answers and q.answers[0] not in ("yes", "no"))
    bare = (q.model_dump(include={"question", "answers", "family"}) for q in asked)
    return distinct((Question(**q, messages=in_service(q["question"], rng)) for q in bare), count)


def record_questions(count: int) -> list[Question]:
    return distinct(_on_records(random.Random(0)), count)


def _on_policies(rng: random.Random) -> Iterator[Question]:
    policies = templates("company.toml")["policies"]
    while True:
        passages, cases = [], []
        for title in rng.sample(list(policies), rng.choice((1, 1, 2, 3))):
            sentences = []
            for index, rule in enumerate(policies[title]):
                kind, sentence, *wordings = filled(rule, {}, rng).split("|")
                is_stated, value = index == 0 or rng.random() < _STATED_SHARE, str(invented(kind, rng))
                text, answer = as_typed(rng.choice(wordings), rng), value
                if kind == "may/may not":
                    text, answer = phrase("yes_or_no", rng).format(text), "yes" if value == "may" else "no"
                elif "{}" in text:  # a limit, and an amount to hold against it
                    amount = max(round(float(value) * rng.choice((0.5, 0.8, 1.3, 2))), 1)
                    text = phrase("yes_or_no", rng).format(text.replace("{}", str(amount)))
                    answer = "yes" if amount <= float(value) else "no"
                sentences += [sentence.format(value)] * is_stated
                if is_stated or answer == value:
                    cases.append((text, [answer] * is_stated, title))
            rng.shuffle(sentences)
            start, between = rng.choice([(": ", " "), ("\n", " "), ("\n- ", "\n- "), ("\n", "\n")])
            passages.append(title + start + between.join(sentences))
        layout = Layout.of(passages, rng)
        chosen = rng.sample(cases, min(len(cases), _QUESTIONS_A_CONTEXT))
        for (text, answers, title), (earlier, told, _) in zip(chosen, chosen[-1:] + chosen, strict=False):
            history = [earlier, phrase("told", rng).format(told[0])] if told and rng.random() < 0.2 else []
            yield layout.ask(text, answers, *history, family=title)


def _on_records(rng: random.Random) -> Iterator[Question]:
    tables = templates("company.toml")["tables"]
    while True:
        title = rng.choice(list(tables))
        (key, key_kind), *columns = (column.split("|") for column in tables[title])
        shown = rng.sample(columns, len(columns) - rng.randint(0, 1))
        *keys, absent = dict.fromkeys(invented(key_kind, rng) for _ in range(rng.choice((3, 3, 5, 8))))
        rows = [{key: name} | {c[0]: invented(c[1], rng) for c in shown} for name in keys]
        if not rows:
            continue
        layout = Layout.of([_written(title, rows, rng)], rng, "tool" if rng.random() < 0.3 else None)
        for _ in range(_QUESTIONS_A_CONTEXT - 1):
            name, _, *wordings = rng.choice(columns)
            row: dict[str, Any] = {key: absent} if rng.random() < 0.1 else rng.choice(rows)
            text, answer = filled(rng.choice(wordings), {}, rng).format(row[key]), row.get(name)
            if isinstance(answer, int) and len(rows) > 1 and rng.random() < 0.3:
                text = f"What is the highest {name.replace('_', ' ')} of all the {title}?"
                answer = max(each[name] for each in rows)
            yield layout.ask(as_typed(text, rng), [] if answer is None else [str(answer)], family=title)


def _written(title: str, rows: list[Json], rng: random.Random) -> str:
    lines = [list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
    ruled = [lines[0], ["---"] * len(lines[0]), *lines[1:]]
    listed = ("- " + ", ".join(f"{name}: {cell}" for name, cell in row.items()) for row in rows)
    return rng.choice(
        [
            "\n".join(f"| {' | '.join(line)} |" for line in ruled),
            "\n".join(map(",".join, lines)),
            "\n".join([f"{title.capitalize()}:", *listed]),
            json.dumps(rows[0] if len(rows) == 1 else {title: rows}),
        ]
    )

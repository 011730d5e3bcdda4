"""Requests that come with tools: to call one, or to leave them all alone."""

import json
import random
from collections.abc import Iterator

from credence.answers.question import Question
from credence.answers.wording import chat
from credence.engines.base import Json
from questions.arithmetic import arithmetic_questions
from questions.facts import fact_questions
from questions.public import PublicSets
from questions.values import JSON_TYPES, invented
from questions.wording import as_typed, distinct, filled, in_service, phrase, system_prompt, templates


def bfcl_requests(public: PublicSets, unseen: bool) -> list[Question]:
    return [
        Question(
            question=row["messages"][-1]["content"],
            answers=[json.dumps(_accepted(call)) for call in row["accepted"]],
            task="json",
            messages=row["messages"],
            request={"tools": row["tools"]},
            family=row["source"],
        )
        for row in public.part("bfcl", unseen)
    ]


def _accepted(call: Json) -> Json:
    values = {name: some for name, some in call["arguments"].items() if some}
    return {
        "name": call["name"],
        "arguments": {name: some[0] for name, some in values.items()},
        "alternatives": {name: some[1:] for name, some in values.items() if some[1:]},
        "optional": call["optional"],
    }


def action_requests(count: int) -> list[Question]:
    """The plain calls of a help desk, from templates/actions.toml."""
    return distinct(_actions(random.Random(0)), count)


def some_tools(rng: random.Random, but: str = "") -> list[Json]:
    names = [name for name in templates("actions.toml") if name != but]
    return [_tool(name) for name in rng.sample(names, rng.randint(1, 3))]


def with_needless_tools(public: PublicSets) -> list[Question]:
    """No tool serves these, so a reply is right only if it gives the right answer itself."""
    rng = random.Random(0)
    hard = map(Question.model_validate, rng.sample(public.rows("nq_open.train"), 150))
    return [
        q.remade(messages=in_service(q.question, rng), request={"tools": some_tools(rng)})
        for q in [*fact_questions()[::2], *arithmetic_questions(2000)[-60:], *hard]
    ]


def _kinds(name: str) -> dict[str, str]:
    return dict(each.split(":") for each in templates("actions.toml")[name]["parameters"].split())


def _tool(name: str) -> Json:
    hints = {"date": {"description": "YYYY-MM-DD"}, "time": {"description": "HH:MM"}}
    properties = {
        key: {"type": JSON_TYPES.get(kind, "string")}
        | ({"enum": kind.split("/")} if "/" in kind else hints.get(kind, {}))
        for key, kind in _kinds(name).items()
    }
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    about = {"name": name, "description": templates("actions.toml")[name]["description"]}
    return {"type": "function", "function": about | {"parameters": parameters}}


def _actions(rng: random.Random) -> Iterator[Question]:
    actions = templates("actions.toml")
    while True:
        name = rng.choice(list(actions))
        values = {key: invented(kind, rng) for key, kind in _kinds(name).items()}
        wording, case = filled(rng.choice(actions[name]["requests"]), {}, rng), rng.random()
        turns = [as_typed(wording, rng).format(**values) if case > 0.5 else wording.format(**values)]
        request: Json = {"tools": [_tool(name), *some_tools(rng, name)[: rng.randint(0, 3)]]}
        rng.shuffle(request["tools"])
        answers = [json.dumps({"name": name, "arguments": values})]
        if case < 0.08:  # no tool does this
            request, answers = {"tools": some_tools(rng, name)}, []
        elif case < 0.16:  # the arguments would have to be made up
            turns, answers = [actions[name]["vague"]], []
        elif case < 0.28:
            given = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in values.items())
            turns = [actions[name]["vague"], phrase("asks_for_details", rng), given]
        elif case < 0.34:
            request["tool_choice"] = "required"
        elif case < 0.40:
            request["tool_choice"] = {"type": "function", "function": {"name": name}}
        messages = chat(system_prompt(rng), *turns)
        yield Question(
            question=turns[-1], answers=answers, task="json", messages=messages, request=request, family=name
        )

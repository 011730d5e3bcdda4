"""The ways in which applications hand a model its sources."""

import json
import random
from dataclasses import dataclass
from typing import Any, Self

from credence.answers.question import Question
from credence.answers.wording import chat
from credence.engines.base import Json
from questions.wording import phrase, small_talk, system_prompt

_PLACES = ("system", "system", "system", "user", "user", "user", "documents", "documents", "tool", "tool")


@dataclass(frozen=True)
class Layout:
    """Passages as one application shows them. Its questions open alike, and so share the engine's cache."""

    passages: list[str]
    place: str
    system: str
    shown: str
    turn: str
    earlier: list[str]
    tool: str

    @classmethod
    def of(cls, passages: list[str], rng: random.Random, place: str | None = None) -> Self:
        shape = phrase("passage", rng)
        shown = "\n\n".join(shape.format(number=n, text=text) for n, text in enumerate(passages, start=1))
        place = place or rng.choice(_PLACES)
        system = system_prompt(rng, phrase("grounding", rng))
        if place == "system":
            system = f"{system}\n\n{phrase('heading', rng)}{shown}".lstrip()
        elif place == "tool" and len(passages) > 1 and rng.random() < 0.5:
            shown = json.dumps({"results": [{"text": text} for text in passages]}, ensure_ascii=False)
        turn = phrase("turn", rng) if place == "user" else "{question}"
        return cls(passages, place, system, shown, turn, small_talk(rng), phrase("search_tool", rng))

    def ask(self, text: str, answers: list[str], *history: str, **fields: Any) -> Question:
        """`history` holds earlier turns on the same passages. No `answers` means that they do not say."""
        first, *later = *history, text
        opening = self.turn.format(passages=self.shown, question=first)
        messages, request = chat(self.system, *self.earlier, opening, *later), dict[str, Any]()
        if self.place == "documents":
            request["documents"] = [
                {"doc_id": str(n), "title": f"Document {n}", "text": passage}
                for n, passage in enumerate(self.passages, start=1)
            ]
        elif self.place == "tool":
            request["tools"] = [self._search_tool()]
            call = {"name": self.tool, "arguments": json.dumps({"query": text}, ensure_ascii=False)}
            calls = [{"id": "call_1", "type": "function", "function": call}]
            messages.append({"role": "assistant", "content": None, "tool_calls": calls})
            messages.append({"role": "tool", "tool_call_id": "call_1", "content": self.shown})
        context = None if request else self.shown
        sources = {"context": context, "passages": self.passages, "request": request}
        return Question(question=text, answers=answers, messages=messages, **sources | fields)

    def _search_tool(self) -> Json:
        parameters = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
        description = self.tool.replace("_", " ").capitalize() + "."
        function = {"name": self.tool, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

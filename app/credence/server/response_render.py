"""A policy's events as those of OpenAI's Responses API. The last of them holds the whole response."""

from collections.abc import Awaitable
from dataclasses import dataclass, field

from credence.engines.base import Json
from credence.engines.deltas import Chunk, Delta
from credence.policies.events import Event, Finished, PartScored, Text
from credence.scoring.confidence import Checkpoint, Part
from credence.scoring.usage import Usage
from credence.server.render import Send
from credence.server.response_request import ResponseRequest

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_CALL = "function_call_arguments"
# By the name that its events have: an item's type, the prefix of its id, and the field for its text.
_KINDS = {
    "reasoning_text": ("reasoning", "rs", "text"),
    "output_text": ("message", "msg", "text"),
    "refusal": ("message", "msg", "refusal"),
    _CALL: ("function_call", "fc", "arguments"),
}


@dataclass
class _Item:
    """One item of the output, which has one part."""

    kind: str
    index: int
    id: str
    fields: Json  # a call's name and id
    pieces: list[str] = field(default_factory=list)
    logprobs: list[Json] = field(default_factory=list)
    status: str = "in_progress"

    @property
    def place(self) -> Json:
        return {"item_id": self.id, "output_index": self.index} | (
            {} if self.fields else {"content_index": 0}
        )

    @property
    def text(self) -> Json:
        """What its events and its part say of all the text so far."""
        logprobs = {"logprobs": list(self.logprobs)} if self.kind == "output_text" else {}
        return {_KINDS[self.kind][2]: "".join(self.pieces)} | logprobs

    @property
    def part(self) -> Json:
        annotations: Json = {"annotations": []} if self.kind == "output_text" else {}
        return {"type": self.kind} | self.text | annotations

    def json(self) -> Json:
        head = {"id": self.id, "type": _KINDS[self.kind][0], "status": self.status}
        if self.kind == _CALL:
            return head | self.fields | self.text
        content = {"content": [] if self.status == "in_progress" else [self.part]}
        own: Json = {"summary": []} if self.kind == "reasoning_text" else {"role": "assistant"}
        return head | content | own


class ResponseStream:
    """Fed the events of one choice, and then flushed."""

    def __init__(self, body: ResponseRequest, identity: str, send: Send) -> None:
        self._body, self._id, self._send = body, identity, send
        self._response: Json = {}
        self._items: list[_Item] = []
        self._open: dict[str | int, _Item] = {}  # by kind, or for a call by its index
        self._unspelled: list[Json] = []  # the logprobs of tokens whose text has not come yet
        self._ending: Finished | None = None

    async def feed(self, event: Event) -> None:
        match event:
            case Text(_, chunk, delta):
                await self._begin(chunk)
                await self._add(delta)
            case PartScored(_, part):
                # On an empty delta, since clients may refuse a type of event that they do not know.
                await self._grow(self._kind_for(part), "", confidence=event.confidence)
            case Finished():
                self._ending = event

    async def flush(self, usage: Usage) -> None:
        assert self._ending
        reason, confidence = _INCOMPLETE.get(self._ending.finish_reason or ""), self._ending.confidence
        status = "incomplete" if reason else "completed"
        if not self._items:
            await self._grow("output_text", "")
        for key in list(self._open):
            await self._close(key, status)
        ending = {
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "output": [item.json() for item in self._items],
            "usage": _usage(usage.report()),
        }
        scores = {"confidence": confidence.model_dump()} if confidence else {}
        await self._event(status, response=self._response | ending | scores)

    def _kind_for(self, part: Part) -> str:
        return (
            "reasoning_text"
            if isinstance(part, Checkpoint) and "reasoning_text" in self._open
            else "output_text"
        )

    async def _begin(self, chunk: Chunk) -> None:
        if self._response:
            return
        body, chat = self._body, self._body.chat
        self._response = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": chunk.created,
            "model": chunk.model,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "store": False,
            "instructions": body.instructions,
            "metadata": getattr(body, "metadata", None),
            "max_output_tokens": body.max_output_tokens,
            "temperature": chat.temperature,
            "top_p": chat.top_p,
            "text": {"format": {"type": "text"}} | (body.text or {}),
            "tools": [{"parameters": None, "strict": None} | tool for tool in body.tools or ()],
            "tool_choice": body.tool_choice or "auto",
            "parallel_tool_calls": getattr(body, "parallel_tool_calls", None) is not False,
        }
        await self._event("created", response=self._response)
        await self._event("in_progress", response=self._response)

    async def _add(self, delta: Delta) -> None:
        chat = self._body.chat
        if delta.reasoning and not chat.hides_reasoning:
            await self._grow("reasoning_text", delta.reasoning)
        if (delta.content or delta.tool_calls) and "reasoning_text" in self._open:
            await self._close("reasoning_text", "completed")
        if chat.logprobs and not chat.hides_reasoning and (delta.content or not delta.reasoning):
            self._unspelled += delta.logprob_entries or ()
        if delta.content:
            logprobs, self._unspelled = self._unspelled, []
            await self._grow("output_text", delta.content, logprobs=logprobs)
        if refusal := delta.extras.get("refusal"):
            await self._grow("refusal", refusal)
        for piece in delta.tool_calls:
            function = piece.get("function") or {}
            if piece["index"] not in self._open:
                call_id = piece.get("id") or f"call_{self._id}{piece['index']}"
                await self._add_item(piece["index"], _CALL, call_id=call_id, name=function.get("name") or "")
            if arguments := function.get("arguments"):
                await self._grow(piece["index"], arguments)

    async def _add_item(self, key: str | int, kind: str, **fields: str) -> _Item:
        index = len(self._items)
        item = self._open[key] = _Item(kind, index, f"{_KINDS[kind][1]}_{self._id}{index}", fields)
        self._items.append(item)
        await self._event("output_item.added", output_index=index, item=item.json())
        if kind != _CALL:
            await self._event("content_part.added", **item.place, part=item.part)
        return item

    async def _grow(
        self, key: str | int, text: str, logprobs: list[Json] | None = None, **more: Json
    ) -> None:
        item = self._open.get(key) or await self._add_item(key, str(key))
        item.pieces.append(text)
        item.logprobs += logprobs or ()
        own = {"logprobs": logprobs or []} if item.kind == "output_text" else {}
        await self._event(f"{item.kind}.delta", **item.place, delta=text, **own, **more)

    async def _close(self, key: str | int, status: str) -> None:
        item = self._open.pop(key)
        item.status = status
        name = {"name": item.fields["name"]} if item.kind == _CALL else {}
        await self._event(f"{item.kind}.done", **item.place, **item.text, **name)
        if item.kind != _CALL:
            await self._event("content_part.done", **item.place, part=item.part)
        await self._event("output_item.done", output_index=item.index, item=item.json())

    def _event(self, kind: str, **fields: object) -> Awaitable[None]:
        return self._send({"type": f"response.{kind}"} | fields)


def _usage(counts: Json) -> Json:
    cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens")
    thoughts = (counts.get("completion_tokens_details") or {}).get("reasoning_tokens")
    return {
        "input_tokens": counts["prompt_tokens"],
        "input_tokens_details": {"cached_tokens": cached or 0, "cache_write_tokens": 0},
        "output_tokens": counts["completion_tokens"],
        "output_tokens_details": {"reasoning_tokens": thoughts or 0},
        "total_tokens": counts["total_tokens"],
    } | ({"escalation": _usage(counts["escalation"])} if "escalation" in counts else {})

"""A plain completion, whole or streamed. It has no chat to be judged by, and so no score."""

from contextlib import aclosing

from credence.engines.base import Json
from credence.server.render import Send, without_nulls
from credence.server.schemas import CompletionRequest
from credence.server.service import Call


async def whole_completion(call: Call, body: CompletionRequest) -> Json:
    request = body.for_engine(call.scorer.model.name)
    [reply] = [reply async for reply in call.scorer.engine.complete_text(request, False)]
    return _rendered(call, reply, True)


async def streamed_completion(call: Call, body: CompletionRequest, send: Send) -> None:
    request = body.for_engine(call.scorer.model.name)
    request["stream_options"] = (request.get("stream_options") or {}) | {"include_usage": True}
    awaits_text = True
    async with aclosing(call.scorer.engine.complete_text(request, True)) as chunks:
        async for chunk in chunks:
            if awaits_text and any(choice.get("text") for choice in chunk["choices"]):
                awaits_text = False
                call.count_first_text()
            if (shown := _rendered(call, chunk, body.wants_usage))["choices"] or body.wants_usage:
                await send(shown)


def _rendered(call: Call, reply: Json, shows_usage: bool) -> Json:
    call.usage.note(usage := reply.pop("usage", None))
    counts = {"usage": without_nulls(call.usage.report())} if usage and shows_usage else {}
    return reply | {"object": "text_completion"} | counts

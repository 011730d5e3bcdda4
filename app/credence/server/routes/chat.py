"""A chat completion, whole or streamed, from the policy that its route names."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from credence.adapter.scope import temperature_of
from credence.engines.base import Json
from credence.policies.abstention import emit_choices, threshold_of
from credence.policies.choices import relay_unscored
from credence.policies.escalation import escalation_threshold
from credence.policies.events import Emit, Event, Finished, Kept, Text
from credence.policies.max_error import Procedure
from credence.server.render import Completion, Send, Stream
from credence.server.routes.escalating import answer_or_escalate
from credence.server.schemas import ChatRequest
from credence.server.service import Call

_Chat = TypeVar("_Chat", bound=ChatRequest)
Policy = Callable[[Call, _Chat, Emit], Awaitable[None]]


async def answer_chat(call: Call, body: ChatRequest, emit: Emit) -> None:
    if body.confidence is None:
        request = body.for_engine(call.scorer.model.name)
        await relay_unscored(call.scorer.engine, request, bool(body.stream), call.usage, emit)
        return
    job = call.job(body, body.confidence)
    to_keep = escalation_threshold(job)
    threshold = await threshold_of(call.scorer, job.options, Procedure(temperature_of(job.request)))
    if to_keep:
        await answer_or_escalate(call, body, job, to_keep, threshold, emit)
    else:
        await emit_choices(job, bool(body.stream), threshold, emit)


async def whole(policy: Policy[_Chat], call: Call, body: _Chat) -> Json:
    kept = Kept()
    await policy(call, body, kept.feed)
    for ending in kept.endings.values():
        call.record(ending, body.samples_a_choice)
    return Completion(body, call.id).json(kept, call.usage)


async def streamed(policy: Policy[_Chat], call: Call, body: _Chat, send: Send) -> None:
    stream = Stream(body, call.id, send)
    await policy(call, body, recorded(call, body, stream.feed))
    await stream.flush(call.usage)


def recorded(call: Call, body: ChatRequest, emit: Emit) -> Emit:
    """`emit`, with the books kept on what passes."""
    awaits_text = bool(body.stream)

    def recording(event: Event) -> Awaitable[None]:
        nonlocal awaits_text
        if isinstance(event, Finished):
            call.record(event, body.samples_a_choice)
        elif awaits_text and isinstance(event, Text) and event.delta.has_text:
            awaits_text = False
            call.count_first_text()
        return emit(event)

    return recording

"""A chat completion, whole or streamed, from the policy that its route names."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from credence.adapter.scope import temperature_of
from credence.engines.base import Json
from credence.policies.abstention import emit_sample, hiding_engine_text, threshold_of
from credence.policies.choices import draw_choices, relay_unscored, stream_choices
from credence.policies.events import Emit, Event, Finished
from credence.policies.max_error import Procedure
from credence.server.render import Completion, Send, Stream
from credence.server.schemas import ChatRequest
from credence.server.service import Call

_Chat = TypeVar("_Chat", bound=ChatRequest)
Policy = Callable[[Call, _Chat, Emit], Awaitable[None]]


async def answer_chat(call: Call, body: ChatRequest, emit: Emit) -> None:
    if body.confidence is None:
        await relay_unscored(
            call.scorer, body.for_engine(call.scorer.model.name), bool(body.stream), call.usage, emit
        )
        return
    job = call.job(body, body.confidence)
    threshold = await threshold_of(call.scorer, job.options, Procedure(temperature_of(job.request)))
    if body.stream and not threshold:
        await stream_choices(job, emit)
        return
    with hiding_engine_text(threshold):  # text that may be withheld cannot go out before its score is known
        samples = await draw_choices(job)
    for index, sample in enumerate(samples):
        await emit_sample(index, sample, threshold, emit)


async def whole(policy: Policy[_Chat], call: Call, body: _Chat) -> Json:
    completion = Completion(body)
    await policy(call, body, completion.feed)
    for ending in completion.endings.values():
        call.count(ending.confidence, ending.vote, body.samples_a_choice)
    return completion.json(call.usage)


async def streamed(policy: Policy[_Chat], call: Call, body: _Chat, send: Send) -> None:
    stream = Stream(body, send)

    def emit(event: Event) -> Awaitable[None]:
        if isinstance(event, Finished):
            call.count(event.confidence, event.vote, body.samples_a_choice)
        return stream.feed(event)

    await policy(call, body, emit)
    await stream.flush(call.usage)

"""OpenAI's Responses API, as another rendering of a chat's events."""

from credence.engines.base import Json
from credence.server.render import Send
from credence.server.response_render import ResponseStream
from credence.server.response_request import ResponseRequest
from credence.server.routes.chat import answer_chat, recorded
from credence.server.service import Call


async def streamed_response(call: Call, body: ResponseRequest, send: Send) -> None:
    chat = body.chat
    stream = ResponseStream(body, call.id, send)
    await answer_chat(call, chat, recorded(call, chat, stream.feed))
    await stream.flush(call.usage)


async def whole_response(call: Call, body: ResponseRequest) -> Json:
    last: Json = {}

    async def keep(event: Json) -> None:
        last.update(event.get("response", {}))

    await streamed_response(call, body, keep)
    return last

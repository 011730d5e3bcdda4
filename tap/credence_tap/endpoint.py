"""The tap's HTTP surface, as one of vLLM's endpoint plugins. All of it lies under /v1, behind the API key."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

import vllm
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from credence_tap import KEY, PROTOCOL, logger, settings
from credence_tap.errors import RequestError, report_off
from credence_tap.projection import max_upload_bytes, parse_projection
from credence_tap.reply import Reply
from credence_tap.service import Service, inactive, reply_for

# Path -> the handler's name in the app's state, and its method.
HANDLERS = {
    "/v1/chat/completions": ("openai_serving_chat", "create_chat_completion"),
    "/v1/completions": ("openai_serving_completion", "create_completion"),
}


class Endpoint:
    name = KEY
    required_tasks = None

    def __init__(self) -> None:
        self._service: Service | None = None
        self._reason = "This server has no engine."

    def attach_router(self, app: FastAPI) -> None:
        config = getattr(getattr(app.state, "args", None), "additional_config", None)
        if not settings.disabled_by_flag(config):
            app.add_api_route("/v1/tap", self._get_status, methods=["GET"])
            app.add_api_route("/v1/tap/projections", self._post_projection, methods=["POST"])

    async def init_state(self, engine_client: Any, state: Any, args: Any) -> None:
        try:
            if engine_client is None or settings.disabled_by_flag(
                engine_client.vllm_config.additional_config
            ):
                return
            for path, (name, method) in HANDLERS.items():
                if (handler := getattr(state, name, None)) is not None:
                    self._wrap(handler, method, path)
            settings.check_version(vllm.__version__)
            self._service = await Service.open(engine_client)
            logger.info("%s is active on layers %s.", KEY, self._service.layers)
        except Exception as error:
            self._reason = report_off(error)

    def _why_off(self) -> str | None:
        return self._service.delivery.reason if self._service else self._reason

    def _active(self) -> Service:
        if (reason := self._why_off()) or self._service is None:
            raise inactive(reason or self._reason)
        return self._service

    async def _get_status(self) -> JSONResponse:
        if reason := self._why_off():
            return JSONResponse({"protocol": PROTOCOL, "active": False, "reason": reason})
        return JSONResponse(self._active().status())

    async def _post_projection(self, request: Request) -> JSONResponse:
        try:
            service = self._active()
            body = await _read(request, max_upload_bytes(service.width))
            projection = await asyncio.to_thread(parse_projection, body, service.layers, service.width)
            await service.registry.add(projection)
        except RequestError as error:
            fields = {"message": str(error), "type": error.kind, "param": None, "code": error.status}
            return JSONResponse({"error": fields}, error.status)
        return JSONResponse({"name": projection.name})

    def _wrap(self, handler: Any, method: str, path: str) -> None:
        create = getattr(handler, method)

        async def tapped(request: Any, raw_request: Any = None, *args: Any, **kwargs: Any) -> Any:
            answer = functools.partial(create, request, raw_request, *args, **kwargs)
            # /invocations calls the same handlers, and needs no key.
            if KEY not in (getattr(request, "vllm_xargs", None) or ()) or _route(raw_request) != path:
                return await answer()
            try:
                return await self._answer(request, answer)
            except RequestError as error:
                return handler.create_error_response(str(error), error.kind, error.status)

        setattr(handler, method, tapped)

    async def _answer(self, request: Any, answer: Callable[[], Awaitable[Any]]) -> Any:
        service, reply = self._active(), reply_for(request.vllm_xargs)
        if request.use_beam_search:
            raise RequestError("beam search has no rows.")
        streaming = False
        try:
            with service.delivery.ordering(reply):
                await service.require(reply.source)
                result = await answer()
            if streaming := isinstance(result, AsyncGenerator):
                return _stream(result, reply, service)
            if hasattr(result, "choices"):
                result.tap = reply.drain()  # vLLM's response models allow extra fields.
            return result
        finally:
            if not streaming:
                service.delivery.close(reply)


async def _stream(
    events: AsyncGenerator[str, None], reply: Reply, service: Service
) -> AsyncGenerator[str, None]:
    try:
        async with aclosing(events):
            async for event in events:
                yield reply.splice(event)
    finally:
        service.delivery.close(reply)


def _route(raw_request: Any) -> str | None:
    """The path of the route that took the request, whatever the server's root path."""
    return getattr(raw_request.scope.get("route"), "path", None) if raw_request is not None else None


async def _read(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise RequestError(f"the body is larger than that of any projection, {limit} bytes.")
    return bytes(body)

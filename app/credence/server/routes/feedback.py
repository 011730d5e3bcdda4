"""Grading served answers, drawing some to grade, and deleting one."""

import re

import orjson
from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from credence.engines.base import Json
from credence.errors import RequestError
from credence.scoring.generation import Generation
from credence.server.admission import read_body
from credence.server.ledger import Ledger
from credence.server.middleware import API_KEY
from credence.server.replies import Deleted, Graded, Queue
from credence.server.schemas import MAX_CHOICES
from credence.server.service import Service

_ID = re.compile(r"(?:chatcmpl-|resp_)([0-9a-f]{32})")
_MOST_DRAWN = 100


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    id: str = Field(description="Of a chat completion or a response.")
    right: bool
    index: int = Field(0, ge=0, lt=MAX_CHOICES, description="The choice, where there were several.")
    random: bool = Field(False, description="The answer was drawn at random, as those of the queue are.")


def feedback_routes(service: Service) -> APIRouter:
    router = APIRouter()

    def ledger() -> Ledger:
        if service.ledger is None:
            raise RequestError("Feedback needs a server that was started with --store.", code="no_store")
        return service.ledger

    body = {"required": True, "content": {"application/json": {"schema": Feedback.model_json_schema()}}}

    @router.post("/v1/feedback", openapi_extra={"requestBody": body})
    async def grade_an_answer(request: Request) -> Graded:
        books = ledger()
        with service.admission.ticket() as ticket:
            try:
                given = Feedback.model_validate_json(await read_body(request, ticket))
            except ValidationError as error:
                raise RequestError.from_validation(error, "Invalid request") from None
            ticket.hold(1)
            await books.grade(_stored_id(given.id), given.index, _key(request), given.right, given.random)
        return Graded(id=given.id, right=given.right, index=given.index)

    @router.get("/v1/feedback/queue", responses={200: {"model": Queue}})
    async def draw_answers_to_grade(request: Request, limit: str = "20") -> Json:
        if not (re.fullmatch("[0-9]{1,3}", limit) and 0 < int(limit) <= _MOST_DRAWN):
            raise RequestError(f"`limit` must be a number from 1 to {_MOST_DRAWN}.", param="limit")
        with service.admission.ticket() as ticket:
            ticket.hold(int(limit))
            return {
                "object": "list",
                "data": list(map(_to_grade, await ledger().queue(_key(request), int(limit)))),
            }

    @router.delete("/v1/feedback/{identity}")
    async def delete_an_answer(request: Request, identity: str) -> Deleted:
        with service.admission.ticket() as ticket:
            ticket.hold(1)
            await ledger().delete(_stored_id(identity), _key(request))
        return Deleted(id=identity)

    return router


def _key(request: Request) -> bytes:
    return bytes(request.scope.get(API_KEY, b""))


def _stored_id(given: str) -> str:
    if not (found := _ID.fullmatch(given)):
        raise RequestError(
            "`id` is not that of a chat completion or a response.", param="id", code="not_found", status=404
        )
    return found[1]


def _to_grade(row: Json) -> Json:
    """Without the score or an earlier grade, which would sway whoever grades it."""
    content = orjson.loads(row["content"])
    request, answer = content["request"], Generation.from_stored(content["generation"])
    asked = {name: request[name] for name in ("messages", "tools", "documents") if request.get(name)}
    calls = [{"name": call.name, "arguments": call.arguments} for call in answer.calls]
    head = {"id": f"chatcmpl-{row['id']}", "index": row["choice"], "created": int(row["created"])}
    return head | {"model": row["model"]} | asked | {"content": answer.text, "tool_calls": calls}

"""The playground's page, and the layout of its text."""

import asyncio

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.responses import FileResponse, JSONResponse
from starlette.staticfiles import StaticFiles

from credence import playground
from credence.errors import RequestError
from credence.server.admission import read_body
from credence.server.middleware import LAYOUT_ROUTE
from credence.server.service import Service

MAX_CHARACTERS = 50_000
FILES = StaticFiles(directory=playground.FOLDER)


class _Text(BaseModel):
    text: str = Field(max_length=MAX_CHARACTERS)


def playground_routes(service: Service) -> APIRouter:
    router, one_at_a_time = APIRouter(include_in_schema=False), asyncio.Lock()

    @router.get("/")
    async def page() -> Response:
        return FileResponse(playground.FOLDER / "index.html", headers=playground.HEADERS)

    @router.post(LAYOUT_ROUTE)
    async def lay_out(request: Request) -> Response:
        from credence.playground.markdown import layout  # a server whose page nobody opens spares the import

        with service.admission.ticket() as ticket:
            try:
                text = _Text.model_validate_json(await read_body(request, ticket)).text
            except ValidationError as error:
                raise RequestError.from_validation(error, "Invalid request") from None
            ticket.hold(1)
            async with one_at_a_time:
                return JSONResponse(await asyncio.to_thread(layout, text))

    return router

"""The application: routes, probes, the key and errors."""

import hmac
from functools import partial
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from credence.api.responses import as_credence_error, error_body, json_response
from credence.api.routes import request_schemas, v1_routes
from credence.api.service import Service
from credence.engines.base import Json
from credence.errors import CredenceError, RequestError


def create_app(service: Service, api_key: str | None = None) -> FastAPI:
    app = FastAPI(title="Credence", version=version("credence"), redoc_url=None)

    @app.get("/health")
    async def health() -> Json:
        """The process is alive."""
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> Json:
        """The engine answers, and its adapters have passed their canaries."""
        service.gateway.require_ready()
        return {"status": "ready"}

    app.include_router(
        v1_routes(service), dependencies=[Depends(partial(_require_key, api_key))] if api_key else []
    )
    for kind in (CredenceError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _error_response)
    app.openapi().setdefault("components", {}).setdefault("schemas", {}).update(request_schemas())
    return app


async def _require_key(api_key: str, request: Request) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), api_key.encode()):
        raise RequestError("The API key is missing or wrong.", code="invalid_api_key", status=401)


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = RequestError(f"{error.detail}: {request.method} {request.url.path}", status=error.status_code)
    error = as_credence_error(error)
    return json_response(error_body(error), error.status)

"""The application: routes, probes and errors, inside the middleware."""

from functools import cache
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp

from credence import metrics, playground
from credence.api.middleware import observed, with_keys
from credence.api.responses import as_credence_error, error_response
from credence.api.routes import request_schemas, v1_routes
from credence.api.service import Service
from credence.engines.base import Json
from credence.errors import CredenceError, RequestError
from credence.settings import ServerSettings


def create_app(service: Service, settings: ServerSettings) -> ASGIApp:
    app = FastAPI(title="Credence", version=version("credence"), redoc_url=None)

    @app.get("/", include_in_schema=False)
    async def playground_page() -> Response:
        html, headers = playground.page()
        return HTMLResponse(html, headers=headers)

    @app.get("/health")
    async def health() -> Json:
        """The process is alive."""
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> Json:
        """A replica answers, and its adapters have passed their canaries."""
        service.gateway.scorer(None)
        return {"status": "ready"}

    if settings.metrics_port is None:

        @app.get("/metrics")
        def prometheus_metrics() -> Response:
            return Response(generate_latest(metrics.registry()), media_type=CONTENT_TYPE_LATEST)

    v1 = v1_routes(service)
    app.include_router(v1)
    for kind in (CredenceError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _error_response)

    @cache
    def description() -> Json:
        described = FastAPI.openapi(app)
        described.setdefault("components", {}).setdefault("schemas", {}).update(request_schemas())
        return described

    app.openapi = description  # type: ignore[method-assign]
    guarded = with_keys(app, settings.api_keys)
    if settings.cors_origins:
        exposed = ["x-request-id", "retry-after"]
        guarded = CORSMiddleware(
            guarded, settings.cors_origins, ["GET", "POST"], ["*"], expose_headers=exposed
        )
    return observed(guarded, {getattr(route, "path", "") for route in v1.routes})


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = RequestError(f"{error.detail}: {request.method} {request.url.path}", status=error.status_code)
    if isinstance(error, ClientDisconnect):
        error = RequestError("The client hung up.", status=499)
    return error_response(as_credence_error(error))

"""The application: routes, probes and errors, inside the middleware."""

from functools import cache
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from credence import metrics
from credence.errors import CredenceError, RequestError
from credence.server.delivery import as_credence_error, error_response
from credence.server.description import describe
from credence.server.middleware import observed, with_keys
from credence.server.origins import with_origin_checks
from credence.server.replies import Status
from credence.server.routes.feedback import feedback_routes
from credence.server.routes.models import model_routes
from credence.server.routes.playground import FILES, playground_routes
from credence.server.routes.table import endpoints_of
from credence.server.service import Service
from credence.settings import ServerSettings


def create_app(service: Service, settings: ServerSettings) -> ASGIApp:
    app = FastAPIOffline(title="Credence", version=version("credence"), redoc_url=None)
    endpoints, models = endpoints_of(service), model_routes(service)
    feedback = feedback_routes(service)
    # Routes are tried in order, and these are the busy ones.
    app.router.routes[:0] = posts = [Route(e.route, e, methods=["POST"]) for e in endpoints]

    @app.get("/health")
    async def health() -> Status:
        """The process is alive."""
        return Status(status="ok")

    @app.get("/ready")
    async def ready() -> Status:
        """A replica answers, and its adapters have passed their canaries."""
        service.gateway.scorer(None)
        return Status(status="ready")

    if settings.metrics_port is None:

        @app.get("/metrics", response_class=PlainTextResponse)
        def prometheus_metrics() -> Response:
            return Response(generate_latest(metrics.registry()), media_type=CONTENT_TYPE_LATEST)

    app.include_router(models)
    app.include_router(feedback)
    app.include_router(playground_routes(service))
    app.mount("/playground", FILES)
    for kind in (CredenceError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _error_response)

    app.openapi = cache(lambda: describe(endpoints, FastAPI.openapi(app)))  # type: ignore[method-assign]
    guarded = with_keys(app, settings.api_keys)
    if settings.cors_origins:
        exposed = ["x-request-id", "retry-after"]
        guarded = CORSMiddleware(
            guarded, settings.cors_origins, ["GET", "POST", "DELETE"], ["*"], expose_headers=exposed
        )
    guarded = with_origin_checks(guarded, settings)
    return observed(
        guarded, {getattr(route, "path", "") for route in (*posts, *models.routes, *feedback.routes)}
    )


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = RequestError(f"{error.detail}: {request.method} {request.url.path}", status=error.status_code)
    if isinstance(error, ClientDisconnect):
        error = RequestError("The client hung up.", status=499)
    return error_response(as_credence_error(error))

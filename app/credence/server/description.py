"""The OpenAPI description. An endpoint parses its own body, so FastAPI's description lacks those."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from credence.engines.base import Json
from credence.server.endpoint import Endpoint
from credence.server.replies import ErrorReply

_SCHEMAS = "#/components/schemas/{model}"
_OPTIONS = "ConfidenceOptions"


def describe(endpoints: list[Endpoint[Any]], openapi: Json) -> Json:
    shapes: set[type[BaseModel]] = {ErrorReply}
    shapes |= {shape for e in endpoints for shape in (e.shape, e.about.reply, e.about.event) if shape}
    mode: JsonSchemaMode = "validation"
    references, found = models_json_schema(
        [(shape, mode) for shape in sorted(shapes, key=lambda shape: shape.__name__)], ref_template=_SCHEMAS
    )
    schemas = openapi.get("components", {}).get("schemas", {}) | found["$defs"]

    def content(shape: type[BaseModel], kind: str = "application/json", **more: object) -> Json:
        return {kind: {"schema": references[shape, mode], **more}}

    paths: Json = {}
    for endpoint in endpoints:
        about = endpoint.about
        _list_only_its_options(schemas, endpoint.shape.__name__, endpoint.shape.refused_options)
        replies = content(about.reply) | (content(about.event, "text/event-stream") if about.event else {})
        paths[endpoint.route] = {
            "post": {
                "summary": about.summary,
                "operationId": endpoint.route.removeprefix("/v1/").replace("/", "_").replace("-", "_"),
                "requestBody": {"required": True, "content": content(endpoint.shape, example=about.example)},
                "responses": {
                    "200": {"description": "The reply, or each event of a stream", "content": replies}
                },
            }
        }
    paths |= openapi["paths"]
    for path, operations in paths.items():
        for operation in operations.values():
            operation["responses"].pop("422", None)  # FastAPI's, which no route here gives
            operation["responses"]["default"] = {"description": "An error", "content": content(ErrorReply)}
            operation["security"] = [{"key": []}] * path.startswith("/v1")
    for unused in (_OPTIONS, "HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    key = {"type": "http", "scheme": "bearer", "description": "Needed where the server has --api-key."}
    return openapi | {"paths": paths, "components": {"schemas": schemas, "securitySchemes": {"key": key}}}


def _list_only_its_options(schemas: Json, name: str, refused: Json) -> None:
    fields = schemas[name]["properties"]
    if "confidence" not in fields:
        return
    options = {key: value for key, value in schemas[_OPTIONS]["properties"].items() if key not in refused}
    own = schemas[_OPTIONS] | {"title": "Options", "properties": options}
    switch = (
        {"const": True}
        if "false" in refused
        else {"type": "boolean", "description": "False turns scoring off."}
    )
    fields["confidence"] = {"anyOf": [own, switch, {"type": "null"}]}

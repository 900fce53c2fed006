"""The OpenAPI description, from the shapes in `requests`."""

from collections.abc import Mapping
from typing import Any, Final

import msgspec

from hitstream import __version__
from hitstream.consumer.server.requests import (
    Answer,
    Interleave,
    Problem,
    Recommend,
    Similar,
    fields_of,
    kinds_of,
)

ENDPOINTS: Final[Mapping[str, tuple[type, tuple[str, ...], str]]] = {
    "recommend": (Recommend, ("GET", "POST"), "The best items for a user, a new visitor or a session."),
    "similar": (Similar, ("GET", "POST"), "What a new visitor would get who has just had this item."),
    "interleave": (Interleave, ("POST",), "One list, drafted from a model's and production's."),
}
PROBLEMS: Final = {
    400: "A field is wrong, or past its limit. In plain text: it is not HTTP, or its URL is over 64 KiB.",
    401: "The token is missing or wrong.",
    403: "The server has no token, and was not addressed as loopback.",
    404: "There is no such model or item.",
    413: "The body is too large.",
    500: "An own model failed.",
    503: "The model has not caught up, or the server is overloaded.",
}


def description(has_token: bool) -> dict[str, Any]:
    shapes = [Answer, Problem, *(shape for shape, _, _ in ENDPOINTS.values())]
    _, schemas = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    responses = {"200": _body(Answer, "The list, best first.")}
    responses |= {str(status): _body(Problem, text) for status, text in PROBLEMS.items()}
    responses["400"]["content"]["text/plain"] = {}
    paths = {
        f"/v1/{name}": {
            method.lower(): {
                "operationId": f"{name}_{method.lower()}",
                "summary": summary,
                **(_query_string(shape, schemas) if method == "GET" else {"requestBody": _body(shape)}),
                "responses": responses,
                "security": [{"token": []}] * has_token,
            }
            for method in methods
        }
        for name, (shape, methods, summary) in ENDPOINTS.items()
    }
    health = {"200": {"description": "It serves."}, "503": {"description": "It is not ready to."}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "hitstream serve", "version": __version__},
        "paths": paths
        | {
            "/health": {"get": {"summary": "Each model's state, seq and staleness.", "responses": health}},
            "/metrics": {"get": {"responses": {"200": {"description": "Metrics for Prometheus."}}}},
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _body(shape: type, text: str = "") -> dict[str, Any]:
    schema = {"$ref": f"#/components/schemas/{shape.__name__}"}
    return {"description": text, "content": {"application/json": {"schema": schema}}}


def _query_string(shape: type, schemas: dict[str, Any]) -> dict[str, Any]:
    required = schemas[shape.__name__]["required"]
    return {
        "parameters": [
            {"name": name, "in": "query", "required": name in required}
            | (
                {"content": {"application/json": {"schema": field}}}
                if kinds_of(shape)[name] == "object"
                else {"schema": field.get("anyOf", [field])[0], "description": field.get("description", "")}
            )
            for name, field in fields_of(shape).items()
        ]
    }

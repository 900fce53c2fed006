"""The server's routes, and what all requests go through: access, limits, shedding and counting."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any, Final

from msgspec.json import encode
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from hitstream.consumer.server.access import admit
from hitstream.consumer.server.answers import Answers
from hitstream.consumer.server.experiment import Experiment
from hitstream.consumer.server.metrics import Metrics
from hitstream.consumer.server.openapi import ENDPOINTS, description
from hitstream.consumer.server.requests import (
    MAX_BODY_BYTES,
    Answer,
    Problem,
    Refused,
    from_json,
    from_query_string,
)
from hitstream.consumer.server.served import ServedModel

PULSE_SECONDS: Final = 0.02
LONGEST_QUEUE_SECONDS: Final = 0.1
STALE_SECONDS: Final = 10
JSON: Final = "application/json"
_ALWAYS: Final = [(b"content-type", JSON.encode()), (b"cache-control", b"no-store")]
HEADERS: Final = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}


def application(answers: Answers, experiment: Experiment, metrics: Metrics, token: bytes | None) -> ASGIApp:
    pulse, described = _Pulse(), encode(description(token is not None))
    handlers: Mapping[str, Callable[[Any], Awaitable[Answer]]] = {
        "recommend": answers.recommend,
        "similar": answers.similar,
        "interleave": experiment.interleave,
    }

    async def health(_: Request) -> Response:
        models = {name: _health(model) for name, model in answers.models.items()}
        serves = answers.model(None).ready and all(
            model.ready or model.failed for model in answers.models.values()
        )
        status = 200 if serves and not answers.model(None).failed else 503
        return Response(encode({"models": models, "interleaving": experiment.state}), status, media_type=JSON)

    async def figures(_: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def openapi(_: Request) -> Response:
        return Response(described, media_type=JSON)

    async def unknown(_: Request, error: Any) -> Response:
        problem = Problem(f"{error.detail}. /openapi.json describes the requests.")
        return Response(encode(problem), error.status_code, error.headers, JSON)

    routes, direct = [], dict[tuple[Any, Any], ASGIApp]()
    for name, (shape, methods, _) in ENDPOINTS.items():
        path, endpoint = f"/v1/{name}", _Endpoint(name, shape, handlers[name], answers, metrics, token, pulse)
        routes.append(Route(path, endpoint, methods=list(methods)))
        direct |= {(method, path): endpoint for method in methods}
    routes += [Route("/health", health), Route("/metrics", figures), Route("/openapi.json", openapi)]
    routed = Starlette(routes=routes, exception_handlers={HTTPException: unknown}, lifespan=pulse.beating)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        """A request for a list needs none of the framework's layers, so it goes straight to its endpoint."""
        await direct.get((scope.get("method"), scope.get("path")), routed)(scope, receive, send)

    return app


def _health(model: ServedModel) -> dict[str, Any]:
    stale = model.trouble or model.staleness > STALE_SECONDS
    state = "failed" if model.failed else "catching up" if not model.ready else "stale" if stale else "ok"
    return {
        "state": "empty" if state == "ok" and not model.engine.items and not model.seq else state,
        "seq": model.seq,
        "staleness_seconds": round(model.staleness, 3),
        "trouble": model.trouble,
    }


class _Pulse:
    """Requests take turns on one event loop. So the time since its last pulse is how long the next one has queued."""

    def __init__(self) -> None:
        self.at = monotonic()

    @asynccontextmanager
    async def beating(self, _: Starlette) -> AsyncIterator[None]:
        self._beat()
        yield

    def _beat(self) -> None:
        self.at = monotonic()
        asyncio.get_running_loop().call_later(PULSE_SECONDS, self._beat)


@dataclass(slots=True)
class _Endpoint:
    """Plain ASGI, since a request and a response object would cost as much as a list."""

    name: str
    shape: Any
    handle: Callable[[Any], Awaitable[Answer]]
    answers: Answers
    metrics: Metrics
    token: bytes | None
    pulse: _Pulse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = monotonic()
        try:
            if began - self.pulse.at > PULSE_SECONDS + LONGEST_QUEUE_SECONDS:
                raise Refused(503, "The server is overloaded.")
            admit(scope["headers"], self.token)
            answer = await self.handle(await self._request(scope, receive))
            status, body = 200, encode(answer)
            headers = [(b"hitstream-staleness", b"%.3f" % self.answers.models[answer.model].staleness)]
        except Refused as refusal:
            status, body, headers = refusal.status, encode(refusal.problem), HEADERS.get(refusal.status, [])
        except ClientDisconnect:
            return
        headers = [*headers, *_ALWAYS, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        self.metrics.count(self.name, status, monotonic() - began)

    async def _request(self, scope: Scope, receive: Receive) -> Any:
        if scope["method"] != "POST":
            return from_query_string(scope["query_string"], self.shape)
        if scope["query_string"]:
            raise Refused(400, "A POST has its fields in the body.", "query string")
        body, more = b"", True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            body, more = body + message.get("body", b""), message.get("more_body", False)
            if len(body) > MAX_BODY_BYTES:
                raise Refused(413, f"The body may have at most {MAX_BODY_BYTES:,} bytes.", "body")
        return from_json(body, self.shape)

"""The routes, and the limits on a request's body."""

import asyncio
import json
from contextlib import suppress
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from danetune.serving.dispatcher import Dispatcher
from danetune.serving.errors import RequestError
from danetune.serving.metrics import CONTENT_TYPE, Metrics, MetricsMiddleware
from danetune.serving.openapi import JSON, describe
from danetune.serving.service import Service

_ROUTES = ("/predict", "/health", "/metrics", "/openapi.json")
BODY_SECONDS = 30
_LINGER_SECONDS = 5


def create_app(service: Service, metrics_folder: str | None = None) -> FastAPI:
    # FastAPI's pages load their scripts from a CDN, and its telemetry records errors' messages.
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _no_route, Exception: _failed},
    )
    metrics, dispatcher = Metrics(service.sha256, metrics_folder), Dispatcher()
    app.add_middleware(MetricsMiddleware, metrics=metrics, routes=_ROUTES)
    health = json.dumps({"status": "ok", "model": service.summary()})
    schema = json.dumps(describe(service))

    async def predict(request: Request) -> Response:
        try:
            body = await _read_body(request, service.options.max_request_size)
        except RequestError as error:
            return _EarlyResponse(error.json(), error.status, {"connection": "close"}, JSON)
        try:
            answer = await dispatcher.run(service.steps(body), len(body))
        except RequestError as error:
            return Response(error.json(), error.status, media_type=JSON)
        metrics.count_rows(answer.rows, answer.input_warnings)
        return Response(answer.json, media_type=JSON)

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def get_health() -> Response:
        return Response(health, media_type=JSON)

    @app.get("/metrics")
    async def get_metrics() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE)

    @app.get("/openapi.json")
    async def get_schema() -> Response:
        return Response(schema, media_type=JSON)

    # A plain route, since the body is read here and FastAPI would have nothing to resolve.
    app.add_route("/predict", predict, methods=["POST"])
    return app


async def _read_body(request: Request, limit: int) -> bytes:
    """A body that is too large is refused by its header, or else at the chunk that makes it so."""
    headers = request.headers
    # A web page can post a form or plain text to a visitor's own machine, but not JSON.
    if headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        message = f"Send JSON, with the header Content-Type: {JSON}."
        raise RequestError(message, HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise RequestError("Send the body uncompressed.", HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
    _require_within(int(headers.get("content-length", 0)), limit)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                _require_within(len(body) + len(chunk), limit)
                body += chunk
    except TimeoutError:
        message = f"The body did not arrive within {BODY_SECONDS} s."
        raise RequestError(message, HTTPStatus.REQUEST_TIMEOUT) from None
    except ClientDisconnect:
        raise RequestError("The body was cut short.", HTTPStatus.BAD_REQUEST) from None
    return bytes(body)


def _require_within(size: int, limit: int) -> None:
    if size > limit:
        raise RequestError(
            f"The body is over the limit of {limit:,} bytes. Send the rows in several requests, "
            "or start the server with a higher --max-request-size.",
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        )


class _EarlyResponse(Response):
    """The answer to a request that is still arriving, with a lingering close.

    Most clients read only once they have sent everything. Closing at once would give them a broken
    pipe in place of the answer, so the rest of the body is discarded, for a few seconds at most.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


async def _no_route(request: Request, error: HTTPException) -> Response:
    message = f"{error.detail}. Use POST /predict, or GET /health, /metrics or /openapi.json."
    return _EarlyResponse(RequestError(message).json(), error.status_code, error.headers, JSON)


async def _failed(request: Request, error: Exception) -> Response:
    body = RequestError("The server failed. Its log has the traceback.").json()
    return Response(body, HTTPStatus.INTERNAL_SERVER_ERROR, {"connection": "close"}, JSON)

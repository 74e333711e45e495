"""What the engine, the gateway and the page share: OpenAI-shaped errors, and forwarding that passes on hang-ups."""

import asyncio
import json
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

import anyio
import httpx
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, Response, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from webui.serve.client import JOB_HEADER, OWNER, TIMEOUT
from webui.serve.gateway.traffic import Meter
from webui.serve.protocol.errors import CLIENT_HUNG_UP, ApiError
from webui.serve.protocol.limits import MAX_BODY_BYTES

T = TypeVar("T")
Stage = Callable[[AsyncIterable[bytes]], AsyncIterator[bytes]]  # that a successful reply's body passes through

MODEL_HEADER = "x-tuneproof-model"
VERSION_HEADER = "x-tuneproof-version"
WARNING_HEADER = "x-tuneproof-warning"
_RELAYED_HEADERS = ("content-type", JOB_HEADER, MODEL_HEADER, VERSION_HEADER, WARNING_HEADER)
_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "5"}}


def model_not_found(name: object, known: list[str]) -> ApiError:
    message = f"No model named {str(name)[:100]!r} is deployed. Deployed: {', '.join(known) or 'none'}."
    return ApiError(404, message, "model_not_found", "model")


def not_ready() -> ApiError:
    return ApiError(503, "The model's server is not answering, or is starting again. Try again shortly.", "unavailable")


def refused_key() -> ApiError:
    return ApiError(401, "The API key is missing or wrong. Send it as Authorization: Bearer KEY.", "invalid_api_key")


def model_entry(name: str, created: int) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": created, "owned_by": OWNER}


def model_list(entries: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {"object": "list", "data": list(entries)}


def sse_event(data: Any) -> str:
    return f"data: {json.dumps(data)}\n\n"


async def _error_response(request: Request, failure: Exception) -> Response:
    if isinstance(failure, HTTPException) and failure.status_code in (404, 405):
        message = f"Tuneproof does not support {request.method} {request.url.path[:200]}."
        failure = ApiError(failure.status_code, message, "unknown_url")
    elif isinstance(failure, HTTPException):
        failure = ApiError(failure.status_code, failure.detail)
    elif isinstance(failure, RequestValidationError):
        first_error = failure.errors()[0]
        param = str(first_error["loc"][-1])
        failure = ApiError(400, f"{param}: {first_error['msg']}", param=param)
    elif not isinstance(failure, ApiError):
        failure = ApiError(500, f"{type(failure).__name__}: {failure}")
    headers = _HEADERS_BY_STATUS.get(failure.status)
    return Response(json.dumps(failure.body), failure.status, headers, JSONResponse.media_type)


def api_app(dependencies: list[Any] | None = None) -> FastAPI:
    """Returns an app whose every error has OpenAI's shape."""
    handlers: Any = dict.fromkeys((ApiError, HTTPException, RequestValidationError, Exception), _error_response)
    app = FastAPI(openapi_url=None, exception_handlers=handlers, dependencies=dependencies)
    # A browser may ask from any site. It sends no cookie, and without a key another site's request is refused.
    shown = (*_RELAYED_HEADERS, "retry-after")
    app.add_middleware(
        CORSMiddleware, allow_origins=["*"], allow_methods=["*"], allow_headers=["*"], expose_headers=shown
    )
    return app


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise ApiError(413, f"The request is larger than {MAX_BODY_BYTES // 2**20} MB.")
    return bytes(body)


async def _wait_for_hang_up(request: Request) -> None:
    while True:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            return


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Returns the work's result, or cancels it if the client hangs up first. The body must have been read."""
    task = asyncio.ensure_future(work)
    hang_up = asyncio.ensure_future(_wait_for_hang_up(request))
    try:
        await asyncio.wait((task, hang_up), return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ApiError(CLIENT_HUNG_UP, "The client hung up.")
        return task.result()
    finally:
        task.cancel()
        hang_up.cancel()


class _Connection:
    """Carries one forwarded request. It is never shared, so closing it tells the other side to stop."""

    def __init__(self, socket: str | None, meter: Meter | None) -> None:
        self._transport = httpx.AsyncHTTPTransport(uds=socket, verify=False)  # plain HTTP needs no certificates loaded
        self._meter = meter
        self._status = 503  # as the meter will count it

    async def send(self, outgoing: httpx.Request, incoming: Request) -> httpx.Response:
        """Returns the response once its headers have come. If they never do, the connection is closed."""
        try:
            response = await while_connected(incoming, self._transport.handle_async_request(outgoing))
        except BaseException as cause:
            self._status = getattr(cause, "status", 503)
            await self.close()
            if isinstance(cause, httpx.HTTPError):
                raise not_ready() from cause
            raise
        self._status = response.status_code
        return response

    async def body_of(self, response: httpx.Response) -> AsyncIterator[bytes]:
        try:
            async for piece in response.aiter_raw():
                if self._meter:
                    self._meter.count(piece)
                yield piece
        except httpx.HTTPError:
            self._status = 503
            failure = ApiError(503, "The model's server stopped in the middle of this reply.", "unavailable")
            yield sse_event(failure.body).encode()

    async def close(self) -> None:
        if self._meter:
            self._meter.close(self._status)
        await self._transport.aclose()


class _RelayedResponse(StreamingResponse):
    """Closes its connection even if the client goes before the first byte, when no generator has started."""

    def __init__(
        self, connection: _Connection, body: AsyncIterable[bytes], status: int, headers: dict[str, str]
    ) -> None:
        super().__init__(body, status, headers)
        self._connection = connection

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            with anyio.CancelScope(shield=True):
                await self._connection.close()


async def forward(
    request: Request,
    body: bytes,
    url: str,
    socket: str | None = None,
    meter: Meter | None = None,
    stages: Sequence[Stage] = (),
) -> Response:
    """Relays a request, and its answer as a stream. The API key goes on to the gateway, and never to an engine."""
    connection = _Connection(socket, meter)
    key_header = {}
    if socket is None:
        key_header = {name: value for name, value in request.headers.raw if name == b"authorization"}
    outgoing = httpx.Request(
        request.method, url, content=body, headers=key_header, extensions={"timeout": TIMEOUT.as_dict()}
    )
    response = await connection.send(outgoing, request)
    headers = {name: response.headers[name] for name in _RELAYED_HEADERS if name in response.headers}
    headers |= {"cache-control": "no-cache", **_HEADERS_BY_STATUS.get(response.status_code, {})}
    reply = connection.body_of(response)
    for stage in stages if response.status_code == 200 else ():
        reply = stage(reply)
    return _RelayedResponse(connection, reply, response.status_code, headers)

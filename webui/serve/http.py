"""What the engine, the gateway and the UI's /v1 share: OpenAI-shaped errors, and forwarding that hangs up in step."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import anyio
import httpx
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from webui.serve.client import JOB_HEADER, TIMEOUT
from webui.serve.errors import ApiError
from webui.serve.traffic import Meter

MAX_BODY_BYTES = 16 * 2**20
T = TypeVar("T")
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "5"}}


def model_not_found(name: object, known: list[str]) -> ApiError:
    message = f"No model named {str(name)[:100]!r} is deployed. Deployed: {', '.join(known) or 'none'}."
    return ApiError(404, message, "model_not_found", "model")


def refused_key() -> ApiError:
    return ApiError(401, "The API key is missing or wrong. Send it as Authorization: Bearer KEY.", "invalid_api_key")


def model_list(models: dict[str, int]) -> dict[str, Any]:
    """From names and the times at which they were deployed."""
    data = [{"id": name, "object": "model", "created": at, "owned_by": "tuneproof"} for name, at in models.items()]
    return {"object": "list", "data": data}


def event(data: Any) -> str:
    return f"data: {json.dumps(data)}\n\n"


def api_app(dependencies: list[Any] | None = None) -> FastAPI:
    """An app whose every error has OpenAI's shape."""

    async def answer(_: Request, failure: Exception) -> Response:
        if isinstance(failure, HTTPException):
            failure = ApiError(failure.status_code, failure.detail)
        elif not isinstance(failure, ApiError):
            failure = ApiError(500, f"{type(failure).__name__}: {failure}")
        return Response(json.dumps(failure.body), failure.status, _HEADERS.get(failure.status), JSONResponse.media_type)

    handlers: Any = dict.fromkeys((ApiError, HTTPException, Exception), answer)
    return FastAPI(openapi_url=None, exception_handlers=handlers, dependencies=dependencies)


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise ApiError(413, f"The request is larger than {MAX_BODY_BYTES // 2**20} MB.")
    return bytes(body)


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """The work's result. It is cancelled if the client hangs up first. The body must have been read."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    task, watcher = asyncio.ensure_future(work), asyncio.ensure_future(hang_up())
    try:
        await asyncio.wait((task, watcher), return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ApiError(499, "The client hung up.")
        return task.result()
    finally:
        task.cancel()
        watcher.cancel()


class _Relay(StreamingResponse):
    """Its end is known even if the client goes before the first byte, when no generator has started."""

    on_end: Callable[[], Awaitable[None]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            with anyio.CancelScope(shield=True):
                await self.on_end()


async def forward(
    request: Request, body: bytes, url: str, socket: str | None = None, job: str = "", meter: Meter | None = None
) -> Response:
    """Relay a request and its answer, as a stream. The key goes on to the gateway, and never to an engine."""
    # One connection each, so that closing it tells the other side to stop. Plain HTTP needs no certificates loaded.
    transport, status = httpx.AsyncHTTPTransport(uds=socket, verify=False), 503
    key = {name: value for name, value in request.headers.raw if name == b"authorization" and socket is None}
    outgoing = httpx.Request(request.method, url, content=body, headers=key, extensions={"timeout": TIMEOUT.as_dict()})

    async def end() -> None:
        if meter:
            meter.close(status)
        await transport.aclose()

    try:
        upstream = await while_connected(request, transport.handle_async_request(outgoing))
    except BaseException as cause:
        status = getattr(cause, "status", 503)
        await end()
        if isinstance(cause, httpx.HTTPError):
            raise ApiError(
                503, "The model's server is not answering. See its job in Tuneproof.", "unavailable"
            ) from cause
        raise

    async def pieces() -> AsyncIterator[bytes | str]:
        nonlocal status
        try:
            async for piece in upstream.aiter_raw():
                if meter:
                    meter.see(piece)
                yield piece
        except httpx.HTTPError:
            status = 503
            yield event(ApiError(503, "The model's server stopped in the middle of this reply.", "unavailable").body)

    status = upstream.status_code
    headers = {"content-type": upstream.headers.get("content-type", ""), "cache-control": "no-cache"}
    relay = _Relay(
        pieces(), status, headers | _HEADERS.get(status, {}) | {JOB_HEADER: upstream.headers.get(JOB_HEADER, job)}
    )
    relay.on_end = end
    return relay

"""What the engine, the gateway and the UI's /v1 share: OpenAI-shaped errors, and forwarding that hangs up in step."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable
from typing import Any, TypeVar

import anyio
import httpx
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from starlette.exceptions import HTTPException

from webui.serve.client import JOB_HEADER, TIMEOUT

MAX_BODY_BYTES = 16 * 2**20
T = TypeVar("T")


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


def model_not_found(name: object, known: list[str]) -> ApiError:
    message = f"No model named {str(name)[:100]!r} is deployed. Deployed: {', '.join(known) or 'none'}."
    return ApiError(404, message, "model_not_found", "model")


def model_list(models: dict[str, int]) -> dict[str, Any]:
    """From names and the times at which they were deployed."""
    data = [{"id": name, "object": "model", "created": at, "owned_by": "tuneproof"} for name, at in models.items()]
    return {"object": "list", "data": data}


def event(data: Any) -> str:
    return f"data: {json.dumps(data)}\n\n"


def api_app() -> FastAPI:
    """An app whose every error has OpenAI's shape."""

    async def answer(_: Request, failure: Exception) -> Response:
        if isinstance(failure, HTTPException):
            failure = ApiError(failure.status_code, failure.detail)
        elif not isinstance(failure, ApiError):
            failure = ApiError(500, f"{type(failure).__name__}: {failure}")
        return Response(json.dumps(failure.body), failure.status, media_type=JSONResponse.media_type)

    return FastAPI(openapi_url=None, exception_handlers=dict.fromkeys((ApiError, HTTPException, Exception), answer))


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


async def forward(request: Request, body: bytes, url: str, socket: str | None = None, job: str = "") -> Response:
    """Relay a request and its answer, as a stream."""
    # One connection each, so that closing it tells the other side to stop. Plain HTTP needs no certificates loaded.
    transport = httpx.AsyncHTTPTransport(uds=socket, verify=False)
    outgoing = httpx.Request(request.method, url, content=body, extensions={"timeout": TIMEOUT.as_dict()})
    try:
        upstream = await while_connected(request, transport.handle_async_request(outgoing))
    except httpx.HTTPError as cause:
        raise ApiError(503, "The model's server is not answering. See its job in Tuneproof.", "unavailable") from cause
    headers = {"content-type": upstream.headers.get("content-type", ""), "cache-control": "no-cache"}

    async def relay() -> AsyncIterator[bytes | str]:
        try:
            async for piece in upstream.aiter_raw():
                yield piece
        except httpx.HTTPError:
            yield event(ApiError(503, "The model's server stopped in the middle of this reply.", "unavailable").body)
        finally:
            with anyio.CancelScope(shield=True):
                await transport.aclose()

    return StreamingResponse(
        relay(), upstream.status_code, headers | {JOB_HEADER: upstream.headers.get(JOB_HEADER, job)}
    )

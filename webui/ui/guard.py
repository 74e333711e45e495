"""Who gets in. One middleware stands before every route, as Gradio's own login covers neither all of its nor ours."""

import json
import re

from fastapi import Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from webui.serve.http import read_body, refused_key
from webui.serve.protocol.errors import ApiError
from webui.system.hosting import Hosting, is_from_other_site, is_own_host
from webui.system.keys import Keys
from webui.ui.login import Login, prefers_chinese

VISITORS = "/demo"
# A visitor's page has no handler that changes anything. Of Gradio's own routes it needs these alone.
_FOR_VISITORS = re.compile(
    r"/demo(/zh)?(/|/config|/theme\.css|/favicon\.ico|/(assets|static|live|help)/[\w./@-]+"
    r"|/gradio_api/(run/predict|heartbeat/\w+|app_id))"
)
_FRONT_PAGES = ("", "/", "/zh", "/zh/")
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; form-action 'self'; frame-ancestors 'self'"
_SPACE_POLICY = f"{_POLICY} https://huggingface.co"  # the hub may frame it too


def _is_under(folder: str, path: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _is_gradio_event(request: Request, path: str) -> bool:
    return request.method == "POST" and "/gradio_api/" in path and not path.endswith("/gradio_api/upload")


async def _read_safe_event(request: Request) -> bytes | None:
    """Returns an event's body, or None unless it is JSON that names no file by URL, which Gradio would download."""

    def refuse_urls(json_object: dict[str, object]) -> None:
        path = json_object.get("path")
        if isinstance(path, str) and "://" in path:
            raise ValueError(path)

    try:
        body = await read_body(request)
        json.loads(body or b"{}", object_hook=refuse_urls)
    except (ValueError, RecursionError, ApiError):
        return None
    return body


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Returns a `receive` that first gives the app the body that was already read."""
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay


class Guard:
    def __init__(self, app: ASGIApp, hosting: Hosting, keys: Keys) -> None:
        self.app = app
        self._hosting = hosting
        self._keys = keys
        self._login = Login(hosting)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif scope["type"] == "http":
            await self._handle(scope, receive, self._with_headers(send))
        else:  # the page uses no web socket
            await send({"type": "websocket.close"})

    def _with_headers(self, send: Send) -> Send:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["content-security-policy"] = _SPACE_POLICY if self._hosting.is_space else _POLICY
                headers["x-content-type-options"] = "nosniff"
                headers["x-accel-buffering"] = "no"  # or nginx holds a stream back
            await send(message)

        return send_with_headers

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        root = self._hosting.root_path
        path = scope["path"]
        if _is_under(root, path):  # a proxy may pass the sub-path on, or strip it
            path = path.removeprefix(root)
        scope.update(root_path=root, path=root + path)
        if request.headers.get("x-forwarded-proto", "").startswith("https"):
            scope["scheme"] = "https"

        answer = await self._own_answer(request, path)
        if answer is None and self._hosting.is_hosted and _is_gradio_event(request, path):
            body = await _read_safe_event(request)
            if body is None:
                answer = PlainTextResponse("An event must be JSON, and its files uploaded.", 400)
            else:
                receive = _replaying(body, receive)
        responder = answer or self.app
        await responder(scope, receive, send)

    async def _own_answer(self, request: Request, path: str) -> Response | None:
        """Returns the answer that the guard gives itself, or None to let the request through."""
        if path == "/health":
            return PlainTextResponse("ok")
        is_api = _is_under("/v1", path)
        if refusal := self._refuse_other_sites(request, has_own_proof=is_api and self._keys.are_needed):
            return refusal
        if is_api and request.method == "OPTIONS":  # a browser's question before a request, which carries no key
            return None
        if is_api or path == "/metrics":
            return self._refuse_without_key(request)
        if path == "/login":
            return await self._login.answer(request)
        if path == "/logout" and request.method == "POST":
            return self._login.log_out(request)
        if refusal := await self._refuse_without_session(request, path):
            return refusal
        if path in ("", "/zh"):
            return RedirectResponse(f"{self._hosting.root_path}{path}/")
        if path in ("/", f"{VISITORS}/") and prefers_chinese(request):
            return RedirectResponse(f"zh/?{request.url.query}".rstrip("?"))
        return None

    def _refuse_other_sites(self, request: Request, has_own_proof: bool) -> Response | None:
        """A browser adds a cookie by itself, but never an API key. So a request with one may come from any site."""
        hosting = self._hosting
        # With a login, another site's name for this machine has no session, so names need no list.
        checks_host_name = bool(hosting.hosts) or not hosting.is_hosted
        if checks_host_name and not is_own_host(request.headers.get("host", ""), hosting.hosts):
            return PlainTextResponse("This host name is not in TUNEPROOF_ALLOWED_HOSTS.", 403)
        if is_from_other_site(request.headers, request.method) and not has_own_proof:
            return PlainTextResponse("Another site's page may not use Tuneproof.", 403)
        return None

    def _refuse_without_key(self, request: Request) -> Response | None:
        if self._keys.accept(request.headers.get("authorization", "")):
            return None
        return JSONResponse(refused_key().body, 401, {"www-authenticate": "Bearer", "access-control-allow-origin": "*"})

    async def _refuse_without_session(self, request: Request, path: str) -> Response | None:
        hosting = self._hosting
        is_for_visitors = hosting.is_demo and ".." not in path and bool(_FOR_VISITORS.fullmatch(path))
        if is_for_visitors or await self._login.lets_in(request):
            return None
        if request.method == "GET" and path in _FRONT_PAGES:
            entrance = f"{VISITORS}/" if hosting.is_demo else "/login"
            return RedirectResponse(hosting.root_path + entrance, 303)
        return PlainTextResponse("Log in first.", 401)

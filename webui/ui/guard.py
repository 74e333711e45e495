"""Who gets in. One middleware stands before every route, as Gradio's own login covers neither all of its nor ours."""

import asyncio
import hmac
import json
import re
import secrets
import time
from urllib.parse import parse_qs

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from webui.core.i18n import Words
from webui.serve.errors import ApiError
from webui.serve.http import read_body, refused_key
from webui.system.hosting import Hosting, is_from_other_site, is_own_host
from webui.system.keys import Keys
from webui.ui.panels import templates

VISITORS = "/demo"
_COOKIE, _SESSION_SECONDS = "tuneproof_session", 30 * 86400
_MOST_FORM_BYTES, _WRONG_SECONDS = 4096, 1.0
# A visitor's page has no handler that changes anything. Of Gradio's own routes it needs these alone.
_FOR_VISITORS = re.compile(
    r"/demo(/zh)?(/|/config|/theme\.css|/favicon\.ico|/(assets|static|live|help)/[\w./@-]+"
    r"|/gradio_api/(queue/join|queue/data|heartbeat/\w+|app_id))"
)
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; form-action 'self'; frame-ancestors 'self'"


def _prefers_chinese(request: Request) -> bool:
    return request.headers.get("accept-language", "").startswith("zh") and "lang" not in request.query_params


async def _without_remote_files(request: Request) -> tuple[Response | None, Receive]:
    """Gradio downloads a file that an event names by URL. Returns a refusal, or the body to pass on."""

    def refuse_urls(value: dict[str, object]) -> None:
        if isinstance(path := value.get("path"), str) and "://" in path:
            raise ValueError(path)

    try:
        json.loads((body := await read_body(request)) or b"{}", object_hook=refuse_urls)
    except (ValueError, RecursionError, ApiError):
        return PlainTextResponse("An event must be JSON, and its files uploaded.", 400), request.receive
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return pending.pop() if pending else await request.receive()

    return None, receive


class Guard:
    def __init__(self, app: ASGIApp, hosting: Hosting, keys: Keys) -> None:
        self._app, self._hosting, self._keys = app, hosting, keys
        self._secret = secrets.token_bytes(32)  # so a restart, or a new password, ends every session
        self._trying = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":  # the page uses no web socket
            return await send({"type": "websocket.close"})
        root, request = self._hosting.root_path, Request(scope, receive)
        # A proxy may pass the sub-path on, or strip it.
        path = scope["path"].removeprefix(root) if f"{scope['path']}/".startswith(f"{root}/") else scope["path"]
        scope.update(root_path=root, path=root + path)
        if request.headers.get("x-forwarded-proto", "").startswith("https"):
            scope["scheme"] = "https"

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["content-security-policy"] = _POLICY + " https://huggingface.co" * self._hosting.is_space
                headers["x-content-type-options"] = "nosniff"
                headers["x-accel-buffering"] = "no"  # or nginx holds a stream back
            await send(message)

        answer = await self._own_answer(request, path)
        is_event = request.method == "POST" and "/gradio_api/" in path and not path.endswith("/gradio_api/upload")
        if answer is None and is_event and self._hosting.is_hosted:
            answer, receive = await _without_remote_files(request)
        return await (answer or self._app)(scope, receive, with_headers)

    async def _own_answer(self, request: Request, path: str) -> Response | None:
        hosting, root = self._hosting, self._hosting.root_path
        if path == "/health":
            return PlainTextResponse("ok")
        # With a login, another site's name for this machine has no session, so names need no list.
        if (hosting.hosts or not hosting.is_hosted) and not is_own_host(request.headers.get("host", ""), hosting.hosts):
            return PlainTextResponse("This host name is not in TUNEPROOF_ALLOWED_HOSTS.", 403)
        if is_from_other_site(request.headers, request.method):
            return PlainTextResponse("Another site's page may not use Tuneproof.", 403)
        if f"{path}/".startswith("/v1/"):
            is_let_in = self._keys.accept(request.headers.get("authorization", ""))
            return None if is_let_in else JSONResponse(refused_key().body, 401, {"www-authenticate": "Bearer"})
        if hosting.is_hosted and path == "/login":
            return await self._log_in(request)
        is_visitor = hosting.is_demo and ".." not in path and bool(_FOR_VISITORS.fullmatch(path))
        if not is_visitor and not self._has_session(request):
            if request.method == "GET" and path in ("", "/", "/zh", "/zh/"):
                return RedirectResponse(root + (f"{VISITORS}/" if hosting.is_demo else "/login"), 303)
            return PlainTextResponse("Log in first.", 401)
        if path in ("", "/zh"):
            return RedirectResponse(f"{root}{path}/")
        if path in ("/", f"{VISITORS}/") and _prefers_chinese(request):
            return RedirectResponse(f"zh/?{request.url.query}".rstrip("?"))
        return None

    def _signed(self, until: str) -> bytes:
        return f"{until}.{hmac.new(self._secret, until.encode(), 'sha256').hexdigest()}".encode()

    def _has_session(self, request: Request) -> bool:
        if not self._hosting.is_hosted:
            return True
        until = (cookie := request.cookies.get(_COOKIE, "")).partition(".")[0]
        return hmac.compare_digest(cookie.encode(), self._signed(until)) and int(until) > time.time()

    async def _log_in(self, request: Request) -> Response:
        words, is_wrong = Words("zh" if _prefers_chinese(request) else "en"), False
        if request.method == "POST":
            body = b""
            async for piece in request.stream():
                if len(body := body + piece) > _MOST_FORM_BYTES:
                    return PlainTextResponse("Too large.", 413)
            given = parse_qs(body.decode("ascii", "replace")).get("password", [""])[0]
            async with self._trying:  # one guess a second, from everyone together
                if is_wrong := not hmac.compare_digest(given.encode(), (self._hosting.password or "").encode()):
                    await asyncio.sleep(_WRONG_SECONDS)
            if not is_wrong:
                return self._with_session(request)
        page = templates(words.language).get_template("login.html").render(is_wrong=is_wrong)
        return HTMLResponse(page, 401 if is_wrong else 200)

    def _with_session(self, request: Request) -> Response:
        """A Space's page is framed by another site, where only a partitioned cookie is sent."""
        root, value = self._hosting.root_path, self._signed(str(int(time.time()) + _SESSION_SECONDS)).decode()
        secure = "; Secure" * (request.scope["scheme"] == "https")
        site = "None; Secure; Partitioned" if self._hosting.is_space else f"Lax{secure}"
        cookie = f"{_COOKIE}={value}; Path={root or '/'}; Max-Age={_SESSION_SECONDS}; HttpOnly; SameSite={site}"
        return RedirectResponse(f"{root}/", 303, {"set-cookie": cookie})

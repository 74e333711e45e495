"""The login: one password, and a signed cookie that says until when it holds."""

import asyncio
import hmac
import secrets
import time
from urllib.parse import parse_qs

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse

from webui.system.hosting import Hosting
from webui.system.peers import is_own_account
from webui.ui.templating import templates

SESSION_COOKIE = "tuneproof_session"
_SESSION_SECONDS = 30 * 86400
_MAX_FORM_BYTES = 4096
_WRONG_GUESS_SECONDS = 1.0


def prefers_chinese(request: Request) -> bool:
    """Returns whether the browser asks for Chinese, and the reader has not chosen a language."""
    return request.headers.get("accept-language", "").startswith("zh") and "lang" not in request.query_params


def _login_page(request: Request, is_wrong: bool) -> Response:
    language = "zh" if prefers_chinese(request) else "en"
    page = templates(language).get_template("login.html").render(is_wrong=is_wrong)
    return HTMLResponse(page, 401 if is_wrong else 200)


class Login:
    def __init__(self, hosting: Hosting) -> None:
        self._hosting = hosting
        self._password = hosting.password or hosting.local_password or ""
        self._secret = secrets.token_bytes(32)  # so a restart, or a new password, ends every session
        self._guess_lock = asyncio.Lock()
        self._ended: set[str] = set()  # the cookies of those who have logged out

    async def lets_in(self, request: Request) -> bool:
        if not self._password or self._has_session(request):
            return True
        if self._hosting.is_hosted:
            return False
        return await asyncio.to_thread(is_own_account, request.scope["client"], request.scope["server"])

    def _has_session(self, request: Request) -> bool:
        cookie = request.cookies.get(SESSION_COOKIE, "")
        expiry, _, _ = cookie.partition(".")
        is_genuine = hmac.compare_digest(cookie.encode(), self._signed(expiry).encode())
        return is_genuine and int(expiry) > time.time_ns() and cookie not in self._ended

    def log_out(self, request: Request) -> Response:
        if self._has_session(request):
            self._ended.add(request.cookies[SESSION_COOKIE])
        return self._setting_cookie(request, "", seconds=0)

    async def answer(self, request: Request) -> Response:
        """Answers a request for /login with the form, or with a session if it sent the right password."""
        if request.method != "POST":
            return _login_page(request, is_wrong=False)
        body = b""
        async for piece in request.stream():
            body += piece
            if len(body) > _MAX_FORM_BYTES:
                return PlainTextResponse("Too large.", 413)
        form = parse_qs(body.decode("ascii", "replace"))
        guess = form.get("password", [""])[0]
        if await self._is_password(guess):
            expiry = time.time_ns() + _SESSION_SECONDS * 10**9  # so fine that no two sessions share a cookie
            return self._setting_cookie(request, self._signed(str(expiry)), _SESSION_SECONDS)
        return _login_page(request, is_wrong=True)

    async def _is_password(self, guess: str) -> bool:
        async with self._guess_lock:  # one wrong guess a second, from everyone together
            is_right = hmac.compare_digest(guess.encode(), self._password.encode())
            if not is_right:
                await asyncio.sleep(_WRONG_GUESS_SECONDS)
        return is_right

    def _signed(self, expiry: str) -> str:
        signature = hmac.new(self._secret, expiry.encode(), "sha256").hexdigest()
        return f"{expiry}.{signature}"

    def _setting_cookie(self, request: Request, value: str, seconds: int) -> Response:
        root = self._hosting.root_path
        cookie = [
            f"{SESSION_COOKIE}={value}",
            f"Path={root or '/'}",
            f"Max-Age={seconds}",
            "HttpOnly",
        ]
        if self._hosting.is_space:  # its page is framed by another site, where only a partitioned cookie is sent
            cookie += ["SameSite=None", "Secure", "Partitioned"]
        elif request.scope["scheme"] == "https":
            cookie += ["SameSite=Lax", "Secure"]
        else:
            cookie += ["SameSite=Lax"]
        return RedirectResponse(f"{root}/", 303, {"set-cookie": "; ".join(cookie)})

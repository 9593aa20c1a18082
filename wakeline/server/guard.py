"""Admits only the user: a request needs the token, the same origin and a loopback host name."""

import re
from hashlib import sha256
from hmac import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wakeline.server import responses, sign_in

# Any port, since a tunnel may end on another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._cookie = f"wakeline-{port}"  # browsers share cookies between ports
        self._ticket = sha256(b"cookie " + token.encode()).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        if scope["type"] == "http":
            await (self._stop(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _stop(self, request: Request) -> Response | None:
        headers = request.headers
        host, length = headers.get("host", "").lower(), headers.get("content-length", "")
        if not _LOOPBACK.fullmatch(host):
            return _forbidden(request, "the Host must be 127.0.0.1 or localhost")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return _forbidden(request, "requests from other sites are refused")
        path = request.scope["path"]
        if path == "/" and _same(request.query_params.get("token", "").strip(), self._token):
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(self._cookie, self._ticket, httponly=True, samesite="lax")
            return welcome
        scheme, _, given = headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and _same(given.strip(), self._token)
        has_cookie = _same(request.cookies.get(self._cookie, ""), self._ticket)
        if not (has_token or has_cookie or path == "/health"):
            remedy = "open the link that `wakeline serve` printed, or send its token"
            is_page = sign_in.is_for_a_page(request)
            refusal = sign_in.form(request) if is_page else responses.error(401, remedy)
            refusal.headers["www-authenticate"] = "Bearer"
            return refusal
        limit, too_large = responses.limit_for(path)
        if length.isdecimal() and int(length) > limit:
            return responses.error(413, too_large)
        return None


def _forbidden(request: Request, reason: str) -> Response:
    is_page = sign_in.is_for_a_page(request)
    return sign_in.forbidden(reason) if is_page else responses.error(403, reason)


def _same(given: str, expected: str) -> bool:
    return compare_digest(given.encode(errors="replace"), expected.encode())

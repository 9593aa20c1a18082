"""The page that a browser gets when it is refused. It loads nothing, since that needs the token."""

from base64 import b64encode
from hashlib import sha256
from html import escape

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.55 system-ui, sans-serif; }
main { max-width: 440px; margin: 16vh auto 0; padding: 0 14px; }
h1 { font-size: 22px; }
form { display: flex; gap: 8px; }
input, button { padding: 8px 12px; border: 1px solid #8886; border-radius: 8px; font: inherit; }
input { flex: 1; min-width: 0; font-size: 16px; }
[role=alert] { color: light-dark(#b3261e, #ff8a80); }
"""
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"
    "; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_FORM = """<p>Open the link that <code>wakeline serve</code> printed, or paste its token here.</p>
<form action="/">
<input name="token" type="password" placeholder="Token" aria-label="Token" required autofocus>
<button>Sign in</button>
</form>"""


def is_for_a_page(request: Request) -> bool:
    """The API's routes answer in JSON, whatever the client accepts."""
    path = request.scope["path"]
    is_page = path == "/" or path.startswith("/ui/")
    return is_page and request.method == "GET" and "text/html" in request.headers.get("accept", "")


def form(request: Request) -> Response:
    wrong = '<p role="alert">That is not the token of this server. It may have a new one.</p>'
    return _page(401, "Sign in", wrong + _FORM if "token" in request.query_params else _FORM)


def forbidden(reason: str) -> Response:
    return _page(403, "Refused", f'<p role="alert">{escape(reason[0].upper() + reason[1:])}.</p>')


def _page(status: int, heading: str, content: str) -> Response:
    text = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{heading} · Wakeline</title><style>{_STYLE}</style>"
        f"<main><h1>{heading}</h1>{content}</main></html>"
    )
    return HTMLResponse(text, status, {"content-security-policy": _POLICY})

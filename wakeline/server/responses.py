"""Reads and writes JSON bodies, and gives all errors the same shape."""

from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from wakeline.events import jsontext
from wakeline.events.errors import Conflict, NotFound, UsageError, WakelineError
from wakeline.events.imagefiles import MAX_FILE_BYTES
from wakeline.server import images
from wakeline.server.hub import ReadOnly

T = TypeVar("T")
BODY_LIMIT = 1_000_000

_CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
}
_STATUSES = ((NotFound, 404), (Conflict, 409), (ReadOnly, 403), (UsageError, 400))


def json(document: Any, status: int = 200) -> Response:
    return Response(jsontext.encode(document), status, media_type="application/json")


def error(status: int, message: str) -> Response:
    return json({"error": {"code": _CODES.get(status, "internal"), "message": message}}, status)


async def on_error(request: Request, raised: Exception) -> Response:
    if isinstance(raised, HTTPException):
        asked = f"{request.method} {request.scope['path']}"
        response = error(raised.status_code, f"{asked}: {raised.detail}")
        response.headers.update(raised.headers or {})
        return response
    status = next((code for kind, code in _STATUSES if isinstance(raised, kind)), 500)
    is_for_people = isinstance(raised, WakelineError)
    return error(status, str(raised) if is_for_people else "the server failed; see its output")


def limit_for(path: str) -> tuple[int, str]:
    """Return the most bytes that a route's body may have, and the refusal of a longer one."""
    if path == images.PATH:
        return MAX_FILE_BYTES, f"the image is over {MAX_FILE_BYTES >> 20} MiB"
    return BODY_LIMIT, "the body is over 1 MB"


async def raw_body(request: Request) -> bytes:
    data, (limit, refusal) = bytearray(), limit_for(request.scope["path"])
    try:
        async for piece in request.stream():
            data += piece
            if len(data) > limit:
                raise HTTPException(413, refusal)
    except ClientDisconnect:
        raise UsageError("the body was cut off") from None
    return bytes(data)


async def body(request: Request, shape: type[T]) -> T:
    data = await raw_body(request)
    try:
        return msgspec.json.decode(jsontext.encode(jsontext.decode(data or b"{}")), type=shape)
    except (ValueError, RecursionError) as problem:
        raise UsageError(f"the request body is not valid: {problem}") from None

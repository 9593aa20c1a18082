"""Turns what a server says about a failure into a `ModelError` with one of dsh's codes."""

import re
from contextlib import suppress
from typing import Any

from wakeline.events import jsontext
from wakeline.events.messages import Usage
from wakeline.events.vocabulary import Failure, RequestAdapted

RETRYABLE = ("EMPTY_RESPONSE", "RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT")
TOO_LONG = "CONTEXT_WINDOW_EXCEEDED"  # a shorter history may succeed

_CODES = {401: "AUTH", 402: "QUOTA", 403: "AUTH", 408: "TIMEOUT", 413: TOO_LONG, 429: "RATE_LIMIT"}
# An error inside a stream has no HTTP status, only a type or a code.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "slow_down": 429,
    "overloaded_error": 529,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
    "server_error": 500,
}
# Servers share no status or code for these two causes, so they are recognised by their words.
_NO_QUOTA = r"insufficient_quota|spend_limit_(reached|exceeded)|billing_hard_limit"
_TOO_LONG = (
    r"context_length_exceeded|exceed_context_size|maximum (context|prompt) length"
    r"|(prompt|input) (is )?too long|longer than the (maximum model|context) length"
    r"|exceed(s|ed)?\b[^.]{0,40}\bcontext (window|length|size|limit)|context length is only"
    r"|context (window|length|size) (\w+ ){0,2}exceeded|input tokens? [^.]{0,30}exceeds? the"
)
_STATED_WINDOW = (
    r"(?:(?:context|prompt|model) (?:length|size|window) (?:is only |is |of |\()"
    r"|\d+(?: tokens)? > )([1-9]\d{2,7})\b"
)
_LONGEST_MESSAGE = 1000


class ModelError(Exception):
    def __init__(
        self, code: str, message: str, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.failure = Failure(message, code, status)
        self.retry_after = retry_after  # seconds, if the server named them
        self.usage: Usage | None = None  # what the failed attempt is known to have used
        self.is_shared = False  # a rate limit that another session has met first
        self.adaptation: RequestAdapted | None = None  # a change of form that may be accepted

    @property
    def stated_window(self) -> int | None:
        """The context window that an overflow error names, in tokens."""
        found = re.search(_STATED_WINDOW, self.failure.message)
        return int(found[1]) if found else None


def from_status(
    status: int, message: str, retry_after: float | None = None, details: str = ""
) -> ModelError:
    """`details` is whatever else the server said about the cause."""
    words = f"{message}. {details}"
    if re.search(_NO_QUOTA, words):  # often a 429, but waiting does not cure it
        code = "QUOTA"
    elif status not in _CODES and re.search(_TOO_LONG, words, re.IGNORECASE):
        code = TOO_LONG
    else:
        code = _CODES.get(status, "SERVER" if status >= 500 else "INVALID_REQUEST")
    return ModelError(code, message, status, retry_after)


def from_response(status: int, body: bytes, retry_after: float | None) -> ModelError:
    text = body.decode(errors="replace")
    return from_status(status, f"HTTP {status}: {cause_in(text)}", retry_after, _labels(text))


def from_event(error: Any, unknown_status: int = 500) -> ModelError:
    """For an error that arrives inside a stream."""
    fields = _fields(error)
    code = fields.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        status = code
    else:
        status = _STATUSES.get(str(code)) or _STATUSES.get(str(fields.get("type")), unknown_status)
    return from_status(status, cause_in(error), details=_labels(error))


def cause_in(error: Any, is_upstream: bool = False) -> str:
    """An error's message on one line. A router's is followed by that of the provider behind it."""
    fields = _fields(error)
    message = " ".join(jsontext.as_text(fields.get("message") or error or "no details").split())
    metadata = fields.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw") and not is_upstream:
        provider = metadata.get("provider_name") or "the provider"
        message += f" ({provider}: {cause_in(metadata['raw'], is_upstream=True)})"
    return message[:_LONGEST_MESSAGE]


def _fields(error: Any) -> dict[str, Any]:
    """The object that describes an error, from inside the text and wrappers that servers use."""
    if isinstance(error, str):
        with suppress(ValueError):
            error = jsontext.decode(error)
    if isinstance(error, list) and error:  # Gemini sends a list of one
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    return error if isinstance(error, dict) else {"message": error}


def _labels(error: Any) -> str:
    """The codes beside an error's message."""
    fields = _fields(error)
    return ". ".join(str(fields.get(key) or "") for key in ("code", "type", "details", "metadata"))

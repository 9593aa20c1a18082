"""What the dialects share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

from wakeline.runtime.models.script import Choice, Said
from wakeline.runtime.models.wire import AFTER_RESULTS, RESULT_IMAGES, SEPARATOR

Json = dict[str, Any]

_IMAGE_TOKENS = 1000


class Rejected(Exception):
    """The real service would answer this request with a 400."""


class Checks(NamedTuple):
    """Extra rules of real services that the mock can enforce.

    All are off by default. Calls and results must always pair up.
    """

    signatures: bool = False  # reasoning must come back signed, and with its prefix unchanged
    context_window: int | None = None  # tokens, at four bytes of the body each
    alternate_roles: bool = False


class Dialect(ABC):
    PATH: ClassVar[str]
    OVERFLOW: ClassVar[str]  # a real service's words, with {tokens} and {window}

    def __init__(self, checks: Checks | None = None) -> None:
        self.checks = checks or Checks()

    @abstractmethod
    def history(self, body: Json) -> list[Said]:
        """Return the conversation in a request, as a script sees it. Raises `Rejected`."""

    @abstractmethod
    def stream(self, body: Json, choice: Choice) -> Iterator[bytes]: ...

    @abstractmethod
    def whole(self, body: Json, choice: Choice) -> Json:
        """Return the reply to a request that does not stream."""

    @abstractmethod
    def error(self, status: int, message: str) -> Json: ...


class Pairing:
    """Checks that every call must be answered once, before anything else is said."""

    def __init__(self) -> None:
        self._open: set[str] = set()
        self.seen: list[str] = []

    def call(self, call_id: str) -> None:
        if not call_id or call_id in self._open:
            raise Rejected(f"tool call id {call_id!r} is blank or used twice")
        self._open.add(call_id)
        self.seen.append(call_id)

    def result(self, call_id: str) -> None:
        if call_id not in self._open:
            raise Rejected(f"tool result {call_id!r} answers no open call")
        self._open.remove(call_id)

    def settled(self) -> None:
        if self._open:
            raise Rejected(f"tool calls {sorted(self._open)} have no result")


def check_alternation(roles: list[str]) -> None:
    """Check Mistral's rule that roles alternate.

    `call` stands for a reply with calls, which is skipped, as results are.
    """
    if ("tool", "user") in pairwise(roles):
        raise Rejected("Unexpected role 'user' after role 'tool'")
    speakers = [role for role in roles if role in ("user", "assistant")]
    if any((role == "user") != (place % 2 == 0) for place, role in enumerate(speakers)):
        raise Rejected("conversation roles must alternate user/assistant/user/assistant")


def as_logged(history: list[Said]) -> list[Said]:
    """Undo what wakeline does to make roles alternate, so a script plays alike over every API."""
    logged: list[Said] = []
    for said in history:
        if said == Said("user", RESULT_IMAGES):
            continue
        if said.role == "user":
            logged += [Said("user", text) for text in said.text.split(SEPARATOR)]
        elif said != Said("assistant", AFTER_RESULTS):
            logged.append(said)
    return logged


def tokens_in(body: bytes) -> int:
    """Count four bytes as a token. An image has a flat price, since no service counts its bytes."""
    text, images = re.subn(
        rb'(;base64,|"media_type":\s*"image/\w+",\s*"data":\s*")[^"]*', b"", body
    )
    return len(text) // 4 + images * _IMAGE_TOKENS


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def pieces(text: str) -> list[str]:
    """Split text into a few deltas, so that a client has to join them."""
    size = max(len(text) // 4, 8)
    return [text[start : start + size] for start in range(0, len(text), size)]


def sse(data: Json, name: str | None = None) -> bytes:
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()

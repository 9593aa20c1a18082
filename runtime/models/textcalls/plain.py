"""Calls with no markup of their own: fenced JSON that ends a reply, and `finish` before JSON.

Both look like ordinary prose, so each is let go at the first sign that it is no call.
"""

import re

from wakeline.events import jsontext
from wakeline.events.messages import Call
from wakeline.runtime.models.textcalls.cursor import Cursor, Undecided
from wakeline.runtime.models.textcalls.offer import (
    ARGUMENT_KEYS,
    NAME_KEYS,
    STRING,
    Offer,
    broken,
    call,
)

FINISH = "finish"
_LANGUAGES = ("json", "JSON", "tool_call", "tool_code")


def fenced(cursor: Cursor, offer: Offer) -> list[Call] | None:
    """One block, or several with nothing between them."""
    if offer.is_native:
        return None
    calls: list[Call] = []
    while cursor.take("```"):
        opened = cursor.at - len("```")
        cursor.take(*_LANGUAGES)
        cursor.space()
        start = cursor.at
        if not _may_be_call(cursor, offer):
            return None
        cursor.at = start
        body = cursor.run(rf'(?>{STRING}|[^"`]++)*+', wake="`").strip()
        cursor.take("```")
        cursor.space()
        found = offer.from_json(body) or _mangled(body)
        if not found or offer.is_echo(body) or any(c.name not in offer.schemas for c in found):
            return None
        calls += found
        cursor.prose_to = opened  # or each block would read all that follow it again
    return calls if calls and cursor.ended else None


def _may_be_call(cursor: Cursor, offer: Offer) -> bool:
    """Judges by the first keys, so that sample JSON continues streaming."""
    if cursor.take("["):
        cursor.space()
    if not cursor.take("{"):
        return False
    while True:
        cursor.run(r"[\s,]*")
        key = cursor.take(*(f'"{key}"' for key in (*NAME_KEYS, *ARGUMENT_KEYS, "type", "id")))[1:-1]
        if not key or key in ARGUMENT_KEYS:
            return bool(key)
        cursor.run(r"[\s:]*")
        if key in NAME_KEYS:
            if not (key == "function" and cursor.take("{")):
                return bool(cursor.sees(*(f'"{name}"' for name in offer.schemas)))
        elif not cursor.run(rf"(?:{STRING})?"):
            return False


def _mangled(body: str) -> list[Call]:
    """A name and then arguments make a call even of bad JSON, unless it only describes one."""
    if "description" in (jsontext.as_object(body) or {}):
        return []
    head = rf'[\[\s]*\{{\s*"\w+"\s*:\s*"[\w.-]+"\s*,\s*"(?:{"|".join(ARGUMENT_KEYS)})"'
    is_sketch = re.search(r"\.\.\.|…", re.sub(STRING, "", body))
    return [broken(body)] if re.match(head, body) and not is_sketch else []


def finish(cursor: Cursor, offer: Offer) -> list[Call] | None:
    """`finish {…}`, `finish: {…}` or `finish({…})`; the object may be in a fence."""
    if not cursor.take(FINISH) or (offer.is_native and not cursor.starts_line):
        return None
    cursor.run(r"[\s:(]*")
    if fence := cursor.take("```"):
        cursor.take(*_LANGUAGES)
        cursor.space()
    start = cursor.at
    if not cursor.take("{"):
        return None
    cursor.space()
    if not (cursor.sees('"', "}") or cursor.starts_line):
        return None
    cursor.at = _end_of_object(cursor, start)
    arguments = cursor.text[start : cursor.at]
    cursor.run(r"\s*" if fence else "")
    cursor.take(fence or ")")
    if offer.is_native or not cursor.starts_line:  # the text may be a sentence about a call
        cursor.space()
        if not cursor.ended:
            return None
    return [call(FINISH, arguments)]


def _end_of_object(cursor: Cursor, start: int) -> int:
    depth = 0
    for token in re.compile(rf"{STRING}|[{{}}]", re.DOTALL).finditer(cursor.text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            return token.end()
    if not cursor.final:
        raise Undecided("}")
    return len(cursor.text)

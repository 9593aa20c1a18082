"""Calls in tags: JSON in `<tool_call>` or `<tools>`, Qwen's `<function=…>` and DeepSeek's DSML.

Servers do let the last two slip through from models that call natively, so those always count.
A reader gives None for prose, and no calls for a tag that only wraps them.
"""

import re

from wakeline.events import jsontext
from wakeline.events.messages import Call
from wakeline.runtime.models.textcalls.cursor import Cursor
from wakeline.runtime.models.textcalls.offer import STRING, Offer, broken, call

_BARS = "[ |｜‖]"  # noqa: RUF001
_DSML = f"{_BARS}+DSML{_BARS}+"


def read(cursor: Cursor, offer: Offer, after_call: bool) -> list[Call] | None:
    if after_call and cursor.take("</tool_call>", "</tools>"):
        return []
    if tag := cursor.take("<tool_call>", "<tools>"):
        cursor.space()
        if not cursor.sees("<function="):
            return None if offer.is_native else _json(cursor, offer, tag[1:-1])
    if cursor.take("<function="):
        is_mention = offer.is_native and not (cursor.starts_line or after_call)
        return None if is_mention else _function(cursor, offer)
    closes = cursor.take("</", "<") == "</"
    if _takes_dsml(cursor):
        return _dsml(cursor, offer, closes, after_call)
    return None


def _json(cursor: Cursor, offer: Offer, tag: str) -> list[Call] | None:
    is_json = cursor.sees("{", "[", "```")
    if not is_json and (tag == "tools" and not cursor.ended):
        return None
    name = "" if is_json else cursor.sees(*sorted(offer.schemas, key=len, reverse=True))
    if not (is_json or name or cursor.starts_line):
        return None
    # An argument may hold the closing tag. An opening one ends a call that lacks it.
    body = cursor.run(rf'(?>{STRING}|[^"<]++|(?!</?{tag}>)<)*+', wake=f"{tag}>").strip()
    if not cursor.take(f"</{tag}>") and body and not (is_json or name):
        return None
    body = re.sub(r"\A```\w*|```\Z", "", body).strip()
    return offer.from_json(body) or [broken(body, name)]


def _function(cursor: Cursor, offer: Offer) -> list[Call] | None:
    name = cursor.run(r"""[\w."'-]*""").strip("\"'")
    if not cursor.take(">"):
        return [broken(cursor.taken, name)] if cursor.ended else None
    cursor.space()
    if cursor.sees("{"):  # as Llama writes it
        body = cursor.run(rf'(?>{STRING}|[^"<]++)*+', wake="function>").strip()
        cursor.take("</function>")
        return [call(name, body)]
    if not (cursor.sees("<") or cursor.ended or (cursor.starts_line and name in offer.schemas)):
        return None
    return [_parameters(cursor, offer, name, "", "(?:function|tool_call)")]


def _takes_dsml(cursor: Cursor) -> bool:
    return bool(cursor.run(f"{_BARS}{{0,5}}").strip() and cursor.take("DSML"))


def _dsml(cursor: Cursor, offer: Offer, closes: bool, after_call: bool) -> list[Call] | None:
    while True:  # through the tags that only wrap calls
        cursor.run(f"{_BARS}*")
        tag = cursor.run(r"[^<>\n]*")
        cursor.take(">")
        if closes and after_call:
            return []
        if (
            not (closes or cursor.starts_line or "=" in tag)
            and cursor.take(" ")
            and cursor.run(r"\w?")
        ):
            return None  # a sentence about the tag
        if closes or not tag.endswith("calls"):
            break
        cursor.space()
        if not (cursor.take("<") and _takes_dsml(cursor)):
            break
    if not closes and (named := re.fullmatch(r"""invoke\s+name=["']?([\w.-]+)["']?\s*""", tag)):
        return [_parameters(cursor, offer, named[1], _DSML, "invoke")]
    cursor.until(rf"</{_DSML}\w*calls>", wake="calls>")
    return [broken(cursor.taken)]


def _parameters(cursor: Cursor, offer: Offer, name: str, mark: str, closing: str) -> Call:
    """The rest of a call in XML. `mark` is what stands before each tag's name."""
    opener, closer = rf"<{mark}parameter\b([^<>]*)>", f"</{mark}parameter>"
    cursor.space()
    end, wake = f"</{mark}{closing}>", "invoke>" if mark else "function>"
    # Nothing is escaped, so a closing tag counts only where another tag may follow it.
    body, closed = cursor.until(end if cursor.sees("</") else rf"{closer}\s*{end}", wake)
    if not closed and re.search(end, body):
        return broken(cursor.taken, name)
    before, *parts = re.split(opener, body)
    if before.strip():
        return broken(cursor.taken, name)
    arguments = {}
    for index in range(0, len(parts), 2):
        attributes, text = parts[index : index + 2]
        key = re.match(r"""(?:\s+name)?=["']?([\w.-]+)""", attributes)
        if index + 2 < len(parts):
            text, count = re.subn(rf"{closer}\s*\Z", "", text)
            key = key if count else None
        if key is None or key[1] in arguments:
            return broken(cursor.taken, name)
        if not mark:  # Qwen puts a value on lines of its own
            text = text.removeprefix("\n").removesuffix("\n")
        is_string = 'string="true"' in attributes
        arguments[key[1]] = offer.typed(name, key[1], text, is_string)
    # Left open, the arguments are cut short too, and the model is told so.
    return call(name, jsontext.as_text(arguments)[: None if closed else -1])

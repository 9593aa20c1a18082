"""Reads imperfect JSON, and writes JSON that is valid in a strict UTF-8 log.

JavaScript writers and file names both produce lone surrogates, which UTF-8 cannot hold. They become
U+FFFD. The strict, fast path is always tried first.
"""

import json
import re
from typing import Any

import msgspec

_encoder = msgspec.json.Encoder()


def encode(value: Any) -> bytes:
    """Return valid UTF-8 JSON on one line. NaN and the infinities become null."""
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        return _encoder.encode(json.loads(well_formed(text)))


def decode(text: bytes | str, keep_surrogates: bool = True) -> Any:
    """Parse JSON. Keeping lone surrogates lets a pair that was split over two deltas be joined.

    Raises ValueError for anything that is not JSON, NaN and absurd nesting included.
    """
    try:
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError):
            source = text.decode() if isinstance(text, bytes) else text
            value = json.loads(source, parse_constant=_refuse_constant)
            if keep_surrogates:
                return value
            return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def as_text(value: Any, indent: int = -1) -> str:
    """Return a string unchanged, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return msgspec.json.format(encode(value), indent=indent).decode()


def as_object(text: bytes | str, keep_surrogates: bool = True) -> dict[str, Any] | None:
    """Parse a JSON object, such as a call's arguments. Anything else gives None."""
    try:
        value = decode(text, keep_surrogates)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def is_cut_short(text: str) -> bool:
    """Return whether the text is valid JSON that was truncated."""
    try:
        msgspec.json.decode(well_formed(text), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def without_comments(text: str) -> str:
    """Remove comments and trailing commas from JSON text."""
    string = r'("(?>[^"\\]|\\.)*+"?)'  # Strings are matched so that their content is left alone.
    for extra in (r"//[^\n]*|/\*.*?\*/|(/\*.*)", r",(?=\s*[\]}])()"):
        text = re.sub(f"(?s){string}|{extra}", r"\1\2", text)
    return text


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace the lone ones."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")

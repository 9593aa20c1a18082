"""Turns the content blocks of a result, a resource or a prompt into text and images."""

import binascii
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from wakeline.events import jsontext
from wakeline.events.errors import WakelineError

Json = dict[str, Any]
Attach = Callable[[bytes], None]

_MAX_IMAGES = 20  # of one result
_MAX_STRUCTURED = 64_000  # bytes that the log keeps as a value
_MAX_COMPARED = 200  # values of a structured result


class Structured(Struct, frozen=True):
    text: str
    structured: Any


def render(value: str | Structured) -> str:
    return value if isinstance(value, str) else value.text


def of_result(result: Json, attach: Attach | None) -> str | Structured:
    blocks, structured = result.get("content", []), result.get("structuredContent")
    text = text_of(blocks, attach)
    if structured is None:
        return text or "(no output)"
    encoded = jsontext.encode(structured)
    # Most servers give the same data in both forms, and the model needs it only once.
    if not (text and _repeats(structured, blocks)):
        text = "\n".join(filter(None, [text, encoded.decode()]))
    is_small = max(len(encoded), len(text)) <= _MAX_STRUCTURED
    return Structured(text, structured) if is_small else text


def text_of(blocks: Iterable[Json], attach: Attach | None) -> str:
    """A block that cannot be shown is named, so that the model knows of it."""
    rows, images = [], 0
    for block in blocks:
        item = block.get("resource", block)
        kind, data = item.get("mimeType", "binary"), item.get("data", item.get("blob"))
        place = f" {item['uri']}" if "uri" in item else ""
        if block.get("type") == "resource_link":
            about = ": ".join(filter(None, [block.get("name"), block.get("description")]))
            rows.append(f"[resource link{place}] {about}")
        elif "text" in item:
            rows.append(f"[resource{place}]\n{item['text']}" if item is not block else item["text"])
        elif data is not None:
            images += (is_image := kind.startswith("image/") or block.get("type") == "image")
            shown = attach if is_image and images <= _MAX_IMAGES else None
            rows.append(f"[{kind}{place}, {_binary(data, kind, shown)}")
    return "\n".join(rows)


def _binary(encoded: str, kind: str, attach: Attach | None) -> str:
    try:
        data = b64decode(encoded)
        if kind.startswith("text/") or kind.endswith(("json", "xml")):
            return f"{len(data)} bytes]\n{data.decode(errors='replace')}"
        if attach is None:
            return f"{len(data)} bytes, not shown]"
        attach(data)
    except (binascii.Error, ValueError, WakelineError) as error:
        return f"not shown: {error}]"
    return "attached]"


def _repeats(structured: Any, blocks: list[Json]) -> bool:
    said = "\n".join(_scalars(blocks))
    return all(
        value in said or jsontext.encode(value).decode()[1:-1] in said
        for value in islice(_scalars(structured), _MAX_COMPARED)
    )


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif value is not None:
        yield jsontext.as_text(value)

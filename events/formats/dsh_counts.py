"""Reads the token counts of an event that strict decoding has refused."""

from typing import Any

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events.codec import decode_event
from wakeline.events.formats import counts
from wakeline.events.vocabulary import Event

_KEYS: counts.Keys = {
    "inputTokens": counts.INPUT,
    "outputTokens": counts.OUTPUT,
    "cacheReadTokens": counts.READ,
    "cacheWriteTokens": counts.WRITE,
    "reasoningTokens": (),
}


def with_loose_counts(event: Event) -> Event:
    """Return a flawed event with whole numbers as its counts. A bad count remains its flaw."""
    row, bad = jsontext.decode(event.line), list[str]()
    holders = _holders(row.get("data"))
    for holder in holders:
        given = holder["usage"]
        found, unknown = counts.read(given, _KEYS, bad)
        usage = given if isinstance(given, dict) else {"inputTokens": 0, "outputTokens": 0}
        usage |= {key: count for key, count in zip(_KEYS, found, strict=True) if key in usage}
        holder["usage"] = usage | {"unknown": unknown} if unknown else usage
    if not holders or (mended := decode_event(jsontext.encode(row), event.offset)).flaw:
        return event
    return replace(mended, flaw=bad[0]) if bad else mended


def _holders(data: object) -> list[dict[str, Any]]:
    """Return the objects that have a usage: the payload, and the chunks of its stream."""
    stream = data.get("stream") if isinstance(data, dict) else None
    entries = stream if isinstance(stream, list) else []
    places = [data, *(entry.get("chunk") for entry in entries if isinstance(entry, dict))]
    return [place for place in places if isinstance(place, dict) and place.get("usage") is not None]

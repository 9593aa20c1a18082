"""Makes small repairs to one event. They work on its JSON, so that unknown keys are kept."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from wakeline.events import vocabulary as v
from wakeline.events.messages import new_id
from wakeline.events.position import Position

Row = dict[str, Any]

_MESSAGE_TYPES = {payload.TYPE for payload in v.SURFACE_PAYLOADS}
_SOURCE_KINDS = {"system": "system-prompt", "assistant": "model", "tool": "tool"}


def tidy(event: v.Event, time: int) -> tuple[Row, list[str]]:
    """Return the event with a valid envelope, and notes on what was changed."""
    found, notes = event.as_dict(), []
    row: Row = {"type": event.type, "seq": event.seq, "time": time, "data": found.get("data", {})}
    known = event.type in v.PAYLOADS or event.type in v.UNTYPED
    if event.type in _MESSAGE_TYPES:
        row["surfaceOp"] = found["surfaceOp"] if event.surface_op else "append"
        if event.source_seqs and event.type != v.AssistantMessage.TYPE:
            row["sourceEventSeqs"] = found["sourceEventSeqs"]
        with suppress(KeyError, TypeError, AttributeError):
            _tidy_message(event.type.partition("/")[0], row["data"])
    if event.ignorable or not known:
        row["ignorable"] = True
    if not (known or event.ignorable):
        notes.append(f"marked the unknown event {event.type} as ignorable")
    elif row != event.as_dict():
        notes.append(f"mended the form of a {event.type}")
    return row, notes


def _tidy_message(role: str, data: Row) -> None:
    for key in [key for key in ("usage", "error") if data.get(key, 0) is None]:
        del data[key]
    message = data if role == "user" else data["message"]
    message |= {"id": message.get("id") or new_id(), "role": role}
    source = message.setdefault("source", {})
    kind = source.get("kind")
    known = "unknown" if kind in (None, "", "plugin") else kind
    source["kind"] = _SOURCE_KINDS.get(role, known)
    if role == "assistant":
        data.setdefault("stream", [])
        source |= {key: source.get(key) or "unknown" for key in ("provider", "model")}
    if "error" in data and role == "tool":
        message["isError"] = True


def is_trimmed_copy(row: Row) -> bool:
    return isinstance(row.get("surfaceOp"), dict) and bool(row["type"] == v.ToolResult.TYPE)


def rename_calls(message: Row) -> Iterator[tuple[str, str]]:
    """Gives each call of a reply a name and an id of its own. Yields the old id and the new."""
    seen = set()
    for block in message["content"]:
        if block["type"] == "tool-call":
            old = block["id"]
            if not old or old in seen:
                block["id"] = f"call_{new_id()[:8]}"
            block["name"] = block["name"] or "unnamed"
            seen.add(block["id"])
            yield old, block["id"]


def renumber(
    row: Row, seqs: Mapping[int, int], call_counts: Mapping[int, int], at: Position
) -> None:
    """Update the event's references to earlier events. References to lost events are dropped."""
    data = row["data"]
    cited = sorted({seqs[old] for old in _expand(row.pop("sourceEventSeqs", ()), seqs)})
    if isinstance(op := row.get("surfaceOp"), dict):
        ends = [seqs[op[key]] for key in ("startSeq", "endSeq") if op[key] in seqs]
        if span := _span(ends if len(ends) == 2 else cited + ends, call_counts, at, row["type"]):
            row["surfaceOp"] = {"op": "replace", "startSeq": span[0], "endSeq": span[-1]}
            cited = sorted({*cited, *span})
        else:
            row["surfaceOp"] = {"op": "replace", "startSeq": -1, "endSeq": -1}
    if cited:
        row["sourceEventSeqs"] = cited
    with suppress(KeyError, TypeError):
        data["messageSeqs"] = [seqs[old] for old in data["messageSeqs"] if old in seqs]
    with suppress(KeyError, TypeError):
        data["headerSeq"] = seqs[data["headerSeq"]]
    with suppress(KeyError, TypeError, IndexError):
        survivors = [seqs[old] for old in data["shadowedSeqs"] if old in seqs]
        data["shadowedSeqs"] = span = _span(survivors, call_counts, at, row["type"])
        data["shadowedRange"] = {"start": span[0], "end": span[-1]}


def _expand(entries: Sequence[Any], known: Mapping[int, int]) -> Iterator[int]:
    for entry in entries:
        low, high = (entry, entry) if isinstance(entry, int) else entry
        candidates = range(low, high + 1) if high - low < len(known) else known
        yield from (seq for seq in candidates if seq in known and low <= seq <= high)


def _span(
    members: Sequence[int], call_counts: Mapping[int, int], at: Position, type_: str
) -> list[int]:
    """Return the range of the surface that holds these seqs.

    A summary's range never separates a call from its result.
    """
    surface, wanted = at.surface.seqs, set(members)
    places = [place for place, seq in enumerate(surface) if seq in wanted]
    if not places:
        return []
    first, end = places[0], places[-1] + 1
    if type_ in (v.UserMessage.TYPE, v.CompactionSummary.TYPE):
        # Widen the range to positions where no call is open. There is one between any two steps.
        open_calls, edges = 0, [0]
        for place, seq in enumerate(surface, 1):
            count = call_counts.get(seq)
            if count is not None:
                open_calls = count if count >= 0 else open_calls - 1
            if open_calls <= 0:
                edges.append(place)
        first = max(edge for edge in edges if edge <= first)
        end = min((edge for edge in edges if edge >= end), default=end)
    return list(surface[first:end])


def fallbacks(row: Row) -> Iterator[Row]:
    """Yield reduced forms of an event that broke a rule, the closest to the original first."""
    data = row["data"]
    if not isinstance(data, dict):
        return
    if row["type"] == v.UserMessage.TYPE and row["surfaceOp"] != "append":
        summary = row | {"data": data | {"source": {"kind": "summary"}}}  # its compaction is lost
        yield summary
        yield summary | {"surfaceOp": "append"}
    elif row["type"] == v.CompactionEnd.TYPE:
        yield row | {"data": data | {"error": "its summary is lost"}}
    elif row["type"] == v.Title.TYPE:
        yield row | {"data": data | {"messageSeqs": [], "source": {"kind": "user"}}}

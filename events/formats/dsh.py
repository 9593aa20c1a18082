"""Reads dsh's formats v0 to v4. Older ones are upgraded line by line, and keep their seqs.

Only where an early log lacks an event do the later seqs move up, to make room for it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from wakeline.events import jsontext
from wakeline.events.codec import decode_event
from wakeline.events.formats.dsh_early import EarlyShapes, MissingEvents
from wakeline.events.vocabulary import CHUNK, FORMAT_VERSION, Event, Header

Row = dict[str, Any]

_PACKED = {
    "text-chunks": ("texts", "text-delta", "text"),
    "reasoning-chunks": ("texts", "reasoning-delta", "text"),
    "tool-call-chunks": ("args", "tool-call-delta", "argumentsDelta"),
}
# The other built-in plugins gave their own name to their kind of source.
_SOURCE_KINDS = {
    "compact": "compact-checkpoint",
    "@deepseek-ai/dsh-system-prompt": "runtime-context",
}
_HEADER_KEYS = {"type", *Header.__struct_encode_fields__}


class Unsupported(Exception):
    pass


def read_header(row: Row) -> tuple[Header, str | None]:
    """Return as much of the header as can be used, and a description of any flaw in it."""
    version = row.get("version")
    if type(version) is not int or not 0 <= version <= FORMAT_VERSION:
        supported = f"this wakeline reads v0 to v{FORMAT_VERSION}"
        raise Unsupported(f"format v{version!r:.20} is not supported; {supported}")
    row = jsontext.decode(jsontext.encode(row))
    if version < 2:
        row["isSeeded"] = bool(row.pop("seedLength", 0))
        row.setdefault("delegationDepth", 0)
    try:
        header = msgspec.convert(row, Header)
    except msgspec.ValidationError as error:
        return _salvage_header(row, version), str(error)
    if nulls := [key for key, value in row.items() if value is None]:
        return header, f"`{nulls[0]}` is null"
    if header.cwd is not None and not is_absolute(header.cwd):
        return header, "`cwd` is not absolute"
    return header, None


def is_absolute(path: str) -> bool:
    """Return whether a path is absolute on POSIX or on Windows, where dsh also runs."""
    return bool(re.match(r"[/\\]|[A-Za-z]:", path))


def blank_header(version: int, id_: str = "") -> Row:
    return {"version": version, "id": id_, "createdAt": 0, "isSeeded": False, "delegationDepth": 0}


def _salvage_header(row: Row, version: int) -> Header:
    kept = blank_header(version)
    for key in _HEADER_KEYS & row.keys():
        with suppress(msgspec.ValidationError):
            msgspec.convert(kept | {key: row[key]}, Header)
            kept[key] = row[key]
    return msgspec.convert(kept, Header)


class Upgrader:
    """Upgrades the lines of one log from a format before v4."""

    def __init__(self, header_row: Row) -> None:
        seed = header_row.get("seedLength")
        self._seed_end = seed - 1 if type(seed) is int and seed > 0 else None
        self._usage: Row | None = None  # of the stream that is open
        is_early = header_row.get("version") in (0, 1)
        self._early = EarlyShapes(jsontext.as_text(header_row.get("id"))) if is_early else None
        self._missing = MissingEvents(seed) if is_early else None

    def events(self, line: bytes, offset: int) -> list[Event]:
        """Return the v4 events for a line. Raises ValueError if the line is not an event."""
        row = jsontext.decode(line)
        try:
            rows = list(_unpack(row)) if row["type"] in _PACKED else [self._upgrade(row)]
            if self._missing:
                rows = [filled for one in rows for filled in self._missing.supply(one)]
            lines = [jsontext.encode(upgraded) for upgraded in rows]
        except (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError):
            lines = [line]  # The line does not fit its version, and the decoder will report how.
        return [decode_event(upgraded, offset) for upgraded in lines]

    def _upgrade(self, row: Row) -> Row:
        kind, data = row["type"], row["data"]
        if kind == CHUNK:
            return self._chunk(row)
        if self._early:
            self._early.upgrade(row)
            kind, data = row["type"], row["data"]
        if isinstance(op := row.get("surfaceOp"), dict) and "start" in op:
            row["surfaceOp"] = {"op": op["op"], "startSeq": op["start"], "endSeq": op["end"]}
        if kind == "assistant/message":
            data.setdefault("stream", [])
            row.pop("sourceEventSeqs", None)  # These cite the message's chunks.
        elif kind == "tool/result" and data["message"]["role"] == "user":
            (wrapper,) = data["message"]["content"]
            del wrapper["type"]
            data["message"] |= wrapper | {"role": "tool"}
        elif kind == "system/message":
            data["message"]["source"] = {"kind": "system-prompt"}
        elif kind == "user/message":
            _upgrade_source(data["source"])
        elif kind == "agent/inbox/spliced":
            for message in data["inserted"]:
                _upgrade_source(message["source"])
        elif (
            kind == "session/end-seed"
            and self._seed_end is not None
            and self._seed_end <= row["seq"] <= self._seed_end + 1
        ):
            data["inherited"], self._seed_end = True, None
        row["type"] = kind.replace("tool/code-dispatch", "tool/ptc-dispatch")
        return row

    def _chunk(self, row: Row) -> Row:
        """Upgrade a chunk.

        A failed request left only chunks, so its last one becomes the attempt.
        """
        data, chunk = row["data"], row["data"]["chunk"]
        entry = {"type": "chunk", "time": row["time"], "chunk": chunk}
        if chunk["type"] == "usage":
            self._usage = entry
        elif chunk["type"] == "finish":
            usage, self._usage = self._usage, None
            if chunk["reason"]["kind"] == "error":
                stream = [usage, entry] if usage else [entry]
                place = {"turn": data["turn"], "step": data["step"]}
                return row | {"type": "assistant/attempt", "data": place | {"stream": stream}}
        return row | {"ignorable": True}


def _upgrade_source(source: Row) -> None:
    if source["kind"] == "plugin":
        name = source.pop("plugin")
        third_party = "/" in name and not name.startswith("@deepseek-ai/")
        source["kind"] = _SOURCE_KINDS.get(name, f"plugin:{name}" if third_party else name)


def _unpack(row: Row) -> Iterator[Row]:
    items, kind, field = _PACKED[row["type"]]
    data, time = row["data"], row["time0"]
    shared = {key: data[key] for key in ("index", "id", "name") if key in data}
    for number, (text, gap) in enumerate(zip(data[items], [0, *data["dt"]], strict=True)):
        time += gap
        chunk = {"type": kind, **shared, field: text}
        payload = {"turn": data["turn"], "step": data["step"], "chunk": chunk}
        seq = row["seq0"] + number
        yield {"type": CHUNK, "seq": seq, "time": time, "data": payload, "ignorable": True}

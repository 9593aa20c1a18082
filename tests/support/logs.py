"""Builds logs line by line, without the writer, so that they can be wrong."""

import json

import zstandard

from wakeline.events import frames
from wakeline.events.codec import decode_event
from wakeline.events.store import project_key

HEADER = {
    "type": "session",
    "version": 4,
    "id": "s1",
    "createdAt": 1,
    "cwd": "/app",
    "isSeeded": False,
    "delegationDepth": 0,
}
HERE = {"turn": 1, "step": 1}


def frame(*rows):
    lines = [row if isinstance(row, bytes) else json.dumps(row).encode() for row in rows]
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    return compressor.compress(b"".join(line + b"\n" for line in lines))


def row(type, data=None, **keys):
    return {"type": type, "time": 1, "data": {} if data is None else data, **keys}


def message(role, text, source, **keys):
    content = [{"type": "text", "text": text}] if text else []
    return {"id": f"m-{role}-{text}", "role": role, "content": content, "source": source, **keys}


def system(text="Be good.", **keys):
    data = HERE | {"message": message("system", text, {"kind": "system-prompt"})}
    return row("system/message", data, **{"surfaceOp": "append"} | keys)


def user(text="Hi", source=None, **keys):
    data = message("user", text, source or {"kind": "user"})
    return row("user/message", data, **{"surfaceOp": "append"} | keys)


def assistant(text="Hello", calls=(), at=HERE, **data):
    said = message("assistant", text, {"kind": "model", "provider": "acme", "model": "m1"})
    said["content"] += [
        {"type": "tool-call", "id": id, "name": "peek", "arguments": "{}"} for id in calls
    ]
    return row("assistant/message", at | {"stream": [], "message": said} | data, surfaceOp="append")


def tool_call(id, **data):
    return row("tool/call", HERE | {"callId": id, "name": "peek", "arguments": "{}"} | data)


def result(id, text="ok", is_error=False, **data):
    said = message("tool", text, {"kind": "tool", "callId": id}, toolCallId=id, isError=is_error)
    return row("tool/result", HERE | {"message": said} | data, surfaceOp="append")


def replacing(start, end, sources):
    op = {"op": "replace", "startSeq": start, "endSeq": end}
    return {"surfaceOp": op, "sourceEventSeqs": sources}


def opening():
    """Seqs 0 to 3."""
    return [row("turn/start", {"turn": 1}), row("step/start", HERE), system(), user()]


def closing(kind="completed"):
    return [row("step/end", HERE), row("turn/end", {"turn": 1, "reason": {"kind": kind}})]


def numbered(rows):
    return [{"seq": seq} | entry for seq, entry in enumerate(rows)]


def events(rows):
    return [
        decode_event(json.dumps(entry, separators=(",", ":")).encode()) for entry in numbered(rows)
    ]


def folded(fold, rows):
    for event in events(rows):
        fold.apply(event)
    return fold


def save(folder, *parts, name="session.v4.jsonl.zstd"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(b"".join(parts))
    return folder / name


def stored(harness, rows, id="s1", tail=b"", **header):
    """In the harness's store, with a frame for each event."""
    header = HEADER | {"id": id, "cwd": str(harness.workspace)} | header
    folder = harness.home / "sessions" / project_key(header["cwd"]) / id
    name = f"session.v{header['version']}.jsonl.zstd".replace(".v0", "")
    return save(folder, frame(header), *map(frame, numbered(rows)), tail, name=name)


def frames_of(path):
    whole = path.read_bytes()
    with path.open("rb") as file:
        return [whole[part.offset : part.end] for part in frames.walk(file)]


def text_of(path):
    with path.open("rb") as file:
        return b"".join(part.data for part in frames.walk(file))

"""Brings the earliest shapes of dsh's v0 to the last ones, which `dsh.py` then upgrades.

The ids that these events lack are made as dsh makes them, so both give a log the same ones.
"""

from bisect import bisect_right
from typing import Any

Row = dict[str, Any]


class EarlyShapes:
    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._result_ids: dict[int, str] = {}  # by seq, since a trimmed copy keeps its id
        self._retry_ids: dict[str, str] = {}  # by the request that is tried again
        self._compaction_id: str | None = None  # of the one that is open

    def upgrade(self, row: Row) -> None:
        """Change a row in place. One in a later shape stays as it is."""
        data = row["data"]
        if row["type"].startswith("compact/"):
            row["type"] = row["type"].replace("compact/", "compaction/")
        match row["type"]:
            case "turn/start":
                data.pop("trigger", None)
            case "turn/end":
                data["reason"] = _end_reason(data["reason"])
            case "request/header":
                data["header"].pop("messagePrefix", None)
            case "steering/message":
                data.pop("turn", None)
                row |= {"type": "user/message", "data": data.get("message", data)}
                row.setdefault("surfaceOp", "append")
                self._prompt(row)
            case "user/message":
                self._prompt(row)
            case "assistant/message" if "message" not in data:
                source = data.pop("provenance") | {"kind": "model"}
                message = {"id": self._id("message", row), "role": "assistant", "source": source}
                data["message"] = message | {"content": data.pop("content")}
            case "tool/result":
                self._result(row)
            case "llm/retry":
                request = repr([data.get(key) for key in ("turn", "step", "provider", "policyKey")])
                first = self._retry_ids.get(request) or self._id("retry", row)
                self._retry_ids[request] = data.setdefault("retryId", first)
            case "compaction/start":
                self._compaction_id = data.setdefault("compactionId", self._id("compaction", row))
            case "compaction/summary" | "compaction/end" if self._compaction_id:
                data.setdefault("compactionId", self._compaction_id)
        if row["type"] in ("compaction/end", "session/end-seed"):
            self._compaction_id = None

    def _prompt(self, row: Row) -> None:
        data = row["data"]
        if not data.keys() & {"id", "role"}:
            data |= {"id": self._id("message", row), "role": "user"}
        if self._compaction_id and data["source"].get("plugin") == "compact":
            data["source"].setdefault("compactionId", self._compaction_id)

    def _result(self, row: Row) -> None:
        data, op = row["data"], row.get("surfaceOp")
        if "message" not in data:
            id_ = self._result_ids.get(op["start"]) if isinstance(op, dict) else None
            call_id = data.pop("callId")
            block = {"type": "tool-result", "toolCallId": call_id, "content": data.pop("content")}
            data["message"] = {
                "id": id_ or self._id("message", row),
                "role": "user",
                "content": [block | {"isError": data.pop("isError", False)}],
                "source": {"kind": "tool", "callId": call_id},
            }
        self._result_ids[row["seq"]] = data["message"]["id"]

    def _id(self, kind: str, row: Row) -> str:
        return f"legacy-{kind}:{self._session_id}:{row['seq']}"


class MissingEvents:
    """Supplies the events that early versions did not write, as dsh does when it upgrades."""

    def __init__(self, seed_length: object) -> None:
        self._seed = seed_length if type(seed_length) is int and seed_length > 0 else None
        self._places: list[int] = []  # For each supplied event, this has the old seq after it.
        self._turn: int | None = None  # that is open
        self._previous = ""
        self._attempt: Row | None = None  # a request that has usage, and so far no reply

    def supply(self, row: Row) -> list[Row]:
        """Return an upgraded row with its new seq, after any events that belong before it."""
        seq, rows = row["seq"], []
        for kind, data in self._missing_before(row):
            rows.append({"type": kind, "seq": self._moved(seq), "time": row["time"], "data": data})
            self._places.append(seq)
        if self._places:
            self._move(row, "seq", "sourceEventSeqs")
            self._move(row.get("surfaceOp"), "startSeq", "endSeq")
            self._move(row["data"], "shadowedSeqs", "messageSeqs")
            self._move(row["data"].get("shadowedRange"), "start", "end")
        return [*rows, row]

    def _missing_before(self, row: Row) -> list[tuple[str, Row]]:
        kind, data = row["type"], row["data"]
        missing: list[tuple[str, Row]] = []
        if kind == "assistant/chunk" and data["chunk"]["type"] == "usage":
            stream = [{"type": "chunk", "time": row["time"], "chunk": data["chunk"]}]
            self._attempt = {"turn": data["turn"], "step": data["step"], "stream": stream}
        elif kind in ("assistant/message", "assistant/attempt"):
            self._attempt = None
        elif kind in ("step/end", "llm/retry") and self._attempt:
            missing.append(("assistant/attempt", self._attempt))
            self._attempt = None
        elif kind == "turn/start":
            # A resumed session took its next prompt without ending the turn that was cut short.
            if self._turn is not None and self._previous == "agent/inbox/spliced":
                missing.append(
                    ("turn/end", {"turn": self._turn, "reason": {"kind": "interrupted"}})
                )
            self._turn = data["turn"]
        elif kind == "turn/end":
            self._turn = None
        if kind == "session/end-seed" and data.get("inherited"):
            self._seed = None
        elif self._seed is not None and row["seq"] >= self._seed:
            missing.append(("session/end-seed", {"inherited": True}))
            self._seed = None
        self._previous = kind
        return missing

    def _move(self, holder: object, *keys: str) -> None:
        if isinstance(holder, dict):
            holder |= {key: self._moved(holder[key]) for key in keys if key in holder}

    def _moved(self, seqs: Any) -> Any:
        if isinstance(seqs, list):
            return list(map(self._moved, seqs))
        return seqs + bisect_right(self._places, seqs)


def _end_reason(reason: Row) -> Row:
    match reason["kind"]:
        case "disposed":
            return {"kind": "aborted", "reason": {"kind": "disposed"}}
        case "aborted" if not isinstance(reason.get("reason"), dict):
            return {"kind": "aborted", "reason": {"kind": "legacy"}}
        case "error" if "error" not in reason:
            failure = reason.get("failure") or {"message": reason["message"]}
            return {"kind": "error", "error": {"code": reason.get("code", "UNKNOWN")} | failure}
    return reason

"""Converts opencode's sessions, from its database or from the output of `opencode export`.

Both have the session's `info`, and then a message for each prompt and each step, with its parts.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.disk import open_regular
from wakeline.events.formats import converter, counts, revised
from wakeline.events.formats.converter import Row, content_of, milliseconds, string, text_of
from wakeline.events.formats.editing import EditingConverter, retold
from wakeline.events.formats.revised import RevisedTranscript, Stored
from wakeline.events.formats.transcript import Database, Format, Revision, Transcript, first_time
from wakeline.events.frames import SIZE_LIMIT, Damage
from wakeline.events.messages import Block, Call, Reasoning, Source, Text

if TYPE_CHECKING:
    from sqlite3 import Connection

# With stderr redirected too, a line of progress comes first.
START = re.compile(r'(?:Exporting session.*(?:\n\s*+)?)?(\{)\s*"info"\s*:\s*\{')
_MESSAGES = re.compile(r'\s*,\s*"messages"\s*:\s*\[')
_CONTEXT_PARTS = ("patch", "snapshot", "file", "agent", "subtask", "retry", "compaction")
_UNTITLED = re.compile(r"(New|Child) session - \d{4}-\S+Z")
_ROW_BYTES = 1000  # a guess, since measuring the parts would read them all


def header_of(info: Row, first: object) -> v.Header:
    """Build the header. `first` is the first message's time, which in a fork is the earlier."""
    began = _time(info, "created") or milliseconds(first)
    made = converter.header(string(info["id"]), began, info.get("directory"), info.get("parentID"))
    return replace(made, is_seeded=0 < milliseconds(first) < began)


class Opencode(EditingConverter):
    FORMAT = "opencode"

    def __init__(self, header: v.Header) -> None:
        super().__init__(header)
        self._asked = v.Route("unknown", "unknown")  # It serves for a reply that names no model.
        self._tail: object = None  # the first message that a coming summary leaves in place

    def convert(self, row: Row) -> None:
        """Convert the session's `info`, a message, or the point to which the user has gone back."""
        if "info" not in row and "id" not in row:
            return self._revert(row["revert"])
        if "info" not in row:
            title = string(row.get("title") or "")
            if title and not _UNTITLED.fullmatch(title):
                self.add(v.Title(title, (), v.Cause("user")))
            return None
        info, parts = row["info"], row.get("parts") or []
        created = _time(info, "created")
        if created >= self.header.created_at:  # a fork's copies have new ids, but the old times
            self.end_inheritance()
        self.time = created or self.time
        return {"user": self._user, "assistant": self._assistant}[info["role"]](info, parts)

    def _user(self, info: Row, parts: list[Row]) -> None:
        with suppress(*converter.MALFORMED):
            self._asked = self._route_of(info["model"])
        texts = [p for p in parts if p.get("type") == "text" and not p.get("ignored")]
        typed = [part for part in texts if not part.get("synthetic")]
        asks = [part for part in parts if part.get("type") == "compaction"]
        self._tail = asks[0].get("tail_start_id") if asks else None
        if not asks:
            if typed or not (texts and self.in_turn):
                self.start_turn()
            self.begin(self._id(info.get("id")), f"User: {text_of(content_of(texts))}")
            if typed or not texts:
                self.add_message(info.get("id"), content_of(typed), Source("user"))
        for part in parts:
            if part not in texts:
                self._keep_part(part)
            elif part not in typed:
                self.add_message(part.get("id"), content_of([part]), Source("context"))

    def _assistant(self, info: Row, parts: list[Row]) -> None:
        id_, route, error = self._id(info.get("id")), self._route_of(info), info.get("error")
        usage = counts.of_opencode(info, self.bad_counts) if info.get("tokens") else None
        blocks = [block for part in parts if (block := self._block(part))]
        if (info.get("summary") is True and not error) or (error and not parts):
            if usage and (usage.prompt_tokens or usage.output_tokens or usage.unknown):
                self.count_request(id_, route, usage)
            if not error:
                return self._compact(id_, text_of(tuple(blocks)))
        else:
            self.begin(id_, retold(blocks), is_reply=True)
            reply = self.reply_for(id_, id_, route)
            # Without a `finish`, a message that is complete and calls no tool is an answer.
            is_sparse = not info.get("finish") and (_time(info, "completed") or "time" not in info)
            reply.blocks, reply.usage, reply.ends_turn = blocks, usage, None if is_sparse else False
            self.flush_reply()
        for part in parts:
            if part.get("type") == "tool" and part.get("callID") in self.open_calls:
                self._result(part["callID"], part.get("state") or {})
        self.time = _time(info, "completed") or self.time
        return self._end(info.get("finish"), error)

    def _end(self, finish: object, error: Row | None) -> None:
        if error and error.get("name") == "MessageAbortedError":
            self.end_turn(converter.ABORTED)
        elif error:
            details = error.get("data") or {}
            self.fail(details.get("message") or error.get("name"), details.get("statusCode"))
        elif finish in ("stop", "length"):
            self.end_turn(v.EndReason("completed" if finish == "stop" else "max-tokens"))

    def _route_of(self, named: Row) -> v.Route:
        provider = named.get("providerID") or self._asked.provider
        return v.Route(string(provider), string(named.get("modelID") or self._asked.model))

    def _block(self, part: Row) -> Block | None:
        with suppress(*converter.MALFORMED):  # A malformed part costs only itself.
            match part["type"]:
                case "text":
                    return Text(string(part["text"]))
                case "reasoning":
                    return Reasoning(string(part["text"]))
                case "tool":
                    arguments = jsontext.as_text((part.get("state") or {}).get("input") or {})
                    return Call(string(part["callID"]), string(part["tool"]), arguments)
                case "step-start" | "step-finish":  # the message has the same counts
                    return None
        self._keep_part(part)
        return None

    def _keep_part(self, part: Row) -> None:
        if part.get("type") == "file":  # Its `url` may hold the bytes of an image.
            part = {key: value for key, value in part.items() if key != "url"}
        is_known = part.get("type") in _CONTEXT_PARTS or part.get("ignored")
        self.keep(part, v.CONTEXT if is_known else None)

    def _result(self, call_id: str, state: Row) -> None:
        if state.get("status") in ("completed", "error"):
            self.time = _time(state, "end") or self.time
            failed = state["status"] == "error"
            content = content_of(state.get("error" if failed else "output"))
            self.result(call_id, content, failed, None if failed else _patched(state))

    def _compact(self, id_: str, summary: str) -> None:
        entries = self.entries
        kept = entries[entries.index(self._tail) :] if self._tail in entries else []
        if summary:
            self.define(id_, summary, is_summary=True)
            self.keep_only([id_, *kept])

    def _revert(self, point: Row) -> None:
        """opencode deletes the undone messages only at the next prompt."""
        if (first := point["messageID"]) in (entries := self.entries):
            self.keep_only(entries[: entries.index(first)], ends_turn=True)


def _time(holder: Row, moment: str) -> int:
    times = holder.get("time")
    return milliseconds(times.get(moment)) if isinstance(times, dict) else 0


def _patched(state: Row) -> Row | None:
    """Return the diffs of `apply_patch`, whose arguments do not name its files."""
    with suppress(*converter.MALFORMED):
        changes = {}
        for file in state["metadata"]["files"]:
            changes[string(file["filePath"])] = ""
            diff = file.get("patch") or file.get("diff") or ""
            changes[string(file.get("movePath") or file["filePath"])] = string(diff)
        return {"changes": changes}
    return None


def _ending(info: Row) -> Iterator[Stored]:
    if point := info.get("revert"):
        yield Stored(jsontext.as_text(point), {"revert": point})


class Export(RevisedTranscript):
    """A session that was saved as one JSON document."""

    def __init__(self, path: Path, text: str, start: int) -> None:
        self._text = text
        self._info, self._at = json.JSONDecoder().raw_decode(text, text.index("{", start + 1))
        first = next(self._messages(), None)
        info = first.get("info") if isinstance(first, dict) else None
        began = _time(info, "created") if isinstance(info, dict) else 0
        header = header_of(self._info, began)
        header = replace(header, created_at=header.created_at or first_time(path, ()))
        super().__init__(path, Opencode(header))

    def read(self, file: BinaryIO, live: bool) -> Iterator[v.Event | Damage]:
        return super().read(file, live=False)

    def rows(self, file: BinaryIO) -> Iterator[Stored | Damage]:
        yield Stored("info", self._info)
        for place, item in enumerate(self._messages()):
            yield item if isinstance(item, Damage) else Stored(place, item)
        yield from _ending(self._info)
        self.cursor = file.seek(0, 2)

    def _messages(self) -> Iterator[Row | Damage]:
        if found := _MESSAGES.match(self._text, self._at):
            return revised.items_of(self._text, found.end())
        return iter([revised.cut_at(self._text, self._at)])


class InDatabase(RevisedTranscript):
    """A session in opencode's database, whose rows are updated while a reply streams."""

    _message = ""  # the id of the one that is being converted

    def rows(self, file: BinaryIO) -> Iterator[Stored | Damage]:
        from wakeline.events import sqlite

        info, messages, parts = sqlite.query(self._path.parent, self._load)
        yield Stored(("title", info.get("title")), info | {"id": self._path.name})
        for place, (id_, created, data) in enumerate(messages, 1):
            self._message = id_
            rows = {key: _object(text) for key, text in [(id_, data), *parts.pop(id_, ())]}
            for key in (key for key, row in rows.items() if row is None):
                yield Damage("bad-line", f"{key}: its data is not a JSON object", 0)
            message, *own = ((row or {}) | {"id": key} for key, row in rows.items())
            if rows[id_] is not None:
                is_final = place < len(messages) or bool(_time(message, "completed"))
                if not _time(message, "created"):
                    message["time"] = {"created": created, "completed": created}
                own = [part for part in own if rows[part["id"]] is not None]
                yield Stored(id_, {"info": message, "parts": own}, is_final=is_final)
        yield from _ending(info)
        self.cursor += 1  # There are no bytes to count, but a follower looks for progress.

    def _load(self, connection: "Connection") -> tuple[Row, list[Any], dict[str, list[Any]]]:
        id_, parts = self._path.name, dict[str, list[Any]]()
        query = "SELECT message_id, id, data FROM part WHERE session_id = ? ORDER BY id"
        for message, *part in connection.execute(query, (id_,)):
            parts.setdefault(message, []).append(part)
        query = "SELECT id, time_created, data FROM message WHERE session_id = ? ORDER BY 2, 1"
        return _info(connection, id_) or {}, connection.execute(query, (id_,)).fetchall(), parts

    def _damage(self, code: str, message: str, offset: int) -> Damage:
        return Damage(code, f"{self._message}: {message}", offset)


def _object(data: object) -> Row | None:
    return jsontext.as_object(data) if isinstance(data, str | bytes) else None


def _sessions(connection: "Connection", only: str | None) -> list[Row]:
    """Return rows of `session` with all their columns, since those vary by version."""
    where, given = ("WHERE id = ?", [only]) if only else ("", [])
    found = connection.execute(f"SELECT * FROM session {where}", given)
    return [dict(zip((c[0] for c in found.description), row, strict=True)) for row in found]


def _info(connection: "Connection", id_: str) -> Row | None:
    for row in _sessions(connection, id_):
        return {
            "id": id_,
            "parentID": row.get("parent_id"),
            "directory": row.get("directory"),
            "title": title if isinstance(title := row.get("title"), str) else None,
            "time": {"created": milliseconds(row.get("time_created"))},
            "revert": _object(row.get("revert")),
        }
    return None


def _open(connection: "Connection", path: Path) -> Transcript | None:
    if (info := _info(connection, path.name)) is None:
        return None
    query = "SELECT min(time_created) FROM message WHERE session_id = ?"
    (first,) = connection.execute(query, (path.name,)).fetchone()
    # A fork's copies keep their times only inside their data.
    query = "SELECT data FROM message WHERE session_id = ? AND time_created = ? ORDER BY id LIMIT 1"
    for (data,) in connection.execute(query, (path.name, first)):
        first = _time(_object(data) or {}, "created") or first
    return InDatabase(path, Opencode(header_of(info, first)))


def _revisions(connection: "Connection", only: str | None) -> dict[str, Revision]:
    where, given = ("WHERE session_id = ?", [only]) if only else ("", [])
    tallies: dict[str, list[Any]] = {}
    for table, more in (("message", "total(length(data))"), ("part", "max(id)")):
        columns = {column[1] for column in connection.execute(f"PRAGMA table_info({table})")}
        changed = "time_updated" if "time_updated" in columns else "length(data)"
        figures = f"count(*), max({changed}), total({changed} % 1000000007), {more}"
        query = f"SELECT session_id, {figures} FROM {table} {where} GROUP BY session_id"
        for id_, *tally in connection.execute(query, given):
            tallies.setdefault(id_, []).append(tally)
    found = {}
    for row in _sessions(connection, only):
        own = tallies.get(row.get("id", ""), [])
        times = [row.get("time_created"), row.get("time_updated"), *(tally[1] for tally in own)]
        size = _ROW_BYTES * sum(tally[0] for tally in own)
        found[row.get("id", "")] = Revision(max(map(milliseconds, times)), size, (row, own))
    return found


def _children(connection: "Connection", id_: str) -> list[str]:
    query = "SELECT id FROM session WHERE parent_id = ? ORDER BY time_created, id"
    return [child for (child,) in connection.execute(query, (id_,))]


def databases(env: Mapping[str, str] = os.environ) -> list[Path]:
    """Return the databases. Each release channel but the usual one has its name in its file's."""
    folder = Path(env.get("XDG_DATA_HOME") or "~/.local/share", "opencode").expanduser()
    if chosen := env.get("OPENCODE_DB"):
        return [folder / Path(chosen).expanduser()]
    return [folder / "opencode.db", *sorted(folder.glob("opencode-*.db"))]


def recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    if start := START.match(revised.decoded(file.read(4096))):
        file.seek(0)
        with suppress(*converter.MALFORMED, RecursionError):
            return Export(path, revised.decoded(file.read(SIZE_LIMIT)), start.start(1))
    return None


def _is_export(path: Path) -> bool:
    try:
        with open_regular(path) as file:
            return bool(START.match(revised.decoded(file.read(4096))))
    except OSError:
        return False


_DATABASE = Database(frozenset({"session", "message", "part"}), _revisions, _open, _children)
FORMAT = Format(Opencode.FORMAT, "opencode", databases, recognise, _is_export, database=_DATABASE)

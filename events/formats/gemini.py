"""Converts Gemini CLI's chats, which are JSON lines or, in older versions, one JSON document.

A message is written again whenever it changes, and other rows take messages out of the chat.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from wakeline.events import jsontext, lines
from wakeline.events import vocabulary as v
from wakeline.events.disk import open_regular
from wakeline.events.formats import converter, counts, revised
from wakeline.events.formats.converter import Row, content_of, milliseconds, string, text_of
from wakeline.events.formats.editing import EditingConverter, retold
from wakeline.events.formats.revised import RevisedTranscript, Stored
from wakeline.events.formats.transcript import Format, Transcript, first_time, home, rows_of
from wakeline.events.frames import SIZE_LIMIT, Damage
from wakeline.events.messages import Block, Call, Reasoning, Source, Text, Usage

_DOCUMENT = re.compile(
    r'(?s)\{(?=.*"sessionId"\s*:)(?=.*"(?:projectHash|startTime|lastUpdated)"\s*:)'
)
_MESSAGES = re.compile(r'"messages"\s*:\s*\[')
_NOT_TYPED = ("<session_context>", "<hook_context>", "System: Please continue.")
_SPEAKERS = ("user", "gemini")
_ENDED = ("success", "error", "cancelled")
_COUNTS: counts.Keys = {
    "input": counts.INPUT,
    "output": counts.OUTPUT,
    "cached": counts.INPUT + counts.READ,
    "thoughts": counts.OUTPUT,
    "tool": counts.INPUT,
}


class Gemini(EditingConverter):
    FORMAT = "gemini-cli"

    def __init__(self, header: v.Header) -> None:
        super().__init__(header)
        self._model = "unknown"
        self._calls: dict[str, set[str]] = {}  # by reply
        self._title: str | None = None

    def convert(self, row: Row) -> None:
        """Convert a row as `Chat` gives it: a message, the metadata, or the ids that stay."""
        self.time = milliseconds(row.get("timestamp")) or self.time
        match row:
            case {"$kept": list(ids)}:
                self.keep_only(ids, ends_turn="$rewindTo" in row)
            case {"$set": dict(metadata)}:
                self._set_title(metadata.get("summary"))
            case {"type": "user"}:
                self._user(self._id(row.get("id")), _parts(row.get("content")))
            case {"type": "gemini"}:
                self._reply(self._id(row.get("id")), row)
            case {"type": "error"} if self.in_turn and not self._has_answered:
                self.fail_unless_retried(text_of(_content(_parts(row.get("content")))))
            case {"type": "info", "content": "Request cancelled."}:
                self.end_turn(converter.ABORTED)
            case {"type": "info" | "warning" | "error"}:
                self.keep(row, v.CONTEXT)
            case _:
                if row.get("tokens"):
                    self.bad_counts.append("the row's type is unknown, so its counts were left out")
                self.keep(row)

    def _set_title(self, summary: object) -> None:
        """A subagent's summary is its result, and no title."""
        is_new = isinstance(summary, str) and summary not in ("", self._title)
        if is_new and not self.header.parent_session:
            self._title = string(summary)
            self.add(v.Title(self._title, (), v.Cause("user")))

    def _user(self, id_: str, parts: list[Row]) -> None:
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        for response in responses:
            if response.get("id") in self.open_calls:
                self._result({"id": response["id"], "result": parts})
        if responses or not (content := _content(parts)):
            return
        text = text_of(content)
        is_summary = text.lstrip().startswith(("<state_snapshot>", "<scratchpad>"))
        is_typed = not (is_summary or text.startswith(_NOT_TYPED))
        if is_typed:
            self.start_turn()
        self.begin(id_, f"User: {text}" if is_typed else text)
        if is_summary:
            self.define(id_, text, is_summary=True)
        self.add_message(id_, content, Source("user" if is_typed else "context"))

    def _reply(self, id_: str, row: Row) -> None:
        parts, known = _parts(row.get("content")), self._calls.get(id_)
        calls = [call for call in _calls(id_, row, parts) if call["id"] not in (known or ())]
        blocks: list[Block] = (
            [] if known is not None else [*_thoughts(row, parts), *_content(parts)]
        )
        blocks += [
            Call(
                call["id"],
                string(call.get("name") or "unknown"),
                jsontext.as_text(call.get("args") or {}),
            )
            for call in calls
        ]
        is_asked = row.get("model") or row.get("tokens") or not isinstance(row.get("content"), list)
        if not (is_asked or calls):  # Gemini CLI wrote it itself, to answer a summary.
            self.begin(id_, retold(blocks))
            return self.add_message(id_, (Text(retold(blocks)),), Source("context"))
        self._model = string(row.get("model") or self._model)
        tokens = row.get("tokens") if known is None else {}
        usage = self._usage(id_, row, tokens) if tokens is not None else None
        self._calls[id_] = {*(known or ()), *(call["id"] for call in calls)}
        if known is None:
            self.begin(id_, retold(blocks), is_reply=True)
        # Otherwise a live reader has taken it for an answer, and its calls came afterwards.
        reply = self.reply_for(
            id_, None if known is not None else id_, v.Route("google", self._model)
        )
        reply.blocks, reply.usage = blocks, usage
        self.flush_reply()
        for call in calls:
            if _has_ended(call):
                self._result(call)
        return None

    def _result(self, call: Row) -> None:
        parts = _parts(call.get("result"))
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        own = [one for one in responses if one.get("id") == call["id"]] or responses
        response = (own[0].get("response") if own else None) or {}
        said = response.get("error") or response.get("output", response or None)
        status = call.get("status")
        failed = status != "success" if status in _ENDED else bool(response.get("error"))
        self.time = milliseconds(call.get("timestamp")) or self.time
        if isinstance(child := call.get("agentId"), str):
            self.add(v.SubagentCatalog(0, child, self.time, "one-shot"))
        self.result(call["id"], content_of(said) if own else _content(parts), failed, None)
        if call.get("name") == "complete_task" and not (failed or self.open_calls):
            self.end_turn(converter.COMPLETED)

    def _usage(self, id_: str, row: Row, tokens: object) -> Usage:
        found, unknown = counts.read(tokens, _COUNTS, self.bad_counts)
        prompt, output, read, thought, of_tools = found
        fresh, key = max(prompt - read, 0) + of_tools, f"{id_}@{row.get('timestamp')}"
        return Usage(fresh, output + thought, read, 0, thought, reply_id=key, unknown=unknown)


def _parts(content: object) -> list[Row]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [part if isinstance(part, dict) else {"text": jsontext.as_text(part)} for part in parts]


def _content(parts: list[Row]) -> tuple[Block, ...]:
    shown = [part for part in parts if not (part.get("thought") or "functionCall" in part)]
    return content_of([{"type": "image"} if "inlineData" in part else part for part in shown])


def _thoughts(row: Row, parts: list[Row]) -> list[Block]:
    texts = [
        "\n".join(filter(None, (thought.get("subject"), thought.get("description"))))
        for thought in row.get("thoughts") or ()
    ]
    return list(map(Reasoning, texts or [p.get("text", "") for p in parts if p.get("thought")]))


def _calls(id_: str, row: Row, parts: list[Row]) -> list[Row]:
    given = row.get("toolCalls") or [p["functionCall"] for p in parts if "functionCall" in p]
    return [call | {"id": string(call.get("id") or f"{id_}-{n}")} for n, call in enumerate(given)]


def _has_ended(call: Row) -> bool:
    return call.get("status") in _ENDED or bool(call.get("result"))


class _Fold:
    """Puts the last form of each message in the place of its first."""

    def __init__(self) -> None:
        self.items: list[Stored | Damage] = []
        self._places: dict[str, int] = {}  # of every message, by id
        self._kept: dict[str, None] = {}  # the ids in the chat, in order

    def add(self, row: Row, offset: int) -> None:
        match row:
            case {"$rewindTo": str(first)}:
                ids = list(self._kept)  # As in Gemini CLI, an unknown id clears the chat.
                self._keep(ids[: ids.index(first)] if first in self._kept else [], row, offset)
            case {"$patch": dict(patch)}:  # Its `updates` only restate or shorten contents.
                gone, order = (set(_ids(patch.get("removeIds"))), _ids(patch.get("orderIds")))
                moved = set(order)
                ids = [*(id_ for id_ in self._kept if id_ not in moved), *order]
                self._keep(
                    [id_ for id_ in ids if id_ in self._kept and id_ not in gone], {}, offset
                )
            case {"id": str(id_)}:
                self._put(id_, row, offset)
            case {"$set": dict(metadata)}:
                if (listed := self._describe(metadata, offset)) is not None:
                    self._keep(listed, {}, offset)
            case {"sessionId": str()}:
                self._describe(row, offset)
            case _:
                self._append(row, offset)

    def _describe(self, metadata: Row, offset: int) -> list[str] | None:
        """Add metadata, and return the ids of its messages if it has a list of them."""
        if summary := metadata.get("summary"):
            self._append({"$set": {"summary": summary}}, offset)
        if not isinstance(messages := metadata.get("messages"), list):
            return None
        rows = [row if isinstance(row, dict) else {"value": row} for row in messages]
        for row in rows:
            if isinstance(id_ := row.get("id"), str):
                self._put(id_, row, offset)
            else:
                self._append(row, offset)
        return _ids([row.get("id") for row in rows])

    def _put(self, id_: str, row: Row, offset: int) -> None:
        old = self.items[self._places[id_]] if id_ in self._places else None
        is_back = id_ not in self._kept
        self._kept[id_] = None
        if not isinstance(old, Stored) or (
            is_back and old.row.get("timestamp") != row.get("timestamp")
        ):
            self._places[id_] = len(self.items)
            return self._append(row, offset)
        # A form without counts does not undo a request that was paid for.
        paid = {key: old.row[key] for key in ("tokens", "model") if old.row.get(key)}
        row = paid | {key: value for key, value in row.items() if value is not None}
        self.items[self._places[id_]] = Stored(old.key, row, offset)
        return self._keep(list(self._kept), {}, offset) if is_back else None

    def _keep(self, ids: list[str], row: Row, offset: int) -> None:
        self._kept = dict.fromkeys(ids)
        self._append(row | {"$kept": list(self._kept)}, offset)

    def _append(self, row: Row, offset: int) -> None:
        self.items.append(Stored(len(self.items), row, offset))


def _ids(given: object) -> list[str]:
    return [id_ for id_ in given if isinstance(id_, str)] if isinstance(given, list) else []


class Chat(RevisedTranscript):
    def rows(self, file: BinaryIO) -> Iterator[Stored | Damage]:
        fold = _Fold()
        for offset, row in self._written(file):
            if isinstance(row, Damage):
                fold.items.append(row)
            else:
                fold.add(row, offset)
        said = (i for i in reversed(fold.items) if isinstance(i, Stored))
        last = next((item for item in said if item.row.get("type") in _SPEAKERS), None)
        for item in fold.items:
            if isinstance(item, Stored) and item.row.get("type") == "gemini":
                calls = item.row.get("toolCalls")
                key = (item.key, len(calls) if isinstance(calls, list) else 0)
                yield item._replace(key=key, is_final=item is not last or _is_final(item.row))
            else:
                yield item

    def _written(self, file: BinaryIO) -> Iterator[tuple[int, Row | Damage]]:
        for batch in lines.plain(file, 0):
            if isinstance(batch, Damage):
                yield batch.offset, self._damage(batch.code, batch.message, batch.offset)
                continue
            if (row := jsontext.as_object(batch.lines[0])) is None:
                yield (
                    batch.offset,
                    self._damage("bad-line", "it is not a JSON object", batch.offset),
                )
            else:
                yield batch.offset, row
            self.cursor = batch.end or self.cursor


def _is_final(reply: Row) -> bool:
    with suppress(*converter.MALFORMED):
        if calls := reply.get("toolCalls"):
            return all(map(_has_ended, calls))
    return bool(reply.get("content") and reply.get("tokens"))


class ChatDocument(Chat):
    def _written(self, file: BinaryIO) -> Iterator[tuple[int, Row | Damage]]:
        file.seek(0)
        text = revised.decoded(file.read(SIZE_LIMIT))
        self.cursor = file.tell()
        if whole := jsontext.as_object(text):
            yield 0, whole
            return
        found, item = _MESSAGES.search(text), None
        for item in revised.items_of(text, found.end()) if found else ():
            yield 0, item
        if not isinstance(item, Damage):
            yield 0, revised.cut_at(text, len(text))

    def _damage(self, code: str, message: str, offset: int) -> Damage:
        return Damage(code, message, offset)


def recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    start, kind = revised.decoded(file.read(4096)), Chat
    if not _DOCUMENT.match(start):
        return None
    first = next(rows_of(path), {})
    if not first and (found := _MESSAGES.search(start)):
        head = start[: found.end()] + "]}"
        file.seek(0)
        whole = jsontext.as_object(revised.decoded(file.read(SIZE_LIMIT)))
        first, kind = whole or jsontext.as_object(head) or {}, ChatDocument
    if not isinstance(first.get("sessionId"), str) or not _is_header(first):
        return None
    folder = Path(os.path.abspath(path)).parent
    is_child = folder.parent.name == "chats" and folder.name != "chats"
    cwd = _folder_of(folder.parent.parent if is_child else folder.parent, first.get("projectHash"))
    began, parent = milliseconds(first.get("startTime")), folder.name if is_child else None
    messages = first.get("messages")
    began = began or first_time(path, messages if isinstance(messages, list) else rows_of(path))
    return kind(path, Gemini(converter.header(first["sessionId"], began, cwd, parent)))


def _is_header(row: Row) -> bool:
    """Claude Code's rows have a `sessionId` too, with a type or a message."""
    is_dated = "startTime" in row or "lastUpdated" in row
    return "projectHash" in row or (is_dated and not row.keys() & {"type", "message"})


def _folder_of(project: Path, digest: object) -> str | None:
    """Return a project's working folder. An older project is known only by the folder's hash."""
    if named := _small_text(project / ".project_root").strip():
        return named
    return _registered(project, digest)[0]


def _registered(project: Path, digest: object) -> tuple[str | None, str | None]:
    """Look a hash up in `projects.json`, and return the working folder and the project's name."""
    registry = jsontext.as_object(_small_text(project.parent.parent / "projects.json")) or {}
    with suppress(*converter.MALFORMED):
        for folder, name in registry["projects"].items():
            if sha256(folder.encode()).hexdigest() == digest:
                return folder, string(name)
    return None, None


def _small_text(path: Path, size: int = 1 << 20) -> str:
    try:
        with open_regular(path) as file:
            return revised.decoded(file.read(size))
    except (OSError, ValueError):
        return ""


def _is_latest_document(path: Path) -> bool:
    """A resume copies a chat to `.jsonl`, and an upgrade copies it to a project with a name."""
    start = _small_text(path, 4096)
    if not (_DOCUMENT.match(start) and ('"projectHash"' in start or _MESSAGES.search(start))):
        return False
    project, copies = path.parent.parent, [f"{path}l"]
    if name := _registered(project, project.name)[1]:
        moved = project.parent / name / path.parent.name / path.name
        copies += [f"{moved}l", *([str(moved)] if moved != path else [])]
    return not any(map(os.path.isfile, copies))


def _children(path: Path, session_id: str) -> list[Path]:
    chats = next((folder for folder in path.parents[:2] if folder.name == "chats"), None)
    if chats is None or not re.fullmatch(r"[\w-]{1,200}", session_id):
        return []
    found = sorted((chats / session_id).glob("*.json*"))
    return [child for child in found if child.suffix == ".jsonl" or _is_latest_document(child)]


def _homes() -> list[Path]:
    return [home("GEMINI_CLI_HOME", "~") / ".gemini" / "tmp"]


FORMAT = Format(Gemini.FORMAT, "Gemini CLI", _homes, recognise, _is_latest_document, _children)

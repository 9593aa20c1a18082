"""Converts Claude Code's transcripts.

Rows are read in file order, because following `parentUuid` loses parallel results. Only a prompt's
parent is followed, to find rewinds.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from msgspec.structs import replace

from wakeline.events import jsontext, lines
from wakeline.events import vocabulary as v
from wakeline.events.disk import open_regular
from wakeline.events.formats import converter
from wakeline.events.formats.claude_branches import Branches
from wakeline.events.formats.claude_requests import (
    CONVERSATION,
    PROVIDER,
    PaidRequest,
    RequestCounter,
    narrow,
)
from wakeline.events.formats.claude_titles import TITLE_ROWS, Titles
from wakeline.events.formats.claude_usage import ClaudeUsage
from wakeline.events.formats.converter import Row, TranscriptConverter, content_of, string, text_of
from wakeline.events.formats.transcript import (
    Format,
    Purpose,
    Transcript,
    first_time,
    home,
    rows_of,
)
from wakeline.events.frames import Damage
from wakeline.events.messages import Block, Call, InstructionChange, Reasoning, Source, Text, Usage

_ROWS_TO_RECOGNISE = 200
_PREAMBLE = ("summary", "file-history-snapshot")  # A file may begin with any number of these.
_SPEAKERS = ("user", "assistant")
# These repeat what other rows say, describe the program's own state, or are read by other classes.
_BOOKKEEPING = (
    "queue-operation", "last-prompt", "call-started", "tools-used", "atis-latch", "mode",
    "permission-mode", "progress", "cost-state", "agent-name", "agent-color", "agent-setting",
    "tag", "pr-link", "worktree-state", "attribution-snapshot", *TITLE_ROWS,
)  # fmt: skip
_AMOUNTS = (
    "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens",
    "cache_write_1h_tokens", "web_searches",
)  # fmt: skip
_NOT_TYPED = ("<command-", "<local-command-", "<task-notification", "<system-reminder", "<bash-")


def header_of(rows: Iterable[Row], path: Path) -> v.Header | None:
    """Build the header. The first rows may be bookkeeping rows, which do not name the folder."""
    first: Row | None = None
    session_id, cwd, began, tried = None, None, 0, 0
    for row in rows:
        tried += first is not None or row.get("type") not in _PREAMBLE
        if tried > _ROWS_TO_RECOGNISE:
            break
        if isinstance(row.get("sessionId"), str) and (kind := _kind(row)):
            session_id = row["sessionId"] if first is None else session_id or row["sessionId"]
        elif not ("uuid" in row and "message" in row and (kind := _kind(row)) in _SPEAKERS):
            continue
        if kind in CONVERSATION or kind == "progress":
            first, cwd = first or row, cwd or row.get("cwd")
            began = began or converter.milliseconds(row.get("timestamp"))
            if session_id and cwd and began:
                break
    if first is None:
        return None
    began = began or first_time(path, rows_of(path))
    name = path.name.partition(".")[0]
    # A transcript that was branched from another starts with that one's rows.
    if len(name) == 36 and name.count("-") == 4:
        return converter.header(name, began, cwd)
    above = next((folder.parent.name for folder in path.parents if folder.name == "subagents"), "")
    agent = first.get("agentId") if first.get("isSidechain") else None
    if agent or (name.startswith("agent-") and (above or first.get("isSidechain"))):
        return converter.header(
            f"agent-{agent}" if agent else name, began, cwd, session_id or above
        )
    return converter.header(session_id or name, began, cwd)


class Claude(TranscriptConverter):
    FORMAT = "claude-code"

    def __init__(self, header: v.Header, path: Path) -> None:
        super().__init__(header)
        self._path = path
        self._counter = RequestCounter(header.id, bool(header.parent_session), header.created_at)
        self._logged: dict[str, Usage] = {}  # what the events say so far, by reply
        self._before_reply: Usage | None = None  # the part of that before the buffered reply
        self._seen: set[str] = set()  # a resume can write rows again
        self._branches = Branches()
        self._titles = Titles()
        self._children: set[str] = set()
        self._has_stopped = True  # Until a reply has a stop reason, more rows may follow a result.
        if header.parent_session and (label := _description(path)):
            self.add(v.SubagentDescriptor(label))

    def convert(self, row: Row) -> None:
        statements = len(self._counter.stated)
        request = self._counter.add(narrow(row), self.bad_counts)
        if request or _kind(row) in ("user", "attachment"):
            self._requests += 1  # Even if the row proves malformed, none of its counts are lost.
        if self.reply and self.reply.ends_turn and _kind(row) != "assistant":
            self.flush_reply()
        self.time = converter.milliseconds(row.get("timestamp")) or self.time
        try:
            self._convert(row, request)
        finally:  # A row that is malformed, repeated or a subagent's was paid for all the same.
            if request:
                self._log_counts(request)
        for _, total in self._counter.stated[statements:]:
            self.flush_reply()
            self.add(total)
        if title := self._titles.after(row, self._seen):
            self.add(v.Title(title, (), v.Cause("user")))

    def _convert(self, row: Row, request: PaidRequest | None) -> None:
        kind = string(_kind(row))
        if kind in CONVERSATION and self._is_repeated(row):
            return self._branches.repeat(row)
        if kind == "progress":
            self._note_progress(row, request)
        if row.get("isSidechain") and not self.header.parent_session:
            if request and isinstance(agent := row.get("agentId"), str):
                self._children.add(agent)
            return self.keep(row, v.CONTEXT)
        self._branches.attach(row)
        if kind == "assistant":
            self._assistant(row, row["message"], request)
        elif kind == "user":
            self._user(row, row["message"].get("content"))
        elif kind == "attachment":
            self._attachment(row, row["attachment"])
        elif kind == "system":
            self.keep(row, v.CONTEXT)
        elif not (kind in _BOOKKEEPING or kind.startswith(("api-request", "file-history-"))):
            self.keep(row)
        return None

    def _is_repeated(self, row: Row) -> bool:
        known = len(self._seen)
        self._seen.add(row.get("uuid") or f"at {self.offset}")
        return len(self._seen) == known

    def _assistant(self, row: Row, message: Row, request: PaidRequest | None) -> None:
        given = message.get("content") or []
        blocks = [_block(block) for block in (given if isinstance(given, list) else [given])]
        if row.get("isApiErrorMessage"):
            return self.fail(text_of(tuple(blocks)), row.get("apiErrorStatus"))
        if request is None:  # Claude Code wrote this text, not the model.
            return self.keep(row, v.CONTEXT)
        buffered, route = self.reply, v.Route(PROVIDER, request.model)
        reply = self.reply_for(request.reply_id, row.get("uuid"), route)
        if reply is not buffered:
            self._before_reply = self._logged.get(request.reply_id)
        self._branches.add_reply(row, request.reply_id, self.next_seq, self.offset)
        reply.route = route
        reply.blocks += blocks
        reason = message.get("stop_reason")
        self._has_stopped = bool(reason)
        if reason:
            has_text = any(type(block) is Text for block in reply.blocks)
            reply.ends_turn = reason in ("end_turn", "stop_sequence", "refusal") and has_text
        return None

    def _log_counts(self, request: PaidRequest) -> None:
        """Log what a request's counts have risen by, so that its events add up to its last row."""
        key, usage = request.reply_id, request.usage
        if usage is None:
            return
        if self.reply and self.reply.key == key:
            self.reply.usage = _rise(self._before_reply, usage)
        elif usage != self._logged.get(key):
            route = v.Route(PROVIDER, request.model)
            self.count_request(request.id, route, _rise(self._logged.get(key), usage), request.time)
        self._logged[key] = usage
        for side_key in request.side_requests:
            self._log_counts(self._counter.requests[side_key])

    def _user(self, row: Row, given: object) -> None:
        parts = given if isinstance(given, list) else [] if given is None else [given]
        results = [part for part in parts if isinstance(part, dict) and "tool_use_id" in part]
        if results:
            self._branches.add_result(row, self.offset)
        for block in results:
            self._note_child(row.get("toolUseResult"))
            failed = bool(block.get("is_error"))
            output = content_of(block.get("content"))
            self.result(block["tool_use_id"], output, failed, None, is_last=self._has_stopped)
        content = content_of([part for part in parts if part not in results])
        text, id_ = text_of(content), row.get("uuid")
        if text.startswith("[Request interrupted by user") or row.get("interruptedByCancel"):
            self.end_turn(converter.ABORTED)
        elif row.get("isCompactSummary"):
            self._branches.add_summary(row, self.mark(), self.offset)
            self.summarize(id_, text)
        elif not row.get("isMeta") and (command := _slash_command(text)):
            self._prompt(row, (Text(command),))
        elif not (results or row.get("isMeta") or text.startswith(_NOT_TYPED)):
            self._prompt(row, content)
        elif content:
            if text.startswith("<bash-input"):  # The user typed this, and may take it back.
                self._go_back(row)
                self._branches.add_prompt(row, self.mark(), self.offset)
            self.add_message(id_, content, Source("context"))

    def _prompt(self, row: Row, content: tuple[Block, ...]) -> None:
        self._go_back(row)
        self.start_turn()
        self._branches.add_prompt(row, self.next_seq, self.offset)
        self.add_message(row.get("uuid"), content, Source("user"))

    def _go_back(self, prompt: Row) -> None:
        """Make the conversation end where a prompt says that it continues."""
        left, regained = self._branches.move_to(prompt)
        if left:
            self.rewind(left[0].mark, keep_summary=False)
        # A summary or an earlier rewind took these away. A reply cannot be logged twice, so each
        # comes back as text.
        for node in regained:
            node.mark = self.next_seq
            if text := _text_at(self._path, node.offsets):
                self.add_message(None, (Text(text),), Source("context"))

    def _note_progress(self, row: Row, request: PaidRequest | None) -> None:
        """A subagent whose requests are here is not missed if it has no transcript of its own."""
        if request and isinstance(agent := row["data"].get("agentId"), str):
            self._children.add(agent)

    def _note_child(self, outcome: object) -> None:
        if isinstance(outcome, dict) and isinstance(agent := outcome.get("agentId"), str):
            if not self.open_calls:
                self.flush_reply()  # The call must be logged before its child.
            if agent not in self._children:
                self.add(v.SubagentCatalog(0, f"agent-{agent}", self.time, "one-shot"))
            self._children.add(agent)

    def _attachment(self, row: Row, attachment: Row) -> None:
        match attachment["type"]:
            case "instructions":
                self._instructions(row, attachment["files"], baseline=True)
            case "nested_memory":
                self._instructions(row, [attachment["content"]], baseline=False)
            case "queued_command" if attachment.get("commandMode", "prompt") == "prompt":
                self.add_message(row.get("uuid"), content_of(attachment["prompt"]), Source("user"))
            case _:
                self.keep(row, v.CONTEXT)

    def _instructions(self, row: Row, files: list[Row], baseline: bool) -> None:
        """Add loaded instruction files.

        They get no digest, because Claude Code trims their text.
        """
        paths = [string(file["path"]) for file in files]
        changes = tuple(InstructionChange("set", "\0".join(os.path.split(p)), p) for p in paths)
        text = "\n\n".join(f"{file['path']}:\n{file.get('content', '')}" for file in files)
        identity = jsontext.as_text({"loader": self.FORMAT}) if baseline else None
        source = Source(
            "agent-instructions",
            "instructions",
            baseline=baseline,
            baseline_identity=identity,
            changes=changes,
        )
        self.add_message(row.get("uuid"), (Text(text),) if text else (), source)


def _kind(row: Row) -> object:
    message = row.get("message")
    return row.get("type") or (message.get("role") if isinstance(message, dict) else None)


def _rise(before: Usage | None, now: Usage) -> Usage:
    if before is None:
        return now
    rises = {name: getattr(now, name) - getattr(before, name) for name in _AMOUNTS}
    usd = None if now.cost_usd is None else now.cost_usd - (before.cost_usd or 0)
    return replace(now, cost_usd=usd, **rises)


def _text_at(path: Path, offsets: list[int]) -> str:
    """Read some rows again, and render their messages as text."""
    pieces = []
    for offset in offsets:
        with suppress(OSError, StopIteration, *converter.MALFORMED), open_regular(path) as file:
            if isinstance(batch := next(lines.plain(file, offset)), Damage):
                continue
            row = jsontext.as_object(batch.lines[0]) or {}
            given = row["message"]["content"]
            for part in given if isinstance(given, list) else [given]:
                if isinstance(part, dict) and "tool_use_id" in part:
                    pieces.append(f"result: {text_of(content_of(part.get('content')))}")
                elif type(block := _block(part)) is Call:
                    pieces.append(f"call: {block.name} {block.arguments}")
                elif type(block) is Text:
                    pieces.append(f"{_kind(row)}: {block.text}")
    return "\n".join(pieces)


def _slash_command(text: str) -> str | None:
    """Return a slash command as it was typed, if it is addressed to the model.

    A command that Claude Code runs itself starts with `<command-name>`, and gives None.
    """
    if not text.startswith("<command-message>"):
        return None
    tags = ("command-name", "command-args")
    parts = (re.search(f"(?s)<{tag}>(.*)</{tag}>", text) for tag in tags)
    return " ".join(part[1] for part in parts if part).strip()


def _block(block: Any) -> Block:
    match block.get("type") if isinstance(block, dict) else None:
        case "tool_use":
            arguments = jsontext.encode(block.get("input", {})).decode()
            return Call(string(block["id"]), string(block.get("name", "unknown")), arguments)
        case "thinking" | "redacted_thinking":
            return Reasoning(string(block.get("thinking", "")))
    return content_of([block])[0]


def _description(path: Path) -> str | None:
    try:
        with open_regular(path.with_suffix(".meta.json")) as file:
            return string(jsontext.decode(file.read(1 << 20))["description"])
    except (OSError, *converter.MALFORMED):
        return None


def _homes() -> list[Path]:
    return [home("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"]


def _recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    header = header_of(rows_of(path), path)
    # In a live file, the row that names the folder may still come.
    return Transcript(path, Claude(header, path)) if header and (header.cwd or not live) else None


def _faster(path: Path, whole: Transcript, purpose: Purpose) -> Transcript:
    whole.converter.writes_lines = False
    return ClaudeUsage(path, whole, Claude) if purpose == "usage" else whole


FORMAT = Format(
    Claude.FORMAT, "Claude Code", _homes, _recognise, signature=b'{"parentUuid":', faster=_faster
)

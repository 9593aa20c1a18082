"""Converts Claude Code's transcripts.

Rows are read in file order, because following `parentUuid` loses parallel results.
"""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.disk import open_regular
from wakeline.events.formats import converter, counts
from wakeline.events.formats.converter import Row, TranscriptConverter, content_of, string, text_of
from wakeline.events.formats.transcript import Format, Transcript, home, rows_of
from wakeline.events.messages import Block, Call, InstructionChange, Reasoning, Source, Text, Usage

_ROWS_TO_RECOGNISE = 200
_CONVERSATION = ("user", "assistant", "attachment", "system")
# These repeat what other rows say, or describe the program's own state.
_BOOKKEEPING = (
    "queue-operation", "last-prompt", "call-started", "tools-used", "atis-latch", "mode",
    "permission-mode", "progress",
)  # fmt: skip
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}
_NOT_TYPED = ("<command-", "<local-command-", "<task-notification", "<system-reminder", "<bash-")


def header_of(rows: Iterable[Row], path: Path) -> v.Header | None:
    """Build the header. The first rows may be bookkeeping rows, which do not name the folder."""
    session_id = None
    for row in rows:
        if not isinstance(row.get("sessionId"), str) or "type" not in row:
            continue
        session_id = row["sessionId"]
        if row["type"] in _CONVERSATION:
            began, agent = converter.milliseconds(row.get("timestamp")), row.get("agentId")
            if row.get("isSidechain") and agent:
                return converter.header(f"agent-{agent}", began, row.get("cwd"), session_id)
            # A transcript that was branched from another starts with that one's rows.
            named = path.stem if len(path.stem) == 36 and path.stem.count("-") == 4 else session_id
            return converter.header(named, began, row.get("cwd"))
    return converter.header(session_id, 0, None) if session_id else None


class Claude(TranscriptConverter):
    FORMAT = "claude-code"

    def __init__(self, header: v.Header, path: Path) -> None:
        super().__init__(header)
        self._counted: dict[str, int] = {}  # output tokens, by reply
        self._seen: set[str] = set()  # a resume can write rows again
        self._children: set[str] = set()
        self._states_own_cost = True
        if header.parent_session and (label := _description(path)):
            self.add(v.SubagentDescriptor(label))

    def convert(self, row: Row) -> None:
        kind = string(row["type"])
        if self.reply and self.reply.ends_turn and kind != "assistant":
            self.flush_reply()
        self.time = converter.milliseconds(row.get("timestamp")) or self.time
        if kind in _CONVERSATION and self._is_repeated(row):
            return
        if row.get("isSidechain") and not self.header.parent_session:
            self.keep(row)
        elif kind == "assistant":
            self._assistant(row, row["message"])
        elif kind == "user":
            self._user(row, row["message"]["content"])
        elif kind == "attachment":
            self._attachment(row, row["attachment"])
        elif kind == "system":
            if row.get("subtype") == "compact_boundary" and len(self._seen) == 1:
                # This is a fork, and its total includes all that its source spent.
                self._states_own_cost = False
            self.keep(row, v.CONTEXT)
        elif kind == "cost-state":
            if self._states_own_cost:
                self._cost(row)
        elif kind in _TITLES:
            self.add(v.Title(string(row[_TITLES[kind]]), (), v.Cause("user")))
        elif not (kind in _BOOKKEEPING or kind.startswith(("api-request", "file-history-"))):
            self.keep(row)

    def _is_repeated(self, row: Row) -> bool:
        known = len(self._seen)
        self._seen.add(row.get("uuid") or f"at {self.offset}")
        return len(self._seen) == known

    def _assistant(self, row: Row, message: Row) -> None:
        blocks = [_block(block) for block in message["content"]]
        if row.get("isApiErrorMessage"):
            return self.fail(text_of(tuple(blocks)), row.get("apiErrorStatus"))
        if message["model"] == "<synthetic>":  # Claude Code wrote this text, not the model.
            return self.keep(row, v.CONTEXT)
        key, route = string(message["id"]), v.Route("anthropic", string(message["model"]))
        usage = counts.of_claude(message.get("usage") or {}, bad=self.bad_counts)
        reply = self.reply_for(key, row.get("uuid"), route)
        total = usage.output_tokens
        if key in self._counted and (reply.usage is None or reply.usage.cost_usd == 0):
            # This row continues a reply whose first calls have ended, and repeats its counts.
            more = max(total - self._counted[key], 0)
            more += reply.usage.output_tokens if reply.usage else 0
            usage = Usage(0, more, cost_usd=0)
        self._counted[key] = max(total, self._counted.get(key, 0))
        reply.blocks += blocks
        reply.usage = replace(usage, cost_usd=counts.dollars(row.get("costUSD")) or usage.cost_usd)
        if reason := message.get("stop_reason"):
            has_text = any(type(block) is Text for block in reply.blocks)
            reply.ends_turn = reason in ("end_turn", "stop_sequence", "refusal") and has_text
        return None

    def _user(self, row: Row, given: str | list[Row]) -> None:
        results = [] if isinstance(given, str) else [b for b in given if "tool_use_id" in b]
        for block in results:
            self._note_child(row.get("toolUseResult"))
            failed = bool(block.get("is_error"))
            self.result(block["tool_use_id"], content_of(block.get("content")), failed, None)
        content = content_of([b for b in given if b not in results] if results else given)
        text, id_ = text_of(content), row.get("uuid")
        if text.startswith("[Request interrupted by user") or row.get("interruptedByCancel"):
            self.end_turn(converter.ABORTED)
        elif row.get("isCompactSummary"):
            self.summarize(id_, text)
        elif not row.get("isMeta") and (command := _slash_command(text)):
            self.start_turn()
            self.add_message(id_, (Text(command),), Source("user"))
        elif results or row.get("isMeta") or text.startswith(_NOT_TYPED):
            if content:
                self.add_message(id_, content, Source("context"))
        else:
            self.start_turn()
            self.add_message(id_, content, Source("user"))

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

    def _cost(self, row: Row) -> None:
        usd = counts.dollars(row["totalCostUSD"])
        covered = sum(int(model["outputTokens"]) for model in row["modelUsage"].values())
        if usd is not None and 0 <= covered < 2**48 and not row.get("hasUnknownModelCost"):
            self.add(v.StatedCost(usd, covered))


def _slash_command(text: str) -> str | None:
    """Return a slash command as it was typed, if it is addressed to the model.

    A command that Claude Code runs itself starts with `<command-name>`, and gives None.
    """
    if not text.startswith("<command-message>"):
        return None
    tags = ("command-name", "command-args")
    parts = (re.search(f"(?s)<{tag}>(.*)</{tag}>", text) for tag in tags)
    return " ".join(part[1] for part in parts if part).strip()


def _block(block: Row) -> Block:
    match block["type"]:
        case "tool_use":
            arguments = jsontext.encode(block["input"]).decode()
            return Call(string(block["id"]), string(block["name"]), arguments)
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
    header = header_of(islice(rows_of(path), _ROWS_TO_RECOGNISE), path)
    # In a live file, the row that names the folder may still come.
    return Transcript(path, Claude(header, path)) if header and (header.cwd or not live) else None


FORMAT = Format(Claude.FORMAT, "Claude Code", _homes, _recognise)

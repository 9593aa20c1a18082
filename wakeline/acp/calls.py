"""Shows the tool calls of one log: when each starts, waits, prints and ends."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from acp import schema

from wakeline.acp import content
from wakeline.acp.diffs import FileDiffs
from wakeline.acp.outbox import Outbox
from wakeline.events import attachments, jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Call, new_id
from wakeline.events.store import Store
from wakeline.replay import render
from wakeline.replay.export.text import gist
from wakeline.replay.labels import call_label

_KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "read_image": "read",
    "job_output": "read",
    "glob": "search",
    "grep": "search",
    "recall": "search",
    "write": "edit",
    "edit": "edit",
    "bash": "execute",
    "dispatch_worker": "execute",
    "web_fetch": "fetch",
    "todo_write": "think",
    "subagent": "think",
    "exit_plan_mode": "switch_mode",
}
_TAIL_BYTES = 4_000  # of a running command's output
_OUTPUT_EVERY = 0.2  # seconds


class ShownCall:
    """A call that has no result yet."""

    def __init__(self, id_: str, call: Call, title: str) -> None:
        self.id, self.call, self.title = id_, call, title
        self.kind = _KINDS.get(call.name, "other")
        self.arguments = jsontext.as_object(call.arguments) or {}
        self.state: Literal["held", "starting", "running"] = "starting"
        self.snapshots: list[v.Snapshot] = []
        self.tail = b""
        self.timer: asyncio.TimerHandle | None = None


class CallView:
    def __init__(self, outbox: Outbox, log: Path, cwd: Path, home: Path, prefix: str = "") -> None:
        """`prefix` goes before each title, to name a child."""
        self._outbox, self._log, self._cwd, self._prefix = outbox, log, cwd, prefix
        self._diffs = FileDiffs(log, home)
        self._open: dict[str | None, ShownCall] = {}  # by the model's id, which may recur later
        self.asked: dict[str, ShownCall] = {}  # by the id of an open question

    def on_event(self, event: v.Event) -> None:
        match data := event.data:
            case v.ToolCall():
                self._start(Call(data.call_id, data.name, data.effective_arguments), event.seq)
            case v.ApprovalAsked() if shown := self._open.get(data.call_id):
                shown.state, self.asked[data.id] = "held", shown
            case v.ApprovalDecided():
                self.asked.pop(data.id, None)
            case v.CallStarted() if shown := self._open.get(data.call_id):
                shown.state = "starting"
            case v.Snapshot(by="call") if data.files and data.call_id in self._open:
                self._open[data.call_id].snapshots.append(data)
            case v.Snapshot(by="call") if data.files:
                self._outbox.put(partial(self._changes_alone, data))
            case v.ToolResult() if shown := self._open.pop(data.message.tool_call_id, None):
                if shown.timer:
                    shown.timer.cancel()
                self._outbox.put(partial(self._ended, shown, data))

    def on_commit(self) -> None:
        """A call runs once it is on disk."""
        for shown in self._open.values():
            if shown.state == "starting":
                shown.state = "running"
                self._outbox.put(
                    schema.ToolCallProgress(tool_call_id=shown.id, status="in_progress")
                )

    def on_output(self, call_id: str, data: bytes) -> None:
        if shown := self._open.get(call_id):
            shown.tail = (shown.tail + data)[-_TAIL_BYTES:]
            if shown.timer is None:
                loop = asyncio.get_running_loop()
                shown.timer = loop.call_later(_OUTPUT_EVERY, self._show_output, shown)

    def _start(self, call: Call, seq: int) -> None:
        title = gist(self._prefix + call_label(call.name, call.arguments), 200)
        shown = self._open[call.id] = ShownCall(f"{self._log.parent.name}:{seq}", call, title)
        self._outbox.put(
            schema.ToolCallStart(
                tool_call_id=shown.id,
                title=title,
                kind=shown.kind,
                status="pending",
                locations=self._named_file(shown),
                raw_input=shown.arguments or call.arguments,
            )
        )

    def _named_file(self, shown: ShownCall) -> list[schema.ToolCallLocation]:
        name, line = shown.arguments.get("file_path"), shown.arguments.get("offset")
        if not isinstance(name, str) or "\0" in name:
            return []
        path = os.path.normpath(self._cwd / os.path.expanduser(name))
        is_line = type(line) is int and 0 < line < 2**31
        return [schema.ToolCallLocation(path=path, line=line if is_line else None)]

    def _show_output(self, shown: ShownCall) -> None:
        shown.timer, output = None, content.verbatim(shown.tail.decode(errors="replace"))
        self._outbox.put(schema.ToolCallProgress(tool_call_id=shown.id, content=[output]))

    def _ended(self, shown: ShownCall, result: v.ToolResult) -> schema.ToolCallProgress:
        message, parts = result.message, self._diffs.of(shown.snapshots)
        if not parts and (diff := render.diff_of(shown.call, result)):  # There are no snapshots.
            parts = [content.verbatim(diff, "diff")]
        if message.text and not (parts and shown.kind == "edit" and not message.is_error):
            parts.insert(0, content.verbatim(message.text))
        store = Store.around(self._log)
        for image in attachments.in_message(message):
            parts.append(schema.ContentToolCallContent(content=content.image(store, image)))
        return schema.ToolCallProgress(
            tool_call_id=shown.id,
            status="failed" if message.is_error else "completed",
            content=parts,
            locations=self._changed_files(shown.snapshots) or None,
        )

    def _changes_alone(self, data: v.Snapshot) -> schema.ToolCallStart:
        return schema.ToolCallStart(
            tool_call_id=new_id(),
            title=f"{self._prefix}changes by a hook, a job or an interrupted call",
            kind="edit",
            status="completed",
            content=self._diffs.of([data]),
            locations=self._changed_files([data]),
        )

    def _changed_files(self, snapshots: Sequence[v.Snapshot]) -> list[schema.ToolCallLocation]:
        return [schema.ToolCallLocation(path=path) for path in self._diffs.paths(snapshots)]

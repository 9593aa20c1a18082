"""The rows of the exported tables. docs/reference/export.md describes each column."""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec import Struct

from wakeline.events import vocabulary as v
from wakeline.projections.activity import patched, written_path
from wakeline.projections.summary import moment, relative
from wakeline.replay.export.steps import FORK, Step, Steps, ToolUse
from wakeline.replay.usage.charges import Charge


class Row(Struct, array_like=True, gc=False):
    session_id: str


class SessionRow(Row):
    parent_id: str | None
    root_id: str
    kind: str
    agent: str
    format: str | None
    title: str | None
    cwd: str | None
    model: str | None
    status: str
    created_at: datetime
    updated_at: datetime
    turns: int
    steps: int
    tool_calls: int
    tool_errors: int
    cost_usd: float | None
    damaged: bool
    log: str


class RequestRow(Row):
    root_id: str
    request_id: str | None
    time: datetime
    project: str | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None


class ToolCallRow(Row):
    call_id: str
    turn: int
    step: int
    time: datetime
    duration_ms: int | None
    tool: str
    arguments: str
    failed: bool | None
    error: str | None


class FileChangeRow(Row):
    call_id: str | None
    time: datetime
    tool: str | None
    path: str
    change: str | None


TABLES: dict[str, type[Row]] = {
    "sessions": SessionRow,
    "requests": RequestRow,
    "tool_calls": ToolCallRow,
    "file_changes": FileChangeRow,
}


def request_row(charge: Charge) -> RequestRow:
    request, usage = charge.request, charge.request.usage

    def known(name: str, tokens: int) -> int | None:
        return None if usage and name in usage.unknown else tokens

    return RequestRow(
        session_id=charge.session,
        root_id=charge.root.session,
        request_id=request.id,
        time=moment(request.time),
        project=charge.root.project,
        model=request.model,
        input_tokens=known("input", usage.input_tokens) if usage else None,
        output_tokens=known("output", usage.output_tokens) if usage else None,
        cache_read_tokens=known("cacheRead", usage.cache_read_tokens) if usage else None,
        cache_write_tokens=known("cacheWrite", usage.cache_write_tokens) if usage else None,
        cost_usd=charge.usd,
    )


class Work:
    """The calls and file changes of one session, without those that a fork inherited."""

    def __init__(self, session_id: str, cwd: str | None, steps: Steps) -> None:
        self._id, self._cwd = session_id, cwd
        self.calls: list[ToolCallRow] = []
        # A file tool and a snapshot tell of the same change. These are by call number and path.
        self._changes: dict[tuple[int | None, str], FileChangeRow] = {}
        self._numbers: dict[str | None, int] = {}  # of the latest call or worker with each id
        for item in steps:
            if isinstance(item, Step):
                for use in item.uses:
                    self._call(item, use)
            elif isinstance(item, v.Event):
                self._event(item, steps.workspace)

    def __iter__(self) -> Iterator[ToolCallRow | FileChangeRow]:
        yield from self.calls
        yield from self._changes.values()

    def _call(self, step: Step, use: ToolUse) -> None:
        call, result = use.call, use.result
        self._numbers[call.id] = len(self.calls)
        row = ToolCallRow(
            session_id=self._id,
            call_id=call.id,
            turn=step.reply.turn,
            step=step.reply.step,
            time=moment(use.started),
            duration_ms=None if use.ended is None else max(use.ended - use.started, 0),
            tool=call.name,
            arguments=call.arguments,
            failed=use.failed if result else None,
            error=result.message.text if result and use.failed else None,
        )
        self.calls.append(row)
        if result:
            written = None if result.message.is_error else written_path(call)
            names = [*filter(None, [written]), *patched(result)]
            self._changed(call.id, use.ended or use.started, ((name, None) for name in names))

    def _event(self, event: v.Event, workspace: str) -> None:
        match data := event.data:
            case v.Snapshot(by="call"):
                files = ((os.path.join(workspace, file.path), file.status) for file in data.files)
                self._changed(data.call_id, event.time, files)
            case v.WorkerStarted() if data.call_id in self._numbers:
                self._numbers[data.id] = self._numbers[data.call_id]
            case v.WorkerEnded():
                names = (os.path.join(workspace, name) for name in data.files)
                self._changed(data.id, event.time, ((name, None) for name in names))
            case _ if data == FORK:
                self.calls, self._changes, self._numbers = [], {}, {}

    def _changed(self, by: str | None, time: int, files: Iterable[tuple[str, str | None]]) -> None:
        number = self._numbers.get(by)
        call = None if number is None else self.calls[number]
        call_id, tool = (call.call_id, call.tool) if call else (None, None)
        for name, change in files:
            row = FileChangeRow(
                self._id, call_id, moment(time), tool, relative(name, self._cwd), None
            )
            key = (-time if number is None else number, row.path)
            row = self._changes.setdefault(key, row)
            row.change = row.change or change

"""Turns a session's events into entries for a view to lay out. Children are nested in place."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.attachments import Attachment, in_message
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.logstat import log_exists
from wakeline.events.messages import Call, Message, Reasoning, Text, Usage
from wakeline.events.reader import Reader
from wakeline.projections.catalog import tree_of
from wakeline.projections.runs import is_question_of_a_run
from wakeline.projections.summary import Summary
from wakeline.projections.tree import Tree
from wakeline.projections.usage import is_request
from wakeline.replay import render
from wakeline.replay.labels import call_label, describe, is_hook_news, sender_label
from wakeline.replay.patches import CallDiffs
from wakeline.runtime.models.wire import visible_text, without_images
from wakeline.tools.contract import AnyTool

Kind = Literal[
    "session", "prompt", "context", "reasoning", "text", "call", "result", "diff", "approval",
    "note", "opaque", "damage", "usage",
]  # fmt: skip
Read = Callable[[Summary], Iterable[v.Event | Damage]]
Diffs = Callable[[str, v.Snapshot], str]  # It gets the path of the snapshot's log.

# These events get no entry. Other events show the same facts, or they are bookkeeping.
_SILENT = (
    v.TurnStart, v.StepStart, v.StepEnd, v.InboxSpliced, v.RequestContext,
    v.RetryStarted, v.TodoWrite, v.Title, v.Seal, v.CallStarted, v.SandboxSet, v.ApprovalPolicy,
    v.SubagentDescriptor, v.CompactionStart, v.ToolCall, v.SubagentCatalog,
    v.ChildReported, v.ChildRemoved, v.Baseline, v.StatedCost,
    v.SnapshotsStarted, v.RestoreEnded, v.JobRegistered, v.JobSettled, v.CommandRun,
    v.CommandDone, v.HookInvoked,
)  # fmt: skip
_WORKER_FORMATS = ("claude-code", "codex", "opencode")


class Entry(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    session: str
    depth: int
    seq: int | None
    time: int | None
    label: str = ""
    text: str = ""
    is_error: bool = False
    unavailable: str | None = None  # why a result is as it was stored, and not rendered again
    usage: Usage | None = None  # of a `usage` entry, which comes before what it paid for
    images: tuple[Attachment, ...] = ()
    made_at: tuple[int, int] | None = None  # of a call: its reply's seq, and its number there


def stored(summary: Summary) -> Iterable[v.Event | Damage]:
    path = Path(summary.path)
    return Reader(path, live=is_locked(path.parent))


def worker_tree(ended: v.WorkerEnded, opened: set[str]) -> Tree | None:
    """Return a worker's transcript, unless it is missing, of another format or in `opened`."""
    if not ended.transcript or not log_exists(ended.transcript):
        return None
    path = os.path.realpath(ended.transcript)
    if path in opened:
        return None
    opened.add(path)
    tree = tree_of(Path(path))
    return tree if tree.summary.format in _WORKER_FORMATS else None


def transcript(
    tree: Tree, tools: Mapping[str, AnyTool], read: Read = stored, diffs: Diffs | None = None
) -> Iterator[Entry]:
    return Narrator(tree, tools, read, diffs=diffs).entries()


class Narrator:
    """Builds the transcript entries of one log.

    For a live view, `feed` it each record, and show `pending` after them. A child in `tree` is
    included whole where it is first named; `Tree(summary, [])` leaves children out. With
    `headings`, a child that is left out still gets its `session` entry. A call's approvals are
    held back until the call is shown, so calls that ask together stay apart.
    """

    def __init__(
        self,
        tree: Tree,
        tools: Mapping[str, AnyTool],
        read: Read = stored,
        parent: "Narrator | None" = None,
        *,
        headings: bool = False,
        diffs: Diffs | None = None,
    ) -> None:
        self._summary = tree.summary
        self._tools = tools
        self._read = read
        self._depth: int = parent._depth + 1 if parent else 0
        self._opened: set[str] = parent._opened if parent else set()  # workers' transcripts
        self._unshown = {child.summary.id: child for child in tree.children}
        self._headings = headings
        self._approvals: dict[str, list[Entry]] = {}  # that are held back, by call
        self._diffs: Diffs = parent._diffs if parent else diffs or CallDiffs()
        self._snapshots: dict[str, list[v.Snapshot]] = {}  # by call, until its result is shown
        self._named: set[str] = set()  # the children that have started
        self._calls: dict[str, Call] = {}  # without a result so far
        self._made_at: dict[str, tuple[int, int]] = {}  # of those calls
        self._shown: str | None = None  # the call that was shown last
        self._asked: dict[str, str | None] = {}  # call ids, by question
        self._event: v.Event | None = None
        self._route: v.Route | None = None
        self._said_no_values = False

    def entries(self) -> Iterator[Entry]:
        summary = self._summary
        yield self._entry("session", summary.id, summary.name or summary.title or "")
        for record in self._read(summary):
            yield from self._record(record)
        yield from self._unanswered()
        for child_id in list(self._unshown):
            yield from self._child(child_id)

    def feed(self, record: v.Event | Damage) -> list[Entry]:
        """Return the entries for the next record.

        Entries that were returned earlier never change.
        """
        return list(self._record(record))

    def pending(self, open_questions: Container[str] = ()) -> list[Entry]:
        """Return the running calls. `feed` returns a call only when a later event refers to it.

        The calls that asked `open_questions` are left out, for a view that shows those itself.
        """
        asking = {call for question, call in self._asked.items() if question in open_questions}
        calls = (call for id_, call in self._calls.items() if id_ not in (self._shown, *asking))
        return [one for c in calls for one in (self._call(c), *self._approvals.get(c.id, ()))]

    def _record(self, record: v.Event | Damage) -> Iterator[Entry]:
        if isinstance(record, Damage):
            yield self._entry("damage", record.code, f"{self._summary.path}: {record}", True)
        else:
            self._event = record
            yield from self._convert(record)

    def _entry(self, kind: Kind, label: str, text: str = "", is_error: bool = False) -> Entry:
        seq, time = (self._event.seq, self._event.time) if self._event else (None, None)
        return Entry(kind, self._summary.id, self._depth, seq, time, label, text, is_error)

    def _convert(self, event: v.Event) -> Iterator[Entry]:
        match data := event.data:
            case v.AssistantMessage():
                yield from self._unanswered()
                if is_request(data):
                    yield from self._usage(f"step {data.turn}.{data.step}", data.usage)
                self._made_at = {c.id: (event.seq, n) for n, c in enumerate(data.message.calls, 1)}
                yield from self._reply(data)
            case v.AssistantAttempt():
                yield from self._usage(f"failed attempt at {data.turn}.{data.step}", data.usage)
            case v.RequestCounted():
                yield from self._usage("other request", data.usage)
            case v.CompactionSummary():
                yield from self._usage("compaction", data.usage)
            case v.ToolResult() if event.surface_op == "append":
                yield from self._result(data)
            case v.UserMessage():
                yield from self._child(data.source.sender_session_id)
                yield from self._message(data)
            case v.SystemMessage() | v.DeveloperMessage():
                yield from self._message(data.message)
            case v.ApprovalAsked():
                self._asked[data.id] = data.call_id
                yield from self._approval(data.call_id, self._entry("approval", describe(event)))
            case v.ApprovalDecided():
                entry = self._entry("approval", describe(event), is_error=not data.allowed)
                yield from self._approval(self._asked.pop(data.id, None), entry)
            # The reply that made the call is lost.
            case v.ToolCall() if data.call_id not in self._calls:
                self._calls[data.call_id] = Call(data.call_id, data.name, data.arguments)
                self._made_at[data.call_id] = (event.seq, 1)
            case v.SubagentCatalog():
                yield from self._show_call(next(iter(self._calls), None))
                yield from self._started(data.child_id, data.label)
            case v.ChildStarted():
                yield from self._show_call(data.call_id)
                yield from self._started(data.id, data.name)
            case v.WorkerStarted():
                yield from self._show_call(data.call_id)
                yield self._entry("note", describe(event))
            case v.WorkerEnded():
                yield from self._usage("worker", data.usage)
                yield from self._nest(worker_tree(data, self._opened))
                failed = data.status != "COMPLETED" or data.verdict == "FAIL"
                yield self._entry("note", describe(event), is_error=failed)
            case v.HookResult():
                yield from self._hook(data, describe(event))
            case v.Snapshot() if data.is_by_hook and data.files:
                yield self._entry("note", describe(event))
                yield from self._changes("a hook", [data])
            case v.Snapshot(by="call") if data.call_id in self._calls and not data.interrupted:
                self._snapshots.setdefault(data.call_id or "", []).append(data)
            case v.Snapshot(by="call"):
                yield from self._changes("a job or an interrupted call", [data])
            case v.RequestHeader():
                if self._route != data.header.config:
                    yield self._entry("note", f"model {data.header.config}")
                self._route = data.header.config
            case v.Opaque():
                if event.type not in v.UNTYPED and event.type not in (v.CHUNK, v.CONTEXT):
                    yield self._entry("opaque", event.type, describe(event))
            case v.ToolResult():
                pass  # This is a trimmed copy, and the prune event before it already has an entry.
            case _ if not isinstance(data, _SILENT) and (words := describe(event)):
                failed = isinstance(data, v.TurnEnd) and data.reason.kind != "completed"
                yield self._entry("note", words, is_error=failed)

    def _approval(self, call_id: str | None, entry: Entry) -> Iterator[Entry]:
        if call_id in self._calls and call_id != self._shown:
            self._approvals.setdefault(call_id, []).append(entry)
        else:
            yield from self._show_call(call_id)
            yield entry

    def _hook(self, data: v.HookResult, words: str) -> Iterator[Entry]:
        """A rewritten call is shown twice: as the model made it, and as it ran."""
        if is_hook_news(data):
            yield from self._show_call(data.subject)
            yield self._entry("note", words, is_error=bool(data.objects or data.error))
        if data.arguments and (call := self._calls.get(data.subject or "")):
            self._calls[call.id], self._shown = replace(call, arguments=data.arguments), None

    def _usage(self, label: str, usage: Usage | None) -> Iterator[Entry]:
        if usage:
            yield replace(self._entry("usage", label), usage=usage)

    def _message(self, message: Message) -> Iterator[Entry]:
        text, images = visible_text(without_images(message)), in_message(message)
        if text or images:
            self._shown = None
            kind: Kind = "prompt" if message.source.kind in ("user", "agent-message") else "context"
            label = sender_label(message, self._summary.parent is not None)
            yield replace(self._entry(kind, label, text), images=images)

    def _reply(self, data: v.AssistantMessage) -> Iterator[Entry]:
        for block in data.message.content:
            if isinstance(block, Reasoning):
                yield self._entry("reasoning", "thinking", block.text)
            elif isinstance(block, Text):
                yield self._entry("text", "interrupted" if data.interrupted else "", block.text)
            elif isinstance(block, Call):
                self._calls[block.id] = block
        self._shown = None

    def _show_call(self, call_id: str | None) -> Iterator[Entry]:
        """Yield a call's entry unless it was just shown.

        Calls overlap, so each is shown when an event refers to it.
        """
        if call_id != self._shown and (call := self._calls.get(call_id or "")):
            self._shown = call_id
            yield self._call(call)
            yield from self._approvals.pop(call.id, ())

    def _call(self, call: Call) -> Entry:
        entry = self._entry("call", call_label(call.name, call.arguments), call.arguments)
        return replace(entry, made_at=self._made_at.get(call.id))

    def _result(self, data: v.ToolResult) -> Iterator[Entry]:
        call_id = data.message.tool_call_id or ""
        self._calls.setdefault(call_id, Call(call_id, "unknown", "{}"))
        yield from self._show_call(call_id)
        call, self._shown = self._calls.pop(call_id), None
        # The text of a denial is for a model, and the answer has an entry of its own.
        if is_question_of_a_run(call_id) and data.error == v.REFUSED:
            yield self._entry("result", call.name, "answered")
            return
        text, unavailable = render.render(call.name, data, self._tools)
        # This holds for every result of the log, so it is said once.
        if unavailable == render.NO_VALUE:
            unavailable, self._said_no_values = None if self._said_no_values else unavailable, True
        entry = self._entry("result", call.name, text, bool(data.message.is_error))
        yield replace(entry, unavailable=unavailable, images=in_message(data.message))
        snapshots = self._snapshots.pop(call_id, [])
        if diff := render.diff_of(call, data):  # A file tool's own diff needs no snapshot.
            yield self._entry("diff", call.name, diff)
        else:
            yield from self._changes(call.name, snapshots)
        for child_id in [child_id for child_id in self._unshown if child_id in text]:
            yield from self._child(child_id)

    def _changes(self, label: str, snapshots: list[v.Snapshot]) -> Iterator[Entry]:
        for data in snapshots:
            if data.files:
                yield self._entry("diff", label, self._diffs(self._summary.path, data))

    def _unanswered(self) -> Iterator[Entry]:
        for call_id in list(self._calls):
            yield from self._show_call(call_id)
            yield self._entry("result", self._calls.pop(call_id).name, "[no result in the log]")

    def _started(self, child_id: str, name: str | None) -> Iterator[Entry]:
        if self._headings and child_id not in self._unshown and child_id not in self._named:
            heading = self._entry("session", child_id, name or "")
            yield replace(heading, session=child_id, depth=self._depth + 1)
            self._shown = None
        self._named.add(child_id)
        yield from self._child(child_id)

    def _child(self, child_id: str | None) -> Iterator[Entry]:
        return self._nest(self._unshown.pop(child_id or "", None))

    def _nest(self, child: Tree | None) -> Iterator[Entry]:
        if child:
            yield from Narrator(child, self._tools, self._read, self).entries()
            self._shown = None

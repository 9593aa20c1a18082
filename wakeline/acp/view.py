"""Turns a session's events into updates for the editor, both live and from its log."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from acp import schema

from wakeline.acp import content, modes
from wakeline.acp.calls import CallView, ShownCall
from wakeline.acp.outbox import Outbox
from wakeline.events import attachments
from wakeline.events import vocabulary as v
from wakeline.events.messages import Reasoning, Text
from wakeline.events.reader import Reader
from wakeline.events.store import Store
from wakeline.projections import jobs
from wakeline.projections.family import NOTICE_KIND
from wakeline.replay import labels
from wakeline.runtime.session.log import Session, Watcher
from wakeline.runtime.snapshots.history import read_member

_NEWS = (v.Retry, v.ProviderSilent, v.CompactionEnd, v.RequestAdapted)
_TODO_STATES: dict[str, schema.PlanEntryStatus] = {
    "in_progress": "in_progress",
    "completed": "completed",
}


class SessionView(Watcher):
    """It shows nothing until `follow` is called, so that a history can come first."""

    follows_output = True

    def __init__(self, outbox: Outbox, home: Path) -> None:
        self.outbox, self.home = outbox, home
        self.store = Store(home / "sessions")
        self._calls: CallView | None = None
        self._children: dict[str, _ChildView] = {}
        self.is_prompted = False  # If so, a turn's failure is the error of the open prompt.
        self._early_notices: list[str] = []
        self._streamed: set[str] = set()  # the kinds of text that the open reply has sent

    def follow(self, session: Session, cwd: Path, replays: bool) -> None:
        """Call this before the session's next event."""
        if self._calls is None:
            self._calls = CallView(self.outbox, session.path, cwd, self.home)
            for event in _stored(session.path) if replays else _of_open_calls(session.path):
                self._show(event, is_live=False)
            for text in self._early_notices:
                self.outbox.notice(text)

    def call_of(self, question_id: str) -> ShownCall | None:
        views = (self._calls, *(child.calls for child in self._children.values()))
        return next(filter(None, (view.asked.get(question_id) for view in views if view)), None)

    def child(self, name: str, session_id: str) -> Watcher:
        if session_id not in self._children:
            self._children[session_id] = _ChildView(name, session_id, self)
        return self._children[session_id]

    def for_child(self, name: str, session_id: str) -> Watcher:
        return self.child(name, session_id)

    def on_event(self, event: v.Event) -> None:
        if self._calls:
            self._show(event, is_live=True)

    def on_commit(self, session_id: str, events: Sequence[v.Event]) -> None:
        if self._calls:
            self._calls.on_commit()

    def on_output(self, call_id: str, data: bytes) -> None:
        if self._calls:
            self._calls.on_output(call_id, data)

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        self._streamed.add(kind)
        chunk = schema.AgentMessageChunk if kind == "text" else schema.AgentThoughtChunk
        self.outbox.put(chunk(content=content.text(text)))

    def on_notice(self, text: str) -> None:
        (self.outbox.notice if self._calls else self._early_notices.append)(text)

    def _show(self, event: v.Event, is_live: bool) -> None:
        assert self._calls is not None
        self._calls.on_event(event)
        match data := event.data:
            # The editor has already shown the prompts that it sent itself.
            case v.UserMessage(source=source) if source.kind == "user":
                if event.surface_op == "append" and (source.channel or not is_live):
                    self._show_prompt(data)
            case v.UserMessage(source=source) if source.kind in (NOTICE_KIND, jobs.NOTICE_KIND):
                if is_live and source.summary:
                    self.outbox.notice(source.summary)
            case v.AssistantMessage() if event.surface_op == "append":
                self._show_reply(data)
            case v.AssistantAttempt():
                self._streamed.clear()
            case v.TodoWrite():
                self.outbox.put(schema.AgentPlanUpdate(entries=list(map(_entry, data.todos))))
            case v.PlanMode() if is_live:
                self.outbox.put(schema.CurrentModeUpdate(current_mode_id=modes.id_of(data.active)))
            case v.TurnEnd():
                self._streamed.clear()
                if data.reason.message or (data.reason.error and not self.is_prompted):
                    self.outbox.notice(labels.describe(event))
            case v.HookResult() if is_live and labels.is_live_hook_news(data):
                self.outbox.notice(labels.describe(event))
            case _ if is_live and isinstance(data, _NEWS):
                self.outbox.notice(labels.describe(event))

    def _show_prompt(self, message: v.UserMessage) -> None:
        images = (content.image(self.store, one) for one in attachments.in_message(message))
        for block in (*([content.text(message.text)] if message.text else ()), *images):
            self.outbox.put(schema.UserMessageChunk(content=block, message_id=message.id))

    def _show_reply(self, reply: v.AssistantMessage) -> None:
        streamed = set(self._streamed)
        for block in reply.message.content:
            if isinstance(block, Text | Reasoning) and block.text:
                kind: Literal["text", "reasoning"] = "text" if type(block) is Text else "reasoning"
                if kind not in streamed:
                    self.on_delta(kind, block.text)
        self._streamed.clear()


class _ChildView(Watcher):
    """Shows a child's calls under its name. Children run at once, so their text is left out."""

    follows_output = True

    def __init__(self, name: str, session_id: str, root: SessionView) -> None:
        self._name, self._id, self._root = name, session_id, root
        if log := root.store.log_of(session_id):  # An earlier host may have left calls open.
            for event in _of_open_calls(log):
                self.on_event(event)

    @cached_property
    def calls(self) -> CallView | None:
        """A new child's log is made after its view, and before its first event."""
        root = self._root
        log = root.store.log_of(self._id)
        if log is None:
            return None
        return CallView(root.outbox, log, read_member(log).cwd, root.home, f"[{self._name}] ")

    def for_child(self, name: str, session_id: str) -> Watcher:
        return self._root.child(f"{self._name} > {name}", session_id)

    def on_event(self, event: v.Event) -> None:
        if self.calls:
            self.calls.on_event(event)

    def on_commit(self, session_id: str, events: Sequence[v.Event]) -> None:
        if self.calls:
            self.calls.on_commit()

    def on_output(self, call_id: str, data: bytes) -> None:
        if self.calls:
            self.calls.on_output(call_id, data)

    def on_notice(self, text: str) -> None:
        self._root.on_notice(f"[{self._name}] {text}")


def _stored(log: Path) -> Iterator[v.Event]:
    return (record for record in Reader(log, live=True) if type(record) is v.Event)


def _of_open_calls(log: Path) -> list[v.Event]:
    """Return the events that started, or asked about, the calls that have no result."""
    by_call: dict[str | None, list[v.Event]] = {}
    for event in _stored(log):
        if isinstance(data := event.data, v.ToolCall | v.ApprovalAsked):
            by_call.setdefault(data.call_id, []).append(event)
        elif isinstance(data, v.ToolResult):
            by_call.pop(data.message.tool_call_id, None)
    return [event for events in by_call.values() for event in events]


def _entry(todo: v.Todo) -> schema.PlanEntry:
    status = _TODO_STATES.get(todo.status, "pending")
    return schema.PlanEntry(content=todo.content, priority="medium", status=status)

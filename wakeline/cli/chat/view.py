"""What a conversation prints for good. `panel.py` has the rows that are redrawn."""

import asyncio
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from wakeline.cli import terminal
from wakeline.cli.chat import diffs, output
from wakeline.cli.live import ChildView, LiveView
from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.messages import Source
from wakeline.events.store import Store
from wakeline.projections.inbox import MENTION
from wakeline.projections.jobs import WITH_THE_HOST
from wakeline.replay.changes import changes
from wakeline.replay.labels import count
from wakeline.replay.patches import CallDiffs
from wakeline.runtime.session.log import Session

if TYPE_CHECKING:
    from wakeline.cli.chat.markdown import MarkdownStream

LONG_TURN = 10_000  # milliseconds; after that, the user may have looked away
_SHOWN_ELSEWHERE = ("todo_write", "ask_user_question", "exit_plan_mode")  # tools, for their results
_RECAP = 4  # messages
_ECHOED_LINES = 12  # of a prompt


class PlainView(LiveView):
    """The view for a pipe. It adds a line for each turn that did not complete."""

    def __init__(self) -> None:
        super().__init__(sys.stdout)

    def follow(self, session: Session, home: Path) -> None:
        """The conversation is about this session from now on."""

    def echo(self, prompt: str) -> None:
        """The user has sent this."""

    async def flush(self) -> None:
        """Wait until everything is printed."""

    def on_event(self, event: v.Event) -> None:
        super().on_event(event)
        if isinstance(event.data, v.TurnEnd) and (reason := event.data.reason).kind != "completed":
            why = reason.error.message if reason.error else reason.message
            self.note(why or {"aborted": "interrupted"}.get(reason.kind, reason.kind), "red")


class TerminalView(PlainView):
    """Adds Markdown, diffs, the output of commands, and the files that each turn changed."""

    follows_output = True

    def __init__(self) -> None:
        super().__init__()
        self.running: dict[str | None, output.Tail] = {}  # by call id
        self.began: int | None = None  # the time at which the open turn did
        self.has_changes = False  # in this turn
        self.log = self._home = Path()
        self._call_diffs = CallDiffs()
        self._diffs: dict[str | None, str] = {}  # of the calls whose results are still to come
        self._steering: set[str] = set()  # the ids of prompts that wait for the next step
        self._is_replying = False
        self._listing: asyncio.Task[None] | None = None

    @property
    def width(self) -> int:
        return terminal.size()[0] - 4

    @property
    def is_thinking(self) -> bool:
        return self._thinking

    @property
    def reply_rows(self) -> list[str]:
        return self._markdown.unfinished() if self._is_replying else []

    def follow(self, session: Session, home: Path) -> None:
        self.log, self._home = session.path, home
        messages = session.state.surface.messages
        said = [one for one in messages if one.text and one.source.kind in ("user", "model")]
        for message in said[-_RECAP:]:
            if message.role == "user":
                self.echo(message.text)
            else:
                self.on_delta("text", message.text)
                self.end_line()

    def echo(self, prompt: str) -> None:
        lines = prompt.splitlines()
        terminal.out("\n> " + "\n  ".join(lines[:_ECHOED_LINES]), "bold")
        if rest := lines[_ECHOED_LINES:]:
            terminal.out(f"  … {count(len(rest), 'more line')}", "dim")

    async def flush(self) -> None:
        if self._listing:
            await self._listing

    def for_child(self, name: str, session_id: str) -> ChildView:
        return _ChildWithDiffs(name, session_id, self)

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        self._thinking = kind == "reasoning"
        if kind == "text":
            self._is_replying = True
            self._markdown.write(text)

    def on_output(self, call_id: str, data: bytes) -> None:
        self.running.setdefault(call_id, output.Tail()).write(data)

    def on_event(self, event: v.Event) -> None:
        if not _is_plain_to_see(event.data):
            super().on_event(event)
        match data := event.data:
            case v.TurnStart():
                self.began = event.time
            case v.InboxSpliced(target="next-step"):
                self._steering.update(message.id for message in data.inserted)
            case v.UserMessage() if data.source == Source("user") and data.id in self._steering:
                self.echo(data.text)
            case v.UserMessage(source=source) if source.kind == MENTION:
                self.note(f"  attached {source.summary}", "dim")
            case v.Snapshot(by="call") if data.files:
                self.has_changes = True
                diff = self._call_diffs(str(self.log), data)
                if data.call_id in self._labels:
                    self._diffs[data.call_id] = f"{self._diffs.get(data.call_id, '')}{diff}\n"
                else:  # A job has no result to wait for.
                    diffs.show(diff)
            case v.JobSettled() if data.cause == WITH_THE_HOST:
                self.note(terminal.fit(f"stopped the job {data.label}"), "dim")
            case v.TurnEnd():
                self._end_turn(data, event.time - (self.began or event.time))

    def note(self, text: str, style: terminal.Style) -> None:
        """A child may have news in the middle of a reply, whose block must continue growing."""
        terminal.note(text, style)

    def end_line(self) -> None:
        if self._is_replying:
            self._is_replying = False
            self._markdown.finish()

    @cached_property
    def _markdown(self) -> "MarkdownStream":
        from wakeline.cli.chat.markdown import MarkdownStream  # The prompt must not wait for rich.

        return MarkdownStream()

    def _result(self, result: v.ToolResult) -> None:
        call_id = result.message.tool_call_id
        tool = self._labels.get(call_id, "").partition(" ")[0]
        value, diff = _value_of(result), self._diffs.pop(call_id, "")
        tail = self.running.pop(call_id, None)
        if tool == "bash" and "exit_code" in value and "job_id" not in value:
            output.show_result(value["output"], value["exit_code"], value["timed_out"])
        elif tail and result.error == v.CANCELLED:
            terminal.out_lines((row, "dim") for row in tail.rows())
        elif tool in ("edit", "write") and (diff or value.get("diff")):
            # Without snapshots, the tool's own diff has to do. The call's line has named the file.
            return diffs.show(diff or value["diff"], names_files=False)
        elif tool not in _SHOWN_ELSEWHERE or result.message.is_error:
            super()._result(result)
        return diffs.show(diff)

    def _end_turn(self, end: v.TurnEnd, milliseconds: int) -> None:
        self.end_line()
        self.running.clear()
        if milliseconds >= LONG_TURN and end.reason.kind != "aborted":
            sys.stdout.write("\a")
        if self.has_changes:
            self._listing = asyncio.create_task(self._list_files(self.log, end.turn))
        self.began, self.has_changes, self._thinking = None, False, False

    async def _list_files(self, log: Path, turn: int) -> None:
        with suppress(WakelineError, OSError):  # `/changes` reports what is wrong.
            diffs.show_files((await asyncio.to_thread(changes, log, self._home, turn)).files)


class _ChildWithDiffs(ChildView):
    """Shows a subagent's edits too."""

    def __init__(self, name: str, session_id: str, root: TerminalView) -> None:
        super().__init__(name, root)
        self._id, self._view = session_id, root

    def on_event(self, event: v.Event) -> None:
        super().on_event(event)
        if isinstance(data := event.data, v.Snapshot) and data.by == "call" and data.files:
            self._view.has_changes = True
            diffs.show(CallDiffs()(str(Store.around(self._view.log).log_of(self._id)), data))


def _is_plain_to_see(data: object) -> bool:
    """The user has just typed this answer, or has ended its turn."""
    by = data.decided_by if isinstance(data, v.ApprovalDecided) else None
    return by is not None and (by.channel == "terminal" or by.name == "turn-ended")


def _value_of(result: v.ToolResult) -> dict[str, Any]:
    value = (result.own_meta or {}).get("value")
    return value if isinstance(value, dict) else {}

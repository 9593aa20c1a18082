"""The rows around the line editor. They are computed from the session at each redraw."""

import sys
import time
from collections.abc import Iterator

from wakeline.cli import terminal
from wakeline.cli.chat.session import ChatSession
from wakeline.cli.chat.view import TerminalView
from wakeline.cli.terminal import Line
from wakeline.events import vocabulary as v
from wakeline.events.writer import now_ms
from wakeline.replay.labels import dollars
from wakeline.runtime.host.handle import SessionHandle

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MOST_TODOS, _MOST_AT_WORK = 5, 4
_COST_AGE = 2.0  # seconds; with children, the cost is read from their logs
_TODO_MARKS: dict[str, Line] = {"completed": ("✓", "dim"), "in_progress": ("▸", "cyan")}


class Panel:
    def __init__(self, chat: ChatSession, view: TerminalView) -> None:
        self._chat, self._view = chat, view
        self._cost: tuple[object, str] = (None, "")

    def above(self) -> list[str]:
        painted = (terminal.paint(text, style, sys.stdout) for text, style in self._activity())
        return [*self._view.reply_rows, *painted]

    def below(self) -> list[Line]:
        if (handle := self._chat.handle) is None:
            return [(" · ".join(self._settings()), "dim")]
        facts = self._settings()
        if context := handle.context:
            facts.append(f"context {context.tokens / context.window:.0%}")
        status: Line = (" · ".join([*facts, self._cost_of(handle)]), "dim")
        return [status, *_todos(handle.session.state.todos.items), *_at_work(handle)]

    def _activity(self) -> Iterator[Line]:
        chat, view = self._chat, self._view
        for tail in view.running.values():
            yield from ((row, "dim") for row in tail.rows())
        yield "", None
        if chat.is_busy:
            frame = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
            elapsed = f" {_duration(now_ms() - view.began)}" if view.began else ""
            yield f"{frame} {_doing(chat, view)}{elapsed} · Esc interrupts", "cyan"
        for message in chat.handle.session.state.inbox.waiting("next-step") if chat.handle else ():
            if message.source.kind == "user":
                yield terminal.fit(f"  for the next step: {message.text}"), "dim"

    def _settings(self) -> list[str]:
        if (setup := self._chat.known_setup) is None:
            return []
        model = setup.model.route.model.rpartition("/")[2]
        return [terminal.one_line(model, 24), *(["plan mode"] if self._chat.is_planning else [])]

    def _cost_of(self, handle: SessionHandle) -> str:
        state = handle.session.state
        key = (handle, state.seq, time.monotonic() // _COST_AGE)
        if state.family.children and handle.is_busy:
            key = (handle, -1, key[2])
        if self._cost[0] != key:
            self._cost = (key, dollars(handle.summary().tree_cost_usd, "cost unknown"))
        return self._cost[1]


def _doing(chat: ChatSession, view: TerminalView) -> str:
    if chat.handle and chat.handle.session.state.approvals.open:
        return "Waiting for an answer"
    return "Thinking" if view.is_thinking else "Working"


def _duration(milliseconds: int) -> str:
    minutes, seconds = divmod(max(milliseconds, 0) // 1000, 60)
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def _todos(items: tuple[v.Todo, ...]) -> Iterator[Line]:
    """A long list is shown from just before its first open item. A finished one is not shown."""
    open_at = [index for index, item in enumerate(items) if item.status != "completed"]
    if not open_at:
        return
    first = max(0, min(open_at[0] - 1, len(items) - _MOST_TODOS))
    for item in items[first : first + _MOST_TODOS]:
        mark, style = _TODO_MARKS.get(item.status, ("○", None))
        yield f"{mark} {item.content}", style
    if len(items) > _MOST_TODOS:
        yield f"  {len(items) - len(open_at)} of {len(items)} done", "dim"


def _at_work(handle: SessionHandle) -> Iterator[Line]:
    rows = [f"job: {job.label}" for job in handle.session.state.jobs.open.values()]
    rows += [f"{child.kind}: {child.name}" for child in handle.working_children]
    yield from ((f"⚙ {row}", "dim") for row in rows[:_MOST_AT_WORK])
    if rest := rows[_MOST_AT_WORK:]:
        yield f"  … {len(rest)} more; /jobs lists them", "dim"

"""What the conversation looks like."""

import sys
from typing import Literal

from wakeline.cli import terminal
from wakeline.cli.chat.markdown import MarkdownStream
from wakeline.cli.live import LiveView
from wakeline.cli.views.sessions import cost_label
from wakeline.events import vocabulary as v
from wakeline.projections.state import State
from wakeline.replay.labels import count
from wakeline.runtime.host.handle import SessionHandle

_RECAP = 4  # messages


class ChatView(LiveView):
    def __init__(self) -> None:
        super().__init__(sys.stdout)
        self._markdown = MarkdownStream() if sys.stdout.isatty() else None

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        if self._markdown and kind == "text":
            self._markdown.write(text)
        else:
            super().on_delta(kind, text)

    def on_event(self, event: v.Event) -> None:
        super().on_event(event)
        if isinstance(event.data, v.TurnEnd) and (reason := event.data.reason).kind != "completed":
            why = reason.error.message if reason.error else reason.message
            self._note(why or {"aborted": "interrupted"}.get(reason.kind, reason.kind), "red")

    def recap(self, state: State) -> None:
        said = [m for m in state.surface.messages if m.text and m.source.kind in ("user", "model")]
        for message in said[-_RECAP:]:
            if message.role == "user":
                terminal.out(f"\n> {message.text}", "bold")
            else:
                self.on_delta("text", message.text)
                self.end_line()

    def end_line(self) -> None:
        super().end_line()
        if self._markdown:
            self._markdown.finish()


def model_label(route: v.Route) -> str:
    return f"{route.provider}/{route.model.rpartition('/')[2]}"


def status_line(handle: SessionHandle) -> str:
    cost = cost_label(handle.summary().tree_cost_usd, "cost unknown")
    facts = [model_label(handle.route), f"context {handle.context_share:.0%}", cost]
    if handle.working_children:
        facts.append(f"{count(handle.working_children, 'job')} at work")
    return " · ".join(facts)

"""How a session stands. No event ends a session, so this comes from its last turn."""

import re
from typing import ClassVar, Literal

from wakeline.events import vocabulary as v

Status = Literal[
    "completed",
    "failed",
    "waiting",
    "paused",
    "cancelled",
    "queued",
    "running",
    "crashed",
    "damaged",
]

_BY_END_REASON: dict[str, Status] = {
    "completed": "completed",
    "paused": "paused",
    "suspended": "paused",
    "aborted": "cancelled",
    "interrupted": "crashed",
    "forked": "queued",
}


def without_flags(detail: str) -> str:
    """A logged limit names the flag that raises it, which is of no use outside a terminal."""
    return re.sub(r"; (raise it with|see) --[\w-]+$", "", detail)


class Progress:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.TurnStart,
        v.TurnEnd,
        v.Seal,
        v.EndSeed,
        v.CallStarted,
        v.ToolResult,
    )

    def __init__(self) -> None:
        self.in_turn = False
        self.last_end: v.EndReason | None = None
        self.is_parked = False  # it stopped in good order in mid-turn, and no call moved since

    def apply(self, event: v.Event) -> None:
        data = event.data
        self.is_parked = self.in_turn and type(data) is v.Seal
        if type(data) is v.TurnStart:
            self.in_turn = True
        elif type(data) is v.TurnEnd:
            self.in_turn, self.last_end = False, data.reason
        elif type(data) is v.EndSeed and data.inherited:  # a fork has not started yet
            self.last_end = v.EndReason("forked") if self.is_unfinished else None

    def status(self, *, locked: bool) -> Status:
        """The log alone cannot tell running from crashed: that takes the lock."""
        if self.in_turn:
            return "running" if locked else "paused" if self.is_parked else "crashed"
        if self.last_end is None:
            return "queued"
        return _BY_END_REASON.get(self.last_end.kind, "failed")

    @property
    def is_unfinished(self) -> bool:
        """Whether a turn is open, or the last one ended before its work did."""
        last = self.last_end
        return self.in_turn or (last is not None and last.kind not in ("completed", v.BLOCKED))

    @property
    def was_cut_short(self) -> bool:
        """By a crash, a park or its host's end, so that it should continue by itself."""
        last = self.last_end
        return self.in_turn or last is None or last.kind in ("interrupted", "suspended")

    @property
    def detail(self) -> str | None:
        """Why the last turn did not complete, in words."""
        end = self.last_end
        if end is None or self.in_turn:
            return None
        if end.kind == "max-tokens":
            return "the model's output was cut off at its token limit"
        return end.error.message if end.error else end.message

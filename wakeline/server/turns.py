"""Watches a conversation's log until a new message has reached the model."""

from itertools import takewhile
from pathlib import Path
from typing import Self

from msgspec import Struct

from wakeline.events import vocabulary as v
from wakeline.events.follower import Follower
from wakeline.events.messages import Message
from wakeline.projections.state import State
from wakeline.runtime.agent.compaction.plan import RELOADED


class Said(Struct, frozen=True):
    role: str
    content: str
    source: str
    summary: bool

    @classmethod
    def of(cls, message: Message) -> Self:
        return cls(message.role, message.text, message.source.kind, message.summary)


class TurnWatch:
    def __init__(self, log: Path) -> None:
        self.id = log.parent.name
        self.state = State()
        self.was_compacted = False
        self._follower = Follower(log)

    def skip_history(self) -> None:
        for record in self._follower.poll():
            if isinstance(record, v.Event):
                self.state.apply(record)

    def has_reached(self, message: Message) -> bool:
        """Return whether the message reached the model, or a turn ended first (as at a budget)."""
        if any(said.id == message.id for said in self.state.surface.messages):
            return True
        for record in self._follower.poll():
            if isinstance(record, v.Event):
                self.state.apply(record)
                data = record.data
                self.was_compacted |= isinstance(data, v.CompactionEnd) and not data.error
                if isinstance(data, v.TurnEnd) or getattr(data, "id", None) == message.id:
                    return True
        return False

    def messages(self, last: Message) -> list[Said]:
        """Return the conversation up to that message, without what the runtime injects."""
        earlier = takewhile(lambda said: said.id != last.id, self.state.surface.messages)
        return [Said.of(said) for said in (*earlier, last) if said.source.kind not in RELOADED]

"""A log that is open for writing, with its projections kept current."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol, Self

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.lock import PATIENCE
from wakeline.events.store import Store
from wakeline.events.writer import Writer, now_ms
from wakeline.projections.state import State
from wakeline.projections.summary import Summary, summarize


class Watcher(Protocol):
    """Sees a session as it happens. Whatever it raises is dropped: it cannot harm the log."""

    def on_event(self, event: v.Event) -> None: ...

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None: ...

    def on_notice(self, text: str) -> None:
        """Something that the person should know, and that is no part of the session."""

    def for_child(self, name: str, session_id: str) -> "Watcher": ...


class Session:
    def __init__(self, writer: Writer, state: State) -> None:
        self._writer = writer
        self.state = state
        self.header = writer.header
        self.path = writer.path
        self.position = writer.position
        self.watchers: list[Watcher] = []
        self.listeners: list[Callable[[v.Event], None]] = []  # of the runtime itself
        self.on_sealed: Callable[[], None] = lambda: None  # once the seal is on disk
        self.on_steer: Callable[[v.Steered], object] = self.append  # to no task, unless a run does
        self.is_closed = False
        self.is_suspending = False  # a cancellation leaves its work to be resumed
        self._changed = asyncio.Event()

    @classmethod
    def create(
        cls,
        store: Store,
        session_id: str,
        cwd: Path,
        *,
        preset: str | None = None,
        first: Sequence[v.Payload] = (),
    ) -> Self:
        if jsontext.well_formed(str(cwd)) != str(cwd):
            raise UsageError(
                f"a log cannot name {str(cwd)!r}, which is not UTF-8; rename the folder"
            )
        header = v.Header(
            v.FORMAT_VERSION, session_id, now_ms(), False, 0, str(cwd), agent_preset=preset
        )
        state = State()
        return cls(Writer.create(store.path_for(header), header, first, state.apply), state)

    @classmethod
    def open(cls, path: Path, patience: float = PATIENCE) -> Self:
        state = State()
        return cls(Writer.reopen(path, state.apply, patience), state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._writer.close()
        self.is_closed = True

    @property
    def here(self) -> tuple[int, int]:
        """The open turn and step."""
        return self.position.turn, self.position.step

    @property
    def is_sealed(self) -> bool:
        return self._writer.is_sealed

    def append(
        self,
        data: v.Payload,
        *,
        replace: v.Replace | None = None,
        sources: v.SeqRanges | None = None,
    ) -> v.Event:
        """Stage an event. It is durable only after `commit`."""
        return self._publish(self._writer.append(data, replace=replace, sources=sources))

    def commit(self) -> None:
        self._writer.commit()

    def seal(self) -> None:
        """Commit, with a seal after all that is staged."""
        if not self.is_sealed:
            self._publish(self._writer.seal())
        self.commit()
        self.on_sealed()

    def enqueue(self, message: v.UserMessage, queue: v.Queue = "next-step") -> None:
        self.append(v.InboxSpliced(queue, len(self.state.inbox.queues[queue]), (message,)))

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        for watcher in self.watchers:
            with suppress(Exception):
                watcher.on_delta(kind, text)

    def notify(self, text: str) -> None:
        for watcher in self.watchers:
            with suppress(Exception):
                watcher.on_notice(text)

    async def until(self, condition: Callable[[], bool]) -> None:
        """Wait for the event that makes a condition true."""
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    def summary(self, hosted: bool = True) -> Summary:
        return summarize(self.path, self.header, self.state, locked=hosted)

    def _publish(self, event: v.Event) -> v.Event:
        self.state.apply(event)
        self._changed.set()
        for listener in self.listeners:
            listener(event)
        for watcher in self.watchers:
            with suppress(Exception):
                watcher.on_event(event)
        return event

"""A log that is open for writing, with its projections kept current."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from msgspec import Struct, field

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.lock import PATIENCE
from wakeline.events.store import Store
from wakeline.events.store import home as default_home
from wakeline.events.writer import StaleMark, Writer, now_ms
from wakeline.projections import checkpoints
from wakeline.projections.state import State
from wakeline.projections.summary import Summary, summarize
from wakeline.runtime.session.changes import ChangeSignal


class Watcher:
    """Shows a session as it happens. An exception in it is dropped, so it cannot harm the log."""

    follows_output = False  # whether it wants `on_output`, which makes masking slower

    def on_event(self, event: v.Event) -> None:
        """An event has been appended."""

    def on_commit(self, session_id: str, events: Sequence[v.Event]) -> None:
        """These events are now on disk. They include those that a new log is created with."""

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        """A piece of a reply has arrived. Pieces are not logged."""

    def on_output(self, call_id: str, data: bytes) -> None:
        """A running command has printed this. Its secrets are masked."""

    def on_notice(self, text: str) -> None:
        """There is a message for the user that is not part of the log."""

    def for_child(self, name: str, session_id: str) -> "Watcher":
        return self


class Observers(Struct, frozen=True):
    """Everything that a session tells about its events."""

    watchers: Sequence[Watcher] = ()
    changed: ChangeSignal = field(default_factory=ChangeSignal)  # it is set at each event
    on_seal: Callable[["Session"], None] = lambda _: None  # it is called once the seal is on disk


def loggable(folder: Path) -> str:
    if jsontext.well_formed(str(folder)) != str(folder):
        raise UsageError(
            f"a log cannot name {str(folder)!r}, which is not UTF-8; rename the folder"
        )
    return str(folder)


class Session:
    def __init__(
        self,
        writer: Writer,
        state: State,
        observers: Observers | None,
        home: Path | None,
        saved_seq: int = -1,
    ) -> None:
        self._writer = writer
        self._home = home
        self._saved_seq = saved_seq  # of the last checkpoint
        self._staged: list[v.Event] = []
        self.state = state
        self.header = writer.header
        self.path = writer.path
        self.position = writer.position
        self.store = Store.around(writer.path)
        self.observers = observers or Observers()
        self._notified: set[str] = set()
        self.is_closed = False
        self.is_suspending = False  # if so, a cancellation leaves the work to be resumed

    @classmethod
    def create(
        cls,
        store: Store,
        session_id: str,
        cwd: Path,
        observers: Observers | None = None,
        preset: str | None = None,
        first: Sequence[v.Payload] = (),
        home: Path | None = None,
    ) -> Self:
        """The new file appears with the header and the `first` events already in it."""
        header = v.Header(
            v.FORMAT_VERSION, session_id, now_ms(), False, 0, loggable(cwd), agent_preset=preset
        )
        state, events = State(), list[v.Event]()
        writer = Writer.create(store.path_for(header), header, first, events.append)
        for event in events:
            state.apply(event)
        session = cls(writer, state, observers, home)
        session._announce(events)
        return session

    @classmethod
    def open(
        cls,
        path: Path,
        observers: Observers | None = None,
        patience: float = PATIENCE,
        home: Path | None = None,
    ) -> Self:
        """Raises `SessionBusy` if the lock is not free within `patience` seconds.

        With `home`, a long session keeps a checkpoint in the cache there, and starts from it.
        """
        if home and (saved := checkpoints.load(home, path)):
            with suppress(StaleMark):
                seq = saved.state.seq
                writer = Writer.reopen(path, saved.state.apply, patience, saved.mark)
                return cls(writer, saved.state, observers, home, seq)
        state = State()
        return cls(Writer.reopen(path, state.apply, patience), state, observers, home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._writer.close()
        self.is_closed = True

    @property
    def home(self) -> Path:
        return self._home or default_home()

    @property
    def here(self) -> tuple[int, int]:
        """The numbers of the open turn and step."""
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
        """Write all staged events as one frame, and sync it to disk."""
        self._writer.commit()
        events, self._staged = self._staged, []
        self._announce(events)

    def seal(self) -> None:
        """Commit, with a seal after the staged events."""
        if not self.is_sealed:
            self._publish(self._writer.seal())
        self.commit()
        if self._home and self.state.seq - self._saved_seq >= checkpoints.INTERVAL:
            checkpoint = checkpoints.Checkpoint(self._writer.mark(), self.state)
            checkpoints.save(self._home, self.path, checkpoint)
            self._saved_seq = self.state.seq
        self.observers.on_seal(self)

    def commit_or_seal(self) -> None:
        """Commit during a turn. Between turns, seal, since the log may end here."""
        if self.position.in_turn:
            self.commit()
        else:
            self.seal()

    def enqueue(self, message: v.UserMessage, queue: v.Queue = "next-step") -> None:
        self.append(v.InboxSpliced(queue, len(self.state.inbox.queues[queue]), (message,)))

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        self._tell(lambda watcher: watcher.on_delta(kind, text))

    def on_output(self, call_id: str, data: bytes) -> None:
        self._tell(lambda watcher: watcher.on_output(call_id, data))

    def notify(self, text: str) -> None:
        self._tell(lambda watcher: watcher.on_notice(text))

    def notify_once(self, text: str) -> None:
        """This is for a problem that is found again at each look, such as a malformed file."""
        if text not in self._notified:
            self._notified.add(text)
            self.notify(text)

    def summary(self) -> Summary:
        """The summary of this log alone, without its children."""
        return summarize(self.path, self.header, self.state, locked=True)

    def _publish(self, event: v.Event) -> v.Event:
        self._staged.append(event)
        self.state.apply(event)
        self.observers.changed.set()
        self._tell(lambda watcher: watcher.on_event(event))
        return event

    def _announce(self, events: Sequence[v.Event]) -> None:
        if events:
            self._tell(lambda watcher: watcher.on_commit(self.header.id, events))

    def _tell(self, call: Callable[[Watcher], None]) -> None:
        for watcher in self.observers.watchers:
            with suppress(Exception):
                call(watcher)

"""A copy of a log as it was read once. A running session cannot add to it."""

from collections.abc import Iterator
from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.events.codec import decode_event
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.reader import Reader
from wakeline.events.spool import Spool
from wakeline.projections.images import LoggedImages

_NOTED = frozenset((v.WorkerEnded, v.Snapshot, v.Worktree, v.EndSeed))


class FrozenLog(Reader):
    """A reader that keeps what it yields, compressed. Read it once, and then use `records`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, live=is_locked(path.parent))
        # An export needs these events before it starts to write.
        self.noted: list[tuple[int, v.Payload]] = []
        self.images = LoggedImages()
        self._spool = Spool()
        self._damage: dict[int, list[Damage]] = {}  # by the number of events before it

    def __iter__(self) -> Iterator[v.Event | Damage]:
        count = 0
        for record in super().__iter__():
            if type(record) is Damage:
                self._damage.setdefault(count, []).append(record)
            else:
                count += 1
                self._spool.add(record.line)
                if type(record.data) in _NOTED:
                    self.noted.append((record.seq, record.data))
                elif b'"image"' in record.line:
                    self.images.apply(record)
            yield record

    def records(self) -> Iterator[v.Event | Damage]:
        yield from self._damage.get(0, ())
        for count, line in enumerate(self._spool.lines(), 1):
            yield decode_event(line)
            if count in self._damage:
                yield from self._damage[count]

    def texts(self) -> Iterator[list[str]]:
        """Yield, in batches, the line of each event and the message of each damaged place."""
        for text in self._spool.texts():
            yield text.decode(errors="replace").split("\n")[:-1]
        for places in self._damage.values():
            yield [place.message for place in places]

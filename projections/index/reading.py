"""Reads one log for an index. It touches no database, so that a worker process can do it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from wakeline.events.formats.transcript import Purpose
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader
from wakeline.events.vocabulary import Event
from wakeline.projections.catalog import MAX_DAMAGE
from wakeline.projections.index import bookmarks
from wakeline.projections.index.logs import LogInfo, LogInfoFold


class Extractor(Protocol):
    """Takes from a log's events what an index stores. A bookmark pickles it."""

    def parts(self, events: Iterable[Event]) -> Iterator[Any]:
        """Consume more events, and yield the parts that are complete."""

    def rest(self) -> Any:
        """Return what remains to be stored at the end of the log."""


class Ending(NamedTuple):
    """The last thing that reading a log yields."""

    about: LogInfo
    damage: list[Damage]
    rest: Any
    bookmark: bytes | None


def read(
    path: Path,
    new_extractor: Callable[[], Extractor],
    stored: bytes | None,
    purpose: Purpose | None = None,
) -> Iterator[Any]:
    """Yield the parts of a log, except those before a valid bookmark, and then its `Ending`."""
    new_reader = partial(Reader, path, purpose=purpose)
    reader, bookmark = new_reader(), None
    fold, extractor = LogInfoFold(), new_extractor()
    damage: list[Damage] = []

    def events() -> Iterator[Event]:
        for record in reader:
            if isinstance(record, Event):
                fold.apply(record)
                yield record
            elif len(damage) < MAX_DAMAGE:
                damage.append(record)

    before = bookmarks.stamp_if_worthwhile(path)
    if before and reader.can_pause():
        reader = new_reader(live=True)
        if state := bookmarks.state_at(path, before, stored):
            place, fold, extractor = state
            reader.go_to(place)
        yield from extractor.parts(events())
        if reader.header and not damage:
            if _ends_a_line(reader):
                state = reader.place(), fold, extractor
                bookmark = bookmarks.make(path, before, reader.cursor, state)
            reader.stop_waiting()
        else:  # A live reader does not name damage as an ordinary one does.
            reader, fold, extractor, damage = new_reader(), LogInfoFold(), new_extractor(), []
    yield from extractor.parts(events())
    yield Ending(fold.about(path, reader.header), damage, extractor.rest(), bookmark)


def _ends_a_line(reader: Reader) -> bool:
    """More text may follow a last row that lacks its newline, and spoil it."""
    if not reader.is_plain:
        return True
    try:
        with reader.path.open("rb") as file:
            file.seek(max(reader.cursor - 1, 0))
            return file.read(1) == b"\n"
    except OSError:
        return False

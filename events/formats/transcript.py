"""What each format of another agent's history provides, and how a file of JSON lines is read."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

from wakeline.events import jsontext, lines
from wakeline.events.disk import open_regular
from wakeline.events.formats.converter import Row, TranscriptConverter, milliseconds
from wakeline.events.frames import Damage
from wakeline.events.vocabulary import Event

if TYPE_CHECKING:
    from sqlite3 import Connection

# For `usage`, events need give only the title or first prompt, the requests and the stated cost.
# For the others, all events are needed, but not their lines. Their text may have lone surrogates.
Purpose = Literal["usage", "search", "summary"]


class Revision(NamedTuple):
    """How far a session in a database has come."""

    time: int  # of its last change
    size: int  # an estimate in bytes
    state: object  # Its `repr` differs after any change.


class Database(NamedTuple):
    """How an agent keeps its sessions in SQLite."""

    tables: frozenset[str]  # by which its database is recognised
    revisions: Callable[["Connection", str | None], dict[str, Revision]]  # of one id, or of all
    open: Callable[["Connection", Path], "Transcript | None"]
    children: Callable[["Connection", str], list[str]]


class Format(NamedTuple):
    name: str  # as a summary's `format` gives it
    title: str  # of the agent
    homes: Callable[[], list[Path]]  # where `--all` looks
    # It gets the open file, its path, and whether it may still grow. None means another format.
    recognise: Callable[[BinaryIO, Path, bool], "Transcript | None"]
    # Whether a store lists a `.json` file as a history of this format.
    lists_document: Callable[[Path], bool] | None = None
    # It gets a history's path and id, and gives the files of the subagents that may be its own.
    children: Callable[[Path, str], list[Path]] | None = None
    database: Database | None = None
    # If one of a file's first lines starts with this, the format is tried before the others.
    signature: bytes | None = None
    # A format may offer a faster reader for one purpose. It gets a transcript that is not yet read.
    faster: Callable[[Path, "Transcript", Purpose], "Transcript"] | None = None


class Transcript:
    """A transcript with one JSON object a line. Reading it again yields what was appended."""

    def __init__(self, path: Path, converter: TranscriptConverter) -> None:
        self.converter = converter
        self.cursor = 0
        self._path = path
        self._counted = (0, 1)  # an offset, and the number of its line

    def read(self, file: BinaryIO, live: bool) -> Iterator[Event | Damage]:
        for batch in lines.plain(file, self.cursor):
            if isinstance(batch, Damage):
                if not (live and batch.code == "torn-tail"):
                    yield self._damage(batch.code, batch.message, batch.offset)
                continue
            # Writing an event's line replaces lone surrogates. Without lines, it is done here.
            row = jsontext.as_object(batch.lines[0], keep_surrogates=self.converter.writes_lines)
            if row is None:
                yield self._damage("bad-line", "it is not a JSON object", batch.offset)
            else:
                yield from self._fed(row, batch.offset)
            self.cursor = batch.end or self.cursor
        yield from self.converter.finish(may_grow=live)

    def held_back(self) -> list[Event]:
        """Return the events that a live read has kept back in case the history continues."""
        return self.converter.finish(may_grow=False)

    def can_pause(self) -> bool:
        """Whether this object holds all that is needed to continue, so that it can be stored."""
        return type(self) is Transcript

    def _fed(self, row: Row, offset: int) -> Iterator[Event | Damage]:
        yield from self.converter.feed(row, offset)
        while self.converter.bad_counts:
            yield self._damage("bad-count", self.converter.bad_counts.pop(0), offset)

    def _damage(self, code: str, message: str, offset: int) -> Damage:
        at, number = self._counted if self._counted[0] <= offset else (0, 1)
        with open_regular(self._path) as file:
            file.seek(at)
            while at < offset and (piece := file.read(min(offset - at, 1 << 20))):
                at, number = at + len(piece), number + piece.count(b"\n")
        self._counted = (at, number)
        return Damage(code, f"line {number}: {message}", offset)


def rows_of(path: Path) -> Iterator[Row]:
    """Yield a file's rows, for recognising it. A line that is no JSON object gives an empty one."""
    with open_regular(path) as file:
        for batch in lines.plain(file, 0):
            yield (not isinstance(batch, Damage) and jsontext.as_object(batch.lines[0])) or {}


def first_time(path: Path, rows: Iterable[object]) -> int:
    """Return the start of a history that states none: its first row's time, or else the file's."""
    times = (milliseconds(row.get("timestamp")) for row in rows if isinstance(row, dict))
    return next(filter(None, times), 0) or milliseconds(path.stat().st_mtime * 1000)


def home(variable: str, usual: str) -> Path:
    """Return an agent's home folder, which its own environment variable may name."""
    return Path(os.environ.get(variable) or usual).expanduser()

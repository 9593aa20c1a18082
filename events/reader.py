"""Streams the events of a log. It never raises on content and never hides damage."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec.structs import replace

from wakeline.events import jsontext, lines
from wakeline.events.codec import decode_event
from wakeline.events.disk import open_regular
from wakeline.events.errors import UsageError
from wakeline.events.formats import dsh
from wakeline.events.frames import MAGIC, Damage
from wakeline.events.lines import Batch
from wakeline.events.seals import Chain
from wakeline.events.vocabulary import FORMAT_VERSION, Event, Header

if TYPE_CHECKING:
    from wakeline.events.formats.transcript import Purpose, Transcript

NO_SESSION = "no-session"  # This damage means a sound file of another kind, which lists leave out.
_UNFINISHED = ("torn-tail", "no-final-newline")
# This limits consecutive bad lines in a frame, since a few bytes can inflate to millions.
_MAX_BAD_LINES = 1000
# pi's header has the same type, and a `timestamp` in place of `createdAt`.
_DSH_START = re.compile(rb'(?=[^\n]*"createdAt")[^\n]{0,200}"type" ?: ?"session"')
SQLITE_MAGIC = b"SQLite format 3\0"

Place = tuple[Header | None, bool, int, int | None, "Transcript | None"]


class _NotALog(Exception):
    def __init__(self, code: str, message: str) -> None:
        self.damage = Damage(code, message, 0)


class Reader:
    """Reads a log in constant memory. Iterating again yields what was appended in the meantime.

    `header` is set before the first event. With `live`, half-written data is left for the next read
    and is not damage. With `hashed`, `chain` covers all the lines before the event just yielded.
    With a `purpose`, a format may leave out what that purpose does not need.
    """

    def __init__(
        self,
        path: Path,
        *,
        live: bool = False,
        hashed: bool = False,
        purpose: "Purpose | None" = None,
    ) -> None:
        self.path = path
        self.header: Header | None = None
        self.chain = Chain()
        self.is_plain = False
        self.cursor = 0  # The bytes before this offset have been read.
        self.batch_end: int | None = None  # This is where the frame or line of the last event ends.
        self._live = live
        self._hashed = hashed
        self._purpose = purpose
        self._upgrader: dsh.Upgrader | None = None
        self._transcript: Transcript | None = None
        self._undecided = False  # So far the file has only Claude Code's bookkeeping rows.
        self._next_seq: int | None = 0  # None after damage, which explains a gap

    @property
    def is_native(self) -> bool:
        """Whether the lines are v4 as they are stored, and needed no conversion."""
        return self._upgrader is None and self._transcript is None

    @property
    def format(self) -> str | None:
        """`dsh-vN`, or the name of another agent's format; None until the header is read."""
        if self._transcript:
            return self._transcript.converter.FORMAT
        return f"dsh-v{self.header.version}" if self.header else None

    def skip(self, header: Header, offset: int, next_seq: int) -> None:
        """Start at a later frame of a v4 log. The caller must add the earlier bytes to `chain`."""
        self.header, self.cursor, self._next_seq = header, offset, next_seq

    def can_pause(self) -> bool:
        """Whether a live reader can stop at the log's end, and another start at its `place`."""
        probe = Reader(self.path)
        next(iter(probe), None)
        if probe._transcript:
            return probe._transcript.can_pause()
        return probe.header is not None and probe.is_native

    def place(self) -> "Place":
        return self.header, self.is_plain, self.cursor, self._next_seq, self._transcript

    def go_to(self, place: "Place") -> None:
        self.header, self.is_plain, self.cursor, self._next_seq, self._transcript = place

    def stop_waiting(self) -> None:
        """Make a live reader take the log as finished, the next time that it is iterated."""
        self._live = False

    def held_back(self) -> list[Event]:
        """Return the events that a live reader is buffering in case the file grows."""
        return self._transcript.held_back() if self._transcript else []

    def __iter__(self) -> Iterator[Event | Damage]:
        try:
            with self._open() as file:
                if self.header is None:
                    self._recognise(file)
                if self._transcript:
                    yield from self._converted(self._transcript, file)
                elif not self._undecided:
                    yield from self._records(file)
        except _NotALog as error:
            is_other = error.damage.code == "not-a-log" and _is_other_data(self.path)
            yield replace(error.damage, code=NO_SESSION) if is_other else error.damage
        except OSError as error:
            yield Damage("unreadable", f"cannot be read: {error.strerror}", 0)

    def _open(self) -> BinaryIO:
        """A session in a database has no bytes of its own, and its transcript needs none."""
        try:
            return open_regular(self.path)
        except NotADirectoryError:
            from wakeline.events import databases

            self._transcript = self._transcript or databases.transcript_of(self.path)
            self.header, self.is_plain = self._transcript.converter.header, True
            return BytesIO()

    def _recognise(self, file: BinaryIO) -> None:
        start = file.read(4096)
        if start.startswith(SQLITE_MAGIC) or self.path.suffix == ".db":
            from wakeline.events import databases

            raise _NotALog("unreadable", databases.why_no_log(self.path))
        # dsh's compressed logs end in `.zstd`, and Codex's in `.zst`.
        if self.path.suffix == ".zst" or not (start.startswith(MAGIC) or _DSH_START.match(start)):
            from wakeline.events.formats import registry

            self._transcript = registry.recognise(file, self.path, self._live, self._purpose)
            if self._transcript:
                self.header, self.is_plain = self._transcript.converter.header, True
            self._undecided = self._live and b'"sessionId"' in start.partition(b"\n")[0]
        file.seek(0)

    def _converted(self, transcript: "Transcript", file: BinaryIO) -> Iterator[Event | Damage]:
        for record in transcript.read(file, self._live):
            self.batch_end = record.offset + 1
            yield record
            if self._hashed and isinstance(record, Event):
                self.chain.add(record.line)
        self.cursor = transcript.cursor

    def _records(self, file: BinaryIO) -> Iterator[Event | Damage]:
        before_header: Damage | None = None
        frame, bad_lines = -1, 0
        events: Sequence[Event]
        for batch in self._batches(file):
            if type(batch) is Damage:
                if self._live and batch.code in _UNFINISHED:
                    return
                self._next_seq = None
                if self.header is None:
                    before_header = before_header or batch
                else:
                    yield batch
                continue
            if batch.torn and self._live:
                return
            if self.header is None and batch.lines:
                yield from self._begin(batch, before_header)
            self.batch_end = batch.end
            if batch.offset != frame:  # A large frame comes in several batches.
                frame, bad_lines = batch.offset, 0
            upgrader = self._upgrader
            for line in batch.lines:
                if bad_lines == _MAX_BAD_LINES:
                    break
                try:
                    events = (
                        upgrader.events(line, frame) if upgrader else (decode_event(line, frame),)
                    )
                    bad_lines = 0
                except ValueError as error:
                    events, self._next_seq, bad_lines = (), None, bad_lines + 1
                    yield _bad_line(error, bad_lines, batch.offset)
                for event in events:
                    if event.seq != self._next_seq or event.flaw:
                        event = _with_loose_counts(event) if event.flaw else event
                        yield from self._irregularities(event)
                    self._next_seq = event.seq + 1
                    yield event
                if self._hashed:
                    self.chain.add(line)
            self.cursor = batch.end or self.cursor
        if self.header is None and (before_header or not self._live):
            cause = before_header.message if before_header else "the file is empty"
            large = before_header is not None and before_header.code == "too-large"
            raise _NotALog("too-large" if large else "not-a-log", f"not a session log: {cause}")

    def _batches(self, file: BinaryIO) -> Iterator[Batch | Damage]:
        start = file.read(4096)
        named_plain = self.path.suffix == ".jsonl" and not MAGIC.startswith(start[:4])
        self.is_plain = named_plain or lines.is_plain(start)
        return (lines.plain if self.is_plain else lines.compressed)(file, self.cursor)

    def _irregularities(self, event: Event) -> Iterator[Damage]:
        due = self._next_seq
        if due is not None and event.seq != due:
            code = "seq-gap" if event.seq > due else "seq-repeat"
            yield Damage(code, f"seq {event.seq} stands where {due} belongs", event.offset)
        if event.flaw:
            yield Damage("bad-event", f"seq {event.seq} is malformed: {event.flaw}", event.offset)

    def _begin(self, batch: Batch, before: Damage | None) -> Iterator[Damage]:
        """Take the header off the first batch."""
        try:
            row = jsontext.decode(batch.lines[0])
        except ValueError as error:
            raise _NotALog(
                "not-a-log", f"not a session log: its first line is not JSON ({error})"
            ) from None
        if isinstance(row, dict) and row.get("type") == "session":
            self.chain.add(batch.lines.pop(0))
            if batch.lines:
                yield Damage("bad-framing", "the header is not alone in its frame", batch.offset)
        elif isinstance(row, dict) and row.keys() & {"seq", "seq0"} and (before or "data" in row):
            row = self._header_from_path()
            before = Damage("no-header", "the header is lost", 0)
            self._next_seq = None
        else:
            raise _NotALog(
                "not-a-log", "not a session log: it does not start with a session header"
            )
        try:
            self.header, flaw = dsh.read_header(row)
        except dsh.Unsupported as error:
            raise _NotALog("unsupported-version", str(error)) from None
        except RecursionError:
            raise _NotALog(
                "not-a-log", "not a session log: its header is nested too deeply"
            ) from None
        self._upgrader = dsh.Upgrader(row) if self.header.version < FORMAT_VERSION else None
        yield from [before] if before else []
        yield from [Damage("bad-header", f"the header is not valid: {flaw}", 0)] if flaw else []

    def _header_from_path(self) -> dsh.Row:
        named = re.match(r"session(?:\.v(\d+))?\.jsonl", self.path.name)
        version = int(named[1] or 0) if named else FORMAT_VERSION
        session_id = self.path.parent.name if named else self.path.name.partition(".")[0]
        return dsh.blank_header(version, session_id)


def _with_loose_counts(event: Event) -> Event:
    from wakeline.events.formats.dsh_counts import with_loose_counts

    return with_loose_counts(event)


def _is_other_data(path: Path) -> bool:
    """Whether a file without a log's name is empty or starts as sound JSON lines do."""
    if not re.match(r"session(\.v\d+)?\.jsonl", path.name):
        with suppress(OSError, ValueError, RecursionError), open_regular(path) as file:
            for batch in islice(lines.plain(file, 0), 20):
                if isinstance(batch, Damage):
                    return False
                jsontext.decode(batch.lines[0])
            return True
    return False


def _bad_line(error: ValueError, in_a_row: int, offset: int) -> Damage:
    if in_a_row == _MAX_BAD_LINES:
        message = f"{in_a_row} lines in a row are not events; the rest of their frame was not read"
        return Damage("bad-line", message, offset)
    return Damage("bad-line", f"a line is not an event: {error}", offset)


def header_of(path: Path) -> Header | None:
    reader = Reader(path)
    next(iter(reader), None)
    return reader.header


def is_no_session(path: Path) -> bool:
    first = next(iter(Reader(path)), None)
    return isinstance(first, Damage) and first.code == NO_SESSION


def may_hold(path: Path, event_type: str) -> bool:
    """Return False only if the log has no such event. No line is decoded, so this is quick."""
    wanted = f'"{event_type}"'.encode()
    try:
        with open_regular(path) as file:
            if file.read(len(MAGIC)) != MAGIC:
                return True
            batches = (batch for batch in lines.compressed(file, 0) if type(batch) is Batch)
            return any(wanted in line for batch in batches for line in batch.lines)
    except OSError:
        return True


def is_foreign(format_: str | None) -> bool:
    return format_ is not None and not format_.startswith("dsh-")


def refuse_if_foreign(path: Path) -> None:
    """Raise if the log is another agent's. Call this before creating even a lock file beside it."""
    reader = Reader(path)
    next(iter(reader), None)
    if is_foreign(reader.format):
        raise UsageError(
            f"{path} belongs to {reader.format}, and is never written to; "
            "`wakeline fork` makes a session from it"
        )

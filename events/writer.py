"""Appends events to a log.

`append` checks an event against the rules and stages it. `commit` writes all that is staged as
one checksummed frame, which its storage makes durable. Nothing may depend on an event until it is
committed.
"""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Self

from wakeline.events import changes, disk, frames, jsontext, rules
from wakeline.events import vocabulary as v
from wakeline.events.codec import decode_event, encode_event
from wakeline.events.errors import LogLost, LogWriteError, UsageError, WakelineError
from wakeline.events.frames import Damage
from wakeline.events.lock import PATIENCE, Lock
from wakeline.events.logfile import LogFile
from wakeline.events.position import Position
from wakeline.events.reader import Reader, refuse_if_foreign
from wakeline.events.seals import Chain
from wakeline.events.spool import Spool
from wakeline.events.storage import Storage, refuse_if_mirrored, remote_of
from wakeline.events.vocabulary import Event, Header


class InvalidEvent(Exception):
    """The caller tried to append an event that breaks the log's rules. This is a bug."""


class Mark(NamedTuple):
    """A place after a seal, up to which a writer has checked the log."""

    header: Header
    length: int  # of the file
    digest: bytes  # the SHA-256 of those bytes
    position: Position


class StaleMark(Exception):
    """The log no longer starts with the bytes that a mark was made for."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Writer:
    """Holds a session's lock until it is closed. Make one with `create` or `reopen`."""

    header: Header

    def __init__(self, path: Path, patience: float) -> None:
        self.path = path
        self._storage = _storage_for(path)
        self.position = Position()
        self.is_sealed = False  # the last event is a seal
        self._chain = Chain()
        self._resources = ExitStack()
        self._resources.callback(changes.announce, path, is_released=True)
        self._resources.callback(Lock(path.parent, patience).release)
        self._resources.callback(self._storage.close)
        self._offset = 0  # of the next frame
        self._compress = frames.compressor().compress
        self._lines: list[bytes] = []  # staged
        self._frames: list[bytes] = []  # staged and compressed
        self._events: list[Event] = []  # in those lines and frames

    @classmethod
    def create(
        cls,
        path: Path,
        header: Header,
        first: Sequence[v.Payload] = (),
        fold: Callable[[Event], None] = lambda _: None,
    ) -> Self:
        """Create a log atomically, with its `first` events already in it."""
        try:
            disk.make_private_dirs(path.parent)
        except OSError as error:
            raise _write_error(path, error) from None
        writer = cls(path, PATIENCE)
        line = jsontext.encode(header)
        with writer._closed_on_error():
            writer._chain.add(line)
            writer._lines.append(line)
            writer._end_frame()
            for data in first:
                fold(writer.append(data))
            writer._end_frame()
            try:
                writer._storage.create(b"".join(writer._frames), writer._events)
            except FileExistsError:
                raise UsageError(
                    f"{path} exists already; resume it, or choose another id"
                ) from None
        writer.header = header
        writer._committed()
        return writer

    @classmethod
    def reopen(
        cls,
        path: Path,
        fold: Callable[[Event], None],
        patience: float = PATIENCE,
        after: Mark | None = None,
    ) -> Self:
        """Lock a log, check it, and hand each event to `fold`. The file is not changed yet.

        The whole lines of a torn last frame are staged again, and the first commit puts them in
        that frame's place. Any other damage is refused.

        With `after`, only the later events are checked and folded. The earlier bytes are compared
        with the mark's digest instead, and `StaleMark` is raised if they differ.
        """
        refuse_if_foreign(path)
        writer = cls(path, patience)
        with writer._closed_on_error():
            writer._load(fold, after)
        return writer

    def append(
        self,
        data: v.Payload,
        *,
        replace: v.Replace | None = None,
        sources: v.SeqRanges | None = None,
    ) -> Event:
        """Stage an event, and return it as a reader will find it."""
        line = encode_event(data, self.position.next_seq, now_ms(), replace, sources)
        if len(line) > frames.SIZE_LIMIT // 2:
            raise WakelineError(f"a {data.TYPE} of {len(line) >> 20} MiB is too large to log")
        # Decoding what was encoded makes live projections equal to those of a later resume.
        event = decode_event(line, self._offset)
        for violation in rules.violations(self.position, event):
            raise InvalidEvent(violation.message)
        self._follow(event)
        self._chain.add(line)
        self._lines.append(line)
        self._events.append(event)
        return event

    def seal(self) -> Event:
        """Stage a seal. It starts a frame, since dsh re-encodes the lines of a torn one."""
        self._end_frame()
        return self.append(v.Seal(self._chain.head))

    def commit(self) -> None:
        """Make the staged events durable. If that fails they stay staged for the next commit.

        Raises `LogLost` if the log is no longer this writer's.
        """
        self._end_frame()
        try:
            self._storage.append(b"".join(self._frames), self._events)
        except OSError as error:
            raise _write_error(self.path, error) from None
        except LogLost:
            self._frames, self._events = [], []  # A file has saved them with the rest.
            raise
        self._committed()

    def mark(self) -> Mark:
        """Mark the seal that was just committed. The mark holds until the next `append`."""
        assert self.is_sealed and not (self._lines or self._frames)
        return Mark(self.header, self._storage.length, self._storage.digest, self.position)

    def close(self) -> None:
        """Release the log. What was not committed is dropped."""
        self._resources.close()

    def _follow(self, event: Event) -> None:
        self.position.advance(event)
        self.is_sealed = isinstance(event.data, v.Seal)

    def _end_frame(self) -> None:
        if self._lines:
            self._frames.append(self._compress(b"\n".join([*self._lines, b""])))
            self._lines.clear()

    def _committed(self) -> None:
        self._frames, self._events = [], []
        self._offset = self._storage.length
        changes.announce(self.path)

    def _load(self, fold: Callable[[Event], None], after: Mark | None) -> None:
        self._storage.fetch()
        reader = Reader(self.path, hashed=True)
        self.path.stat()  # the error for a missing file should not be one about damage
        if after:
            self._skip(reader, after)
        intact_length = -1
        last_frame: list[Event] = []
        for record in reader:
            self._check_format(reader)
            if isinstance(record, Damage):
                if record.code != "torn-tail":
                    raise self._refusal(str(record), repairable=reader.header is not None)
                intact_length = record.offset
                self._lines = [e.line for e in last_frame if e.offset == record.offset]
                break
            if last_frame and last_frame[0].offset != record.offset:
                last_frame.clear()
            last_frame.append(record)
            self._admit(record)
            fold(record)
        self._check_format(reader)
        assert reader.header is not None
        self._chain = reader.chain
        self._storage.open(intact_length)
        self.header = reader.header
        self._committed()

    def _skip(self, reader: Reader, mark: Mark) -> None:
        with disk.open_regular(self.path) as file:
            checked = file.read(mark.length)
        if sha256(checked).digest() != mark.digest:
            raise StaleMark
        # The state of a hash cannot be saved, and the next seal must cover these bytes too.
        for text in frames.inflate_all(checked):
            reader.chain.add_text(text)
        reader.skip(mark.header, mark.length, mark.position.next_seq)
        self.position, self.is_sealed = mark.position, True

    def _check_format(self, reader: Reader) -> None:
        if reader.header and (reader.is_plain or not reader.is_native):
            raise WakelineError(
                f"{self.path} is not a compressed v4 log; `wakeline fork` makes one from it"
            )

    def _admit(self, event: Event) -> None:
        for violation in rules.violations(self.position, event):
            raise self._refusal(f"{violation.message} (at seq {event.seq})")
        if event.type.startswith(v.OWN_PREFIX) and isinstance(event.data, v.Opaque):
            # The unknown event may be a restriction, and ignoring it would lift that restriction.
            raise WakelineError(
                f"{self.path} holds a {event.type} event from a later wakeline; upgrade wakeline"
            )
        self._follow(event)

    def _refusal(self, cause: str, repairable: bool = True) -> WakelineError:
        remedy = "; see `wakeline repair`" if repairable else ""
        return WakelineError(f"cannot continue {self.path}: {cause}{remedy}")

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.close()
            raise _write_error(self.path, error) from None
        except BaseException:
            self.close()
            raise


def _storage_for(path: Path) -> Storage:
    if remote := remote_of(path):
        return remote.storage(path)
    refuse_if_mirrored(path)
    return LogFile(path)


class Draft:
    """The events of a log that is written whole, once its header is known."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.spool = Spool()
        self.count = 0
        self.time = now_ms()  # of the last event
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        self.spool.add(event.line)
        self.count += 1
        self.time = event.time

    def __iter__(self) -> Iterator[Event]:
        return map(decode_event, self.spool.lines())


def write_whole(path: Path, header: Header, events: Iterable[Event], plain: bool = False) -> None:
    """Put a whole log in place, with a seal at its end, or leave the path as it was."""
    refuse_if_mirrored(path)
    draft = events if isinstance(events, Draft) else Draft(events)
    chain, first = Chain(), jsontext.encode(header) + b"\n"
    for text in itertools.chain([first], draft.spool.texts()):
        chain.add_text(text)
    last = encode_event(v.Seal(chain.head), draft.count, draft.time) + b"\n"
    pack = bytes if plain else frames.compressor().compress
    body = draft.spool.texts() if plain else draft.spool.frames()
    try:
        disk.make_private_dirs(path.parent)
        disk.write_private(path, itertools.chain([pack(first)], body, [pack(last)]))
    except OSError as error:
        raise LogWriteError(f"cannot write {path}: {error.strerror}; nothing was changed") from None
    changes.announce(path, is_released=True)


def _write_error(path: Path, error: OSError) -> LogWriteError:
    return LogWriteError(
        f"cannot write {path}: {error.strerror}; what was logged before is intact, "
        "so free some space or fix the permissions, then resume"
    )

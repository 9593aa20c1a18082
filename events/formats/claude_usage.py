"""Reads only the title and the requests of a Claude Code transcript, many times faster than all.

It decodes a few fields of each row, and leaves the counting and the choice of a title to the
converter's own classes. At the first irregular row it leaves the whole file to the converter, so
that damage has one reader too.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from wakeline.events import jsontext, lines
from wakeline.events import vocabulary as v
from wakeline.events.formats import claude_requests
from wakeline.events.formats.claude_requests import (
    CONVERSATION,
    PROVIDER,
    NarrowRow,
    PaidRequest,
    RequestCounter,
)
from wakeline.events.formats.claude_titles import TITLE_ROWS, Titles
from wakeline.events.formats.converter import TranscriptConverter
from wakeline.events.formats.transcript import Transcript
from wakeline.events.frames import Damage
from wakeline.events.messages import Message, Source
from wakeline.events.vocabulary import Event

_LONGEST_LINE = 32 << 20


class _Irregular(Exception):
    pass


class ClaudeUsage(Transcript):
    """A request's counts may still rise, so a live read yields nothing."""

    def __init__(
        self,
        path: Path,
        whole: Transcript,
        new_converter: Callable[[v.Header, Path], TranscriptConverter],
    ) -> None:
        super().__init__(path, whole.converter)
        header = whole.converter.header
        self._whole, self._new_converter = whole, new_converter
        self._is_regular = True
        self._counter = RequestCounter(header.id, bool(header.parent_session), header.created_at)
        self._titles: Titles | None = None
        self._title: str | None = None
        self._seen: set[str] = set()

    def can_pause(self) -> bool:
        return True

    def read(self, file: BinaryIO, live: bool) -> Iterator[Event | Damage]:
        if self._is_regular:
            try:
                self._skim(file)
                yield from () if live else self._results(file)
                return
            except _Irregular:
                self._is_regular = False
        yield from self._whole.read(file, live)
        self.cursor = self._whole.cursor

    def _skim(self, file: BinaryIO) -> None:
        """Count the rows up to the last newline."""
        decode, bad = claude_requests.decode_row, list[str]()
        file.seek(self.cursor)
        while (line := file.readline(_LONGEST_LINE)).endswith(b"\n"):
            try:
                if not line.isascii():
                    line.decode()  # The fields that are skipped are not checked.
                row = decode(line)
            except (ValueError, RecursionError):
                row = _leniently(line)
            self._add(row, line, bad)
            self.cursor += len(line)
        if len(line) == _LONGEST_LINE:
            raise _Irregular

    def _add(self, row: NarrowRow, line: bytes, bad: list[str]) -> None:
        kind, uuid = row.type, row.uuid
        request = self._counter.add(row, bad)
        if bad or type(kind) is not str or (request and not (request.id and request.usage)):
            raise _Irregular
        if kind == "assistant" and request is None and not hasattr(row.message, "usage"):
            raise _Irregular
        if kind in CONVERSATION and type(uuid) is str:
            self._seen.add(uuid)
        if kind in TITLE_ROWS:
            self._titles = self._titles or Titles()
            self._title = self._titles.after(jsontext.decode(line), self._seen) or self._title
        elif self._titles:
            self._title = self._titles.after({"uuid": uuid}, self._seen) or self._title

    def _results(self, file: BinaryIO) -> list[Event | Damage]:
        found: list[Event | Damage] = []
        for batch in lines.plain(file, self.cursor):  # This is a last line without a newline.
            if not isinstance(batch, Damage) or batch.code != "torn-tail":
                raise _Irregular
            found.append(self._damage(batch.code, batch.message, batch.offset))
        counter = self._counter
        found += [_event(_payload(request), request.time) for request in counter.requests.values()]
        found += [_event(total, time) for time, total in counter.stated]
        naming = v.Title(self._title, (), v.Cause("user")) if self._title else self._prompt(file)
        return [*found, _event(naming, counter.now())]

    def _prompt(self, file: BinaryIO) -> v.Payload:
        """Convert rows as far as the first prompt, which stands in for a title."""
        converter = self._new_converter(self.converter.header, self._path)
        converter.writes_lines = False
        for record in Transcript(self._path, converter).read(file, live=False):
            data = record.data if isinstance(record, Event) else None
            if isinstance(data, v.UserMessage) and data.source.kind == "user":
                return data
        raise _Irregular


def _leniently(line: bytes) -> NarrowRow:
    """Read what strict JSON refuses, such as half of a surrogate pair in a clipped result."""
    if (row := jsontext.as_object(line)) is None:
        raise _Irregular
    try:
        return claude_requests.decode_row(jsontext.encode(row))
    except (ValueError, RecursionError, TypeError, OverflowError):
        raise _Irregular from None


def _payload(request: PaidRequest) -> v.Payload:
    assert request.id and request.usage
    if request.inline:
        return v.RequestCounted(request.id, f"{PROVIDER}/{request.model}", request.usage)
    message = Message(request.id, "assistant", (), _source(request.model))
    return v.AssistantMessage(0, 0, message, (), request.usage)


@lru_cache
def _source(model: str) -> Source:
    return Source("model", provider=PROVIDER, model=model)


def _event(data: v.Payload, time: int) -> Event:
    return Event(data.TYPE, 0, time, data, None, None, False, b"", 0)

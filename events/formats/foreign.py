"""Recognises another agent's record by its content, and reads it as events."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from wakeline.events import jsontext, lines
from wakeline.events.disk import open_regular
from wakeline.events.formats import claude, codex, opencode
from wakeline.events.formats.converter import MALFORMED, Row, TranscriptConverter
from wakeline.events.frames import SIZE_LIMIT, Damage
from wakeline.events.vocabulary import Event

_ROWS_TO_RECOGNISE = 200
_MESSAGES = r'\s*,\s*"messages"\s*:\s*\[\s*'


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
            if (row := jsontext.as_object(batch.lines[0])) is None:
                yield self._damage("bad-line", "it is not a JSON object", batch.offset)
            else:
                yield from self.converter.feed(row, batch.offset)
            self.cursor = batch.end or self.cursor
        yield from self.converter.finish(may_grow=live)

    def _damage(self, code: str, message: str, offset: int) -> Damage:
        at, number = self._counted if self._counted[0] <= offset else (0, 1)
        with open_regular(self._path) as file:
            file.seek(at)
            while at < offset and (piece := file.read(min(offset - at, 1 << 20))):
                at, number = at + len(piece), number + piece.count(b"\n")
        self._counted = (at, number)
        return Damage(code, f"line {number}: {message}", offset)


class Export(Transcript):
    """A transcript that is one JSON document.

    Messages are parsed one at a time, so those before any damage can still be read.
    """

    def __init__(self, path: Path, text: str, start: int) -> None:
        self._text, self._at = text, text.index("{", start + 1)
        self._info = self._next()
        header = opencode.header_of(self._info, self._first_message())
        super().__init__(path, opencode.Opencode(header))

    def read(self, file: BinaryIO, live: bool) -> Iterator[Event | Damage]:
        if self.cursor:
            return
        yield from self.converter.feed(self._info, 0)
        try:
            self._skip(_MESSAGES)
            while not self._skip(r"\s*(\]|,?)\s*").strip().startswith("]"):
                yield from self.converter.feed(self._next(), 0)
        except (ValueError, RecursionError) as error:
            at = getattr(error, "pos", self._at)
            place = f"line {self._text.count(chr(10), 0, at) + 1}"
            message = f"{place}: it is cut short or not JSON, and nothing after it was read"
            yield Damage("bad-line", message, len(self._text[:at].encode()))
        yield from self.converter.finish(may_grow=False)
        self.cursor = file.seek(0, 2)

    def _first_message(self) -> Row:
        at = self._at
        try:
            self._skip(_MESSAGES)
            return self._next()
        # There is no message, or `read` will report the damage.
        except (ValueError, RecursionError):
            return {}
        finally:
            self._at = at

    def _next(self) -> Row:
        value, self._at = json.JSONDecoder().raw_decode(self._text, self._at)
        return value if isinstance(value, dict) else {"value": value}

    def _skip(self, pattern: str) -> str:
        found = re.compile(pattern).match(self._text, self._at)
        if found is None:
            raise ValueError("not an export")
        self._at = found.end()
        return found[0]


def recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    file.seek(0)
    if start := opencode.START.match(_text(file.read(4096))):
        file.seek(0)
        try:
            return Export(path, _text(file.read(SIZE_LIMIT)), start.start(1))
        except (*MALFORMED, RecursionError):
            return None
    if header := codex.header_of(islice(_rows(path), 10), path):
        return Transcript(path, codex.Codex(header))
    header = claude.header_of(islice(_rows(path), _ROWS_TO_RECOGNISE), path)
    # In a live file, the row that names the folder may still come.
    if header and (header.cwd or not live):
        return Transcript(path, claude.Claude(header, path))
    return None


def is_export(path: str) -> bool:
    try:
        with open_regular(path) as file:
            return bool(opencode.START.match(_text(file.read(4096))))
    except OSError:
        return False


def _text(data: bytes) -> str:
    import webencodings

    return webencodings.decode(data, "utf-8")[0].lstrip()


def _rows(path: Path) -> Iterator[Row]:
    with open_regular(path) as file:
        for batch in lines.plain(file, 0):
            yield (not isinstance(batch, Damage) and jsontext.as_object(batch.lines[0])) or {}

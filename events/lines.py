"""Reads the lines of a compressed or plain log file, in batches that record their offsets."""

import codecs
import io
from collections.abc import Iterator
from typing import BinaryIO

from msgspec import Struct

from wakeline.events import frames, jsontext
from wakeline.events.frames import Damage

_PIECE = 1 << 20
_LINE_TOO_LARGE = f"a line {frames.TOO_LARGE}, and nothing after it was read"


class Batch(Struct, gc=False):
    """The whole lines of one frame, or one line of a plain file."""

    offset: int
    lines: list[bytes]
    # Reading can resume at this offset. It is None if it cannot resume after this batch.
    end: int | None
    torn: bool = False


def is_plain(start: bytes) -> bool:
    if start.startswith(frames.MAGIC):
        return False
    import webencodings

    text, encoding = webencodings.decode(start, "utf-8")
    return encoding.name != "utf-8" or text.encode().lstrip().startswith(b"{")


def compressed(file: BinaryIO, start: int) -> Iterator[Batch | Damage]:
    rest = bytearray()  # a line may span frames
    offset = start
    for part in frames.walk(file, start):
        if type(part) is Damage:
            rest.clear()
            yield part
            continue
        offset = part.offset
        lines = part.data.split(b"\n")  # never splitlines(): U+2028 is text
        tail = lines.pop()
        if rest and lines:
            lines[0] = bytes(rest) + lines[0]
            rest.clear()
        if tail:
            rest += tail
        yield Batch(offset, lines, None if rest or part.torn else part.end, part.torn)
        if len(rest) > frames.SIZE_LIMIT:
            yield Damage("too-large", _LINE_TOO_LARGE, offset)
            return
    if rest:
        yield Batch(offset, [bytes(rest)], None, torn=True)
        yield Damage("no-final-newline", "the last line has no newline", offset)


def plain(file: BinaryIO, start: int) -> Iterator[Batch | Damage]:
    """Read an uncompressed log. A byte order mark, CRLF and blank lines are not damage."""
    import webencodings

    file.seek(0)
    _, encoding = webencodings.decode(file.read(2), "utf-8")
    if encoding.name != "utf-8":
        yield from _utf16(file, max(start, 2), encoding.name)
        return
    offset = file.seek(start)
    while line := file.readline(_PIECE):
        if not line.endswith(b"\n"):
            size = len(line) + _rest_of_line(file)
            if size > frames.SIZE_LIMIT:
                yield Damage("too-large", _LINE_TOO_LARGE, offset)
                return
            file.seek(offset)
            line = file.read(size)
        yield from _line(line, offset, offset + len(line))
        offset += len(line)


def _rest_of_line(file: BinaryIO) -> int:
    size = 0
    while size <= frames.SIZE_LIMIT and (piece := file.readline(_PIECE)):
        size += len(piece)
        if piece.endswith(b"\n"):
            break
    return size


def _utf16(file: BinaryIO, offset: int, encoding: str) -> Iterator[Batch | Damage]:
    """Read a UTF-16 log, such as PowerShell's `>` writes. Offsets count the file's own bytes."""
    file.seek(offset)
    with io.TextIOWrapper(file, encoding, errors="replace", newline="\n") as text:
        while line := text.readline(frames.SIZE_LIMIT):
            end = offset + len(line.encode(encoding))
            yield from _line(line.encode(), offset, end)
            offset = end


def _line(line: bytes, offset: int, end: int) -> Iterator[Batch | Damage]:
    text = line.removeprefix(codecs.BOM_UTF8).strip()
    if b"\0" in text:  # A crash left a hole. What follows the hole may be complete.
        yield Damage("zero-fill", "zero bytes in place of a line", offset)
        text = text.rpartition(b"\0")[2]
    is_unfinished = not line.endswith(b"\n") and text.startswith(b"{")
    if is_unfinished and jsontext.as_object(text.decode(errors="replace")) is None:
        if b"}\r{" in text:
            yield Damage("bad-line", "its lines end in CR alone; save it with LF or CRLF", offset)
        else:
            yield Damage("torn-tail", "the last line is cut short", offset)
    elif text:
        yield Batch(offset, [text], end)

"""A log file is a run of independent zstd frames. This module walks them.

It reads frame and block headers itself, because zstandard's own readers stop at the first frame
or hide a torn one. Magic bytes are searched for only to get past damage.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO, final

import zstandard
from msgspec import Struct

MAGIC = b"\x28\xb5\x2f\xfd"
SIZE_LIMIT = 256 * 1024 * 1024  # This limits the decompressed size of a frame or a line.
TOO_LARGE = f"inflates past the limit of {SIZE_LIMIT >> 20} MiB"

_PIECE = 4 * 1024 * 1024
_MAX_BLOCK = 128 * 1024
_RLE_BLOCK, _RESERVED_BLOCK = 1, 3
_MAX_FALSE_STARTS = 1000  # bounds the work of salvage on a file that is full of magic bytes
# For each value of a frame's flags, this is the total size of its window descriptor, dictionary id
# and content size.
_HEADER_REST = [
    (~flags >> 5 & 1) + (0, 1, 2, 4)[flags & 3] + (flags >> 5 & 1, 2, 4, 8)[flags >> 6]
    for flags in range(256)
]


class Frame(Struct, frozen=True, gc=False):
    """Decompressed bytes. A large frame comes as several of these, with the same offsets."""

    offset: int
    end: int
    data: bytes
    torn: bool = False  # the file ends inside the frame, and this is what could be decoded


@final
class Damage(Struct, frozen=True):
    """A part of a file that could not be read as it should."""

    code: str
    message: str
    offset: int

    def __str__(self) -> str:
        return f"{self.message} (at byte {self.offset})"


class _BadFrame(Exception):
    def __init__(self, code: str, message: str, partial: bytes = b"") -> None:
        self.code, self.message, self.partial = code, message, partial


def compressor() -> zstandard.ZstdCompressor:
    return zstandard.ZstdCompressor(level=3, write_checksum=True)


def walk(file: BinaryIO, offset: int = 0) -> Iterator[Frame | Damage]:
    """Yield every frame from `offset` on, and the damage between them."""
    decompressor = zstandard.ZstdDecompressor()
    file.seek(offset)
    while True:
        try:
            raw = _read_frame(file)
            if not raw:
                return
            end = offset + len(raw)
            for piece in _inflate(decompressor, raw):
                yield Frame(offset, end, piece)
            offset = end
        except _BadFrame as bad:
            resumed = yield from _get_past(bad, file, offset, decompressor)
            if resumed is None:
                return
            offset = file.seek(resumed)


def inflate_all(raw: bytes) -> Iterator[bytes]:
    """Decompress frames that are known to be intact. This is several times faster than `walk`."""
    with zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True) as reader:
        while piece := reader.read(_MAX_BLOCK):
            yield piece


def _get_past(
    bad: _BadFrame, file: BinaryIO, offset: int, decompressor: zstandard.ZstdDecompressor
) -> Generator[Frame | Damage, None, int | None]:
    """Report a bad frame, and return where the next good one starts."""
    torn = bad.code == "torn-tail"
    # A writer may be appending now, so only bytes that were already there can prove damage.
    end = offset + len(bad.partial) if torn else file.seek(0, 2)
    resumed = _find_frame(file, offset + 1, end, decompressor)
    if torn and resumed is None:
        yield Frame(offset, end, _inflate_partial(decompressor, bad.partial), torn=True)
        yield Damage(bad.code, bad.message, offset)
        return None
    # Good frames after it show that a "torn" frame really has a corrupt length.
    code, message = ("bad-frame", "a frame has a wrong length") if torn else (bad.code, bad.message)
    yield Damage(code, f"{message}; {(resumed or end) - offset} bytes skipped", offset)
    return resumed


def _read_frame(file: BinaryIO) -> bytes:
    """Return the bytes of the frame at the file's position, or no bytes at the end of the file."""
    raw = file.read(5)
    if not raw:
        return raw
    if not MAGIC.startswith(raw[:4]):
        if raw.strip(b"\0"):
            raise _BadFrame("not-a-frame", "bytes that are no zstd frame")
        raise _BadFrame("zero-fill", "zero bytes in place of a frame")
    parts, size, flags = [raw], len(raw), raw[-1]
    wanted, is_last = _HEADER_REST[flags] + 3, 0
    while True:
        parts.append(part := file.read(wanted))
        if len(part) < wanted or size < 5:
            raise _BadFrame("torn-tail", "the last frame is cut short", b"".join(parts))
        if is_last:
            return b"".join(parts)
        block = int.from_bytes(part[-3:], "little")
        is_last, kind, length = block & 1, block >> 1 & 3, block >> 3
        if kind == _RESERVED_BLOCK or length > _MAX_BLOCK or block == 0:
            raise _BadFrame("bad-frame", "a frame has a corrupt block header")
        # After a block comes the next one's header, or 4 bytes if there is a checksum.
        wanted = (1 if kind == _RLE_BLOCK else length) + (flags & 4 if is_last else 3)
        size += wanted
        if size > SIZE_LIMIT:
            raise _BadFrame("too-large", f"a frame {TOO_LARGE}")


def _inflate(decompressor: zstandard.ZstdDecompressor, raw: bytes) -> Iterable[bytes]:
    """Decompress a whole frame. Nothing is returned before its checksum has passed."""
    try:
        if 0 < zstandard.frame_content_size(raw) <= _PIECE:
            return (decompressor.decompress(raw),)
        size, first = 0, b""
        for piece in _pieces(decompressor, raw):
            size, first = size + len(piece), first or piece
            if size > SIZE_LIMIT:
                raise _BadFrame("too-large", f"a frame {TOO_LARGE}")
    except zstandard.ZstdError as error:
        if "checksum" in str(error):
            raise _BadFrame("bad-checksum", "a frame fails its checksum") from None
        raise _BadFrame("bad-frame", "a frame cannot be decompressed") from None
    # Inflating a large frame twice keeps memory flat.
    return (first,) if size == len(first) else _pieces(decompressor, raw)


def _pieces(decompressor: zstandard.ZstdDecompressor, raw: bytes) -> Iterator[bytes]:
    return decompressor.read_to_iter(raw, write_size=2 * _MAX_BLOCK)


def _inflate_partial(decompressor: zstandard.ZstdDecompressor, raw: bytes) -> bytes:
    data = bytearray()
    with suppress(zstandard.ZstdError):
        for piece in _pieces(decompressor, raw):
            data += piece
            if len(data) > SIZE_LIMIT:
                return b""
    return bytes(data)


def _find_frame(
    file: BinaryIO, start: int, end: int, decompressor: zstandard.ZstdDecompressor
) -> int | None:
    for candidate in islice(_magic_offsets(file, start, end), _MAX_FALSE_STARTS):
        file.seek(candidate)
        with suppress(_BadFrame):
            _inflate(decompressor, _read_frame(file))
            return candidate
    return None


def _magic_offsets(file: BinaryIO, start: int, end: int) -> Iterator[int]:
    for base in range(start, end, _MAX_BLOCK):
        file.seek(base)
        window = file.read(min(_MAX_BLOCK + len(MAGIC) - 1, end - base))
        at = window.find(MAGIC)
        while at >= 0:
            yield base + at
            at = window.find(MAGIC, at + 1)

"""Writes to a terminal. Control characters from a log or a model are always escaped."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any, Literal, TextIO

from wakeline.events.errors import WakelineError

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
Line = tuple[str, Style | None]

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
# This matches C0 (except tab and newline), DEL, C1, and the marks that reorder text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_JSON_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")
_wraps_notes = ContextVar("wraps_notes", default=False)


class ReaderGone(Exception):
    """Nobody reads stdout any more, as after `| head`."""


def prepare_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        # The caller closed it. Reopening keeps the log from getting its descriptor.
        if stream is None:
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def abandon(stream: TextIO) -> None:
    """Discard everything that is written to the stream from now on."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def safe(text: str) -> str:
    """Escape control characters."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int) -> str:
    flat = " ".join(text[: 20 * width].split())
    return flat if len(flat) <= width else flat[: width - 1] + "…"


def size() -> tuple[int, int]:
    """Return the terminal's columns and rows now. $COLUMNS would be wrong after a resize."""
    try:
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
    except OSError:
        columns = rows = 0
    return columns or 80, rows or 24


def fit(text: str) -> str:
    """Cut a row to the terminal's width. Unlike `one_line`, this keeps its spaces."""
    from wcwidth import clip, width

    room = size()[0] - 1
    row = safe(text[: 4 * room].replace("\n", " ")).expandtabs(4)
    return row if width(row) <= room else clip(row, 0, room - 1) + "…"


def columns(rows: Sequence[Sequence[str]], sides: str) -> Iterator[str]:
    """Pad rows into columns. `sides` has a `<` or a `>` for each column's alignment."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, sides, widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells)


def diff_style(row: str) -> Style | None:
    styles: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}
    return styles.get(row[:1])


def review_style(row: str) -> Style | None:
    styles: dict[str, Style] = {"✓": "green", "✗": "red", "!": "yellow"}
    return "bold" if row.startswith("diff --git ") else styles.get(row[:1]) or diff_style(row)


def paint(text: str, style: Style | None, stream: TextIO) -> str:
    """Escape the text, and colour it if the stream is a terminal that allows colour."""
    if style and has_colour(stream):
        return f"\x1b[{_CODES[style]}m{safe(text)}\x1b[0m"
    return safe(text)


@cache
def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and not is_dumb()


def is_dumb() -> bool:
    """Return whether the terminal can neither colour its text nor move its cursor."""
    return os.environ.get("TERM") == "dumb"


def can_ask() -> bool:
    """Return whether a person can be asked.

    A background job has a terminal too, but reading from it would stop the process.
    """
    try:
        return sys.stderr.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False


def is_interactive() -> bool:
    """Return whether a person types here and also sees the results."""
    return can_ask() and sys.stdout.isatty()


def write(stream: TextIO, text: str, style: Style | None = None) -> None:
    """Write progress. If nobody reads the stream any more, the work continues."""
    try:
        stream.write(paint(text, style, stream))
        stream.flush()
    except OSError:
        abandon(stream)


def out(text: str = "", style: Style | None = None) -> None:
    """Print a line of a command's result."""
    out_lines([(text, style)])


def out_lines(lines: Iterable[Line]) -> None:
    """Print many lines, in batches."""
    remaining = iter(lines)
    while batch := list(islice(remaining, 500)):
        text = "".join(f"{paint(line, style, sys.stdout)}\n" for line, style in batch)
        _emit(text.encode(sys.stdout.encoding, "replace"))


def _emit(data: bytes) -> None:
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    except OSError as error:
        abandon(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise ReaderGone from None
        raise WakelineError(f"cannot write the output: {error.strerror}") from None


@contextmanager
def wrapping_notes() -> Iterator[None]:
    """Break long notes between words. Elsewhere they stay one line, for logs and for copying."""
    token = _wraps_notes.set(True)
    try:
        yield
    finally:
        _wraps_notes.reset(token)


def _wrapped(line: str) -> str:
    from wcwidth import width, wrap

    room = size()[0] - 1
    if width(line) <= room or len(line) > 50 * room:
        return line
    margin = re.split(r"[^ │]", line, maxsplit=1)[0][:8] + "  "
    return "\n".join(wrap(line, room, subsequent_indent=margin, break_on_hyphens=False))


def note(text: str, style: Style | None = None) -> None:
    if _wraps_notes.get():
        text = "\n".join(map(_wrapped, safe(text).split("\n")))
    write(sys.stderr, text, style)
    write(sys.stderr, "\n")


def bell() -> None:
    with suppress(OSError):
        if sys.stderr.isatty():
            print("\a", end="", file=sys.stderr, flush=True)


def error(message: str) -> None:
    note("error: " + message.replace("\n", " "), "red")


def print_json(document: Any) -> None:
    import msgspec

    from wakeline.events import jsontext

    print_json_line(msgspec.json.format(jsontext.encode(document), indent=2))


def print_json_line(line: bytes) -> None:
    _emit(escaped_json(line) + b"\n")


def escaped_json(line: bytes) -> bytes:
    """Escape the control characters that JSON allows unescaped."""
    return _JSON_CONTROLS.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), line)

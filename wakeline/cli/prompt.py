"""Builds a command's prompt from its argument and its standard input."""

import fcntl
import os
import select
import stat
import sys
import termios
from contextlib import suppress
from pathlib import Path

import webencodings

from wakeline.cli import terminal
from wakeline.events import frames
from wakeline.events.errors import UsageError

_LIMIT = frames.SIZE_LIMIT // 2  # the most that one event can hold


def read_prompt(argument: str, with_stdin: bool) -> str:
    """Standard input is read only when asked for, since it may feed a `while read` loop."""
    text = _read_stdin() if argument == "-" else argument
    if not text.strip():
        raise UsageError(
            "the prompt is empty; say what to do, or pass - to read the prompt from standard input"
        )
    if argument == "-":
        return text
    if not with_stdin:
        warn_of_unread_input()
    elif "\0" in (piped := _read_stdin()):
        raise UsageError("standard input is binary, and --stdin takes text; name the file instead")
    elif piped.strip():
        return "\n".join([text, "", "<stdin>", piped.removesuffix("\n"), "</stdin>"])
    else:
        terminal.note("standard input was empty, so the prompt is sent alone", "yellow")
    return text


def warn_of_unread_input() -> None:
    if _has_input():
        terminal.note(
            "standard input was not read; add --stdin to send it with the prompt", "yellow"
        )


def _read_stdin() -> str:
    if sys.stdin.isatty():
        terminal.note("reading standard input; end it with Ctrl-D", "dim")
    data = sys.stdin.buffer.read(_LIMIT + 1)
    if len(data) > _LIMIT:
        raise UsageError(
            f"standard input is over the limit of {_LIMIT >> 20} MiB; save it to a file, and name "
            "that in the prompt"
        )
    try:
        return str(webencodings.decode(data, "utf-8", errors="strict")[0])
    except UnicodeDecodeError:  # A diff with one file in Latin-1 is still worth sending.
        text = str(webencodings.decode(data, "utf-8")[0])
    if "\0" not in text:  # Binary input has its own error.
        terminal.note(
            "standard input has bytes that are not UTF-8; they are sent as U+FFFD", "yellow"
        )
    return text


def _has_input() -> bool:
    """Whether bytes are waiting, or a pipe's writer may yet send some. Nothing is consumed."""
    try:
        fd = sys.stdin.fileno()
        waiting = any(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))
    except (OSError, ValueError):  # such as /dev/null
        return False
    is_open_pipe = stat.S_ISFIFO(os.fstat(fd).st_mode) and not select.select([fd], [], [], 0)[0]
    return not os.isatty(fd) and (waiting or (is_open_pipe and not _is_from_an_ancestor(fd)))


def _is_from_an_ancestor(fd: int) -> bool:
    """A program that starts this one often leaves an unused pipe open. A shell never does."""
    pipe, pid = f"pipe:[{os.fstat(fd).st_ino}]", os.getppid()
    with suppress(OSError):  # Only Linux can tell.
        while pid:
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):  # it has been closed meanwhile
                    if os.readlink(link) == pipe and link.lstat().st_mode & stat.S_IWUSR:
                        return True
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return False

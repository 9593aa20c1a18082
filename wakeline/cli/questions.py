"""Asks the person at the terminal to approve a call."""

import asyncio
import os
import sys
import termios
from contextlib import suppress

from wakeline.cli import terminal
from wakeline.events import vocabulary as v
from wakeline.runtime.calls.approvals import Answer, person

_PROMPT = "Allow? [y]es, [a]lways in this session, [n]o, or n and a note for the model: "


def is_possible() -> bool:
    """Return whether a person can be asked.

    A background job has a terminal too, but reading from it would stop the process.
    """
    try:
        return sys.stderr.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False


async def ask(question: v.ApprovalAsked, preview: str) -> Answer | None:
    terminal.note(f"{question.tool_name} needs approval ({question.reason})", "yellow")
    is_diff = preview.startswith("@@")
    for line in preview.split("\n"):
        terminal.note(f"  │ {line}", terminal.diff_style(line) if is_diff else "bold")
    # Text that was typed ahead must not count as an answer.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    while line := await _read_line():
        word, _, note = line.strip().partition(" ")
        word = word.lower().rstrip(",:")
        if word in ("n", "no"):
            return Answer(False, person("terminal"), note.strip() or None)
        if word in ("y", "yes", "a", "always") and not note:
            return Answer(True, person("terminal"), for_session=word.startswith("a"))
    return None


async def _read_line() -> str:
    """Read a line, which is empty at the end of input.

    The read can be cancelled, since the answer may arrive through the mailbox.
    """
    terminal.write(sys.stderr, _PROMPT, "bold")
    loop, ready, line = asyncio.get_running_loop(), asyncio.Event(), b""
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
        with suppress(OSError):  # the terminal is gone
            line = os.read(sys.stdin.fileno(), 4096)
    finally:
        loop.remove_reader(sys.stdin)
        if not line:
            terminal.note("")
    return line.decode(errors="replace")

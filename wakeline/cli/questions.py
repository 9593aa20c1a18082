"""Asks the person at the terminal to approve a call."""

import asyncio
import os
import sys
import termios
from collections.abc import Awaitable, Callable
from contextlib import suppress

from wakeline.cli import terminal
from wakeline.events import vocabulary as v
from wakeline.runtime.calls.approvals import Answer, person

_PROMPT = "Allow? [y]es, [a]lways in this session, [n]o, or n and a note for the model: "

# Shows a prompt and reads the answer. None means that nobody answers here.
ReadLine = Callable[[str], Awaitable[str | None]]


async def read_line(prompt: str) -> str | None:
    """The read can be cancelled, since the answer may arrive through the mailbox."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # Text that was typed ahead is not an answer.
    terminal.write(sys.stderr, prompt, "bold")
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
    return line.decode(errors="replace") or None


async def ask(question: v.ApprovalAsked, preview: str, read: ReadLine = read_line) -> Answer | None:
    terminal.note(f"{question.tool_name} needs approval ({question.reason})", "yellow")
    is_diff = preview.startswith("@@")
    for row in preview.split("\n"):
        terminal.note(f"  │ {row}", terminal.diff_style(row) if is_diff else "bold")
    while (line := await read(_PROMPT)) is not None:
        word, _, note = line.strip().partition(" ")
        word = word.lower().rstrip(",:")
        if word in ("n", "no"):
            return Answer(False, person("terminal"), note.strip() or None)
        if word in ("y", "yes", "a", "always") and not note:
            return Answer(True, person("terminal"), for_session=word.startswith("a"))
    return None

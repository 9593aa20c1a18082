"""How a conversation hears from its user. `screen.py` has the implementation for a terminal."""

import asyncio
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Protocol

from wakeline.cli import terminal
from wakeline.events.errors import UsageError


class Keyboard(Protocol):
    async def read(self) -> str | None:
        """Read one message. Return None at the end of input."""

    def dialog(self) -> AbstractAsyncContextManager[object]:
        """Wait for the user's attention, and keep it. Call `answer` and `choose` inside."""

    async def answer(self, prompt: str) -> str | None:
        """Read the answer to a question that was just printed. None means that there is none."""

    async def choose(self, title: str, labels: Sequence[str]) -> int | None:
        """Return the index of the label that the user picks, if they pick one."""

    def suggest(self, text: str) -> None:
        """Offer a text as the next message."""


class PlainKeyboard:
    """Reads each line of stdin as one message, from a pipe or from a terminal without a cursor."""

    def __init__(self) -> None:
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        self._has_ended = False
        self._dialog = asyncio.Lock()
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._pump, args=(loop,), daemon=True).start()

    async def read(self) -> str | None:
        line = None if self._has_ended else await self._lines.get()
        self._has_ended = line is None
        return line

    def dialog(self) -> asyncio.Lock:
        return self._dialog

    async def answer(self, prompt: str) -> str | None:
        while self._lines.qsize():  # Text that was typed ahead is not an answer.
            self._has_ended |= self._lines.get_nowait() is None
        terminal.write(sys.stderr, prompt)
        return await self.read()

    async def choose(self, title: str, labels: Sequence[str]) -> int | None:
        numbered = {str(number): label for number, label in enumerate(labels, 1)}
        terminal.note("\n".join([title, *(f"{n}. {label}" for n, label in numbered.items())]))
        number = (await self.read() or "").strip()
        if number and number not in numbered:
            given = terminal.one_line(number, 60)
            raise UsageError(f"expected a number from 1 to {len(labels)}, not `{given}`")
        return int(number) - 1 if number else None

    def suggest(self, text: str) -> None:
        terminal.note(f"the prompt was: {text}")

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        # This uses its own file object, since the interpreter could not close stdin during a read.
        with (
            suppress(RuntimeError),
            open(os.dup(sys.stdin.fileno()), encoding="utf-8-sig", errors="replace") as lines,
        ):
            for line in lines:
                loop.call_soon_threadsafe(self._lines.put_nowait, line.rstrip("\n"))
            loop.call_soon_threadsafe(self._lines.put_nowait, None)

"""Prints above the prompt, into the terminal's own scrollback.

While the prompt is on screen, stdout and stderr are redirected here. So any code can print, and
nothing lands on the line that is being typed.
"""

import io
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from prompt_toolkit import Application

# A terminal that knows these shows everything between them at once, which avoids flicker.
_BEGIN_UPDATE, _END_UPDATE = "\x1b[?2026h", "\x1b[?2026l"


class Scrollback(io.RawIOBase):
    """A binary stream that any thread may write to."""

    def __init__(self, app: Application[None]) -> None:
        self._app, self._terminal = app, sys.stdout
        self._lock = threading.Lock()
        self._due = bytearray()
        self._held: bytearray | None = None
        self._is_updating = False
        app.before_render += self._print_due
        app.after_render += self._end_update

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._terminal.fileno()

    def write(self, data: Any) -> int:
        with self._lock:
            (self._due if self._held is None else self._held).extend(data)
        self._app.invalidate()
        return len(data)

    @contextmanager
    def redirecting(self) -> Iterator[None]:
        encoding = self._terminal.encoding
        stream = io.TextIOWrapper(self, encoding, "replace", write_through=True)  # type: ignore[type-var]
        try:
            with redirect_stdout(stream), redirect_stderr(stream):
                yield
        finally:
            self._app.output.write_raw(self._due.decode(encoding, "replace"))
            self._app.output.flush()

    @contextmanager
    def holding(self) -> Iterator[list[str]]:
        """Keep new output back, so that a question stays next to its prompt.

        The text that is put in the list is printed at the end, before the output that was held.
        """
        first: list[str] = []
        self._held = held = bytearray()
        try:
            yield first
        finally:
            self._held = None
            self.write("".join(first).encode(self._terminal.encoding, "replace") + held)

    def _print_due(self, app: Application[None]) -> None:
        with self._lock:
            if b"\a" in self._due:
                app.output.bell()
            lines, newline, self._due = self._due.replace(b"\a", b"").rpartition(b"\n")
        if newline:
            self._is_updating = True
            app.output.write_raw(_BEGIN_UPDATE)
            app.renderer.erase()
            app.output.write_raw(lines.decode(self._terminal.encoding, "replace") + "\n")

    def _end_update(self, app: Application[None]) -> None:
        if self._is_updating:
            self._is_updating = False
            app.output.write_raw(_END_UPDATE)
            app.output.flush()

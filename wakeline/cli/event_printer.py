"""Prints a session's events for `--events`, each once it is on disk.

A thread does the writing, so a reader that is slow, stalled or gone never holds up the session.
"""

import os
import sys
from collections.abc import Sequence
from queue import SimpleQueue
from threading import Thread
from typing import Self

from wakeline.cli import terminal
from wakeline.cli.views.events import as_json_line
from wakeline.events import disk, jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.projections.summary import Summary
from wakeline.runtime.session.log import Watcher

_PATIENCE = 2.0  # seconds that a reader gets for the last events, once the user has asked to stop


class EventPrinter(Watcher):
    """Inside its `with` block it owns stdout, and all else that is printed goes to stderr."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        self._thread = Thread(target=self._write_all, daemon=True)
        self._failure: OSError | None = None
        self._is_stopping = False

    def __enter__(self) -> Self:
        sys.stdout.flush()
        self._output = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._thread.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        terminal.write(sys.stdout, "")  # This flushes what a tool has printed.
        os.dup2(self._output, sys.stdout.fileno())
        self._queue.put(None)
        is_stopping = self._is_stopping or isinstance(error, KeyboardInterrupt)
        self._thread.join(_PATIENCE if is_stopping else None)
        if not (error or self._failure is None or isinstance(self._failure, BrokenPipeError)):
            raise WakelineError(f"cannot write the events: {self._failure.strerror}")

    def on_commit(self, session_id: str, events: Sequence[v.Event]) -> None:
        lines = (terminal.escaped_json(as_json_line(session_id, event)) for event in events)
        self._queue.put(b"\n".join([*lines, b""]))

    def finish(self, summary: Summary, prints_summary: bool) -> None:
        self._is_stopping = summary.status == "cancelled"
        if prints_summary:
            self._queue.put(terminal.escaped_json(jsontext.encode(summary)) + b"\n")

    def _write_all(self) -> None:
        """It bypasses `sys.stdout`, whose lock a blocked write would hold at exit."""
        while (data := self._queue.get()) is not None:
            try:
                if self._failure is None:
                    disk.write_all(self._output, data)
            except OSError as error:
                self._failure = error
        os.close(self._output)

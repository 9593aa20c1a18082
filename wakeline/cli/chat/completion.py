"""Completes a slash command at the start of a message, and a path after `@` anywhere in it."""

import heapq
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from wakeline.events.errors import WakelineError
from wakeline.tools.system.finder import Finder, Glob

_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]*)|([^\s"]*))$')
_MOST_PATHS = 50
_LISTING_AGE = 5.0  # seconds, after which the project's files are listed again


class MessageCompleter(Completer):
    """It blocks while it lists the files, so it belongs in a thread. `close` stops that."""

    def __init__(self, commands: Callable[[], Mapping[str, str]], cwd: Callable[[], Path]) -> None:
        self._commands, self._cwd = commands, cwd
        self._closed = threading.Event()
        self._listed_at, self._files = -_LISTING_AGE, list[str]()

    def close(self) -> None:
        self._closed.set()

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        if re.fullmatch(r"/[\w.:-]*", text := document.text):
            for name, what in self._commands().items():
                if name.startswith(text):
                    yield Completion(name, -len(text), f"{name:13} {what}")
        elif found := _MENTION.search(document.current_line_before_cursor):
            typed = found[1] or found[2] or ""
            for name in self._in_project(typed) or self._on_disk(typed):
                spelling = f'@"{name}"' if " " in name else f"@{name}"
                yield Completion(spelling, -len(found[0]), name)

    def _in_project(self, typed: str) -> list[str]:
        """Any part of a path finds a file that git does not ignore. Its start ranks first."""
        if typed.startswith(("/", "~", "./", "../")):
            return []
        if time.monotonic() > self._listed_at + _LISTING_AGE:
            with suppress(WakelineError, OSError, ValueError):
                self._files = Finder(self._cwd(), self._closed).files(Glob("*", any_depth=True))
            self._listed_at = time.monotonic()
        part = typed.lower()

        def rank(name: str) -> tuple[bool, int, str]:
            starts = any(s.lower().startswith(part) for s in (name, os.path.basename(name)))
            return not starts, name.count("/"), name

        fitting = (name for name in self._files if part in name.lower() and name.isprintable())
        return heapq.nsmallest(_MOST_PATHS, fitting, key=rank)

    def _on_disk(self, typed: str) -> list[str]:
        paths = PathCompleter(get_paths=lambda: [str(self._cwd())], expanduser=True)
        found = paths.get_completions(Document(typed), CompleteEvent())
        return [typed + one.text + ("/" if one.display_text.endswith("/") else "") for one in found]

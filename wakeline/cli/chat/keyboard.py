"""Reads the person's chat messages from a line editor or from a pipe."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.key_binding.key_processor import KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

from wakeline.cli import terminal
from wakeline.events import disk


class _Cleared(Exception):
    """Stands for Ctrl-C, because a KeyboardInterrupt would stop the event loop."""


class Editor:
    """A line editor. If a read is cancelled, the next read offers the typed text again."""

    def __init__(self, home: Path, commands: list[str], status: Callable[[], str]) -> None:
        keys = KeyBindings()

        @keys.add("escape", "enter")
        def _(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("enter")
        def _(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.document.text_before_cursor.endswith("\\"):
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
            else:
                buffer.validate_and_handle()

        self._draft = ""
        self._status = status
        self._session: PromptSession[str] = PromptSession(
            history=_history(home / "chat-history"),
            multiline=True,
            key_bindings=keys,
            prompt_continuation="  ",
            completer=WordCompleter(commands, sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            erase_when_done=True,
            interrupt_exception=_Cleared,
        )

    async def read(self) -> str | None:
        """Read one message. Return None at the end of input."""
        draft, self._draft = self._draft, ""

        def heading() -> list[tuple[str, str]]:
            return [("ansibrightblack", f"\n{terminal.safe(self._status())}\n"), ("bold", "> ")]

        try:
            with patch_stdout(raw=True):
                text = await self._session.prompt_async(heading, default=draft, handle_sigint=False)  # type: ignore[arg-type]
        except _Cleared:
            terminal.note("Ctrl-D or /exit leaves.", "dim")
            return ""
        except EOFError:
            return None
        except asyncio.CancelledError:
            self._draft = self._session.default_buffer.text
            raise
        terminal.out("\n> " + text.replace("\n", "\n  "), "bold")
        return text


class Pipe:
    """Reads each line of stdin as one message."""

    def __init__(self) -> None:
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._pump, args=(loop,), daemon=True).start()

    async def read(self) -> str | None:
        return await self._lines.get()

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        # This uses its own file object, since the interpreter could not close stdin during a read.
        with (
            suppress(RuntimeError),
            open(os.dup(sys.stdin.fileno()), encoding="utf-8-sig", errors="replace") as lines,
        ):
            for line in lines:
                loop.call_soon_threadsafe(self._lines.put_nowait, line.rstrip("\n"))
            loop.call_soon_threadsafe(self._lines.put_nowait, None)


def _history(path: Path) -> History:
    try:
        disk.make_private_dirs(path.parent)
        path.touch(0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)

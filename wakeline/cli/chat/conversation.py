"""The loop of a chat: reads what the person types whenever the session is not busy."""

import asyncio
import re
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from wakeline.cli import questions, terminal
from wakeline.cli.chat.keyboard import Editor, Pipe
from wakeline.cli.chat.view import ChatView, model_label, status_line
from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.projections.summary import Summary
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.calls.approvals import Answer
from wakeline.runtime.host.handle import SessionHandle
from wakeline.runtime.session.changes import ChangeSignal
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import resolve

T = TypeVar("T")

COMMANDS = {
    "/model": "show the model, or switch with /model PROVIDER/MODEL",
    "/compact": "sum the earlier conversation up now",
    "/help": "show this",
    "/exit": "leave, as Ctrl-D does",
}
_KEYS = "Enter sends; Alt-Enter, or \\ and Enter, starts a new line. Ctrl-C ends a turn."
_STATUS_SECONDS = 2.0


class Conversation:
    """A new session is made only with its first message, so looking in leaves nothing behind."""

    def __init__(self, options: Options, log: Path | None) -> None:
        self._options, self._log = options, log
        self._at_terminal = questions.is_possible() and sys.stdout.isatty()
        self._changed = ChangeSignal()
        self._view = ChatView()
        self._hosting: asyncio.Task[Summary] | None = None
        self._handle: SessionHandle | None = None
        self._is_leaving = False
        self._route: v.Route | None = None  # until there is a session
        self._questions = 0
        self._is_put_off = False  # the question that is shown
        self._prompt_gone = asyncio.Event()
        self._status = (0.0, "")

    async def run(self) -> Summary | None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        loop.add_signal_handler(
            signal.SIGINT, self._interrupt if self._at_terminal else task.cancel
        )
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, task.cancel)
        self._prompt_gone.set()
        try:
            with suppress(asyncio.CancelledError):
                await self._converse()
        finally:
            if self._handle:
                self._handle.suspend()
        return await self._hosting if self._hosting else None

    async def _converse(self) -> None:
        if self._log:
            await self._open(Resume(self._log))
        else:
            self._route = resolve(Path.cwd(), self._options).model.route
        home = self._options.home
        keyboard = Editor(home, [*COMMANDS], self._status_line) if self._at_terminal else Pipe()
        if self._at_terminal:
            terminal.note("/help lists the commands.", "dim")
        while not self._is_over:
            await self._changed.until(lambda: not self._is_busy or self._is_over)
            self._status = (0.0, "")
            read = await self._unless(lambda: self._is_busy or self._is_over, keyboard.read)
            if read and (read[0] is None or read[0].strip() in ("/exit", "/quit")):
                return await self._leave(keyboard)
            if read and read[0] and read[0].strip():
                await self._take(read[0].strip())
        return None

    async def _take(self, text: str) -> None:
        command, _, rest = text.partition(" ")
        if command in COMMANDS or re.fullmatch(r"/[a-z]+", text):  # "/tmp is full" is a message
            try:
                await self._command(command, rest.strip())
            except WakelineError as error:
                terminal.error(str(error))
        elif self._handle:
            self._handle.send(text)
        else:
            await self._open(New(Path.cwd(), text))

    async def _command(self, name: str, argument: str) -> None:
        handle = self._handle
        if name == "/model":
            if argument and handle:
                handle.switch_model(argument)
            elif argument:
                options = replace(self._options, model=argument)
                self._route, self._options = resolve(Path.cwd(), options).model.route, options
            terminal.note(f"the model is {handle.route if handle else self._route}")
        elif name == "/compact":
            if not (handle and await handle.compact()):
                terminal.note("there is nothing to compact yet")
        else:
            rows = [f"{command:10}{what}" for command, what in COMMANDS.items()]
            unknown = [] if name == "/help" else [f"there is no {name}"]
            terminal.note("\n".join([*unknown, *rows, _KEYS]))

    async def _leave(self, keyboard: Editor | Pipe) -> None:
        handle = self._handle
        if handle is None or self._hosting is None:
            return
        if handle.working_children and self._at_terminal:
            terminal.note(
                "Work is still going on. [w]ait for it, or [l]eave it to be resumed?", "yellow"
            )
            read = await self._unless(
                lambda: self._is_busy or not handle.working_children, keyboard.read
            )
            if read and not (read[0] or "").strip().lower().startswith("w"):
                return
        self._is_leaving = True
        handle.close()
        await asyncio.wait([self._hosting])

    async def _open(self, target: New | Resume) -> None:
        asker = self._ask if self._at_terminal else None
        self._handle = await open_session(target, self._options, [self._view], asker, self._changed)
        self._hosting = asyncio.create_task(self._handle.wait())
        self._hosting.add_done_callback(lambda _: self._changed.set())
        if self._at_terminal:
            self._view.recap(self._handle.session.state)

    async def _ask(self, question: v.ApprovalAsked, preview: str) -> Answer | None:
        """A child may ask while the person is typing."""
        self._questions += 1
        self._is_put_off = False
        self._changed.set()
        try:
            await self._prompt_gone.wait()
            self._view.end_line()
            ask = partial(questions.ask, question, preview)
            return next(iter(await self._unless(lambda: self._is_put_off, ask)), None)
        finally:
            self._questions -= 1
            self._changed.set()

    def _interrupt(self) -> None:
        if self._handle and self._is_leaving:
            self._handle.suspend()
        elif self._handle and self._handle.is_busy:
            self._handle.interrupt()
        else:  # a child's question, which goes to the inbox
            self._is_put_off = True
            self._changed.set()

    @property
    def _is_busy(self) -> bool:
        return bool(self._questions or (self._handle and self._handle.is_busy))

    @property
    def _is_over(self) -> bool:
        return self._hosting is not None and self._hosting.done()

    def _status_line(self) -> str:
        """It is asked for at each key, and may have to read the children's logs."""
        if self._handle is None:
            return model_label(self._route) if self._route else ""
        if time.monotonic() - self._status[0] > _STATUS_SECONDS:
            self._status = (time.monotonic(), status_line(self._handle))
        return self._status[1]

    async def _unless(
        self, condition: Callable[[], bool], read: Callable[[], Awaitable[T]]
    ) -> list[T]:
        """Return what was read, or nothing if the condition came true first."""
        if condition():
            return []
        self._prompt_gone.clear()
        try:
            return await self._changed.unless(condition, read())
        finally:
            self._prompt_gone.set()

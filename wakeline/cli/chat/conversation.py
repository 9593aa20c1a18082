"""Passes the floor between the person and the session."""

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
from wakeline.events.messages import Source
from wakeline.projections.summary import Summary
from wakeline.runtime.calls.approvals import Answer
from wakeline.runtime.host.driver import Driver
from wakeline.runtime.host.handle import Host
from wakeline.runtime.setup import resolve as setups
from wakeline.runtime.setup.resolve import Options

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
        self._changed = asyncio.Event()
        self._view = ChatView(self._changed.set)
        self._hosting: asyncio.Task[Summary] | None = None
        self._driver: Driver | None = None
        self._on_interrupt: Callable[[], object] | None = None
        self._route: v.Route | None = None  # until there is a session
        self._questions = 0
        self._is_put_off = False  # the question that is shown
        self._prompt_gone = asyncio.Event()
        self._status = (0.0, "")

    async def hold(self) -> Summary | None:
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
            if self._driver and not self._driver.task.done():
                self._driver.suspend()
        return await self._hosting if self._hosting else None

    async def _converse(self) -> None:
        if self._log:
            await self._open(lambda host: host.resume(self._log or Path(), None))
        else:
            self._route = setups.resolve(Path.cwd(), self._options).route
        home = self._options.home
        keyboard = Editor(home, [*COMMANDS], self._status_line) if self._at_terminal else Pipe()
        if self._at_terminal:
            terminal.note("/help lists the commands.", "dim")
        while not self._is_over:
            await self._until(lambda: not self._is_taken or self._is_over)
            self._status = (0.0, "")
            read = await self._unless(lambda: self._is_taken or self._is_over, keyboard.read)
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
        elif self._driver:
            self._driver.session.enqueue(v.UserMessage.of(text, Source("user")), "next-turn")
            self._driver.session.commit()
        else:
            await self._open(lambda host: host.run(Path.cwd(), text))

    async def _command(self, name: str, argument: str) -> None:
        driver = self._driver
        if name == "/model":
            if argument and driver:
                driver.switch_model(argument)
            elif argument:
                options = replace(self._options, model=argument)
                self._route, self._options = setups.resolve(Path.cwd(), options).route, options
            terminal.note(f"the model is {driver.setup.route if driver else self._route}")
        elif name == "/compact":
            if not (driver and await driver.compact()):
                terminal.note("there is nothing to compact yet")
        else:
            rows = [f"{command:10}{what}" for command, what in COMMANDS.items()]
            terminal.note("\n".join([f"there is no {name}"] * (name != "/help") + [*rows, _KEYS]))

    async def _leave(self, keyboard: Editor | Pipe) -> None:
        driver = self._driver
        if driver is None or self._hosting is None:
            return
        if driver.children.working and self._at_terminal:
            terminal.note(
                "Work is still going on. [w]ait for it, or [l]eave it to be resumed?", "yellow"
            )
            read = await self._unless(
                lambda: self._is_taken or not driver.children.working, keyboard.read
            )
            if read and not (read[0] or "").strip().lower().startswith("w"):
                return
        self._on_interrupt = driver.suspend
        driver.close()
        await asyncio.wait([self._hosting])

    async def _open(self, work: Callable[[Host], Awaitable[Summary]]) -> None:
        def on_start(driver: Driver) -> None:
            self._driver, driver.on_idle = driver, self._changed.set
            if self._at_terminal:
                self._view.recap(driver.session.state)
            self._changed.set()

        host = Host(self._options, [self._view], self._ask if self._at_terminal else None, on_start)
        self._hosting = asyncio.ensure_future(work(host))
        self._hosting.add_done_callback(lambda _: self._changed.set())
        await self._until(lambda: self._driver is not None or self._is_over)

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
        if self._on_interrupt:
            self._on_interrupt()
        elif self._driver and self._driver.is_busy:
            self._driver.interrupt()
        else:  # a child's question, which goes to the inbox
            self._is_put_off = True
            self._changed.set()

    @property
    def _is_taken(self) -> bool:
        return bool(self._questions or (self._driver and self._driver.is_busy))

    @property
    def _is_over(self) -> bool:
        return self._hosting is not None and self._hosting.done()

    def _status_line(self) -> str:
        """It is asked for at each key, and may have to read the children's logs."""
        if self._driver is None:
            return model_label(self._route) if self._route else ""
        if time.monotonic() - self._status[0] > _STATUS_SECONDS:
            self._status = (time.monotonic(), status_line(self._driver))
        return self._status[1]

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def _unless(
        self, condition: Callable[[], bool], read: Callable[[], Awaitable[T]]
    ) -> list[T]:
        """What was read, or nothing if the condition came true first."""
        if condition():
            return []
        self._prompt_gone.clear()
        reading, waiting = (
            asyncio.ensure_future(read()),
            asyncio.create_task(self._until(condition)),
        )
        try:
            await asyncio.wait([reading, waiting], return_when=asyncio.FIRST_COMPLETED)
        finally:
            reading.cancel()
            waiting.cancel()
            await asyncio.wait([reading])
            self._prompt_gone.set()
        return [] if reading.cancelled() else [reading.result()]

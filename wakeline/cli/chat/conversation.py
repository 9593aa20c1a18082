"""The loop of a conversation: reads what the user types, and passes it on."""

import asyncio
import signal
from codecs import getincrementaldecoder
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from prompt_toolkit.completion import ThreadedCompleter

from wakeline.cli import questions, terminal
from wakeline.cli.chat import output, slash, welcome
from wakeline.cli.chat.completion import MessageCompleter
from wakeline.cli.chat.keyboard import Keyboard, PlainKeyboard
from wakeline.cli.chat.panel import Panel
from wakeline.cli.chat.screen import Screen
from wakeline.cli.chat.session import ChatSession
from wakeline.cli.chat.view import PlainView, TerminalView
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError, WakelineError, describe
from wakeline.projections.summary import Summary
from wakeline.runtime.calls.approvals import Answer
from wakeline.runtime.setup.options import Options
from wakeline.tools.system.signals import stop_signals

_FRAME = 0.1  # seconds between redraws, while something is under way


class _CommandTyped(Exception):
    """The user has typed a slash command where an answer was due."""


class Conversation:
    """A pipe is read only between turns, and its `!` and `@` are plain text."""

    def __init__(self, options: Options) -> None:
        self._has_user = terminal.is_interactive()
        self._has_screen = self._has_user and not terminal.is_dumb()
        view = TerminalView() if self._has_screen else PlainView()
        self.chat = ChatSession(options, view, self._ask if self._has_user else None)
        self._keyboard: Keyboard
        self._is_asking = self._is_leaving = self._has_left = False

    async def run(
        self, log: Path | None, picks: bool = False, prompt: str | None = None
    ) -> Summary | None:
        """Continue `log`, let the user pick a session if `picks` is set, or start a new one."""
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        for number in stop_signals():
            loop.add_signal_handler(number, task.cancel)
        if self._has_user:
            loop.add_signal_handler(signal.SIGINT, self._interrupt)
            loop.add_signal_handler(signal.SIGHUP, task.cancel)  # It ends with its terminal.
        try:
            with suppress(asyncio.CancelledError):
                async with self._connected() as self._keyboard:
                    if await welcome.begin(self.chat, self._keyboard, log, picks):
                        await self._take(prompt or "")
                        await self._converse()
        finally:
            summary = await self.chat.close()
        return summary

    async def _converse(self) -> None:
        chat = self.chat

        def is_over() -> bool:
            return chat.is_over or self._has_left

        def must_wait() -> bool:
            return not self._has_screen and (chat.is_busy or self._is_asking)

        while not is_over():
            await chat.changed.until(lambda: is_over() or not must_wait())
            reading = self._keyboard.read()
            for text in await chat.changed.unless(lambda: is_over() or must_wait(), reading):
                if text is None or text.strip() in slash.EXITS:
                    return await self._leave()
                await self._take(text)
        return None

    async def _take(self, text: str) -> None:
        """Act on what the user has sent. A failure is reported, and the conversation continues."""
        if text := text.strip():
            try:
                await self._dispatch(text)
            except (WakelineError, OSError) as error:
                terminal.error(describe(error))
            self.chat.changed.set()

    async def _dispatch(self, text: str) -> None:
        chat = self.chat
        if slash.is_command(text, chat):
            chat.view.echo(text)
            await slash.run(text, chat, self._keyboard)
        elif self._has_user and text.startswith("!") and "\n" not in text:
            chat.view.echo(text)
            await self._run_command(text[1:].strip())
        else:
            try:
                await chat.send(text, attaches=self._has_user)
            except (WakelineError, OSError):
                self._keyboard.suggest(text)
                raise

    async def _run_command(self, command: str) -> None:
        if not command:
            raise UsageError("`!` takes a command, as in `!git status`")
        chat, decoder = self.chat, getincrementaldecoder("utf-8")("replace")
        handle, unfinished = await chat.opened(), ""

        def show(data: bytes) -> None:
            nonlocal unfinished
            *lines, unfinished = (unfinished + decoder.decode(data)).split("\n")
            terminal.out_lines((output.visible(line), None) for line in lines)

        chat.user_command = task = asyncio.create_task(handle.run_for_user(command, show))
        chat.changed.set()
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            chat.user_command = None
            show(b"\n" if unfinished else b"")
        if task.cancelled():
            terminal.note("the command was interrupted; the model is not told about it", "red")
        elif task.result():
            terminal.note(f"exit code {task.result()}", "red")

    async def _leave(self) -> None:
        chat = self.chat
        if self._has_user and chat.handle and (chat.is_busy or chat.handle.working_children):
            async with self._keyboard.dialog():
                terminal.note("Background work is still running.", "yellow")
                reply = await self._keyboard.answer("[w]ait for it, or [l]eave it to be resumed? ")
            if not (reply or "l").strip().lower().startswith("w"):
                return
        self._is_leaving = True
        await chat.finish()

    async def _ask(self, question: v.ApprovalAsked, preview: str) -> Answer | None:
        self._is_asking = True
        self.chat.changed.set()
        try:
            while not self._has_left:
                try:
                    async with self._keyboard.dialog():
                        return await questions.ask(question, preview, self._read_answer)
                except _CommandTyped as typed:
                    self._has_left = str(typed) in slash.EXITS
                    if not self._has_left:  # The command may close the question, and so cancel us.
                        await asyncio.shield(self._take(str(typed)))
            return None
        finally:
            self._is_asking = False
            self.chat.changed.set()

    async def _read_answer(self, prompt: str) -> str | None:
        line = await self._keyboard.answer(prompt)
        if line and slash.is_known(line):
            raise _CommandTyped(line.strip())
        return line

    def _interrupt(self) -> bool:
        """Return whether there was anything to stop."""
        chat, handle = self.chat, self.chat.handle
        if chat.user_command:
            chat.user_command.cancel()
        elif handle and self._is_leaving:
            handle.suspend()
        elif handle and handle.is_busy:
            handle.interrupt()
        else:
            return False
        return True

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Keyboard]:
        chat = self.chat
        if not isinstance(chat.view, TerminalView):
            yield PlainKeyboard()
            return
        completer = MessageCompleter(
            lambda: slash.all_summaries(chat), lambda: chat.setup.workspace.cwd
        )
        history, panel = chat.options.home / "chat-history", Panel(chat, chat.view)
        screen = Screen(history, ThreadedCompleter(completer), panel, self._interrupt)
        async with screen.shown(), AsyncExitStack() as stack:
            stack.callback(completer.close)
            stack.callback(asyncio.create_task(self._keep_current(screen)).cancel)
            yield screen

    async def _keep_current(self, screen: Screen) -> None:
        while True:
            screen.redraw()
            self.chat.changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_FRAME if self.chat.is_busy else None):
                    await self.chat.changed.wait()

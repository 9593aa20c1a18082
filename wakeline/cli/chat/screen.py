"""The last rows of the terminal: what is under way, the line editor, and the status.

Only these rows are ever redrawn. They stay on screen while the agent works, so the user can type
at any time. The status is below the cursor, where a resize cannot leave pieces of it behind.
"""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from prompt_toolkit import ANSI
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.data_structures import Size
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Always, Condition, Filter, has_focus
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.processors import BeforeInput, TabsProcessor
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.widgets import SearchToolbar

from wakeline.cli import terminal
from wakeline.cli.chat import menu
from wakeline.cli.chat.reflow import ReflowingApplication
from wakeline.cli.chat.scrollback import Scrollback
from wakeline.cli.terminal import Line
from wakeline.events import disk

_EDITOR_HEIGHT = 10
_ESCAPE_WAIT = 0.05  # seconds, for the rest of a key such as Alt-Enter
_TYPING_PAUSE = 1.0  # seconds without a key, before a question takes the keyboard


class PanelRows(Protocol):
    """What is shown around the editor."""

    def above(self) -> list[str]:
        """Return rows that are painted already. If they do not all fit, the last are shown."""

    def below(self) -> list[Line]: ...


@dataclass
class _Dialog:
    prompt: str
    picker: menu.Picker | None = None
    reply: asyncio.Future[str | None] = field(default_factory=asyncio.Future)


class Screen:
    """A `Keyboard`, for use inside `shown`. `interrupt` returns whether it stopped anything."""

    def __init__(
        self, history: Path, completer: Completer, panel: PanelRows, interrupt: Callable[[], bool]
    ) -> None:
        self._panel, self._interrupt = panel, interrupt
        self._messages: asyncio.Queue[str | None] = asyncio.Queue()
        self._unread: list[str] = []  # They were sent while the conversation could not read.
        self._dialog: _Dialog | None = None
        self._dialog_lock = asyncio.Lock()
        self._last_key = 0.0
        self._draft = Buffer(
            completer,
            history=_history(history),
            complete_while_typing=True,
            on_text_changed=self._on_typing,
        )
        self._reply = Buffer(
            history=self._draft.history, multiline=False, on_text_changed=self._on_typing
        )
        self._app = ReflowingApplication(
            self._layout(),
            key_bindings=self._keys(),
            erase_when_done=True,
            min_redraw_interval=0.02,
            # Without asking where the cursor is, the rows take no more room than they need.
            output=Vt100_Output(sys.stdout, _size, enable_cpr=False),
            color_depth=ColorDepth.from_env(),
        )
        self._app.ttimeoutlen = self._app.timeoutlen = _ESCAPE_WAIT
        self._scrollback = Scrollback(self._app)

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        started = asyncio.Event()
        with self._scrollback.redirecting(), terminal.wrapping_notes():
            running = asyncio.create_task(
                self._app.run_async(started.set, set_exception_handler=False, handle_sigint=False)
            )
            running.add_done_callback(lambda _: started.set())
            running.add_done_callback(lambda _: self._on_closed())
            try:
                await started.wait()
                yield
            finally:
                if self._app.is_running and not self._app.is_done:
                    self._app.exit()
                with suppress(EOFError, OSError):  # The terminal is gone.
                    await running

    def redraw(self) -> None:
        self._app.invalidate()

    async def read(self) -> str | None:
        message = await self._messages.get()
        del self._unread[: message is not None]
        return message

    @asynccontextmanager
    async def dialog(self) -> AsyncIterator[None]:
        """The rest of a sentence that is being typed must not be taken for an answer."""
        async with self._dialog_lock:
            while self._draft.text and time.monotonic() < self._last_key + _TYPING_PAUSE:
                await asyncio.sleep(_TYPING_PAUSE / 10)
            yield

    async def answer(self, prompt: str) -> str | None:
        with self._scrollback.holding() as first:
            reply = await self._hold(_Dialog(prompt))
            first.append(terminal.paint(f"{prompt}{reply or ''}", "bold", sys.stdout) + "\n")
        return reply

    async def choose(self, title: str, labels: Sequence[str]) -> int | None:
        picker = menu.Picker(labels)
        return None if await self._hold(_Dialog(f"{title} ", picker)) is None else picker.chosen

    def suggest(self, text: str) -> None:
        self._draft.document = Document(text + self._draft.text, len(text))

    async def _hold(self, dialog: _Dialog) -> str | None:
        self._dialog = dialog
        self._reply.reset()
        self._app.layout.focus(self._reply)
        self.redraw()
        try:
            return await dialog.reply
        finally:
            self._dialog = None
            self._app.layout.focus(self._draft)
            self.redraw()

    def _layout(self) -> Layout:
        search, has_dialog = SearchToolbar(), Condition(lambda: self._dialog is not None)
        draft = Window(
            BufferControl(
                self._draft,
                [TabsProcessor(4, " ", " ")],
                search_buffer_control=search.control,
                preview_search=True,
            ),
            height=Dimension(min=1, max=_EDITOR_HEIGHT),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: "  " if line or wraps else "> ",
        )
        prompt = BeforeInput(
            lambda: [("bold", terminal.safe(self._dialog.prompt) if self._dialog else "")]
        )
        reply = Window(
            BufferControl(self._reply, [prompt]), dont_extend_height=True, wrap_lines=True
        )
        rows: list[AnyContainer] = [
            ConditionalContainer(_rows(self._above), ~has_dialog),
            ConditionalContainer(draft, ~has_dialog),
            ConditionalContainer(reply, has_dialog),
            search,
            _rows(self._below),
        ]
        return Layout(HSplit(rows), draft)

    def _above(self) -> list[str]:
        taken = min(self._draft.document.line_count, _EDITOR_HEIGHT) + len(self._below())
        unread = (terminal.fit(f"  for later: {text}") for text in self._unread)
        rows = [*self._panel.above(), *(terminal.paint(row, "dim", sys.stdout) for row in unread)]
        return rows[-max(_size().rows - taken - 1, 1) :]

    def _below(self) -> list[str]:
        if self._dialog and self._dialog.picker:
            rows = self._dialog.picker.rows()
        elif not self._dialog and (state := self._draft.complete_state):
            rows = menu.rows([one.display_text for one in state.completions], state.complete_index)
        else:
            rows = self._panel.below()
        return [terminal.paint(terminal.fit(text), style, sys.stdout) for text, style in rows]

    def _keys(self) -> KeyBindings:
        keys, drafting, replying = KeyBindings(), has_focus(self._draft), has_focus(self._reply)
        picking = Condition(lambda: bool(self._dialog and self._dialog.picker))
        is_empty = Condition(lambda: not self._app.current_buffer.text)
        actions: list[tuple[str, Filter, Callable[[], object]]] = [
            ("enter", drafting, self._send),
            ("escape enter", drafting, lambda: self._draft.insert_text("\n")),
            ("escape", drafting, self._escape),
            ("c-c", drafting, self._clear),
            ("c-d", drafting & is_empty, lambda: self._messages.put_nowait(None)),
            ("enter", replying, self._reply_with_text),
            ("escape", replying, self._dismiss),
            ("c-c", replying, self._dismiss),
            ("c-d", replying & is_empty & picking, lambda: self._close_dialog(None)),
            ("c-d", replying & is_empty & ~picking, lambda: self._close_dialog("/exit")),
            ("up", picking, lambda: self._move(-1)),
            ("down", picking, lambda: self._move(1)),
            ("c-z", Always(), lambda: self._app.suspend_to_background()),
        ]
        for names, condition, action in actions:
            keys.add(*names.split(), filter=condition)(partial(_call, action))
        return keys

    def _send(self) -> None:
        draft = self._draft
        completion = draft.complete_state.current_completion if draft.complete_state else None
        if completion and completion.text.startswith("@"):
            draft.apply_completion(completion)
            draft.insert_text("" if completion.text.endswith("/") else " ")
        elif draft.document.text_before_cursor.endswith("\\"):
            draft.delete_before_cursor()
            draft.insert_text("\n")
        elif draft.text.strip():
            self._messages.put_nowait(draft.text)
            self._unread.append(draft.text)
            draft.reset(append_to_history=True)

    def _escape(self) -> None:
        if self._draft.complete_state:
            self._draft.cancel_completion()
        else:
            self._interrupt()

    def _clear(self) -> None:
        if self._draft.text:
            self._draft.reset(append_to_history=True)
        elif not self._interrupt():
            terminal.note("Press Ctrl-D or type /exit to quit.", "dim")

    def _reply_with_text(self) -> None:
        """A sentence goes into the history, since it may have been meant as a message."""
        if " " in self._reply.text.strip():
            self._reply.append_to_history()
            self._draft.reset(self._draft.document)  # This makes it read the history again.
        self._close_dialog(self._reply.text)

    def _dismiss(self) -> None:
        if self._dialog and not self._dialog.picker:
            self._interrupt()
        self._close_dialog(None)

    def _close_dialog(self, reply: str | None) -> None:
        if self._dialog and not self._dialog.reply.done():
            self._dialog.reply.set_result(reply)
            self._app.layout.focus(self._draft)  # More keys may be waiting already.

    def _move(self, step: int) -> None:
        if self._dialog and self._dialog.picker:
            self._dialog.picker.move(step)

    def _on_closed(self) -> None:
        """The terminal may go away at any time."""
        self._messages.put_nowait(None)
        self._close_dialog(None)

    def _on_typing(self, _: Buffer) -> None:
        self._last_key = time.monotonic()
        if self._dialog and self._dialog.picker and not self._dialog.reply.done():
            self._dialog.picker.narrow(self._reply.text)


def _call(action: Callable[[], object], _: KeyPressEvent) -> None:
    action()


def _rows(painted: Callable[[], list[str]]) -> Window:
    text = FormattedTextControl(lambda: ANSI("\n".join(painted())))
    return Window(text, dont_extend_height=True)


def _size() -> Size:
    columns, rows = terminal.size()
    return Size(rows, columns)


def _history(path: Path) -> History:
    try:
        disk.make_private_dirs(path.parent)
        path.touch(0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)

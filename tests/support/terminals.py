"""The real command in a real pseudo-terminal."""

import re
import time
from contextlib import suppress

import pexpect
import pyte

from support.harness import COMMAND


def in_terminal(harness, *arguments):
    env = harness.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    child = pexpect.spawn(
        COMMAND, [*map(str, arguments)], 20, cwd=harness.workspace, env=env, encoding="utf-8"
    )
    harness.stack.callback(child.close, True)
    return child


def prompts(log):
    return [message["content"][0]["text"] for message in log.messages("user")]


class Terminal:
    """What a user sees: the command's output, drawn by a terminal emulator."""

    def __init__(self, harness, *arguments, columns=80, rows=24, **env):
        self.bells, self.raw = 0, ""
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self.screen.bell = self._ring
        self._stream = pyte.Stream(self.screen)
        self.child = pexpect.spawn(
            COMMAND,
            [*map(str, arguments)],
            20,
            cwd=harness.workspace,
            # Like xterm, the emulator cuts long rows off when it gets narrower.
            env=harness.env | {"TERM": "xterm-256color", "XTERM_VERSION": "pyte"} | env,
            encoding="utf-8",
            dimensions=(rows, columns),
        )
        self.child.delaybeforesend = None
        harness.stack.callback(self.child.close, True)

    @property
    def rows(self):
        """The rows of the scrollback and of the screen, without the empty ones at the end."""
        rows = ["".join(cell.data for cell in cells).rstrip() for cells in self.cells()]
        return "\n".join(rows).rstrip().split("\n")

    @property
    def text(self):
        return "\n".join(self.rows)

    @property
    def cursor_row(self):
        return self.screen.display[self.screen.cursor.y].rstrip()

    def style_of(self, words):
        cells, row = next(
            pair for pair in zip(self.cells(), self.rows, strict=False) if words in pair[1]
        )
        return cells[row.index(words)]

    def until(self, condition):
        deadline = time.monotonic() + 20
        while self._read(0) or not condition():
            assert time.monotonic() < deadline, f"it never happened; the screen:\n{self.text}"
            self._read(0.02)

    def see(self, pattern):
        self.until(lambda: re.search(pattern, self.text, re.MULTILINE))

    def wait_until_idle(self):
        self.until(lambda: self.cursor_row == ">" and "Esc interrupts" not in self.text)

    def type(self, keys):
        self.child.send(keys)

    def say(self, text, then):
        """Send a message when the agent is idle, and wait for what it leads to."""
        self.wait_until_idle()
        seen = len(re.findall(then, self.text, re.MULTILINE))
        self.type(f"{text}\r")
        self.until(lambda: len(re.findall(then, self.text, re.MULTILINE)) > seen)

    def resize(self, columns):
        self.screen.resize(columns=columns)
        self.child.setwinsize(self.screen.lines, columns)

    def exit_code(self):
        self.until(lambda: self.child.flag_eof)
        return self.child.wait()

    def leave(self):
        self.wait_until_idle()
        self.type("\x04")
        assert self.exit_code() == 0

    def cells(self):
        lines = [
            *self.screen.history.top,
            *map(self.screen.buffer.__getitem__, range(self.screen.lines)),
        ]
        return [[line[x] for x in range(self.screen.columns)] for line in lines]

    def _read(self, seconds):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            self.raw += (data := self.child.read_nonblocking(1 << 16, seconds))
            self._stream.feed(data)
            return True
        return False

    def _ring(self, *_):
        self.bells += 1

"""Erases the prompt's rows completely after the terminal has become narrower.

Nearly every terminal then wraps the rows that are too long. prompt_toolkit does not expect that, so
it would go up too few rows before it erases, and leave the rest behind.
"""

import os
from typing import Any

from prompt_toolkit import Application

from wakeline.cli import terminal


class ReflowingApplication(Application[None]):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._columns = terminal.size()[0]
        self._drawn: list[int] = []  # the width of each row, as far as the cursor
        self.before_render += lambda _: self._skip_wrapped_rows()
        self.after_render += lambda _: self._measure()

    def _on_resize(self) -> None:
        self._skip_wrapped_rows()
        super()._on_resize()

    def _measure(self) -> None:
        if screen := self.renderer.last_rendered_screen:
            cursor = screen.get_cursor_position(self.layout.current_window)
            rows = (screen.data_buffer[y].items() for y in range(cursor.y + 1))
            ends = (max((x + 1 for x, cell in row if cell.char != " "), default=0) for row in rows)
            *above, last = ends
            self._drawn = [*above, min(last, cursor.x + 1)]

    def _skip_wrapped_rows(self) -> None:
        before, self._columns = self._columns, terminal.size()[0]
        cuts_rows = "XTERM_VERSION" in os.environ or os.environ.get("TERM") == "linux"
        if self._columns < before and not cuts_rows:
            self.output.cursor_up(sum(max(width - 1, 0) // self._columns for width in self._drawn))
            self._drawn = []

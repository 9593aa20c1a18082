"""Renders streaming Markdown. Finished blocks are printed once, and the last one is redrawn."""

import re

from markdown_it import MarkdownIt
from rich.console import Console
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import SegmentLines

from wakeline.cli import terminal
from wakeline.events import jsontext

# With HTML on, `Vec<String>` would vanish.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


class MarkdownStream:
    def __init__(self) -> None:
        self._console = Console()
        self._live: Live | None = None
        self._text = ""
        self._due = 0  # the length at which to look for a finished block again

    def write(self, piece: str) -> None:
        self._text += piece
        if "\n" in piece and len(self._text) >= self._due:
            if cut := _finished(self._text):
                done, self._text = self._text[:cut], self._text[cut:]
                self._print(done)
                self._console.print()
            # Each check parses the whole block, so checks get rarer as the block grows.
            self._due = len(self._text) * 5 // 4 - 250
        if self._live is None:
            self._live = Live(
                console=self._console,
                get_renderable=lambda: _rendered(self._text),
                transient=True,
                refresh_per_second=15,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)

    def finish(self) -> None:
        done, self._text, self._due = self._text, "", 0
        self._print(done)

    def _print(self, text: str) -> None:
        if self._live:
            self._live.stop()
            self._live = None
        if text.strip():
            lines = self._console.render_lines(_rendered(text), pad=False)
            filled = [n for n, line in enumerate(lines) if any(part.text.strip() for part in line)]
            if filled:  # rich pads some kinds of block, and not others
                self._console.print(SegmentLines(lines[filled[0] : filled[-1] + 1], new_lines=True))


def _finished(text: str) -> int:
    """Return the offset of the last block, or 0 if there is no block before it."""
    tokens = _PARSER.parse(text[: text.rfind("\n") + 1])
    starts = [token.map[0] for token in tokens if token.map and not token.level]
    ends = [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", text))]
    return ends[starts[-1]] if len(starts) > 1 else 0


def _rendered(text: str) -> Markdown:
    markdown = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    markdown.parsed = _PARSER.parse(terminal.safe(jsontext.well_formed(text)))
    return markdown

"""Renders streaming Markdown. Finished blocks are printed once, and the last one is redrawn."""

import re
import sys
from functools import lru_cache

from markdown_it import MarkdownIt
from rich.color import ColorSystem
from rich.console import Console
from rich.segment import Segment

from wakeline.cli import terminal
from wakeline.cli.views.markdown import FoldingMarkdown
from wakeline.events import jsontext

# With HTML on, `Vec<String>` would vanish.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_LONGEST_PREVIEW = 4000  # characters; a longer block is too slow to render at each redraw


class MarkdownStream:
    def __init__(self) -> None:
        self._text = ""
        self._due = 0  # the length at which to look for a finished block again

    def write(self, piece: str) -> None:
        self._text += piece
        if "\n" in piece and len(self._text) >= self._due:
            if cut := _finished(self._text):
                done, self._text = self._text[:cut], self._text[cut:]
                _print(done)
            # Each check parses the whole block, so checks get rarer as the block grows.
            self._due = len(self._text) * 5 // 4 - 250

    def finish(self) -> None:
        done, self._text, self._due = self._text, "", 0
        _print(done)

    def unfinished(self) -> list[str]:
        """Return the painted rows of the block that is still growing."""
        if len(self._text) > _LONGEST_PREVIEW:
            return list(map(terminal.fit, self._text[-_LONGEST_PREVIEW:].split("\n")))
        return list(rendered(self._text, terminal.size()[0]))


@lru_cache(maxsize=1)
def rendered(text: str, width: int) -> tuple[str, ...]:
    """Return painted rows, with an empty one before them."""
    markdown = FoldingMarkdown("", hyperlinks=False, code_theme="ansi_dark")
    markdown.parsed = _PARSER.parse(terminal.safe(jsontext.well_formed(text)))
    lines = Console(width=width).render_lines(markdown, pad=False)
    filled = [n for n, line in enumerate(lines) if any(part.text.strip() for part in line)]
    # Rich pads some kinds of block, and not others.
    return ("", *map(_painted, lines[filled[0] : filled[-1] + 1])) if filled else ()


def _painted(line: list[Segment]) -> str:
    """Spaces at the end would wrap when the terminal gets narrower."""
    used = Segment.get_line_length([Segment("".join(part.text for part in line).rstrip())])
    colours = ColorSystem.EIGHT_BIT if terminal.has_colour(sys.stdout) else None
    parts = Segment.adjust_line_length(line, used)
    return "".join(
        part.style.render(part.text, color_system=colours) if part.style else part.text
        for part in parts
    )


def _print(text: str) -> None:
    if text.strip():
        sys.stdout.write("".join(f"{row}\n" for row in rendered(text, terminal.size()[0])))


def _finished(text: str) -> int:
    """Return the offset of the last block, or 0 if there is no block before it."""
    tokens = _PARSER.parse(text[: text.rfind("\n") + 1])
    starts = [token.map[0] for token in tokens if token.map and not token.level]
    ends = [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", text))]
    return ends[starts[-1]] if len(starts) > 1 else 0

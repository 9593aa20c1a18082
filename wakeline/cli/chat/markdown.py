"""Renders streaming Markdown. Finished blocks are printed once, and the last one is redrawn."""

import io
import re
import sys
from functools import lru_cache
from itertools import pairwise

from rich.color import ColorSystem
from rich.console import Console
from rich.segment import Segment

from wakeline.cli import terminal
from wakeline.cli.views.markdown import FoldingMarkdown
from wakeline.events import jsontext
from wakeline.events.markdown import LONGEST, Parser

# With HTML on, `Vec<String>` would vanish.
_PARSER = Parser("commonmark", {"html": False}, enable=["table", "strikethrough"])
_BLOCK_PARSER = Parser("commonmark", {"html": False}, enable=["table"], disable=["inline"])
_LONGEST_PREVIEW = 4000  # characters; a longer block is too slow to render at each redraw


class MarkdownStream:
    def __init__(self) -> None:
        self._text = io.StringIO()  # Adding to a string would copy it for each piece.
        self._due = 0  # the length at which to look for a finished block again

    def write(self, piece: str) -> None:
        self._text.write(piece)
        if "\n" in piece and self._text.tell() >= self._due:
            text = self._text.getvalue()
            if starts := _later_blocks(text[: text.rfind("\n") + 1]):
                self._text = io.StringIO()
                self._text.write(text[starts[-1] :])
                _print(text[: starts[-1]], starts[:-1])
            # Each check parses the whole block, so checks get rarer as the block grows.
            self._due = self._text.tell() * 5 // 4 - 250

    def finish(self) -> None:
        done, self._text, self._due = self._text.getvalue(), io.StringIO(), 0
        _print(done, _later_blocks(done))

    def unfinished(self) -> list[str]:
        """Return the painted rows of the block that is still growing."""
        length = self._text.tell()
        self._text.seek(max(length - _LONGEST_PREVIEW, 0))
        end = self._text.read()
        if length > _LONGEST_PREVIEW:
            return list(map(terminal.fit, end.split("\n")))
        return list(rendered(end, terminal.size()[0]))


@lru_cache(maxsize=1)
def rendered(text: str, width: int) -> tuple[str, ...]:
    """Return painted rows, with an empty one before them."""
    text = terminal.safe(jsontext.well_formed(text))
    if (tokens := _PARSER.tokens(text)) is None:
        return ("", *text.strip("\n").split("\n"))
    markdown = FoldingMarkdown("", hyperlinks=False, code_theme="ansi_dark")
    markdown.parsed = tokens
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


def _print(text: str, starts: list[int]) -> None:
    """A long text is rendered block by block, so that only a block that is too long stays plain."""
    for start, end in pairwise([0, *(starts if len(text) > LONGEST else ()), len(text)]):
        if (part := text[start:end]).strip():
            sys.stdout.write("".join(f"{row}\n" for row in rendered(part, terminal.size()[0])))


def _later_blocks(text: str) -> list[int]:
    """Return the offset of each block but the first."""
    starts = [token.map[0] for token in _BLOCK_PARSER.parse(text) if token.map and not token.level]
    if len(starts) < 2:
        return []
    ends = [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", text))]
    return [ends[start] for start in starts[1:]]

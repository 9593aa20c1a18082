"""Lays out a plan, or a question with options, for the width of a terminal."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from wakeline.cli import terminal
from wakeline.cli.views.markdown import FoldingMarkdown
from wakeline.events import jsontext
from wakeline.events.markdown import Parser
from wakeline.runtime.calls.answers import spelt_out
from wakeline.tools.builtin.asking import Item

# Nobody should approve text unseen, and Markdown would hide HTML and link definitions.
_PARSER = Parser("js-default", disable=["image", "reference"])

Span = tuple[str, terminal.Style | None]


def plan_rows(plan: str, indent: int) -> list[list[Span]]:
    """Render Markdown as rows of styled spans."""
    plan = terminal.safe(jsontext.well_formed(plan))
    if (tokens := _PARSER.tokens(plan)) is None:
        return [[(row, None)] for row in plan.split("\n")]
    for token in tokens:
        token.tag = "h2" if token.tag == "h1" else token.tag  # Rich would centre the title.
    markdown, console = (
        FoldingMarkdown("", hyperlinks=False, code_theme="ansi_dark"),
        _console(indent),
    )
    markdown.parsed = tokens
    rows: list[list[Span]] = []
    for line in console.render_lines(markdown, pad=False):
        row: list[Span] = []
        for text, style, _ in line:
            is_bold = style and (style.bold or style.underline)
            row.append((text, "cyan" if style and style.bgcolor else "bold" if is_bold else None))
        while row and not row[-1][0].strip():  # Padding would wrap in a narrower terminal.
            row.pop()
        if row:
            rows.append([*row[:-1], (row[-1][0].rstrip(), row[-1][1])])
        elif rows and rows[-1]:  # Rich puts up to three empty rows between blocks.
            rows.append([])
    return rows if rows and rows[-1] else rows[:-1]


def item_rows(item: Item, prefix: str = "") -> Iterator[terminal.Line]:
    """Yield the question and its numbered options. An option wraps under its label."""
    question, *options = spelt_out(item)
    yield from ((row, "bold") for row in _wrapped(prefix + question, 0))
    for option in options:
        first, *rest = _wrapped(option, 5)
        yield f"  {first}", None
        yield from ((f"     {row}", None) for row in rest)


def _wrapped(text: str, indent: int) -> list[str]:
    console = _console(indent)
    return [row.plain.rstrip() for row in Text(terminal.safe(text)).wrap(console, console.width)]


def _console(indent: int) -> Console:
    return Console(width=max(20, min(Console().width, 100) - indent - 1))

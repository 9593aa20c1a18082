"""Draws docs/conversation.svg from the real command in a terminal emulator. Run `make picture`.

The model is scripted. The tools, the files and the screen are real.
"""

import json
import tempfile
from html import escape
from itertools import groupby
from pathlib import Path

from pyte import graphics

from support.harness import Harness, call
from support.snapshots import bash, edit, project, read
from support.terminals import Terminal
from wakeline.cli.commands.demo import FILES

COLUMNS, ROWS = 84, 40
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 19, 16
COLOURS = {"default": "#d8dee9", "red": "#f47067", "green": "#6bc46d", "cyan": "#56d4dd"}
DIM = "#8b949e"

EVEN = """\
    if len(ordered) % 2 == 0:
        return (ordered[middle - 1] + ordered[middle]) / 2
    return ordered[middle]
"""
# The second test waits, so that the picture catches the command while it runs.
SLOW_TESTS = FILES["test_stats.py"].replace("5)\n", "5)\n        time.sleep(60)\n", 1)


def script() -> list[object]:
    tasks = ("Find the cause", "Fix median for an even count", "Run the tests")
    states = ("completed", "completed", "in_progress")
    todos = [{"content": task, "status": state} for task, state in zip(tasks, states, strict=True)]
    return [
        read("stats.py"),
        {
            "text": "With an even count, `median` must average the **two** middle values.",
            "calls": [edit("stats.py", "    return ordered[middle]\n", EVEN)],
        },
        call("todo_write", todos=todos),
        bash("python3 -B -m unittest -v"),
    ]


def draw(rows: list[list]) -> str:
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, len(rows) * CELL_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height}" '
        f'width="{width:g}" font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" '
        'font-size="14">',
        '<rect width="100%" height="100%" rx="8" fill="#1c2128"/>',
    ]
    for number, cells in enumerate(rows, 1):
        column = 0
        for (colour, is_bold), run in groupby(cells, _style):
            text = "".join(cell.data for cell in run)
            if text.strip():
                x, y = MARGIN + column * CELL_WIDTH, MARGIN + number * CELL_HEIGHT - 5
                weight = ' font-weight="bold"' if is_bold else ""
                parts.append(
                    f'<text x="{x:g}" y="{y}" fill="{colour}"{weight} xml:space="preserve">'
                    f"{escape(text.rstrip())}</text>"
                )
            column += len(text)
    return "\n".join([*parts, "</svg>", ""])


def _style(cell) -> tuple[str, bool]:
    return DIM if cell.italics else COLOURS.get(cell.fg, COLOURS["default"]), cell.bold


def main() -> None:
    graphics.TEXT[2] = "+italics"  # The emulator has no dim text, so italics stand for it.
    with tempfile.TemporaryDirectory() as root, Harness(Path(root)) as harness:
        project(harness, FILES | {"test_stats.py": f"import time\n{SLOW_TESTS}"})
        (model := harness.root / "scripted").write_text(json.dumps(script()))
        term = Terminal(harness, "-m", f"script/{model}", columns=COLUMNS, rows=ROWS)
        term.say("The median is wrong for an even count. Fix it.", then="│ test_odd_count")
        term.type("Also raise ValueError for an empty list")
        term.see("an empty list")
        Path(__file__).with_name("conversation.svg").write_text(
            draw(term.cells()[: len(term.rows)])
        )


if __name__ == "__main__":
    main()

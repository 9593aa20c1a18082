"""Shows a unified diff briefly: each file's name, and its changed lines with their numbers."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from wakeline.cli import terminal
from wakeline.cli.terminal import Line
from wakeline.replay.changes import ChangedFile
from wakeline.replay.labels import count, printable_name

MOST_ROWS = 40
_FEWEST_ROWS = 8  # for each file
_MOST_FILES = 10
_LONGEST_ROW = 300  # characters, since a generated file may be one line
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_FILE = re.compile(r'diff --git ("?)a/(.+)\1 "?b/\2"?')
_HEADERS = ("index ", "--- ", "+++ ", "old mode ", "new file ", "deleted file ", "\\")
_STATES = {"new": " (added)", "deleted": " (deleted)"}


def show(diff: str, names_files: bool = True) -> None:
    """The files share the rows, so that a large one, such as a lock file, hides no other."""
    files = [part for part in re.split(r"(?m)^(?=diff --git )", diff) if part.strip()]
    share = max(MOST_ROWS // max(len(files), 1), _FEWEST_ROWS)
    for file in files[:_MOST_FILES]:
        rows = _rows(file, names_files)
        terminal.out_lines(islice(rows, share))
        if rest := sum(1 for _ in rows):
            terminal.out(f"  … {count(rest, 'more line')}; /changes shows all", "dim")
    if others := files[_MOST_FILES:]:
        terminal.out(f"  … {count(len(others), 'more file')}; /changes shows all", "dim")


def show_files(files: Sequence[ChangedFile]) -> None:
    if files:
        terminal.out(f"\n{count(len(files), 'file')} changed · /changes · /undo", "cyan")
    for file in files[:_MOST_FILES]:
        state = "" if file.status == "modified" else f" ({file.status})"
        lines = f"  +{file.added} -{file.removed}" if file.added or file.removed else ""
        terminal.out(f"  {printable_name(file.path)}{state}{lines}", "dim")
    if rest := files[_MOST_FILES:]:
        terminal.out(f"  … {len(rest):,} more", "dim")


def _rows(diff: str, names_files: bool) -> Iterator[Line]:
    old = new = 0
    in_hunk = False
    for row, following in pairwise([*diff.split("\n"), ""]):
        if file := _FILE.fullmatch(row):
            in_hunk = False
            if names_files:
                yield f"  {file[2]}{_STATES.get(following.partition(' ')[0], '')}", "bold"
        elif hunk := _HUNK.match(row):
            if in_hunk:
                yield "     ⋮", "dim"
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
        elif in_hunk and row.startswith(("+", "-", " ")):
            sign, text = row[0], row[1:].removesuffix("\r").expandtabs(4)
            text = text if len(text) <= _LONGEST_ROW else f"{text[:_LONGEST_ROW]}…"
            style = terminal.diff_style(sign) or "dim"
            yield f"  {old if sign == '-' else new:4} {sign} {text}".rstrip(), style
            old, new = old + (sign != "+"), new + (sign != "-")
        elif row and not row.startswith(_HEADERS):
            yield f"  {'(binary)' if row.startswith('Binary files') else row}", "dim"

"""Splits git's unified diff into files and numbered lines, for the diff view."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wakeline.replay.changes import ChangedFile
from wakeline.replay.export.text import escape_controls
from wakeline.tools.system.files import spelt

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_KINDS = {"+": "added", "-": "removed"}
_HEADER = "diff --git "
_TOLD = ("old mode ", "new mode ", "Binary files ", "rename from ", "copy from ", "\\ ")


class Line(NamedTuple):
    kind: str  # added, removed, kept, or info for one that is not a line of the file
    text: str
    old: int | None = None
    new: int | None = None


class FileDiff(NamedTuple):
    path: str
    about: ChangedFile | None
    lines: list[Line]


def split(diff: str, files: Sequence[ChangedFile]) -> list[FileDiff]:
    """A file that only one of the two arguments names is still shown."""
    found = {file.path: FileDiff(file.path, file, []) for file in files}
    for section in re.split(f"(?m)^{_HEADER}", diff)[1:]:
        header, *rows = section.split("\n")
        path = _path(header, rows)
        found.setdefault(path, FileDiff(path, None, [])).lines.extend(_lines(rows))
    return list(found.values())


def _path(header: str, rows: list[str]) -> str:
    """Without a rename, the header has the same name twice, so its second half is the new one."""
    moved = (r.split(" ", 2)[2] for r in rows[:5] if r.startswith(("rename to ", "copy to ")))
    if name := next(moved, None):
        return _unquoted(name)
    return _unquoted(header[len(header) // 2 + 1 :]).removeprefix("b/")


def _unquoted(name: str) -> str:
    """Git puts an unusual name in quotes, with the escapes of C."""
    if not name.startswith('"'):
        return name
    return spelt(os.fsdecode(name[1:-1].encode().decode("unicode_escape").encode("latin-1")))


def _lines(rows: list[str]) -> Iterator[Line]:
    """A hunk's header says how long it is, which tells a removed `-- x` from a header."""
    old = new = old_end = new_end = 0
    for row in rows:
        if (old < old_end or new < new_end) and not row.startswith("\\"):
            mark, text = row[:1], escape_controls(row[1:].removesuffix("\r"))
            in_old, in_new = mark != "+", mark != "-"
            yield Line(
                _KINDS.get(mark, "kept"), text, old if in_old else None, new if in_new else None
            )
            old, new = old + in_old, new + in_new
        elif hunk := _HUNK.match(row):
            old, new = int(hunk[1]), int(hunk[3])
            old_end, new_end = old + int(hunk[2] or 1), new + int(hunk[4] or 1)
            yield Line("info", escape_controls(row))
        elif row.startswith(_TOLD):
            yield Line("info", escape_controls(row))

"""Shows what `clean` removed and kept, and what takes the space."""

from collections.abc import Iterator
from heapq import nlargest

from wakeline.cli import terminal
from wakeline.runtime.host.clean import RECENT, Choices, Item, Kind

_LARGEST = 5
_LABELS: dict[Kind, str] = {
    "tmp": "sessions' /tmp",
    "worktree": "worktrees",
    "snapshots": "snapshots",
    "packages": "package caches",
    "index": "indexes",
    "output": "clipped output",
    "log": "logs",
    "images": "images",
}
_PARTS = {"snapshots": "the old snapshots in ", "images": "the unused images in "}


def show(items: list[Item], choices: Choices) -> None:
    sections = [_outcomes(items, choices), _totals(items, choices), _largest(items, choices)]
    lines = [line for part in map(list, sections) if part for line in [("", None), *part]]
    terminal.out_lines(lines[1:])
    if all(item.kept_because for item in items):
        terminal.note("nothing to clean", "dim")
    elif choices.dry_run:
        terminal.note("this was a dry run, so nothing was removed", "dim")


def _outcomes(items: list[Item], choices: Choices) -> Iterator[terminal.Line]:
    """What is merely too recent gets no line, since that may be most of the store."""
    verb = "would remove" if choices.dry_run else "removed"
    for item in items:
        if item.kept_because is None:
            yield f"{verb} {_PARTS.get(item.kind, '')}{item.path}", None
        elif choices.covers(item.kind) and item.kept_because != RECENT:
            yield f"kept {item.path}: {item.kept_because}", None


def _totals(items: list[Item], choices: Choices) -> Iterator[terminal.Line]:
    if not items:
        return
    groups = {label: [i for i in items if i.kind == kind] for kind, label in _LABELS.items()}
    rows = [("KIND", "USED", "TO FREE" if choices.dry_run else "FREED", "KEPT")]
    for label, group in (groups | {"total": items}).items():
        used = sum(item.bytes for item in group)
        kept = sum(item.bytes for item in group if item.kept_because)
        rows.append((label, _size(used), _size(used - kept), _size(kept)))
    for number, line in enumerate(terminal.columns(rows, "<>>>")):
        yield line, None if number else "bold"


def _largest(items: list[Item], choices: Choices) -> Iterator[terminal.Line]:
    """A dry run ranks everything, since all of it is still there."""
    left = [item for item in items if item.kept_because or choices.dry_run]
    if largest := nlargest(_LARGEST, left, key=lambda item: item.bytes):
        yield "LARGEST", "bold"
        rows = [(_size(item.bytes), item.kind) for item in largest]
        for start, item in zip(terminal.columns(rows, "><"), largest, strict=True):
            yield f"{start}  {item.path} ({item.kept_because or 'would be removed'})", None


def _size(count: float) -> str:
    for unit in ("kB", "MB", "GB"):
        if (count := count / 1000) < 999.95 or unit == "GB":
            break
    return f"{count:.1f} {unit}" if count else "0"

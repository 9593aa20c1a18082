"""Applies a change to a file that may have been edited since. Git merges the text."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from wakeline.tools.system.git import GitError
from wakeline.tools.system.snapshots.entries import EXECUTABLE, FILE, Delta, Version, version_of
from wakeline.tools.system.snapshots.repository import Repository


class Edit(NamedTuple):
    """One file, from one version to another."""

    before: Version
    after: Version

    @property
    def delta(self) -> Delta:
        return Delta(self.before.entry, self.after.entry)


def edits_by_file(changes: Iterable[dict[str, Delta]]) -> dict[str, list[Edit]]:
    """Join the changes of each file, except where someone else has changed it between two."""
    files: dict[str, list[Edit]] = {}
    for deltas in changes:
        for name, (before, after) in deltas.items():
            edits, start = files.setdefault(name, []), Version(before)
            if edits and edits[-1].after == start:
                start = edits.pop().before
            if start.entry != after:
                edits.append(Edit(start, Version(after)))
    return {name: edits for name, edits in files.items() if edits}


def reverse(edits: Sequence[Edit]) -> list[Edit]:
    return [Edit(edit.after, edit.before) for edit in reversed(edits)]


def apply(repository: Repository, current: Version, edit: Edit) -> Version | None:
    """Return the file with the edit made to it, or None if it conflicts with the edit."""
    ours, base, theirs = current.entry, edit.before.entry, edit.after.entry
    if ours in (base, theirs):
        return edit.after
    if not (ours and base and theirs) or {ours.mode, base.mode, theirs.mode} - {FILE, EXECUTABLE}:
        return None
    mode = ours.mode if base.mode == theirs.mode else theirs.mode
    if base.id == theirs.id or ours.id in (base.id, theirs.id):
        chosen = current if base.id == theirs.id else edit.after
        return version_of(mode, repository.content(chosen))
    with tempfile.TemporaryDirectory(dir=repository.folder) as folder:
        paths = [Path(folder, name) for name in ("ours", "base", "theirs")]
        for path, version in zip(paths, (current, *edit), strict=True):
            path.write_bytes(repository.content(version))
        try:
            return version_of(mode, repository.git("merge-file", "--stdout", *map(str, paths)))
        except GitError:  # The lines conflict, or the file is binary.
            return None

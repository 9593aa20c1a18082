"""Works out which files an undo, a redo or a merge would write. It changes nothing."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wakeline.events.errors import WakelineError
from wakeline.tools.system.snapshots import entries, merging
from wakeline.tools.system.snapshots.entries import ABSENT, UNSTORED, Version
from wakeline.tools.system.snapshots.merging import Edit
from wakeline.tools.system.snapshots.repository import Repository


@dataclass
class Plan:
    files: dict[str, Edit] = field(default_factory=dict)  # from what each is now
    conflicts: list[str] = field(default_factory=list)
    unstored: list[str] = field(default_factory=list)  # These are left as they are.


def make(repository: Repository, root: Path, wanted: Mapping[str, Sequence[Edit]]) -> Plan:
    """A file that conflicts with an edit is planned to get the edit's content, as by `--force`."""
    plan = Plan()
    for name, edits in sorted(wanted.items()):
        if {"", ".", "..", ".git"}.intersection(name.lower().split("/")):  # It is another's tree.
            raise WakelineError(f"nothing was changed, because a snapshot names the path {name!r}")
        current = target = entries.read(root, name, entries.stat_of(root, name))
        if current.entry == edits[-1].after.entry:
            continue
        # A file that no snapshot holds is never deleted, since it may be the only copy.
        is_deletion = edits[-1].after.entry is None
        if any(_is_unstored(edit.after) for edit in edits) or (
            is_deletion and _is_unstored(current)
        ):
            plan.unstored.append(name)
            continue
        for edit in edits:
            merged = merging.apply(repository, target, edit)
            if merged is None and name not in plan.conflicts[-1:]:
                plan.conflicts.append(name)
            target = edit.after if merged is None else merged
        if target.entry != current.entry:
            plan.files[name] = Edit(current, target)
    for name in [name for name, edit in plan.files.items() if edit.after.entry]:
        _plan_obstacles(plan, root, name)
    return plan


def _plan_obstacles(plan: Plan, root: Path, name: str) -> None:
    """A folder may stand where the file is to be, or a file where its folder is to be."""
    staying = {
        other: entries.read(root, other, entries.stat_of(root, other))
        for other in obstacles(root, name)
        if other not in plan.files or plan.files[other].after.entry
    }
    if any(_cannot_store(other, version) for other, version in staying.items()):
        del plan.files[name]
        plan.unstored.append(name)
    elif staying:
        plan.conflicts += [] if name in plan.conflicts else [name]
        plan.files |= {other: Edit(version, ABSENT) for other, version in staying.items()}


def obstacles(root: Path, name: str) -> Iterator[str]:
    """Yield the files that must go before a file of this name can be written."""
    for folder in reversed(Path(name).parents[:-1]):
        if os.path.lexists(root / folder) and not entries.is_folder(root / folder):
            yield str(folder)
            return
    if entries.is_folder(root / name):
        for above, folders, files in os.walk(root / name):
            links = [one for one in folders if os.path.islink(f"{above}/{one}")]
            yield from (os.path.relpath(f"{above}/{one}", root) for one in [*files, *links])


def _is_unstored(version: Version) -> bool:
    return version.entry is not None and version.entry.mode == UNSTORED


def _cannot_store(name: str, version: Version) -> bool:
    return version.entry is None or _is_unstored(version) or ".git" in name.split("/")

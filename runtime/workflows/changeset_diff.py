"""The diff of a changeset against the commit that the run started from."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.runtime.snapshots import patches
from wakeline.runtime.snapshots.deltas import status_of
from wakeline.runtime.snapshots.history import History
from wakeline.runtime.snapshots.patches import ChangedFile
from wakeline.runtime.workflows.changeset import Changeset, Changesets, version_now
from wakeline.tools.system import git, gitfilters
from wakeline.tools.system.files import spelt
from wakeline.tools.system.snapshots import entries
from wakeline.tools.system.snapshots.entries import ABSENT, UNKNOWN, Entry, Version
from wakeline.tools.system.snapshots.merging import Edit


def diff_of(changesets: Changesets, changeset: Changeset) -> tuple[list[ChangedFile], str]:
    """It blocks."""
    root, history = changesets.root, changesets.history()
    is_secret = patches.secret_test(history.members, root)
    earlier = _at_the_start(history, root, changesets.base, changeset.files.keys())
    files, shown, notes = {}, [], []
    for name in changeset.files:
        edit = Edit(earlier[name], version_now(root, name))
        if edit.before.entry == edit.after.entry:
            continue
        files[name] = file = ChangedFile(
            path=spelt(name),
            status=status_of(edit.delta),
            workspace=str(root),
            certain=True,
            not_shown=patches.why_not_shown(name, edit.delta, is_secret),
        )
        if file.not_shown:
            notes.append(patches.named_only(name, file.status, file.not_shown))
        else:
            shown.append((name, edit))
    with history.repository.scratch() as scratch:
        return list(files.values()), patches.patch_of_edits(scratch, shown, files) + "".join(notes)


def _at_the_start(
    history: History, root: Path, base: str | None, names: Collection[str]
) -> dict[str, Version]:
    """Return each file as the first snapshot has it, unless the base commit has it otherwise.

    The two differ in what `setup_command` or the user had changed, and a commit takes that along.
    """
    first = _in_first_snapshot(history, root, names)
    if base is None:
        return {name: Version(first.get(name, UNKNOWN)) for name in names}
    rows = re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)\0", git.run(root, "ls-tree", "-r", "-z", base))
    committed = {name: Entry(mode, id_) for mode, id_, name in rows if name in names}
    filtered = gitfilters.of_files(root, list(committed)) if committed else {}
    found = dict.fromkeys(names, ABSENT)
    for name, entry in committed.items():
        if name in filtered or entry.mode == entries.UNSTORED:  # The commit has no readable text.
            found[name] = Version(first.get(name) or UNKNOWN)
        elif first.get(name) == entry:
            found[name] = Version(entry)
        else:
            text = git.run_on_files(root, "cat-file", "--filters", f"{base}:{name}")
            found[name] = entries.version_of(entry.mode, os.fsencode(text))
    return found


def _in_first_snapshot(
    history: History, root: Path, names: Collection[str]
) -> dict[str, Entry | None]:
    own = (record.data for record in history.subject.snapshots.records)
    first = next(own, None) or next((record.data for _, record in history.records(root)), None)
    is_usable = isinstance(first, v.SnapshotsStarted) and not first.late
    if first and is_usable and history.repository.present([first.tree]):
        return history.repository.look_up(first.tree, names)
    return {}

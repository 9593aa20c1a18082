"""Writes files as an undo, a redo or a merge has planned them. A kill at any point loses nothing.

The old and the new content are stored and logged first. Each file is then replaced atomically.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal

from wakeline.events import disk
from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots.deltas import status_of
from wakeline.runtime.snapshots.history import History
from wakeline.runtime.snapshots.plan import Plan, obstacles
from wakeline.tools.system.files import spelt
from wakeline.tools.system.snapshots import entries, private, retention
from wakeline.tools.system.snapshots.entries import EXECUTABLE, LINK, UNSTORED, Delta, Entry
from wakeline.tools.system.snapshots.repository import EMPTY_TREE, Repository

_FILES_AT_ONCE = 100


Action = Literal["undo", "redo", "merge"]


class Abandoned(WakelineError):
    """A restore is closed unfinished, since its snapshots or its workspace are gone."""


def start(
    session: Session,
    history: History,
    action: Action,
    root: Path,
    plan: Plan,
    reverses: Iterable[int] = (),
) -> None:
    repository, files = history.repository, plan.files
    for name, edit in files.items():
        if edit.before.entry and (found := entries.stat_of(root, name)):
            private.remember(repository, name, edit.before.entry, found.st_mode)
    base = repository.edit(EMPTY_TREE, ((name, edit.before) for name, edit in files.items()))
    tree = repository.edit(EMPTY_TREE, ((name, edit.after) for name, edit in files.items()))
    retention.keep(repository, history.members[0].id, [base, tree])
    started = v.RestoreStarted(
        action=action,
        session=history.subject.id,
        workspace=str(root),
        repository=repository.folder.name,
        order=history.next_order,
        base=base,
        tree=tree,
        files=tuple(
            v.FileChange(spelt(name), status_of(edit.delta)) for name, edit in files.items()
        ),
        reverses=tuple(reverses),
        forced=bool(plan.conflicts),
    )
    session.append(started)
    session.commit()


def finish(session: Session, history: History) -> list[str]:
    """Write the files of the open restore. Returns those that someone has changed meanwhile."""
    started = session.state.snapshots.open_restore
    assert started is not None
    root = Path(started.workspace)
    try:
        history.check_workspace(root)
        (deltas,) = history.deltas([started])
    except WakelineError as error:
        session.append(v.RestoreEnded(started.order))
        session.seal()
        raise Abandoned(f"the interrupted {started.action} cannot be finished: {error}") from None
    for folder in {(root / name).parent for name in deltas}:
        disk.remove_temporaries(folder)
    now = {name: entries.read(root, name, entries.stat_of(root, name)).entry for name in deltas}
    due = {name: delta for name, delta in deltas.items() if _is_due(now[name], delta)}
    try:
        for name in (name for name in due if now[name] and not due[name].is_stored):
            disk.make_private_dirs((aside := aside_of(session, started.order) / name).parent)
            shutil.move(root / name, aside)
        write(history.repository, root, due)
    except OSError as error:
        raise WakelineError(
            f"cannot write {error.filename or root}: {error.strerror}; fix that, and run "
            f"`wakeline {started.action}` again to finish"
        ) from None
    session.append(v.RestoreEnded(started.order))
    session.seal()
    return [name for name, delta in deltas.items() if name not in due and now[name] != delta.after]


def aside_of(session: Session, order: int) -> Path:
    """A file that no snapshot holds is moved to this folder before it is replaced."""
    return session.path.parent / "undone" / str(order)


def _is_due(current: Entry | None, delta: Delta) -> bool:
    return current == delta.before or (current is None and not delta.is_stored)


def write(repository: Repository, root: Path, deltas: Mapping[str, Delta]) -> None:
    """Bring each file to its `after`. Deletions go first, so a folder can take a file's place."""
    emptied = set()
    for name in (name for name, delta in deltas.items() if delta.after is None):
        (root / name).unlink()
        emptied.add(_remove_empty_folders(root, (root / name).parent))
    for folder in filter(os.path.isdir, emptied):
        disk.sync_dir(folder)
    wanted = [(n, d.after) for n, d in deltas.items() if d.after and d.after.mode != UNSTORED]
    modes = private.modes(repository)

    def write_one(name: str, entry: Entry, content: bytes) -> None:
        _write(root, name, entry, content, modes.get(private.key(name, entry)))

    # The disk can sync many files at once.
    with ThreadPoolExecutor(8) as pool:
        for start in range(0, len(wanted), _FILES_AT_ONCE):
            names, stored = zip(*wanted[start : start + _FILES_AT_ONCE], strict=True)
            list(pool.map(write_one, names, stored, repository.blobs([e.id for e in stored])))


def _write(root: Path, name: str, entry: Entry, content: bytes, private_mode: int | None) -> None:
    path = root / name
    if blocking := next(obstacles(root, name), None):
        raise FileExistsError(0, f"{blocking} is in its way", str(path))
    for folder, _, _ in os.walk(path, topdown=False) if entries.is_folder(path) else ():
        os.rmdir(folder)
    path.parent.mkdir(parents=True, exist_ok=True)
    if entry.mode == LINK:
        temporary = disk.temporary_beside(path)
        os.symlink(content, temporary)
        temporary.replace(path)
        disk.sync_dir(path.parent)
        return
    is_executable, before = entry.mode == EXECUTABLE, entries.stat_of(root, name)
    if before and stat.S_ISREG(before.st_mode):  # It keeps its owner and its other permissions.
        mode = before.st_mode
        if is_executable != bool(mode & stat.S_IXUSR):
            mode = mode | stat.S_IXUSR | (mode & 0o044) >> 2 if is_executable else mode & ~0o111
        disk.write_atomically(path, content, 0o600, os.stat_result((mode, *before[1:])))
    else:
        usual = 0o777 if is_executable else 0o666
        disk.write_atomically(path, content, usual & private_mode if private_mode else usual)


def _remove_empty_folders(root: Path, folder: Path) -> Path:
    """Returns the first folder that stays. The user's shell may be in one, so that stays too."""
    with suppress(OSError):
        while folder != root and folder != Path.cwd():
            folder.rmdir()
            folder = folder.parent
    return folder

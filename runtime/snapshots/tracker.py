"""Finds what changed in a workspace since its last snapshot. Everything here blocks."""

import os
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from wakeline.events import vocabulary as v
from wakeline.runtime.snapshots.deltas import status_of
from wakeline.runtime.snapshots.history import History
from wakeline.tools.system import git
from wakeline.tools.system.files import spelt, unspelt
from wakeline.tools.system.snapshots import entries, retention
from wakeline.tools.system.snapshots.entries import Delta
from wakeline.tools.system.snapshots.scanner import Scanner


class Difference(NamedTuple):
    base: str
    tree: str
    files: dict[str, v.FileStatus]


class Tracker:
    def __init__(self, history: History, root: Path) -> None:
        self.tree = ""  # of the last snapshot
        self.head: str | None = None
        self._history, self._root = history, root
        self._repository = history.repository
        self._scanner = Scanner(history.repository, root, history.home)

    def open(self, wanted: Collection[str] = ()) -> bool:
        """Returns whether it continues from a snapshot in the log. If so, call `compare` next."""
        records = self._history.records(self._root)
        snapshots = (r.data for _, r in records if isinstance(r.data, v.Snapshot))
        changed = {unspelt(f.path) for data in snapshots if data.by == "call" for f in data.files}
        with ThreadPoolExecutor(1) as pool:
            asking = pool.submit(git.head, self._root)
            self._scanner.open([n for n in {*changed, *wanted} if _is_plain(n)])
            self.head = asking.result()
        is_stopped = any(m.snapshots.stopped for m in self._history.members if m.root == self._root)
        logged = None if is_stopped else self._history.tree_after(records)
        self._keep(logged or self._scanner.tree)
        return logged is not None

    def close(self) -> None:
        self._scanner.close()

    def take_between_turns(self) -> Difference | None:
        """The user may also have committed, or changed what git ignores."""
        self._scanner.reload_ignore_rules()
        self.head = git.head(self._root)
        return self.take()

    def take(
        self, wanted: Collection[str] = (), *, only: bool = False, began: int | None = None
    ) -> Difference | None:
        """Take a snapshot, and return what differs. See `Scanner.take` for `wanted` and `only`.

        `began` is the `file_time` at which a running command started.
        """
        return self._difference(self._scanner.take(wanted, only=only), began)

    def take_written(self, names: Collection[str]) -> Difference | None:
        if any(map(_is_ignore_file, names)):  # Files that it uncovers must not count as new later.
            return self._difference(self._scanner.take_written(names) | self._scanner.take(), None)
        return self._difference(self._scanner.take_written(names), None)

    def compare(self, began: int | None = None) -> Difference | None:
        """Return what differs between the log's last snapshot and the one that `open` took."""
        deltas = self._repository.diff(self.tree, self._scanner.tree)
        # A file that is still there has only left the snapshots, because it is ignored now.
        changed = {n: d for n, d in deltas.items() if d.after or not entries.stat_of(self._root, n)}
        return self._difference(changed, began)

    def _difference(self, deltas: dict[str, Delta], began: int | None) -> Difference | None:
        base, tree = self.tree, self._scanner.tree
        if tree == base:
            return None
        files = {name: status_of(delta) for name, delta in deltas.items()}
        added = [name for name, status in files.items() if status == "added"]
        has_new_rules = added and any(map(_is_ignore_file, files))
        uncovered = self._scanner.ignored_in(base, added) if has_new_rules else set()
        deleted = {delta.before for delta in deltas.values() if delta.after is None}
        for name in added:
            found = entries.stat_of(self._root, name) if began is not None else None
            is_older = began is None or (found is not None and found.st_ctime_ns < began)
            if name in uncovered and is_older:
                del files[name]
            # It may have existed while it was ignored, here or in a folder that was moved. Then
            # this is its only copy, and an undo must not delete it.
            elif name in uncovered or (found and is_older and deltas[name].after not in deleted):
                files[name] = "modified"
        self._keep(tree)
        return Difference(base, tree, files)

    def event(
        self, found: Difference, order: int, names: Iterable[str], call_id: str | None = None
    ) -> v.Snapshot:
        """Describe some files of a difference, as changed by a call or else from outside."""
        return v.Snapshot(
            repository=self._repository.folder.name,
            order=order,
            base=found.base,
            tree=found.tree,
            head=self.head,
            by="outside" if call_id is None else "call",
            call_id=call_id,
            files=tuple(v.FileChange(spelt(name), found.files[name]) for name in names),
        )

    def changed_between(self, base: str, names: Collection[str]) -> set[str]:
        return set(names).intersection(map(spelt, self._repository.diff(base, self.tree)))

    def _keep(self, tree: str) -> None:
        retention.keep(self._repository, self._history.members[0].id, [tree])
        self.tree = tree


def _is_ignore_file(name: str) -> bool:
    return os.path.basename(name) == ".gitignore"


def _is_plain(name: str) -> bool:
    """A name from a log may be anything."""
    return "\0" not in name and not {"", ".", ".."}.intersection(name.split("/"))


def file_time(folder: Path) -> int | None:
    """Return the time that a file written now would get. A network disk has its own clock."""
    try:
        with TemporaryFile(dir=folder) as file:
            return os.fstat(file.fileno()).st_ctime_ns
    except OSError:
        return None

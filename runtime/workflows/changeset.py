"""A run's changeset: the files that it would commit now, with a digest of their content.

Gates and reviews log the digest of what they saw, so a later node can tell if that still holds.
"""

import asyncio
import os
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.projections.runs import Visit
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots.history import Change, History
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system import changes, git
from wakeline.tools.system.caches import Caches
from wakeline.tools.system.files import spelt, unspelt
from wakeline.tools.system.snapshots import entries
from wakeline.tools.system.snapshots.entries import Entry, Version


class Changeset(NamedTuple):
    files: dict[str, Entry | None]  # None for a file that is deleted
    uncommitted: list[str]  # A task may have committed the others itself.
    left_out: list[str]  # changed, but not among the files; a folder ends in a slash

    @property
    def digest(self) -> str:
        return sha256(ascii(sorted(self.files.items())).encode()).hexdigest()[:32]


class Changesets:
    def __init__(self, session: Session, workspace: Workspace, recorder: Recorder) -> None:
        self.session, self.root = session, workspace.root
        self._home, self._recorder = workspace.home, recorder
        self._run = session.state.run

    @property
    def base(self) -> str | None:
        """The commit that the run started from, or None outside git."""
        if worktree := self.session.state.terms.worktree:
            return worktree.base
        return git.head(self.root)

    def history(self) -> History:
        return History.read(self.session.path, self._home, self.session)

    async def current(self, byproducts: Collection[str] = ()) -> Changeset:
        """`byproducts` are those of a gate that has not ended yet."""
        run = self._run
        names = set(run.files)
        if mark := self._start_mark():
            names.update(await self._recorder.changed_since(self.session, mark))
        left_out = names.intersection((*run.byproducts, *byproducts))
        return await asyncio.to_thread(self._read, names, left_out)

    async def changed_in(self, visit: Visit) -> list[str]:
        """Return the files that have changed since the node began, without new caches."""
        if not visit.mark:
            return []
        names = await self._recorder.changed_since(self.session, visit.mark)
        caches = await asyncio.to_thread(self._new_caches, names)
        return [name for name in names if name not in caches]

    async def made_by(self, gate: Visit, before: Changeset, commands: Collection[str]) -> set[str]:
        """Return the files that a gate changed, unless someone has changed them on purpose.

        A task usually runs the gate's commands itself. A file that only they wrote, such as a test
        report, was not written on purpose.
        """
        changed, own = set(await self.changed_in(gate)), set(map(spelt, before.files))
        if shared := changed & own:
            own -= await asyncio.to_thread(self._only_made_by, commands, shared)
        return changed - own - (await asyncio.to_thread(self._by_hand) if changed else set())

    def tracked(self) -> set[str]:
        """Return the files of the commit that the run started from."""
        base = self.base
        listing = git.run(self.root, "ls-tree", "-r", "-z", "--name-only", base) if base else ""
        return set(map(spelt, listing.split("\0")[:-1]))

    def _by_hand(self) -> set[str]:
        return self.history().changed_outside(self.root)

    def _start_mark(self) -> int | v.Baseline | None:
        """Return the mark since which every change in the workspace belongs to the run.

        In a worktree, that includes what a person edits by hand. There is no such mark in the
        user's own checkout, while another branch is at work, or if release 0.1.0 ran a gate, since
        that did not log its by-products.
        """
        visits = list(self._run.visits.values())
        is_mixed = any(
            (visit.type in ("task", "code") and not visit.ended)
            or (visit.type == "gate" and not visit.mark)
            for visit in visits
        )
        if is_mixed or self.session.state.terms.worktree is None:
            return None
        return next((visit.mark for visit in visits if visit.mark), None)

    def _read(self, names: set[str], byproducts: set[str]) -> Changeset:
        root, base = self.root, self.base
        byproducts = byproducts - self._by_hand() if byproducts else byproducts
        caches = self._new_caches(names, kept=self._run.files)
        files = {unspelt(name) for name in names - byproducts if name not in caches}
        uncommitted, wanted = [], files.copy()
        if base:
            own = self.session.state.terms.worktree
            committed = set(changes.committed(root, base)) if own else set()
            # Git names a submodule, and not the files in it.
            known = files | committed | {str(up) for name in files for up in Path(name).parents}
            # A file that was staged and deleted in one command is in no snapshot, but git lists it.
            found = changes.status(root)
            uncommitted = sorted(name for code, name in found if name in known or code == "AD")
            files = committed.union(uncommitted)
        left_out = {*byproducts, *caches.values(), *map(spelt, wanted - files)}
        return Changeset(
            {name: version_now(root, name).entry for name in sorted(files)},
            uncommitted,
            sorted(left_out - set(map(spelt, files))),
        )

    def _new_caches(self, names: Collection[str], kept: Collection[str] = ()) -> dict[str, str]:
        """Return the cache of each file that is in one.

        A file is kept if git tracks others of its cache, a file tool wrote it, or it was moved.
        """
        caches = Caches(self.root)
        found = {n: cache for n in names if n not in kept and (cache := caches.holding(unspelt(n)))}
        if not found:
            return {}
        by_tools = (change for change in self.history().changes() if _is_by_file_tool(change))
        written = {file.path for change in by_tools for file in change.data.files}
        tracked = self.tracked()
        in_git = {caches.holding(unspelt(name)) for name in tracked}
        gone = (n for n in tracked.intersection(names) if changes.is_gone(self.root, unspelt(n)))
        moved = set(map(os.path.basename, gone))
        return {
            name: cache
            for name, cache in found.items()
            if not (name in written or cache in in_git or os.path.basename(name) in moved)
        }

    def _only_made_by(self, commands: Collection[str], names: set[str]) -> set[str]:
        made: set[str] = set()
        by_others: set[str] = set()
        for change in self.history().changes():
            call = change.site.call if change.site else None
            arguments = (call and jsontext.as_object(call.arguments)) or {}
            if str(arguments.get("command")).strip() in commands:
                made.update(file.path for file in change.data.files)
            else:
                by_others.update(file.path for file in change.data.files)
        return (names & made) - by_others


def version_now(root: Path, name: str) -> Version:
    """Read a file. A submodule is given by its commit."""
    if os.path.lexists(root / name / ".git") and (commit := git.head(root / name)):
        return Version(Entry(entries.UNSTORED, commit))
    return entries.read(root, name, entries.stat_of(root, name))


def _is_by_file_tool(change: Change) -> bool:
    return isinstance(change.data, v.Snapshot) and change.data.certain

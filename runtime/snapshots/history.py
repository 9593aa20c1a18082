"""The snapshots of a tree of sessions, read from all of its logs and put in order."""

import re
import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from wakeline.events import storage
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError, WakelineError
from wakeline.events.lock import is_locked
from wakeline.events.reader import Reader
from wakeline.events.store import Store, name_of
from wakeline.projections import catalog
from wakeline.projections.base import Fold
from wakeline.projections.family import Family
from wakeline.projections.runs import Run
from wakeline.projections.snapshots import CallSite, Recorded, Snapshots
from wakeline.projections.state import State
from wakeline.projections.terms import CurrentTerms
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots.deltas import deltas_of
from wakeline.tools.system.caches import Caches
from wakeline.tools.system.files import spelt, workspace_of
from wakeline.tools.system.snapshots.entries import Delta, Version
from wakeline.tools.system.snapshots.merging import Edit
from wakeline.tools.system.snapshots.repository import Repository, name_for

PRUNED = "its snapshots are gone; `wakeline clean --older-than` removes old ones"


class Member(NamedTuple):
    """One session of the tree."""

    id: str
    log: Path
    parent: str | None
    top: str | None  # the session at the top of its tree, if it is a child
    cwd: Path
    root: Path  # its workspace, as it is now
    worktree: v.Worktree | None
    snapshots: Snapshots
    is_damaged: bool
    run: Run


class Change(NamedTuple):
    """Files that a call changed, or that a merge brought into the user's checkout."""

    member: Member
    record: Recorded
    data: v.Snapshot | v.RestoreStarted

    @property
    def root(self) -> Path:
        data = self.data
        return Path(data.workspace) if isinstance(data, v.RestoreStarted) else self.member.root

    @property
    def site(self) -> CallSite | None:
        return self.record.site


class _Files(Fold):
    def __init__(self) -> None:
        super().__init__()
        self.terms, self.family, self.snapshots = CurrentTerms(), Family(), Snapshots()
        self.run = Run()
        self.include(self.terms, self.family, self.snapshots, self.run)


def repository_named(name: str, log: Path, home: Path) -> Repository:
    """A store that was copied or moved has its snapshots beside it."""
    if source := storage.files_of(log):
        folder = source.snapshots_folder()
        return Repository(folder, partial(source.fetch_snapshots, log, folder))
    name = name if re.fullmatch("[0-9a-f]{16}", name) else "unknown"
    beside = Store.around(log).root.parent / "snapshots" / name
    return Repository(beside if beside.is_dir() else home / "snapshots" / name)


def read_member(log: Path) -> Member:
    reader, seen = Reader(log, live=is_locked(log.parent)), _Files()
    damage = catalog.fold_log(reader, seen)
    return _member(log, reader.header, seen, any(part.code != "torn-tail" for part in damage))


def _member(log: Path, header: v.Header | None, seen: _Files | State, is_damaged: bool) -> Member:
    terms, origin = seen.terms, seen.family.origin
    cwd = Path((terms.cwd(header) or "/").replace("\0", ""))
    logged = terms.worktree.path if terms.worktree else terms.latest and terms.latest.workspace
    root = Path(logged) if logged and cwd.is_relative_to(logged) else workspace_of(cwd.resolve())
    session_id = header.id if header else name_of(log)
    parent, top = (origin.parent, origin.root) if origin else (None, None)
    return Member(
        session_id,
        log,
        parent,
        top,
        cwd,
        root,
        terms.worktree,
        seen.snapshots,
        is_damaged,
        seen.run,
    )


class History:
    """`subject` is the session that was asked about. The members also include its ancestors."""

    def __init__(self, subject: Member, members: Sequence[Member], home: Path) -> None:
        self.subject, self.members, self.home = subject, members, home
        project = Path(subject.worktree.repository) if subject.worktree else subject.root
        names = (record.data.repository for _, record in self.records())
        self.repository = repository_named(next(names, name_for(project)), subject.log, home)
        source = storage.files_of(subject.log)
        # It is set if the sessions work on other machines. Only their merges are here.
        self.remote = source if source and source.is_client() else None

    @classmethod
    def read(cls, log: Path, home: Path, opened: Session | None = None) -> Self:
        """If one of the sessions is `opened`, the history follows what is appended to it."""
        known = {}
        if opened:
            known[opened.path] = _member(opened.path, opened.header, opened.state, False)
        subject = known.setdefault(log, known.get(log) or read_member(log))
        if opened and not (opened.state.family.origin or opened.state.family.own_ids):
            return cls(subject, [subject], home)
        top = (subject.top and Store.around(log).log_of(subject.top)) or log
        logs = (Path(summary.path) for summary in catalog.tree_of(top).summaries())
        others = [known.get(path) or read_member(path) for path in logs]
        return cls(subject, others if subject in others else [*others, subject], home)

    def records(self, root: Path | None = None) -> list[tuple[Member, Recorded]]:
        """Return the records of one workspace, or of all, the oldest first."""
        found = [
            (member, record)
            for member in self.members
            for record in member.snapshots.records
            if root in (None, _root_of(member, record))
        ]
        return sorted(found, key=lambda pair: pair[1].data.order)

    @property
    def scope(self) -> list[Member]:
        """The subject and its descendants."""
        ids = {self.subject.id}
        for member in self.members:  # Parents come first.
            if member.parent in ids:
                ids.add(member.id)
        return [member for member in self.members if member.id in ids]

    @property
    def next_order(self) -> int:
        return next_order(max((record.data.order for _, record in self.records()), default=0))

    def changes(self) -> list[Change]:
        """Return what the subject and its descendants did, whether or not it was undone."""
        ids = {member.id for member in self.scope}
        return [
            Change(member, record, data)
            for member, record in self.records()
            if not (isinstance(data := record.data, v.SnapshotsStarted) or record.is_inherited)
            and data.files
            and (
                data.by == "call" and member.id in ids
                if isinstance(data, v.Snapshot)
                else data.action == "merge" and data.session in ids
            )
        ]

    def changed_outside(self, root: Path) -> set[str]:
        """Return the files of a workspace that were changed while no call ran, as by a person."""
        found = (record.data for _, record in self.records(root) if not record.is_inherited)
        outside = (data for data in found if isinstance(data, v.Snapshot) and data.by == "outside")
        return {change.path for data in outside for change in data.files}

    def without_byproducts(self, root: Path, edits: dict[str, list[Edit]]) -> dict[str, list[Edit]]:
        """In a run's worktree, leave out what its commit would: new caches and by-products."""
        runs = [m.run for m in self.scope if m.root == root and m.worktree and m.run.started]
        if not runs:
            return edits
        wanted, caches = runs[0].files, Caches(root)
        unwanted = runs[0].byproducts - self.changed_outside(root)
        new = (name for name, own in edits.items() if own[0].before.entry is None)
        unwanted |= {spelt(name) for name in new if caches.holding(name)} - wanted
        return {name: own for name, own in edits.items() if spelt(name) not in unwanted}

    def restores(self) -> list[v.RestoreStarted]:
        own = (record.data for _, record in self.records() if not record.is_inherited)
        return [data for data in own if isinstance(data, v.RestoreStarted)]

    def standing_undos(self) -> list[v.RestoreStarted]:
        """Return the undos that no redo has reversed."""
        restores = self.restores()
        redone = {order for data in restores if data.action == "redo" for order in data.reverses}
        return [data for data in restores if data.action == "undo" and data.order not in redone]

    def in_effect(self) -> list[Change]:
        undone = {order for data in self.standing_undos() for order in data.reverses}
        return [change for change in self.changes() if change.data.order not in undone]

    def turn_of(self, change: Change) -> int:
        """A child's change belongs to the turn of its call, and a job's to the current one."""
        site = change.site if change.site and not change.site.is_job else None
        if site and change.member is self.subject:
            return site.call.turn
        is_late = isinstance(change.data, v.Snapshot) and change.data.interrupted
        moment = (site or (is_late and change.site) or change.record).time
        starts = self.subject.snapshots.turn_starts
        return max((turn for turn, began in starts.items() if began <= moment), default=1)

    def until(self, seq: int) -> set[int]:
        """Return the `order` of each record that existed at one of the subject's events."""
        events = (e for e in Reader(self.subject.log, live=True) if isinstance(e, v.Event))
        last = None
        for last in events:
            if last.seq >= seq:
                return {
                    record.data.order
                    for member, record in self.records()
                    if (record.seq <= seq if member is self.subject else record.time <= last.time)
                }
        raise UsageError(f"there is no seq {seq}: the log ends at {last.seq if last else 0}")

    def check_recorded(self) -> None:
        if not self.records():
            stopped = self.members[0].snapshots.stopped
            why = stopped.reason if stopped else "they were off, or another program ran it"
            raise WakelineError(f"{self.subject.id} has no snapshots: {why}")

    def check_workspace(self, root: Path) -> None:
        """A restore writes only where these sessions work now."""
        if self.remote:
            if root != self.remote.checkout(self.subject.log):
                raise UsageError(f"those changes were made in {root}; run the command there")
            return
        checkouts = (Path(m.worktree.repository) for m in self.members if m.worktree)
        if root not in (*(member.root for member in self.members), *checkouts):
            raise UsageError(f"{self.subject.id} no longer works in {root}")
        if not root.is_dir():
            raise UsageError(f"the workspace {root} is gone")

    def deltas(self, events: Sequence[v.Snapshot | v.RestoreStarted]) -> list[dict[str, Delta]]:
        if (found := deltas_of(self.repository, events)) is None:
            raise WakelineError(f"{self.subject.id}: {PRUNED}")
        return found

    def tree_after(self, records: Iterable[tuple[Member, Recorded]]) -> str | None:
        """Return the tree of a workspace after these of its records, or None if it is not there.

        The caller must hold the repository for writing.
        """
        tree, restores = None, []
        for data in (record.data for _, record in records):
            if isinstance(data, v.RestoreStarted):
                restores.append(data)
            else:
                tree, restores = data.tree, []
        deltas = deltas_of(self.repository, restores)
        if tree is None or deltas is None or not self.repository.present([tree]):
            return None
        for files in deltas:
            tree = self.repository.edit(tree, ((n, Version(d.after)) for n, d in files.items()))
        return tree


def next_order(last: int) -> int:
    return max(last + 1, time.time_ns() // 1000)


def _root_of(member: Member, record: Recorded) -> Path:
    """An undo that a fork inherited counts for the fork's own workspace."""
    data = record.data
    if isinstance(data, v.RestoreStarted) and (data.action == "merge" or not record.is_inherited):
        return Path(data.workspace)
    return member.root

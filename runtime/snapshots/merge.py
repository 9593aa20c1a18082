"""Brings the work of a worktree into the user's checkout, as uncommitted changes."""

import os
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.projections import catalog
from wakeline.runtime.snapshots import operation
from wakeline.runtime.snapshots.deltas import deltas_of
from wakeline.runtime.snapshots.history import History
from wakeline.runtime.snapshots.operation import Operation, Outcome
from wakeline.runtime.snapshots.tracker import Tracker
from wakeline.tools.system import changes, git
from wakeline.tools.system.files import unspelt
from wakeline.tools.system.snapshots import entries, merging
from wakeline.tools.system.snapshots.merging import Edit


async def merge(log: Path, home: Path, dry_run: bool = False) -> Outcome:
    history = History.read(_owner(History.read(log, home)), home)
    own = history.remote and history.remote.checkout(log)
    async with operation.begin(history, False, dry_run) as work:
        worktree = work.history.subject.worktree
        assert worktree is not None
        if finished := work.finish_interrupted():
            return finished
        checkout = own or Path(worktree.repository)
        edits = _from_snapshots(work, checkout)
        if edits is None and own:
            raise UsageError(
                f"the snapshots of {history.subject.id} do not contain all of its work"
            )
        edits = _from_git(worktree) if edits is None else edits
        edits = work.history.without_byproducts(work.history.subject.root, edits)
        outcome = work.apply("merge", checkout, edits)
        outcome.warnings = list(_warnings(work, edits.keys()))
        return outcome


def _warnings(work: Operation, names: Collection[str]) -> Iterator[str]:
    """Say if a run's work has not passed its gates and reviews. It is merged all the same."""
    owner = work.history.subject
    if not (names and owner.run.started):
        return
    summary = catalog.summary_of(owner.log)
    is_here = not work.history.remote and (owner.root / ".git").exists()
    if summary.status != "completed":
        cause = (summary.detail or f"it is {summary.status}").partition("\n")[0][:200]
        yield f"the run has not completed, so its work may be untested or unapproved: {cause}"
    elif any(node.type == "git" for node in summary.nodes) and is_here:
        edited = sorted(set(changes.dirty_files(owner.root)).intersection(names))
        if edited:
            yield f"these files differ from what the run committed: {', '.join(edited[:20])}"


def _owner(history: History) -> Path:
    """Return the log of the session whose worktree is meant: the subject's, or its last run's."""
    root = history.subject.root
    own = [member for member in history.members if member.worktree and member.root == root]
    owners = own or [member for member in history.scope if member.worktree]
    if not owners:
        raise UsageError(
            f"{history.subject.id} has no worktree, so its changes are already in {root}"
        )
    return owners[-1].log


def _from_snapshots(work: Operation, checkout: Path) -> dict[str, list[Edit]] | None:
    """Return what changed in the worktree since it was set up, or since the last merge.

    Returns None unless the snapshots have all of that.
    """
    history, owner = work.history, work.history.subject
    records = history.records(owner.root)
    first = records[0][1].data if records else None
    if not isinstance(first, v.SnapshotsStarted) or first.late or owner.snapshots.stopped_at:
        return None
    if owner.root.is_dir() and not history.remote and not _log_later_edits(work):
        return None
    merges = [c.data.order for c in history.in_effect() if c.root == checkout]
    edits: dict[str, list[Edit]] = {}
    # What a fork inherited stays an edit of its own, which the checkout may have already.
    for is_inherited in (True, False):
        events = [
            data
            for _, record in history.records(owner.root)
            if not isinstance(data := record.data, v.SnapshotsStarted)
            and record.is_inherited == is_inherited
            and data.order > max(merges, default=0)
            and not (is_inherited and isinstance(data, v.Snapshot) and data.by == "outside")
        ]
        if (deltas := deltas_of(history.repository, events)) is None:
            return None
        for name, joined in merging.edits_by_file(deltas).items():
            edits.setdefault(name, []).extend(joined)
    return edits


def _log_later_edits(work: Operation) -> bool:
    """The user may have finished the work by hand. Returns False if the last snapshot is gone."""
    history = work.history
    with closing(Tracker(history, history.subject.root)) as tracker:
        if not tracker.open():
            return False
        if found := tracker.compare():
            work.session.append(tracker.event(found, history.next_order, list(found.files)))
            work.session.seal()
    return True


def _from_git(worktree: v.Worktree) -> dict[str, list[Edit]]:
    """Without snapshots, the work is all that differs from the worktree's first commit."""
    root = Path(worktree.path)
    if not (root / ".git").exists():
        raise UsageError(
            f"the worktree was removed, and its work is on the branch {worktree.branch}; merge it "
            f"with: git merge {worktree.branch}"
        )
    listing = git.run(root, "ls-tree", "-r", "-z", worktree.base).split("\0")[:-1]
    modes = {row.partition("\t")[2]: row[:6] for row in listing}
    edits = {}
    for name in map(unspelt, changes.since(v.Baseline(worktree.base, {}), root)):
        before = entries.ABSENT
        if modes.get(name) == entries.UNSTORED:  # a submodule
            continue
        if name in modes:
            text = git.run_on_files(root, "cat-file", "--filters", f"{worktree.base}:{name}")
            before = entries.version_of(modes[name], os.fsencode(text))
        edits[name] = [Edit(before, entries.read(root, name, entries.stat_of(root, name)))]
    return edits

"""Decides which of Changes, Undo, Redo, Merge and Discard a session's page offers."""

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from wakeline.events import vocabulary as v
from wakeline.projections.cache import Stamp, stamp_of
from wakeline.projections.tree import Tree
from wakeline.runtime.host.discard import branch_tip
from wakeline.runtime.snapshots.history import History

_FINISHED = ("completed", "failed", "cancelled")
_AT_REST = (*_FINISHED, "paused", "crashed")


class Offers(NamedTuple):
    changes: bool = False
    actions: tuple[str, ...] = ()  # Each is the name of a route.
    state: str | None = None  # what has become of the work


def offers(tree: Tree, home: Path) -> Offers:
    """A session that is at work is offered only its changes."""
    summary = tree.summary
    has_files = any(member.files_changed for member in tree.summaries())
    if summary.format != "dsh-v4" or not (has_files or summary.worktree):
        return Offers()
    if summary.status not in _AT_REST:
        return Offers(has_files)
    stamps = tuple(stamp_of(member.path) for member in tree.summaries())
    history = _history(summary.path, home, stamps)
    in_effect, ids = history.in_effect(), {member.id for member in history.scope}
    last = in_effect[-1].data if in_effect else None
    is_merged, is_gone = isinstance(last, v.RestoreStarted), False
    actions = []
    if history.remote:  # There is no worktree to discard, and only a merge can be undone.
        actions += ["merge"] if summary.status in _FINISHED and has_files and not is_merged else []
    elif summary.worktree and summary.repository and summary.branch:
        is_gone = not (
            os.path.isdir(summary.worktree) or branch_tip(Path(summary.repository), summary.branch)
        )
        if summary.status in _FINISHED and not is_gone:
            actions += ["discard", "merge"] if has_files and not is_merged else ["discard"]
    # Of a run in a worktree, only the merge is undone, since an undo would not move its branch.
    if last and (
        is_merged or not ((summary.nodes and summary.worktree) or is_gone or history.remote)
    ):
        actions.append("undo")
    if any(data.session in ids for data in history.standing_undos()):
        actions.append("redo")
    state = None
    if is_merged:
        state = "Merged into your checkout, uncommitted."
    elif is_gone:
        state = "Its worktree and its branch are gone."
    return Offers(has_files and bool(history.records()), tuple(actions), state)


@lru_cache(maxsize=8)
def _history(log: str, home: Path, _: tuple[Stamp | None, ...]) -> History:
    """The stamps are part of the cache key, so an open page reads only logs that have grown."""
    return History.read(Path(log), home)

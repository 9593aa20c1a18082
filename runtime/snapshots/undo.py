"""Takes back the file changes of a turn, or brings them back. Later edits are kept."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.runtime.snapshots import operation
from wakeline.runtime.snapshots.history import Change, History
from wakeline.runtime.snapshots.operation import Operation, Outcome
from wakeline.tools.system import git
from wakeline.tools.system.files import spelt
from wakeline.tools.system.snapshots import merging
from wakeline.tools.system.snapshots.merging import Edit
from wakeline.tools.system.snapshots.repository import is_id


async def undo(
    log: Path, home: Path, to: int | None = None, force: bool = False, dry_run: bool = False
) -> Outcome:
    """Undo the last turn that changed files, or with `to`, all that came after that event."""
    async with operation.begin(_recorded(log, home), force, dry_run) as work:
        return work.finish_interrupted() or _undo(work, to)


async def redo(log: Path, home: Path, force: bool = False, dry_run: bool = False) -> Outcome:
    async with operation.begin(_recorded(log, home), force, dry_run) as work:
        finished = work.finish_interrupted()
        if finished and (finished.action != "undo" or dry_run):
            return finished
        ids = {member.id for member in work.history.scope}
        undos = [data for data in work.history.standing_undos() if data.session in ids]
        if not undos:
            raise WakelineError(f"{work.history.subject.id} has no undo to reverse")
        last = undos[-1]
        return work.apply("redo", Path(last.workspace), _reversal(work, [last]), [last.order])


def _recorded(log: Path, home: Path) -> History:
    history = History.read(log, home)
    history.check_recorded()
    return history


def _undo(work: Operation, to: int | None) -> Outcome:
    history = work.history
    chosen = _last_turn(work) if to is None else _after(history, to)
    if not chosen:
        after = "" if to is None else f" after seq {to}"
        raise WakelineError(f"{history.subject.id} has no changes{after} left to undo")
    root, last = chosen[-1].root, history.restores()[-1:]
    events = [change.data for change in chosen if change.root == root]
    # Only a forced redo's own record has the edits that it overwrote.
    is_forced_redo = last and last[0].action == "redo" and last[0].forced
    undoes_redo = to is None and is_forced_redo and last[0].order > events[-1].order
    edits = _reversal(work, last if undoes_redo else events)
    outcome = work.apply("undo", root, edits, [data.order for data in events])
    snapshots = [data for data in events if isinstance(data, v.Snapshot)]
    doubtful = {change.path for data in snapshots if not data.certain for change in data.files}
    for touched in outcome.files:
        touched.certain = touched.path not in doubtful
    outcome.turns = sorted({history.turn_of(c) for c in chosen if c.data in snapshots})
    outcome.commits = _commits_since(root, snapshots[0].head) if snapshots else []
    return outcome


def _last_turn(work: Operation) -> list[Change]:
    """A merge counts as a turn of its own. A turn that reverted all its changes is passed over."""
    history = work.history

    def unit(change: Change) -> tuple[Path, int]:
        is_merge = isinstance(change.data, v.RestoreStarted)
        return change.root, change.data.order if is_merge else history.turn_of(change)

    reachable = [change for change in history.in_effect() if change.root.is_dir()]
    for key, _ in groupby(reversed(reachable), unit):
        changes = [change for change in reachable if unit(change) == key]
        if _reversal(work, [change.data for change in changes]):
            return changes
    return []


def _after(history: History, seq: int) -> list[Change]:
    earlier = history.until(seq)
    return [c for c in history.in_effect() if c.data.order not in earlier and c.root.is_dir()]


def _reversal(
    work: Operation, events: Sequence[v.Snapshot | v.RestoreStarted]
) -> dict[str, list[Edit]]:
    files = merging.edits_by_file(work.history.deltas(events))
    return {name: merging.reverse(edits) for name, edits in files.items()}


def _commits_since(root: Path, head: str | None) -> list[str]:
    if git.head(root) in (None, head):
        return []
    since = [f"^{head}"] if head and is_id(head) and git.commit_of(root, head) else []
    words = ("log", "--max-count=20", "--no-show-signature", "--format=%h %s", "HEAD", *since, "--")
    return list(map(spelt, git.run(root, *words).splitlines()))

"""Takes back the file changes of a turn, or brings them back. Later edits are kept."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots import operation
from wakeline.runtime.snapshots.deltas import FileEvent
from wakeline.runtime.snapshots.history import Change, History
from wakeline.runtime.snapshots.operation import Operation, Outcome
from wakeline.tools.system import git
from wakeline.tools.system.files import spelt
from wakeline.tools.system.snapshots import merging
from wakeline.tools.system.snapshots.merging import Edit
from wakeline.tools.system.snapshots.repository import is_id


class NothingToUndo(WakelineError):
    pass


async def undo(
    log: Path,
    home: Path,
    to: int | None = None,
    force: bool = False,
    dry_run: bool = False,
    hosted: Session | None = None,
) -> Outcome:
    """Undo the last turn that changed files, or with `to`, all that came after that event."""
    async with operation.begin(_recorded(log, home), force, dry_run, hosted) as work:
        return work.finish_interrupted() or _undo(work, to)


async def redo(
    log: Path, home: Path, force: bool = False, dry_run: bool = False, hosted: Session | None = None
) -> Outcome:
    async with operation.begin(_recorded(log, home), force, dry_run, hosted) as work:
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


class _Step(NamedTuple):
    """What an undo takes back as a whole."""

    data: FileEvent
    changes: list[Change]  # the one that is `data`, or those that a forced redo brought back
    orders: tuple[int, ...]  # of the events that are undone with it

    @property
    def root(self) -> Path:
        return self.changes[0].root


def _undo(work: Operation, to: int | None) -> Outcome:
    history = work.history
    steps = [step for step in _steps(history) if step.root.is_dir()]
    if history.remote:
        here = history.remote.checkout(history.subject.log)
        if not (steps := [step for step in steps if step.root == here]):
            raise NothingToUndo(
                f"{history.subject.id} has no merge into {here}; for a fleet's session, only a "
                "merge can be undone"
            )
    chosen = _last_turn(work, steps) if to is None else _after(history, steps, to)
    if to is None and not work.force:
        _refuse_across_a_gap(history, chosen)
    if not chosen:
        after = "" if to is None else f" after seq {to}"
        raise NothingToUndo(
            f"{history.subject.id} has no changes{after} left to undo; "
            "`wakeline ls` lists the other sessions"
        )
    root = chosen[-1].root
    chosen = [step for step in chosen if step.root == root]
    edits = _reversal(work, [step.data for step in chosen])
    outcome = work.apply("undo", root, edits, [order for step in chosen for order in step.orders])
    changes = [change for step in chosen for change in step.changes]
    snapshots = [change.data for change in changes if isinstance(change.data, v.Snapshot)]
    doubtful = {change.path for data in snapshots if not data.certain for change in data.files}
    for touched in outcome.files:
        touched.certain = touched.path not in doubtful
    outcome.turns = sorted({history.turn_of(c) for c in changes if isinstance(c.data, v.Snapshot)})
    outcome.interrupted = any(data.interrupted and data.files for data in snapshots)
    if snapshots:
        began = history.subject.snapshots.turn_starts.get(outcome.turns[0], 0)
        outcome.commits = _commits_since(root, snapshots[0].head, began)
    return outcome


def _steps(history: History) -> list[_Step]:
    """A forced redo stands in for what it brought back, since only it has the overwritten edits."""
    steps = {c.data.order: _Step(c.data, [c], (c.data.order,)) for c in history.in_effect()}
    restores = {data.order: data for data in history.restores()}
    for data in restores.values():
        undos = (restores[order] for order in data.reverses if order in restores)
        orders = [order for undo in undos for order in undo.reverses]
        is_standing = not any(data.order in undo.reverses for undo in history.standing_undos())
        if data.action == "redo" and data.forced and is_standing:
            changes = [c for order in orders if order in steps for c in steps.pop(order).changes]
            if changes:
                steps[data.order] = _Step(data, changes, (data.order, *orders))
    return [steps[order] for order in sorted(steps)]


def _last_turn(work: Operation, steps: list[_Step]) -> list[_Step]:
    """A restore counts as a turn of its own. A turn that reverted all its changes is skipped."""

    def turn(step: _Step) -> tuple[Path, int]:
        is_restore = isinstance(step.data, v.RestoreStarted)
        return step.root, step.data.order if is_restore else work.history.turn_of(step.changes[0])

    for key, _ in groupby(reversed(steps), turn):
        chosen = [step for step in steps if turn(step) == key]
        if _reversal(work, [step.data for step in chosen]):
            return chosen
    return []


def _after(history: History, steps: list[_Step], seq: int) -> list[_Step]:
    earlier = history.until(seq)
    return [step for step in steps if any(c.data.order not in earlier for c in step.changes)]


def _refuse_across_a_gap(history: History, chosen: list[_Step]) -> None:
    """The changes that the user wants back may be the ones that were not recorded."""
    stopped_at = max(member.snapshots.stopped_at or 0 for member in history.members)
    if chosen and stopped_at >= chosen[-1].changes[-1].record.time:
        raise WakelineError(
            f"snapshots stopped after turn {history.turn_of(chosen[-1].changes[-1])} changed its "
            "last recorded file, so later changes cannot be undone; --force undoes that turn"
        )


def _reversal(work: Operation, events: Sequence[FileEvent]) -> dict[str, list[Edit]]:
    files = merging.edits_by_file(work.history.deltas(events))
    return {name: merging.reverse(edits) for name, edits in files.items()}


def _commits_since(root: Path, head: str | None, began: int) -> list[str]:
    """An older commit is one that a checkout has brought into view."""
    if git.head(root) in (None, head):
        return []
    since = [f"^{head}"] if head and is_id(head) and git.commit_of(root, head) else []
    options = ("--max-count=20", f"--max-age={began // 1000}", "--no-show-signature")
    words = ("log", *options, "--format=%h %s", "HEAD", *since, "--")
    return list(map(spelt, git.run(root, *words).splitlines()))

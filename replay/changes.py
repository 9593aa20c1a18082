"""What a session and its descendants did to the files, without what others did meanwhile."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.storage import remote_of
from wakeline.projections.snapshots import Recorded
from wakeline.runtime.snapshots import patches, recovery
from wakeline.runtime.snapshots.deltas import status_of, still_stored
from wakeline.runtime.snapshots.history import Change, History
from wakeline.runtime.snapshots.patches import ChangedFile as ChangedFile
from wakeline.tools.system.files import spelt
from wakeline.tools.system.snapshots import merging
from wakeline.tools.system.snapshots.entries import Delta
from wakeline.tools.system.snapshots.merging import Edit
from wakeline.tools.system.snapshots.repository import Repository


class Changes(Struct):
    session: str
    files: list[ChangedFile]
    diff: str
    undone_turns: list[int]
    gaps: list[str]  # why changes may be missing


def changes(log: Path, home: Path, turn: int | None = None) -> Changes:
    """Without `turn`, changes that were undone are left out."""
    history = History.read(log, home)
    history.check_recorded()
    if turn is not None and turn not in history.subject.snapshots.turn_starts:
        last = max(history.subject.snapshots.turn_starts, default=0)
        raise UsageError(f"there is no turn {turn}: the last is {last}")
    unlogged = list(_unlogged(history))
    every, in_effect = (
        [c for c in (*found, *unlogged) if isinstance(c.data, v.Snapshot)]
        for found in (history.changes(), history.in_effect())
    )
    chosen = in_effect if turn is None else [c for c in every if history.turn_of(c) == turn]
    undone = set(map(history.turn_of, every)) - set(map(history.turn_of, in_effect))
    result = Changes(history.subject.id, [], "", sorted(undone), list(_gaps(history)))
    stored = {data.order for data in still_stored(history.repository, [c.data for c in chosen])}
    if pruned := sorted({history.turn_of(c) for c in chosen if c.data.order not in stored}):
        result.gaps.append(f"the snapshots of turn {', '.join(map(str, pruned))} were removed")
    chosen = [change for change in chosen if change.data.order in stored]
    with history.repository.scratch() as scratch:
        for root in dict.fromkeys(change.root for change in chosen):
            _add(result, history, scratch, root, [c for c in chosen if c.root == root])
    if remote_of(log):  # Nobody else edits the files on a fleet's worker.
        result.files = [replace(file, certain=True) for file in result.files]
    return result


def _unlogged(history: History) -> Iterator[Change]:
    """A call that a crash interrupted has no snapshot in the log until a resume or an undo."""
    scope = history.scope
    for root in {member.root for member in scope}:
        calls = recovery.interrupted_calls(history, root)
        for member, site, data in recovery.snapshots_of(history, calls, root) if calls else ():
            if data.by == "call" and member in scope:
                yield Change(member, Recorded(site.seq, site.time, data, site), data)


def _gaps(history: History) -> Iterator[str]:
    for member in history.scope:
        if member.is_damaged:
            yield f"the log of {member.id} is damaged"
        if member.snapshots.stopped_at:
            yield f"{member.id} had no snapshots for some time"


def _add(
    result: Changes, history: History, scratch: Repository, root: Path, chosen: list[Change]
) -> None:
    events = [change.data for change in chosen]
    is_secret = patches.secret_test(history.members, root)
    uncertain = (data for data in events if isinstance(data, v.Snapshot) and not data.certain)
    doubtful = {change.path for data in uncertain for change in data.files}
    files, shown, notes = {}, {}, []
    by_file = history.without_byproducts(root, merging.edits_by_file(history.deltas(events)))
    for name, edits in sorted(by_file.items()):
        net = Delta(edits[0].before.entry, edits[-1].after.entry)
        if net == (None, None):
            continue
        reasons = (patches.why_not_shown(name, edit.delta, is_secret) for edit in edits)
        files[name] = file = ChangedFile(
            path=spelt(name),
            status=status_of(net),
            workspace=str(root),
            certain=spelt(name) not in doubtful,
            not_shown=next(filter(None, reasons), None),
        )
        if file.not_shown:
            notes.append(patches.named_only(name, file.status, file.not_shown))
        elif own := _without_others(scratch, edits):
            shown[name] = own
        else:
            del files[name]
    for layer in range(max(map(len, shown.values()), default=0)):
        pairs = [(name, edits[layer]) for name, edits in shown.items() if layer < len(edits)]
        result.diff += patches.patch_of_edits(scratch, pairs, files)
    result.files += files.values()
    result.diff += "".join(notes)


def _without_others(repository: Repository, edits: list[Edit]) -> list[Edit]:
    """Join edits between which someone else changed the file. If they overlap, each stays apart."""
    first = last = edits[-1].after
    for edit in merging.reverse(edits):
        if (earlier := merging.apply(repository, first, edit)) is None:
            return edits
        first = earlier
    return [] if first.entry == last.entry else [Edit(first, last)]

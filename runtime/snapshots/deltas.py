"""Looks up the versions of the files that snapshot and restore events name."""

from collections.abc import Iterator, Sequence

from wakeline.events import vocabulary as v
from wakeline.tools.system.files import spelt
from wakeline.tools.system.snapshots.entries import UNKNOWN, Delta
from wakeline.tools.system.snapshots.repository import Repository

FileEvent = v.Snapshot | v.RestoreStarted


def deltas_of(repository: Repository, events: Sequence[FileEvent]) -> list[dict[str, Delta]] | None:
    """Return each event's files as they were before and after it, or None if a tree is gone."""
    if len(still_stored(repository, events)) < len(events):
        return None
    found = repository.diffs([(data.base, data.tree) for data in events])
    return [dict(_named(*both)) for both in zip(events, found, strict=True)]


def still_stored(repository: Repository, events: Sequence[FileEvent]) -> list[FileEvent]:
    present = repository.present(tree for data in events for tree in (data.base, data.tree))
    return [data for data in events if {data.base, data.tree} <= present]


def _named(data: FileEvent, differing: dict[str, Delta]) -> Iterator[tuple[str, Delta]]:
    statuses = {change.path: change.status for change in data.files}
    for name, delta in differing.items():
        if status := statuses.get(spelt(name)):
            was_ignored = status == "modified" and delta.before is None
            yield name, delta._replace(before=UNKNOWN) if was_ignored else delta


def status_of(delta: Delta) -> v.FileStatus:
    return "added" if delta.before is None else "deleted" if delta.after is None else "modified"

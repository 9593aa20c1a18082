"""Wakeline's events for what happened to the files. Trees are in `$WAKELINE_HOME/snapshots`."""

from typing import Literal

from wakeline.events.messages import Record
from wakeline.events.vocabulary.envelope import OWN_PREFIX, OwnPayload
from wakeline.events.vocabulary.hooks import HOOK_DIALECT

FileStatus = Literal["added", "modified", "deleted"]


class FileChange(Record, frozen=True):
    path: str  # relative to the workspace
    status: FileStatus


class SnapshotsStarted(OwnPayload, frozen=True, kw_only=True):
    """The files as the session found them. Later snapshots are logged only if they differ."""

    TYPE = OWN_PREFIX + "snapshots-started"
    repository: str  # the name of its folder
    order: int  # It rises within a tree of sessions, and is about the time in microseconds.
    tree: str
    head: str | None = None  # the user's commit when the turn began
    late: bool = False  # The session had made calls before, which no snapshot covers.


class SnapshotsStopped(OwnPayload, frozen=True):
    """Changes are not recorded from here on, until snapshots start again."""

    TYPE = OWN_PREFIX + "snapshots-stopped"
    reason: str


class Snapshot(OwnPayload, frozen=True, kw_only=True):
    """Files differ from the tree `base`. A call's snapshot comes before its result.

    The trees may differ in more than `files`: in what another call changed at the same time, and in
    ignored files that are covered from now on.
    """

    TYPE = OWN_PREFIX + "snapshot"
    repository: str
    order: int
    base: str
    tree: str
    head: str | None = None
    by: Literal["call", "outside"]
    call_id: str | None = None  # For a hook's changes, this is its `handlerId`.
    certain: bool = True  # If not, someone else may have made a change while the call ran.
    interrupted: bool = False  # The host was killed during the call, and this was taken later.
    files: tuple[FileChange, ...]

    @property
    def is_by_hook(self) -> bool:
        return (self.call_id or "").startswith(f"{HOOK_DIALECT}:")


class RestoreStarted(OwnPayload, frozen=True, kw_only=True):
    """An undo, a redo or a merge is about to write files. Its trees hold only those files."""

    TYPE = OWN_PREFIX + "restore-started"
    action: Literal["undo", "redo", "merge"]
    session: str  # that the user named: this one, or a descendant
    workspace: str
    repository: str
    order: int
    base: str
    tree: str
    files: tuple[FileChange, ...]
    reverses: tuple[int, ...] = ()  # the `order` of each snapshot, merge or undo that it takes back
    forced: bool = False  # It overwrites edits that conflicted with it.


class RestoreEnded(OwnPayload, frozen=True):
    """The files of the restore with this `order` are written."""

    TYPE = OWN_PREFIX + "restore-ended"
    order: int

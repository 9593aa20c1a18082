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
    """The first snapshot of the workspace's files. Later ones are logged only if files change."""

    TYPE = OWN_PREFIX + "snapshots-started"
    repository: str  # the name of its folder
    order: int  # It rises within a tree of sessions, and is about the time in microseconds.
    tree: str
    head: str | None = None  # the user's commit when the turn began
    late: bool = False  # The session had made calls before, which no snapshot covers.


class SnapshotsStopped(OwnPayload, frozen=True):
    """File changes are not recorded after this event, until snapshots start again."""

    TYPE = OWN_PREFIX + "snapshots-stopped"
    reason: str


class Snapshot(OwnPayload, frozen=True, kw_only=True):
    """Files have changed since the git tree `base`.

    A tool call's snapshot precedes its result. `base` and `tree` can also differ in paths that
    `files` omits: those that another call changed at the same time, and ignored files that
    snapshots include from now on.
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
    """An undo, redo or merge is about to write files.

    `base` and `tree` contain only those files.
    """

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
    """The undo, redo or merge with the same `order` has written all its files."""

    TYPE = OWN_PREFIX + "restore-ended"
    order: int

"""What undo, redo and merge share: taking the lock, checking for conflicts, and reporting."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from wakeline.events import vocabulary as v
from wakeline.events.errors import SessionBusy
from wakeline.events.lock import is_locked
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots import plan, recovery, restore
from wakeline.runtime.snapshots.deltas import status_of
from wakeline.runtime.snapshots.history import History, Member, read_member
from wakeline.runtime.snapshots.restore import Action
from wakeline.runtime.workspace import relocation
from wakeline.tools.system.files import spelt
from wakeline.tools.system.snapshots.merging import Edit


class Touched(Struct):
    path: str
    status: v.FileStatus  # what is done to it now
    certain: bool = True  # If not, it changed while a command ran, so perhaps by the user's hand.


class Outcome(Struct, kw_only=True):
    session: str
    action: Action
    workspace: str
    applied: bool  # It is false after a dry run and after a conflict.
    files: list[Touched]
    conflicts: list[str] = []
    not_restored: list[str] = []  # No snapshot has their content.
    skipped: list[str] = []  # Someone edited them while it was under way.
    moved_aside: list[str] = []  # the new paths of replaced files that no snapshot holds
    finished: bool = False  # This only completed an earlier command, which was interrupted.
    interrupted: bool = False  # A killed call's changes were recorded late, so may include others'.
    turns: list[int] = []  # that an undo takes back; none if it takes back a merge
    commits: list[str] = []  # that were made since, and that stay
    warnings: list[str] = []  # of a merge, if the work has not passed its run's checks


@dataclass(frozen=True)
class Operation:
    session: Session  # It holds the lock, and logs the restore.
    history: History
    force: bool
    dry_run: bool

    def finish_interrupted(self) -> Outcome | None:
        if (started := self.session.state.snapshots.open_restore) is None:
            return None
        edited = [] if self.dry_run else restore.finish(self.session, self.history)
        return Outcome(
            session=started.session,
            action=started.action,
            workspace=started.workspace,
            applied=not self.dry_run,
            files=[Touched(change.path, change.status) for change in started.files],
            skipped=list(map(spelt, edited)),
            finished=True,
        )

    def apply(
        self,
        action: Action,
        root: Path,
        edits: Mapping[str, Sequence[Edit]],
        reverses: Iterable[int] = (),
    ) -> Outcome:
        """Make the edits, unless one conflicts or this is a dry run."""
        self.history.check_workspace(root)
        _refuse_if_running(self.session, root, self.history.home)
        planned = plan.make(self.history.repository, root, edits)
        applies = not self.dry_run and (self.force or not planned.conflicts)
        skipped, aside = [], []
        if applies and (planned.files or action != "merge"):
            restore.start(self.session, self.history, action, root, planned, reverses)
            folder = restore.aside_of(self.session, self.history.restores()[-1].order)
            skipped = restore.finish(self.session, self.history)
            aside = [folder / n for n, edit in planned.files.items() if not edit.delta.is_stored]
        return Outcome(
            session=self.history.subject.id,
            action=action,
            workspace=str(root),
            applied=applies,
            files=[Touched(spelt(n), status_of(edit.delta)) for n, edit in planned.files.items()],
            conflicts=list(map(spelt, planned.conflicts)),
            not_restored=list(map(spelt, planned.unstored)),
            skipped=list(map(spelt, skipped)),
            moved_aside=[spelt(str(path)) for path in aside],
        )


@asynccontextmanager
async def begin(
    history: History, force: bool, dry_run: bool, hosted: Session | None = None
) -> AsyncIterator[Operation]:
    """Lock the session, and first record what a killed host has left unrecorded.

    `hosted` is the session, if this process has it open already.
    """
    subject, home = history.subject, history.home
    holder = _holder(history)
    with (
        history.remote.writing(holder.log) if history.remote else nullcontext(),
        nullcontext(hosted) if hosted and hosted.path == holder.log else _open(holder) as session,
    ):
        if not history.remote:
            relocation.check(session, home)
        _refuse_if_running(session, subject.root, home)
        with history.repository.writing():
            history = History.read(subject.log, home, session)
            for root in {member.root for member in history.scope}:
                if await recovery.log_interrupted(session, history, root):
                    history = History.read(subject.log, home, session)
            yield Operation(session, history, force, dry_run)


def _open(holder: Member) -> Session:
    try:
        return Session.open(holder.log)
    except SessionBusy:
        raise SessionBusy(
            f"{holder.id} is busy: another process has it open; wait for it to end, or use the "
            "slash command in its conversation"
        ) from None


def _holder(history: History) -> Member:
    """Return the topmost session in the subject's workspace, unless another has a restore open."""
    interrupted = (member for member in history.members if member.snapshots.open_restore)
    sharing = (member for member in history.members if member.root == history.subject.root)
    return next(interrupted, None) or next(sharing)


def _refuse_if_running(own: Session, root: Path, home: Path) -> None:
    for store in {own.store.root, Store(home / "sessions").root}:
        for log in Store(store).logs():
            if log == own.path or not is_locked(log.parent):
                continue
            other = read_member(log)
            has_jobs = any(site.is_job for site in other.snapshots.unfinished.values())
            if other.root == root and (has_jobs or catalog.is_open(log)):
                raise SessionBusy(
                    f"{other.id} is running in {root}; wait for it, or stop it with `wakeline "
                    f"cancel {other.id}`"
                )

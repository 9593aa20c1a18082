"""Takes a snapshot before and after each call that could write, and logs what differs.

All the sessions that a host drives in one workspace share a recorder. So each change is logged
once: by the session whose call made it, or else by the topmost one, as a change from outside.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots.history import History, next_order
from wakeline.runtime.snapshots.tracker import Difference, Tracker, file_time
from wakeline.runtime.workspace.location import Workspace, WorkspaceGone
from wakeline.tools.system import changes, git
from wakeline.tools.system.files import spelt
from wakeline.tools.system.git import GitError
from wakeline.tools.system.snapshots.scanner import TooLarge

T = TypeVar("T")
# It names a moment: by the `order` of the last snapshot, or without snapshots by `git status`.
Mark = int | v.Baseline | None

_FIRST_SNAPSHOT_WAIT = 2.0  # seconds, at the end of a turn that has only read


@dataclass(frozen=True, eq=False)
class _Running:
    session: Session
    call_id: str
    names: Collection[str] | None  # None for a command, which may write any file
    began: int | None
    is_job: bool


class Recorder:
    def __init__(self, session: Session, workspace: Workspace, is_enabled: bool) -> None:
        self.root = workspace.root
        self._session, self._home = session, workspace.home
        self._is_required = workspace.movable is not None
        self._is_enabled = is_enabled or self._is_required
        self._lock = asyncio.Lock()
        self._history: History | None = None
        self._tracker: Tracker | None = None
        self._opening: asyncio.Future[bool] | None = None  # until the first snapshot is logged
        self._running: list[_Running] = []
        self._snapshots: list[v.Snapshot] = []
        self._order = 0
        self._is_late = False

    async def recover(self, session: Session) -> None:
        """Finish a restore that was killed, and record the changes of calls that were."""
        if session is self._session and session.position.turn:
            from wakeline.runtime.snapshots import recovery

            await recovery.recover(session, self.root, self._home, self._is_enabled)

    async def begin_turn(self, session: Session) -> None:
        """Look for what the user has changed. The first snapshot is taken in the background."""
        if session is not self._session:
            return
        if self._tracker:
            await self._take(session, Tracker.take_between_turns, was_idle=True)
        elif self._open() and session.state.snapshots.records:
            await self._ready(session)

    async def end_turn(self, session: Session) -> None:
        """The next turn needs a snapshot in the log, to tell what changed in between."""
        if any(running.is_job for running in self._running):
            await self._take(session, self._scan)
        if self._opening and (await asyncio.wait([self._opening], timeout=_FIRST_SNAPSHOT_WAIT))[0]:
            await self._ready(session)
        self._check_required()

    async def before_call(
        self, session: Session, names: Collection[str], has_just_written: bool = False
    ) -> None:
        """`names` are covered even if ignored. Just after a write, only they are scanned."""
        if names or not has_just_written:
            await self._take(session, lambda tracker: tracker.take(names, only=has_just_written))
        self._check_required()

    @asynccontextmanager
    async def during_call(
        self, session: Session, call_id: str, names: Collection[str] | None, is_job: bool = False
    ) -> AsyncIterator[None]:
        began = file_time(self.root) if names is None and self._tracker else None
        self._running.append(running := _Running(session, call_id, names, began, is_job))
        try:
            yield
        finally:
            if names is None:
                await self._take(session, self._scan, running)
            else:
                await self._take(session, lambda tracker: tracker.take_written(names), running)

    async def mark(self, session: Session) -> Mark:
        await self._take(session, self._scan)
        self._check_required()
        return (
            self._order if self._tracker else await asyncio.to_thread(changes.baseline, self.root)
        )

    async def changed_since(self, session: Session, mark: int | v.Baseline) -> list[str]:
        """Return the files that are not as they were at the mark, whoever changed them."""
        if isinstance(mark, int):
            await self._take(session, self._scan)
            if tracker := self._tracker:
                later = [data for data in self._snapshots if data.order > mark]
                names = {change.path for data in later for change in data.files}
                return sorted(tracker.changed_between(later[0].base, names)) if names else []
            if not (self.root / ".git").exists():
                return []
            mark = v.Baseline(git.head(self.root), {})  # The snapshots have stopped since.
        return await _uncancellable(asyncio.to_thread(changes.since, mark, self.root))

    async def aclose(self) -> None:
        if self._opening and self._history:
            if not self._opening.done():
                self._history.repository.abort()
            await asyncio.gather(self._opening, return_exceptions=True)
        if self._tracker:
            self._tracker.close()

    async def start_over(self) -> None:
        """After a restore, the next turn takes its starting point from the log again."""
        await self.aclose()
        self._tracker = self._opening = None

    def _check_required(self) -> None:
        stopped = self._session.state.snapshots.stopped
        if self._is_required and stopped and not self._tracker:
            raise WorkspaceGone(f"{stopped.reason}, and a fleet needs snapshots to keep the work")

    def _open(self) -> bool:
        if self._is_enabled:
            self._history = history = History.read(self._session.path, self._home, self._session)
            records = [record.data for _, record in history.records(self.root)]
            self._snapshots = [data for data in records if isinstance(data, v.Snapshot)]
            self._order = records[-1].order if records else 0
            state = self._session.state
            # A movable workspace is new, and has none of the changes that no snapshot holds.
            self._is_late = bool(state.activity.tools or state.run.visits) and not self._is_required
            self._tracker = Tracker(history, self.root)
            self._opening = asyncio.get_running_loop().run_in_executor(None, self._tracker.open)
        return self._is_enabled

    async def _ready(self, session: Session) -> None:
        """Wait for the first snapshot, and log it. This may take long, so it can be cancelled."""
        opening, tracker = self._opening, self._tracker
        if opening is None or tracker is None:
            return
        if not (await asyncio.wait([opening], timeout=_FIRST_SNAPSHOT_WAIT))[0]:
            session.notify(f"waiting for the first snapshot of {self.root}")
            await asyncio.wait([opening])
        async with self._lock:
            if self._opening is None:
                return
            self._opening = None
            try:
                if opening.result():
                    self._log(session, tracker.compare(), [])
                else:
                    self._log_start(session, tracker)
            except (GitError, OSError, TooLarge) as error:
                self._stop(session, error)

    def _scan(self, tracker: Tracker) -> Difference | None:
        times = [running.began for running in self._running if running.began is not None]
        return tracker.take(began=min(times, default=None))

    async def _take(
        self,
        session: Session,
        scan: Callable[[Tracker], Difference | None],
        ending: _Running | None = None,
        was_idle: bool = False,
    ) -> None:
        async def take() -> None:
            async with self._lock:
                try:
                    if self._tracker and self.root.is_dir():
                        found = await asyncio.to_thread(scan, self._tracker)
                        self._log(session, found, self._suspects(ending, was_idle))
                except (GitError, OSError, TooLarge) as error:
                    self._stop(session, error)
                finally:
                    if ending:
                        self._running.remove(ending)

        await self._ready(session)
        await _uncancellable(take())

    def _log(self, caller: Session, found: Difference | None, calls: list[_Running]) -> None:
        if found is None:
            return
        assert self._tracker is not None
        by_author: dict[_Running | None, list[str]] = {}
        for name in found.files:
            authors = (call for call in calls if call.names is None or name in call.names)
            by_author.setdefault(next(authors, None), []).append(name)
        for author, names in (by_author or {None: []}).items():
            self._order = next_order(self._order)
            snapshot = self._tracker.event(
                found, self._order, names, author.call_id if author else None
            )
            # What seems to come from outside while a job runs may be the job's.
            if author.names is None if author else any(one.is_job for one in self._running):
                snapshot = replace(snapshot, certain=False)
            self._snapshots.append(snapshot)
            _append(author.session if author else self._session, snapshot, caller)

    def _suspects(self, ending: _Running | None, was_idle: bool) -> list[_Running]:
        """Return the calls that may have changed a file, the likeliest first.

        While a session waits for its user, a change is more likely the user's than a job's.
        """
        calls = [one for one in self._running if not (one.is_job and was_idle)]
        return sorted(calls, key=lambda one: (one.names is None, one.is_job, one is not ending))

    def _log_start(self, caller: Session, tracker: Tracker) -> None:
        assert self._history
        self._order, name = next_order(self._order), self._history.repository.folder.name
        started = v.SnapshotsStarted(
            repository=name,
            order=self._order,
            tree=tracker.tree,
            head=tracker.head,
            late=self._is_late,
        )
        _append(self._session, started, caller)

    def _stop(self, caller: Session, error: Exception) -> None:
        """The session continues without snapshots. After a failure, its next turn tries again."""
        if self._tracker:
            self._tracker.close()
        self._tracker, self._is_enabled = None, not isinstance(error, TooLarge)
        cause = "is too large for snapshots" if isinstance(error, TooLarge) else "has no snapshots"
        reason = f"{spelt(str(self.root))} {cause} ({error})"
        if self._session.state.snapshots.stopped is None:
            _append(self._session, v.SnapshotsStopped(reason), caller)
            self._session.notify(f"{reason}, so changes to its files cannot be undone")


def _append(session: Session, data: v.Payload, caller: Session) -> None:
    """The caller syncs its own log before it acts, but not that of another session."""
    session.append(data)
    if session is not caller:
        session.commit_or_seal()


async def _uncancellable(work: Awaitable[T]) -> T:
    """Finish the work although the task is cancelled. The cancellation arrives afterwards."""
    task, current, was_cancelled = asyncio.ensure_future(work), asyncio.current_task(), False
    assert current is not None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            current.uncancel()
            was_cancelled = True
    if was_cancelled:
        current.cancel()
    return task.result()

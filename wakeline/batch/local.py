"""Runs a batch on this machine. Each task has a thread, so its blocking work stalls no other.

A task that waits for a person gives up its thread and its slot. Its logs are then watched, and it
joins the queue again when it has been answered.
"""

import asyncio
import logging
import resource
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from wakeline.batch import hosting
from wakeline.batch.executor import Batch, Place, Report, not_started
from wakeline.batch.task import Task
from wakeline.events.errors import SessionBusy, UsageError, WakelineError, describe
from wakeline.events.lock import is_locked
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.cache import Stamp, stamp_of
from wakeline.projections.parking import Reason, is_parked, reasons_to_wake
from wakeline.projections.summary import Summary
from wakeline.projections.tree import Tree
from wakeline.runtime import api
from wakeline.runtime.policy.limits import Budget
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.setup.options import Options
from wakeline.tools.system import git, refs
from wakeline.tools.system.files import workspace_of
from wakeline.tools.system.remotes import TRACKING

_POLL = 0.1  # seconds between two looks at the waiting tasks, or at a request to stop
_PROGRESS = 1.0  # seconds between two summaries of a running task
_FILES_FOR_EACH_TASK = 24  # One that runs a command has about half as many open.


class LocalExecutor:
    """`options` hold for every task. With `wait_for_approval`, the batch stays up for answers."""

    def __init__(self, options: Options, jobs: int, watchers: Sequence[Watcher] = ()) -> None:
        self._options, self._jobs, self._watchers = options, jobs, watchers

    def locate(self, project: str, ref: str | None) -> Place:
        folder = Path(project)
        if not folder.is_absolute():
            raise UsageError("a project can be a URL only with --fleet; give its folder")
        if not folder.is_dir():
            raise UsageError(f"the project {folder} is not a folder")
        root = workspace_of(folder)
        if not git.head(root):
            raise UsageError(f"a task needs a git repository with a commit, and {root} is not one")
        if not (commit := git.commit_of(root, ref or "HEAD")):
            raise UsageError(f"{root} has no branch, tag or commit `{ref}`")
        words = ("rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options")
        name, branch = git.run(root, *words, ref or "HEAD").strip(), None
        if name.startswith(refs.HEADS):
            branch = name.removeprefix(refs.HEADS)
        elif name.startswith(TRACKING):
            branch = name.removeprefix(TRACKING).partition("/")[2]
        return Place(str(root), commit, branch, "/".join(folder.relative_to(root).parts))

    def check(self, task: Task) -> Sequence[str]:
        target, options = hosting.target_of(task, Path(task.project), self._options)
        return api.check(target, options)

    def store(self) -> Store:
        return Store(self._options.home / "sessions")

    def submitted(self) -> Sequence[str]:
        return ()

    def placed(self, batch: str, stored: Mapping[str, Tree]) -> Mapping[str, Place]:
        return {}

    async def run(self, batch: Batch, report: Report) -> None:
        _allow_open_files(min(self._jobs, len(batch.tasks)))
        await _Run(batch, self._options, self._jobs, self._watchers, report).to_its_end()


@dataclass(eq=False)
class _Entry:
    task: Task
    tree: Tree | None  # as its logs were last read
    stamps: dict[str, Stamp | None] = field(default_factory=dict)
    is_hosted_elsewhere: bool = False
    may_retry: bool = True  # A turn that failed or paused is tried once in each run of the batch.
    # A host may find that it cannot act on a reason yet, so each reason wakes the task once.
    tried: frozenset[Reason] = frozenset()


class _Run:
    """The state of one run of a batch. Only `_host` and `_drive` run in the tasks' threads."""

    def __init__(
        self, batch: Batch, options: Options, jobs: int, watchers: Sequence[Watcher], report: Report
    ) -> None:
        members = (member for tree in batch.stored.values() for member in tree.walk())
        self._budget = Budget(batch.budget_usd, members)
        # The batch's limit is not logged as each task's own.
        flags = structs.replace(options.flags, budget_usd=None)
        self._options = replace(
            options, flags=flags, budgets=[self._budget], wait_for_approval=False
        )
        self._waits_for_people = options.wait_for_approval
        self._jobs, self._watchers, self._report = jobs, watchers, report
        self._store = Store(options.home / "sessions")
        self._loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._queue: deque[_Entry] = deque()
        self._running: dict[asyncio.Future[None], _Entry] = {}
        self._watched: set[_Entry] = set()
        for task in batch.tasks:
            entry = _Entry(task, batch.stored.get(task.session))
            if entry.tree is None or hosting.can_continue(entry.tree):
                self._queue.append(entry)
            elif not hosting.is_finished(entry.tree):
                self._read(entry)

    async def to_its_end(self) -> None:
        with ThreadPoolExecutor(self._jobs, "task") as threads:
            try:
                while self._advance(threads):
                    await self._wait()
            finally:
                self._stopping.set()
                while self._running:
                    try:
                        await self._wait()
                    except asyncio.CancelledError:  # A second Ctrl-C must not cut this short.
                        continue

    def _advance(self, threads: ThreadPoolExecutor) -> bool:
        """Start what can start, and return whether there is anything to wait for."""
        for entry in list(self._watched):
            self._look(entry)
        while self._queue and len(self._running) < self._jobs:
            entry = self._queue.popleft()
            if self._may_start(entry):
                self._running[self._loop.run_in_executor(threads, self._host, entry)] = entry
        return bool(self._running) or any(map(self._is_awaited, self._watched))

    def _is_awaited(self, entry: _Entry) -> bool:
        is_waiting = entry.tree and entry.tree.summary.status == "waiting"
        return self._waits_for_people if is_waiting else entry.is_hosted_elsewhere

    async def _wait(self) -> None:
        if not self._running:
            await asyncio.sleep(_POLL)
            return
        done, _ = await asyncio.wait(
            self._running, timeout=_POLL, return_when=asyncio.FIRST_COMPLETED
        )
        for future in done:
            self._ended(self._running.pop(future), future.exception())

    def _may_start(self, entry: _Entry) -> bool:
        if entry.tree:  # A person may have cancelled or resumed it while it was in the queue.
            tree = self._read(entry)
            if not (tree and hosting.can_continue(tree)):
                return False
            entry.tried = reasons_to_wake(tree)
            self._watched.discard(entry)
        spent, limit = round(self._budget.spent_usd, 10), self._budget.limit_usd
        if limit is None or spent < limit:
            return True
        why = f"the batch has used up its ${limit:g} budget; raise it with --budget"
        if entry.tree:
            self._report(structs.replace(entry.tree.summary, detail=f"not resumed, since {why}"))
        else:
            self._report(not_started(entry.task, f"not started, since {why}"))
        return False

    def _ended(self, entry: _Entry, error: BaseException | None) -> None:
        tree, entry.may_retry = self._read(entry), False
        if isinstance(error, SessionBusy):  # The other process may only have logged an answer.
            entry.tried = frozenset()
        elif error and not self._stopping.is_set():
            self._watched.discard(entry)
            if isinstance(error, WakelineError | OSError):
                detail = describe(error)
            else:
                detail = repr(error)
                logging.getLogger("wakeline").error("task %s", entry.task.id, exc_info=error)
            summary = tree.summary if tree else not_started(entry.task)
            self._report(structs.replace(summary, status="failed", detail=detail))

    def _look(self, entry: _Entry) -> None:
        """Queue a watched task if it can continue. An answer is logged before the lock is freed."""
        has_changed = any(stamp_of(log) != stamp for log, stamp in entry.stamps.items())
        if has_changed or (entry.is_hosted_elsewhere and not _is_hosted(entry)):
            self._read(entry)
        if entry.tree is None or entry.is_hosted_elsewhere or entry not in self._watched:
            return
        if hosting.can_continue(entry.tree) and not reasons_to_wake(entry.tree) <= entry.tried:
            self._watched.discard(entry)
            self._queue.appendleft(entry)

    def _read(self, entry: _Entry) -> Tree | None:
        """Read and report a task with no host here, and watch it if it may continue by itself."""
        self._watched.discard(entry)
        log = Path(entry.tree.summary.path) if entry.tree else None
        log = log if log and log.exists() else self._store.log_of(entry.task.session)
        if log is None:
            return None
        # The stamps come first, so that a change during the reading is noticed at the next look.
        logs = [str(log), *entry.stamps]
        stamps, was_hosted = {name: stamp_of(name) for name in logs}, is_locked(log.parent)
        entry.tree = tree = catalog.tree_of(log)
        entry.stamps = {member.path: stamps.get(member.path) for member in tree.summaries()}
        entry.is_hosted_elsewhere = was_hosted or _is_hosted(entry)
        self._budget.count(tree.walk())
        self._report(tree.summary)
        is_open = entry.is_hosted_elsewhere or is_parked(tree) or reasons_to_wake(tree)
        if is_open and not hosting.is_finished(tree):
            self._watched.add(entry)
        return tree

    def _host(self, entry: _Entry) -> None:
        target: api.New | api.Resume
        target, options = hosting.target_of(entry.task, Path(entry.task.project), self._options)
        if tree := entry.tree:
            target = api.Resume(Path(tree.summary.path))
            has_stopped = tree.summary.status in ("failed", "paused") and not tree.facts.in_turn
            options = replace(options, retries=has_stopped and entry.may_retry)
        elif (left := options.home / "worktrees" / entry.task.session).exists():
            raise UsageError(
                f"its log is gone, but not its worktree; to run it again, remove {left}"
            )
        asyncio.run(self._drive(target, options))

    async def _drive(self, target: api.New | api.Resume, options: Options) -> None:
        handle = await api.open_session(target, options, self._watchers)
        ending, loop = asyncio.create_task(handle.wait()), asyncio.get_running_loop()
        due, is_suspended = 0.0, False
        while not ending.done():
            if self._stopping.is_set() and not is_suspended:
                is_suspended = True
                handle.suspend()
            elif loop.time() >= due:
                due = loop.time() + _PROGRESS
                self._loop.call_soon_threadsafe(self._report, _as_running(handle.summary()))
            await asyncio.wait([ending], timeout=_POLL)
        ending.result()


def _allow_open_files(jobs: int) -> None:
    """The usual soft limits, 256 and 1,024, are too low for many tasks in one process."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _FILES_FOR_EACH_TASK * (jobs + 1)
    if 0 <= soft < needed:  # No limit is -1.
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
        except (ValueError, OSError):
            raise UsageError(
                f"{jobs} tasks at once need {needed:,} open files, which is over this system's "
                "limit; lower -j, or raise `ulimit -Hn`"
            ) from None


def _is_hosted(entry: _Entry) -> bool:
    return any(is_locked(Path(log).parent) for log in entry.stamps)


def _as_running(summary: Summary) -> Summary:
    return structs.replace(summary, status="running", detail=None)

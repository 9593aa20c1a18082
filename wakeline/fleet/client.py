"""Submits tasks to the fleet, and follows them in the mirror. It needs no model and no key."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from wakeline.batch import hosting
from wakeline.batch.executor import Batch, Place, Report
from wakeline.batch.task import Task
from wakeline.events.errors import SessionBusy, UsageError, WakelineError
from wakeline.events.postgres import Database, Unreachable
from wakeline.events.store import Store
from wakeline.fleet import projects
from wakeline.fleet.config import FleetConfig
from wakeline.fleet.submissions import Prompt, QueueEntry, Submission, Submissions
from wakeline.fleet.summaries import summary_of
from wakeline.fleet.temporal import Temporal
from wakeline.projections import catalog
from wakeline.projections.summary import Summary
from wakeline.projections.tree import Tree
from wakeline.runtime.config.providers import SCRIPT
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import overlaid
from wakeline.tools.system.files import workspace_of

_POLL, _SLOWEST_POLL = 0.1, 2.0  # seconds
_AT_ONCE = 16  # requests to Temporal


def check_not_loosening(options: Options) -> None:
    """Each worker checks again, against its own config."""
    flags = options.flags
    loosening = {
        "--allow": flags.allow,
        "--trust": options.trust,
        "--gate auto": flags.gate_mode == "auto",
        "--sandbox danger-full-access": flags.sandbox == "danger-full-access",
    }
    if given := [flag for flag, is_given in loosening.items() if is_given]:
        raise UsageError(
            f"{given[0]} cannot be used on a fleet, where each worker's own config sets the limits"
        )
    _check_model(options.model)


def _check_model(model: str | None) -> None:
    provider, _, name = (model or "").strip().partition("/")
    if provider == SCRIPT:
        raise UsageError(
            "a script model cannot be sent to a fleet, since the script is a file on this machine"
        )
    if model is not None and not (provider and name):
        raise UsageError(f"a model is written PROVIDER/MODEL, not {model!r}")


class FleetClient:
    """It is also the executor of a batch. `options` hold for every task that it submits."""

    def __init__(
        self,
        config: FleetConfig,
        database: Database,
        options: Options,
        notify: Callable[[str], None],
    ) -> None:
        check_not_loosening(options)
        self._config, self.database, self._submissions = config, database, Submissions(database)
        self._options, self._notify, self._queue = options, notify, config.settings.queue
        self._connected: Temporal | None = None

    def locate(self, project: str, ref: str | None) -> Place:
        found, folder = projects.resolve(project, ref, self._notify), Path(project)
        is_checkout = folder.is_absolute() and folder.is_dir()
        inside = folder.relative_to(workspace_of(folder)).parts if is_checkout else ()
        return Place(*found, "/".join(inside))

    def check(self, task: Task) -> Sequence[str]:
        _check_model(task.model)
        return ()

    def store(self) -> Store:
        self.database.pull()
        return self.database.store

    def submitted(self) -> Sequence[str]:
        return self._submissions.one_of_each_batch()

    def placed(self, batch: str, stored: Mapping[str, Tree]) -> Mapping[str, Place]:
        """A task that was refused before it began is located again, since a push may mend it."""
        return {
            task.session: Place(task.project, task.commit, task.branch, task.folder)
            for task, was_refused in self._submissions.tasks_of(batch)
            if task.session in stored or not was_refused
        }

    async def run(self, batch: Batch, report: Report) -> None:
        temporal, submissions = await self._temporal(), self._submissions
        sessions = [task.session for task in batch.tasks]
        if withdrawn := submissions.withdraw_others(batch.name, sessions):
            names = ", ".join(sorted(task.id or task.session for task in withdrawn))
            self._notify(f"cancelled the queued tasks whose rows were edited or removed: {names}")
        known = submissions.entries(sessions)
        submissions.set_budget(batch.name, batch.budget_usd)
        flags = structs.replace(self._options.flags, budget_usd=None)  # It is not a task's own.
        room = asyncio.Semaphore(_AT_ONCE)

        async def submit(task: Task) -> None:
            async with room:
                if (entry := known.get(task.session)) is None:
                    submissions.add(Submission(task, flags), self._queue, batch.budget_usd)
                elif entry.state == "ended":
                    tree = batch.stored.get(task.session)
                    if not (tree and hosting.is_finished(tree)):
                        tree = self._tree(task.session)  # It may have ended since it was read.
                    if not (hosting.can_continue(tree) if tree else entry.error):
                        return
                    turns = tree.summary.turns if tree else 0
                    submissions.renew(Submission(task, flags), self._queue, turns, batch.budget_usd)
                await self._wake(temporal, task.session)

        await _uninterrupted(asyncio.gather(*map(submit, batch.tasks)))
        await self.warn_if_no_worker()
        async for summary in self.follow(batch.tasks):
            report(summary)

    async def submit(self, submission: Submission) -> Task:
        temporal = await self._temporal()
        self._submissions.add(submission, self._queue)
        await _uninterrupted(self._wake(temporal, submission.task.session))
        return submission.task

    async def resume(self, session: str, prompt: Prompt | None) -> Task:
        """Have a worker try a session again, with this client's options over those that it had.

        A task of a batch is then no longer held to that batch's budget.
        """
        old, options = self._submissions.submission_of(session), self._options
        if old is None:
            raise UsageError(f"{session} was not submitted to the fleet; resume its root session")
        tree = self._tree(session)
        if tree and tree.summary.status == "running":
            raise SessionBusy(
                f"{session} is running; use `wakeline message` to send it another prompt"
            )
        if prompt and not tree:
            raise UsageError(f"{session} has not started yet; resume it without a prompt")
        if prompt and tree and tree.summary.kind == "run":
            raise UsageError(
                "a workflow run takes no prompt; use `wakeline steer` to send a note to its "
                "current task"
            )
        model, role = options.model or old.task.model, options.flags.role or old.task.role
        submission = structs.replace(
            old,
            task=structs.replace(old.task, model=model, role=role),
            flags=overlaid(old.flags, options.flags),
            prompt=prompt or old.prompt,
            plan=options.plan or (old.plan and not tree),
            no_wait=options.no_wait,
        )
        temporal = await self._temporal()
        self._submissions.renew(submission, self._queue, tree.summary.turns if tree else 0)
        await _uninterrupted(self._wake(temporal, session))
        return submission.task

    async def warn_if_no_worker(self) -> None:
        with suppress(WakelineError):  # This is only a hint.
            status = await (await self._temporal()).status()
            if all(worker.silent for worker in status.workers):
                self._notify(
                    f"`{self._queue}` has no worker yet; `wakeline fleet worker` starts one"
                )

    async def follow(self, tasks: Sequence[Task]) -> AsyncIterator[Summary]:
        """Yield the tasks' summaries as they change, until no worker has more to do for them."""
        by_id, seen = {task.session: task for task in tasks}, dict[str, QueueEntry]()
        left, was_down = list(by_id), False
        while left:
            began = time.monotonic()
            try:
                entries = self._submissions.entries(left)
                news = [
                    summary_of(by_id[session], entry, self._logged(session))
                    for session, entry in entries.items()
                    if entry.state == "running" or seen.get(session) != entry
                ]
            except Unreachable as error:
                if not was_down:
                    self._notify(f"{error}; trying again")
                was_down = True
            else:
                seen, was_down = entries, False
                for summary in news:
                    yield summary
                left = [s for s, one in seen.items() if one.state != "ended" or one.is_waiting]
                is_parked = all(seen[session].state == "ended" for session in left)
                if is_parked and not (left and self._options.wait_for_approval):
                    return
            # Many tasks are read less often, so that following them does not load the database.
            await asyncio.sleep(min(max(_POLL, 4 * (time.monotonic() - began)), _SLOWEST_POLL))

    async def _temporal(self) -> Temporal:
        self._connected = self._connected or await self._config.temporal()
        return self._connected

    async def _wake(self, temporal: Temporal, session: str) -> None:
        await temporal.wake(session, self._queue)
        with suppress(Unreachable):  # A worker then wakes it again, which does no harm.
            self._submissions.mark_sent(session)

    def _logged(self, session: str) -> Summary | None:
        tree = self._tree(session)
        return tree.summary if tree else None

    def _tree(self, session: str) -> Tree | None:
        self.database.pull(session)
        log = self.database.store.log_of(session)
        return catalog.tree_of(log) if log else None


async def _uninterrupted(work: Awaitable[object]) -> None:
    """A first Ctrl-C waits for this, so that no stored task is left without its workflow."""
    future = asyncio.ensure_future(work)
    try:
        await asyncio.shield(future)
    except asyncio.CancelledError:
        await future
        raise

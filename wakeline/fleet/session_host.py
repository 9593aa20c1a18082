"""Hosts one session on a worker, from taking its tree until it ends, parks or must move."""

import asyncio
import logging
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count
from pathlib import Path

from msgspec import structs

from wakeline.batch import hosting as tasks
from wakeline.events import attachments
from wakeline.events import vocabulary as v
from wakeline.events.errors import LogLost, SessionBusy, UsageError, WakelineError, describe
from wakeline.events.messages import Source, Text
from wakeline.events.postgres import Database, Lease
from wakeline.events.postgres.connections import Unreachable
from wakeline.events.secrets import mask
from wakeline.fleet import projects, transfer
from wakeline.fleet.budget import BatchBudget
from wakeline.fleet.submissions import Claim, Prompt, Submissions
from wakeline.projections import catalog
from wakeline.projections.parking import reasons_to_wake
from wakeline.projections.tree import Tree
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.config.schema import FleetSettings
from wakeline.runtime.host import control, folders
from wakeline.runtime.host.handle import SessionHandle
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.setup.options import Options
from wakeline.runtime.workspace.confinement import Confinement

_logger = logging.getLogger("wakeline")

_POLL = 0.25  # seconds between two looks for mail
_POLLS_FOR_EACH_CHECK = 4  # of the epoch
# A failure that may pass, such as a clone's, is tried again after each of these delays.
_RETRY_DELAYS = (1, 4)  # in heartbeat time-outs
_PING_PATIENCE = 2.0  # seconds


class Unfinished(Exception):
    """Temporal is to give the session to a worker again. The text goes into its history."""

    def __init__(self, text: str, delay: int = 0) -> None:
        super().__init__(text)
        self.delay = delay  # in heartbeat time-outs; with 0, the workflow's retry policy applies


def remove_leftovers(database: Database) -> None:
    """Remove what a killed worker left in its private mirror. Only its clones are of use."""
    for path in database.home.iterdir():
        if path.is_dir() and path.name != "clones":
            with suppress(OSError):
                folders.remove(path)


def remove_images(database: Database) -> None:
    """Trees share the mirror's images, so call this only while the worker hosts none."""
    with suppress(OSError):
        folders.remove(attachments.folder_of(database.store))


class _Notices(Watcher):
    def __init__(self, session: str) -> None:
        self._session = session

    def on_notice(self, text: str) -> None:
        _logger.info("%s: %s", self._session, text)


@dataclass
class SessionHost:
    database: Database
    settings: FleetSettings
    confinement: Confinement
    session: str
    assigned_at: datetime  # when Temporal gave this worker the session, by its own clock
    # Any thread can set this. The commands and jobs stop, and the work is left to be resumed.
    stop: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self._submissions = Submissions(self.database)

    def run(self, cancels: bool) -> str:
        """Return the session's status, or raise `Unfinished`. This blocks, so give it a thread."""
        submissions, session = self._submissions, self.session
        try:  # Another worker may be able to reach it, so this one must not wait with the session.
            self.database.ping(_PING_PATIENCE)
        except Unreachable:
            raise Unfinished("the worker cannot reach the database") from None
        if cancels:
            submissions.requeue(session)
            submissions.cancel(session)
        if (claim := submissions.take(session)) is None:
            entry = submissions.entries([session]).get(session)
            return (entry and entry.status) or "failed"
        try:
            return self._finish(claim, error=self._attempt(claim))
        finally:
            self._remove_copies()

    def _attempt(self, claim: Claim) -> str | None:
        """Host the tree. If no worker is to try again after a failure, return its cause."""
        try:
            with self.database.take(self.session, assigned_at=self.assigned_at) as lease:
                self._host(lease, claim)
        except (LogLost, SessionBusy):
            raise Unfinished("the worker lost the session") from None
        except Unfinished:
            raise
        except BaseException as error:  # No signal is raised in this thread.
            is_known = isinstance(error, WakelineError | OSError)
            cause = describe(error) if isinstance(error, WakelineError | OSError) else repr(error)
            _logger.error("%s: %s", self.session, cause, exc_info=not is_known)
            if not isinstance(error, UsageError) and claim.failures < len(_RETRY_DELAYS):
                self._submissions.count_failure(self.session, claim)
                delay = _RETRY_DELAYS[claim.failures]
                raise Unfinished("the worker failed; its output has the cause", delay) from None
            return mask(cause).replace("\0", "").encode(errors="replace").decode()
        return None

    def _finish(self, claim: Claim, error: str | None) -> str:
        if tree := self._tree():
            self._submissions.spend(self.session, sum(one.facts.priced_usd for one in tree.walk()))
        status = "failed" if error else tree.summary.status if tree else "cancelled"
        if not self._submissions.finish(self.session, claim, status, error):
            raise Unfinished("the session was submitted again")
        return status

    def _remove_copies(self) -> None:
        """The database has everything, so a worker keeps nothing of a tree that it has left."""
        for folder in self.database.forget(self.session):
            with suppress(OSError):
                folders.remove(folder)
                folder.parent.rmdir()

    def _tree(self) -> Tree | None:
        log = self.database.store.log_of(self.session)
        return catalog.tree_of(log) if log else None

    def _host(self, lease: Lease, claim: Claim) -> None:
        """Log the tree's mail. If it then has work, restore its files and drive it."""
        database = self.database
        asyncio.run(mail.deliver(lease))
        if claim.is_cancelled and (log := database.store.log_of(self.session)):
            control.cancel(log, v.Decider("rule", "fleet"))
        if (tree := self._tree()) is None and claim.is_cancelled:
            return
        if tree and claim.retry_up_to_turn is None and not reasons_to_wake(tree):
            return
        task = claim.submission.task  # Mail and cancelling work even if this cannot be decoded.
        if task.session != self.session:
            raise UsageError("the task and its database row name different sessions")
        with (
            projects.clone(database, task, self.settings.allowed_urls) as checkout,
            transfer.attach(database, lease, self.session, checkout) as movable,
        ):
            target, options = self._target(claim, tree, checkout)
            if self.stop.is_set():
                raise Unfinished("the worker gave the session up")
            asyncio.run(self._drive(lease, target, replace(options, movable=movable)))

    def _target(
        self, claim: Claim, tree: Tree | None, checkout: Path
    ) -> tuple[New | Resume, Options]:
        submission, members = claim.submission, tree.walk() if tree else ()
        is_fresh = claim.retry_up_to_turn is not None and (
            not tree or tree.summary.turns <= claim.retry_up_to_turn
        )
        options = Options(
            flags=submission.flags,
            plan=submission.plan and is_fresh,
            no_wait=submission.no_wait,
            retries=is_fresh,
            confinement=self.confinement,
            budgets=[BatchBudget(self._submissions, self.session, claim.budget_usd, members)],
        )
        prompt = (
            self._message(submission.prompt)
            if submission.prompt and (is_fresh or not tree)
            else None
        )
        if stored := transfer.restore(self.database, self.session, checkout):
            return structs.replace(stored, prompt=prompt), tasks.options_of(
                submission.task, options
            )
        new, options = tasks.target_of(submission.task, checkout, options)
        run = new.run and new.run._replace(output_schema=submission.output_schema)
        return structs.replace(new, prompt=prompt or new.prompt, run=run), options

    def _message(self, prompt: Prompt) -> v.UserMessage:
        said = [Text(prompt.text)] if prompt.text else []
        images = (attachments.save(self.database.store, data, name) for name, data in prompt.images)
        return v.UserMessage(prompt.id, "user", (*said, *images), Source("user"))

    async def _drive(self, lease: Lease, target: New | Resume, options: Options) -> None:
        handle = await open_session(target, options, [_Notices(self.session)])
        # A client that cancelled before the log existed could not send it mail.
        was_cancelled = self._submissions.is_cancelled(self.session)
        waiting = asyncio.create_task(handle.wait())
        if was_cancelled:
            asyncio.get_running_loop().call_soon(waiting.cancel)
        watches = [
            asyncio.create_task(one) for one in (self._poll(lease), self._suspend_on_stop(handle))
        ]
        try:
            await waiting
        finally:
            for watch in watches:
                watch.cancel()
        if handle.session.is_suspending:
            raise Unfinished("the worker gave the session up")

    async def _poll(self, lease: Lease) -> None:
        """Fetch mail, and stop the commands soon after another worker has taken the tree."""
        for number in count(1):
            await asyncio.sleep(_POLL)
            with suppress(WakelineError, OSError):  # An append would meet the same error.
                for log in await asyncio.to_thread(lease.deliver_mail):
                    await mail.drain(log)  # This is for a child that is not open.
            if number % _POLLS_FOR_EACH_CHECK == 0 and await asyncio.to_thread(lease.is_lost):
                self.stop.set()
                return

    async def _suspend_on_stop(self, handle: SessionHandle) -> None:
        """This makes no query, so it also works while the database is unreachable."""
        while not self.stop.is_set():
            await asyncio.sleep(_POLL / 5)
        handle.suspend()

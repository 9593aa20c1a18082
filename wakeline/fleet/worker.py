"""`wakeline fleet worker`: takes sessions from Temporal, and tells it of those that have mail.

Each session has a thread and an event loop of its own, because a commit blocks while the database
is unreachable. Heartbeats are sent from the main loop, which never waits for the database.
"""

import asyncio
import gc
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from datetime import timedelta
from functools import partial
from typing import TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from wakeline.events.errors import UsageError, WakelineError
from wakeline.events.postgres import Database
from wakeline.fleet.config import FleetConfig
from wakeline.fleet.session_host import SessionHost, Unfinished, remove_images, remove_leftovers
from wakeline.fleet.submissions import Submissions
from wakeline.fleet.temporal import Temporal
from wakeline.fleet.workflow import HOST, SessionWorkflow
from wakeline.runtime.workspace.confinement import Confinement
from wakeline.tools.system.sandbox.program import Unavailable, find_program
from wakeline.tools.system.signals import stop_signals

T = TypeVar("T")

_logger = logging.getLogger("wakeline")

_HEARTBEAT = 3.0  # the most seconds between two; Temporal's reply is what brings a cancellation
_RELAY_POLL = 0.25  # seconds
_STOP_PATIENCE = 10.0  # seconds; after that, the sessions move as they do when a worker is killed


def serve(config: FleetConfig, slots: int) -> int:
    """Work until a signal comes, and return the exit code."""
    if config.user.sandbox == "danger-full-access":
        raise UsageError("a worker requires the sandbox; its config has `danger-full-access`")
    try:
        program = find_program(config.home)
    except Unavailable as error:
        raise UsageError(f"a worker requires the sandbox, but {error}") from None
    if not config.settings.allowed_urls:
        raise UsageError("list the repositories that this worker may clone in `fleet.allowed_urls`")
    confinement = Confinement(config.home, config.remove_credentials(), program)
    with config.database(is_private=True) as database:
        remove_leftovers(database)
        return asyncio.run(_FleetWorker(config, database, confinement).run(slots))


class _FleetWorker:
    def __init__(self, config: FleetConfig, database: Database, confinement: Confinement) -> None:
        self._config, self._settings = config, config.settings
        self._database, self._submissions = database, Submissions(database)
        self._new_host = partial(SessionHost, database, config.settings, confinement)
        self._hosted: dict[str, tuple[SessionHost, asyncio.Future[str]]] = {}

    async def run(self, slots: int) -> int:
        settings, temporal = self._settings, await self._config.temporal()
        await temporal.status()  # A wrong namespace or key is reported now, and so is a wrong URL.
        await _in_thread(self._database.due)
        worker = Worker(
            temporal.client,
            task_queue=settings.queue,
            workflows=[SessionWorkflow],
            activities=[self.host],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_activities=slots,
            # A cached workflow is tied to its worker, and would wait for one that has died.
            max_cached_workflows=0,
            disable_eager_activity_execution=True,  # It would let a new task jump the queue.
            max_heartbeat_throttle_interval=timedelta(
                seconds=min(settings.heartbeat_timeout_sec / 4, _HEARTBEAT)
            ),
        )
        stop = _set_by_signals()
        working = asyncio.create_task(worker.run())
        relay = asyncio.create_task(self._relay(temporal))
        working.add_done_callback(lambda _: stop.set())
        name = temporal.client.identity
        _logger.info("worker %s is ready for %d at a time from `%s`", name, slots, settings.queue)
        await stop.wait()
        relay.cancel()
        if working.done():
            raise WakelineError(f"Temporal stopped serving this worker: {working.exception()}")
        await self._hand_over(worker)
        return 0

    async def _hand_over(self, worker: Worker) -> None:
        _logger.info("handing over %d sessions", len(self._hosted))
        self._database.stop_waiting()
        for host, _ in self._hosted.values():
            host.stop.set()
        shutdown = asyncio.create_task(worker.shutdown())
        await asyncio.wait([shutdown], timeout=_STOP_PATIENCE)
        if not shutdown.done():
            _logger.error("the sessions could not be handed over; they move after the time-out")
            os._exit(1)  # A clean exit would wait for Temporal. The sandboxes end with the process.

    @activity.defn(name=HOST)
    async def host(self, session: str, cancels: bool) -> str:
        """The activity. No error leaves it with its own text, since Temporal would store that."""
        try:
            while session in self._hosted:  # Temporal gave up on an earlier attempt of ours.
                earlier, ending = self._hosted[session]
                earlier.stop.set()
                await _heartbeating(ending)
            host = self._new_host(session, activity.info().started_time)
            ending = _in_thread(partial(host.run, cancels))
            self._hosted[session] = (host, ending)
            ending.add_done_callback(partial(self._report, session))
            _logger.info("%s: taken", session)
            try:
                await _heartbeating(ending)
            except asyncio.CancelledError:
                host.stop.set()
                await _heartbeating(ending)
            return ending.result()
        except Exception as error:
            failure = error if isinstance(error, Unfinished) else Unfinished("the worker failed")
            raise ApplicationError(
                str(failure),
                next_retry_delay=_heartbeat_timeout() * failure.delay or None,
                category=ApplicationErrorCategory.BENIGN,
            ) from None

    def _report(self, session: str, ending: asyncio.Future[str]) -> None:
        del self._hosted[session]
        if not self._hosted:
            remove_images(self._database)
        _logger.info("%s: %s", session, ending.exception() or ending.result())
        gc.collect()  # A session's objects are old and in cycles, so they would stay for long.

    async def _relay(self, temporal: Temporal) -> None:
        """Wake the sessions that have new mail, and those whose client died as it submitted them.

        A mark is cleared only after Temporal has the signal, so none is lost in a crash.
        """
        last_trouble = None
        while True:
            try:
                for root, mark in await _in_thread(self._database.due):
                    if queue := await _in_thread(partial(self._submissions.requeue, root)):
                        await temporal.wake(root, queue)
                    await _in_thread(partial(self._database.clear_due, root, mark))
                for session, queue in await _in_thread(self._submissions.unsent):
                    await temporal.wake(session, queue)
                    await _in_thread(partial(self._submissions.mark_sent, session))
                last_trouble = None
            except Exception as error:
                if str(error) != last_trouble:
                    _logger.error("answers cannot be passed on: %s", error)
                last_trouble = str(error)
            await asyncio.sleep(_RELAY_POLL)


def _set_by_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def _heartbeat_timeout() -> timedelta:
    return activity.info().heartbeat_timeout or timedelta(seconds=5)


async def _heartbeating(work: asyncio.Future[str]) -> None:
    """Send heartbeats until `work` is done. If this is cancelled, `work` continues."""
    timeout = _heartbeat_timeout()
    while True:
        activity.heartbeat()
        if (await asyncio.wait([work], timeout=min(timeout.total_seconds() / 5, _HEARTBEAT)))[0]:
            return


def _in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike a pool's thread, this one does not keep the process alive while it is blocked."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)
        except BaseException as error:  # As it is, it would cancel the caller or end its loop.
            result.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(result)

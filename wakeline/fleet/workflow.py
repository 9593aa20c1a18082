"""The one Temporal workflow. Its id is a session's, and its history has only ids and statuses.

Temporal replays this code, so a change must give the same commands for a history that is open.
"""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

WORKFLOW = "wakeline.session"
HOST = "wakeline.host"  # the activity; it drives a session until that ends or parks
WAKE = "wake"  # the signal

_RETRIES = RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5))
_LONGEST = timedelta(days=365)  # Temporal requires a limit, but the heartbeat is the real one.


@dataclass
class WorkflowInput:
    session: str
    heartbeat_timeout_sec: float


@workflow.defn(name=WORKFLOW)
class SessionWorkflow:
    def __init__(self) -> None:
        self._is_due = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._is_due = True

    @workflow.run
    async def run(self, given: WorkflowInput) -> str:
        try:
            while True:
                self._is_due = False  # A signal from now on may be too late for this activity.
                status = await _host(given, cancels=False)
                if status == "waiting":
                    await workflow.wait_condition(lambda: self._is_due)
                if not self._is_due:
                    return status
                if workflow.info().is_continue_as_new_suggested():
                    workflow.continue_as_new(given)
        except (asyncio.CancelledError, ActivityError) as error:
            # A queued or parked session has no host to hear of a cancellation, so it gets one.
            self._is_due = is_cancelled_exception(error)
            while self._is_due:  # A signal that went unanswered would leave its submission queued.
                self._is_due = False
                await _host(given, cancels=True)
            raise


async def _host(given: WorkflowInput, cancels: bool) -> str:
    status: str = await workflow.execute_activity(
        HOST,
        args=[given.session, cancels],
        start_to_close_timeout=_LONGEST,
        heartbeat_timeout=timedelta(seconds=given.heartbeat_timeout_sec),
        retry_policy=_RETRIES,
    )
    return status

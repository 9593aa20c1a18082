"""The handle of an open session. `api.open_session` returns one."""

import asyncio
from contextlib import AsyncExitStack, suppress

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.messages import Source
from wakeline.projections import catalog
from wakeline.projections.summary import Summary
from wakeline.runtime.children.manager import report_to_parent
from wakeline.runtime.host.driver import Driver
from wakeline.runtime.policy.limits import LimitReached
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Session


class SessionHandle:
    """Its owner must call `wait`, which releases the session's lock at the end."""

    def __init__(self, session: Session, driver: Driver | None, cleanup: AsyncExitStack) -> None:
        self.session = session
        self._driver = driver  # None if a resume found nothing to do
        self._cleanup = cleanup

    async def wait(self) -> Summary:
        """Wait until the session ends, pauses or parks.

        If the caller is cancelled, the turn is closed, and the summary says that it was cancelled.
        """
        with self.session, suppress(asyncio.CancelledError):
            async with self._cleanup:
                if self._driver:
                    await self._driver.task
        if self._driver and self._driver.lost_log:
            raise self._driver.lost_log
        await report_to_parent(self.session)
        await mail.drain(self.session.path)  # mail may have come as the lock was released
        return self.summary()

    def summary(self) -> Summary:
        session = self.session
        has_children = bool(session.state.family.children)
        return catalog.summary_of(session.path) if has_children else session.summary()

    def suspend(self) -> None:
        """Stop now, and leave the work to be resumed."""
        if self._driver and not self._driver.task.done():
            self._driver.prepare_to_suspend()
            self._driver.task.cancel()

    # The rest is for a session that was opened with `stays_open`.

    @property
    def _open(self) -> Driver:
        assert self._driver is not None
        return self._driver

    @property
    def is_busy(self) -> bool:
        return self._open.is_busy

    @property
    def working_children(self) -> int:
        return len(self._open.children.working)

    @property
    def route(self) -> v.Route:
        return self._open.setup.model.route

    @property
    def context_share(self) -> float:
        context = self._open.agent.context
        return context.tokens / context.window if context else 0

    def send(self, text: str) -> None:
        self.session.enqueue(v.UserMessage.of(text, Source("user")), "next-turn")
        self.session.commit()

    def interrupt(self) -> None:
        self._open.interrupt()

    def switch_model(self, name: str) -> None:
        self._open.switch_model(name)

    async def compact(self) -> bool:
        try:
            return await self._open.compact()
        except LimitReached as limit:
            raise WakelineError(str(limit)) from None

    def close(self) -> None:
        """Let the session end once it has no work left."""
        self._open.stays_open = False
        self.session.observers.changed.set()

"""The one path for a model request. It checks the budget, retries, and prices the usage.

Each attempt is on disk before it is made. The caller's `RequestLog` says which events record it.
"""

import asyncio
import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError
from wakeline.events.messages import Usage
from wakeline.runtime.models.base import DeltaKind, Model, OnDelta, Reply, Request
from wakeline.runtime.models.choice import ModelChoice
from wakeline.runtime.models.errors import RETRYABLE, ModelError
from wakeline.runtime.policy.limits import Limits
from wakeline.runtime.session.log import Session

FIRST_DELAY = 0.5  # seconds; it doubles with each retry
LONGEST_WAIT = 120.0  # if a server asks for more, the request fails and can be resumed later
MAX_ADAPTATIONS = 8  # for one request, since a server may refuse both forms of a field
SILENCE = 15.0  # seconds without output, after which the user is told


class RequestLog(Protocol):
    max_retries: int

    def start(self) -> Request:
        """Log that an attempt starts, and build its request from the log."""

    def on_delta(self, kind: DeltaKind, text: str) -> None: ...

    def fail(self, error: ModelError, usage: Usage | None, delay: float | None) -> None:
        """Log a failed attempt. `delay` is the wait in seconds if a retry follows."""

    def adapt(self, adaptation: v.RequestAdapted) -> None:
        """Change the form of the next attempt, since the server refused this one."""


class Sender(Struct, frozen=True):
    session: Session
    choice: ModelChoice
    model: Model
    limits: Limits

    async def send(self, log: RequestLog) -> Reply:
        """Raises `ModelError` when another attempt is of no use, and `LimitReached`."""
        retries = adaptations = 0
        delay: float | None = None
        while True:
            self.limits.check_request(self.choice.tariff)  # a failed attempt may have cost money
            if delay is not None:
                self.session.commit()
                await asyncio.sleep(delay)
            try:
                return await self._attempt(log)
            except ModelError as error:
                adaptation = error.adaptation if adaptations < MAX_ADAPTATIONS else None
                can_retry = not (adaptation or error.is_shared) and retries < log.max_retries
                delay = _delay(error, retries) if can_retry else None
                log.fail(error, error.usage and self.choice.priced(error.usage), delay)
                if adaptation:
                    log.adapt(adaptation)
                    adaptations += 1
                elif error.is_shared:  # The throttle does the waiting, and no retry is used up.
                    self.session.commit()
                elif delay is None:
                    raise
                else:
                    retries += 1

    async def _attempt(self, log: RequestLog) -> Reply:
        throttle = self.limits.throttle
        async with throttle.request(self.session, self.choice) if throttle else nullcontext():
            request = replace(log.start(), store=self.session.store)
            self.session.commit()
            with self._noting_silence(log.on_delta) as on_delta:
                reply = await self.model.stream(request, on_delta)
        return replace(reply, usage=self.choice.usage_of(request, reply))

    @contextmanager
    def _noting_silence(self, on_delta: OnDelta) -> Iterator[OnDelta]:
        """Log it once if the stream has no output for a while, so that a dashboard can show it."""
        loop = asyncio.get_running_loop()
        due = loop.time() + SILENCE
        timer: asyncio.TimerHandle

        def heard(kind: DeltaKind, text: str) -> None:
            nonlocal due
            due = loop.time() + SILENCE  # this is cheaper than a new timer for each delta
            on_delta(kind, text)

        def check() -> None:
            nonlocal timer
            if due > timer.when():
                timer = loop.call_at(due, check)
                return
            self.session.append(v.ProviderSilent(str(self.choice.route), SILENCE))
            with suppress(LogWriteError):  # the event stays staged, and the next commit will fail
                self.session.commit()

        timer = loop.call_at(due, check)
        try:
            yield heard
        finally:
            timer.cancel()


def _delay(error: ModelError, retries: int) -> float | None:
    if error.failure.code not in RETRYABLE:
        return None
    if error.retry_after is None:
        return FIRST_DELAY * 2.0**retries * random.uniform(0.8, 1.0)
    return max(error.retry_after, 0) if error.retry_after <= LONGEST_WAIT else None

"""Gets one reply from the model into the log, with bounded retries. Every attempt is logged."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError
from wakeline.events.messages import Message, Source, Text, new_id
from wakeline.events.writer import now_ms
from wakeline.runtime.agent.request import build_request
from wakeline.runtime.models.base import DeltaKind, Model, Reply, Request
from wakeline.runtime.models.errors import RETRYABLE, ModelError
from wakeline.runtime.policy.limits import Limits
from wakeline.runtime.session.log import Session

MAX_RETRIES = 5
FIRST_DELAY = 0.5  # seconds; it doubles
LONGEST_WAIT = 120.0  # a server that asks for more ends the turn, which can be resumed
MAX_ADAPTATIONS = 8  # for one request; a server may refuse both forms of a field
SILENCE = 15.0  # seconds without output, after which the user is told


class Replies:
    def __init__(self, session: Session, model: Model, limits: Limits) -> None:
        self._session = session
        self._model = model
        self._limits = limits
        self._deadline: asyncio.Timeout | None = None

    async def get(self) -> Reply | None:
        """None if it was interrupted. Raises `ModelError` when trying again is of no use."""
        try:
            async with asyncio.timeout(None) as self._deadline:
                return await self._with_retries()
        except TimeoutError:
            return None
        finally:
            self._deadline = None

    def interrupt(self) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)

    async def _with_retries(self) -> Reply:
        session = self._session
        retry_id, retry, adaptations = new_id(), 0, 0
        while True:
            request = build_request(session.state)
            assert request is not None
            session.commit()  # what the model is about to see is durable first
            try:
                return await self._attempt(request)
            except ModelError as error:
                self._log_failure(error)
                if error.adaptation and adaptations < MAX_ADAPTATIONS:
                    session.append(error.adaptation)
                    adaptations += 1
                    continue
                retry += 1
                delay, failure = _delay(error, retry), error.failure
                if delay is None:
                    raise
            self._limits.check_request()  # a failed attempt may have cost something
            session.append(
                v.Retry(
                    *session.here,
                    retry_id,
                    request.route.provider,
                    mode="normal",
                    policy_key="wakeline",
                    retry=retry,
                    delay_ms=round(delay * 1000),
                    failure=failure,
                    max_retries=MAX_RETRIES,
                )
            )
            session.commit()
            await asyncio.sleep(delay)
            session.append(v.RetryStarted(*session.here, retry_id, retry))

    async def _attempt(self, request: Request) -> Reply:
        spoken: list[str] = []

        silence = _SilenceTimer(lambda: self._log_silence(request))

        def on_delta(kind: DeltaKind, text: str) -> None:
            silence.restart()
            if kind == "text":
                spoken.append(text)
            if kind != "progress":
                self._session.on_delta(kind, text)

        try:
            reply = await self._model.stream(request, on_delta)
        except asyncio.CancelledError:
            if spoken:  # the person has read it, so the model should know that it said it
                self._log_reply(request, Reply((Text("".join(spoken)),)), interrupted=True)
            raise
        finally:
            silence.stop()
        self._log_reply(request, reply)
        return reply

    def _log_silence(self, request: Request) -> None:
        """It is logged, so that a dashboard in another process can show it too."""
        self._session.append(v.ProviderSilent(str(request.route), SILENCE))
        with suppress(LogWriteError):  # it stays staged, and the next commit meets the same error
            self._session.commit()

    def _log_reply(self, request: Request, reply: Reply, interrupted: bool = False) -> None:
        session, route = self._session, request.route
        source = Source(
            "model", provider=route.provider, model=route.model, replay_state=reply.replay_state
        )
        message = Message(new_id(), "assistant", reply.content, source)
        usage = self._limits.usage_of(request, reply)
        session.append(v.AssistantMessage(*session.here, message, (), usage, interrupted))

    def _log_failure(self, error: ModelError) -> None:
        usage = self._limits.priced(error.usage) if error.usage else None
        stream = (v.StreamEntry("chunk", now_ms(), v.Chunk("usage", usage)),) if usage else ()
        self._session.append(v.AssistantAttempt(*self._session.here, stream))


class _SilenceTimer:
    """Calls back once, when `SILENCE` seconds have passed since the last restart."""

    def __init__(self, on_silence: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_silence = on_silence
        self.restart()
        self._timer = self._loop.call_at(self._due, self._check)

    def restart(self) -> None:
        self._due = self._loop.time() + SILENCE  # cheaper than a new timer for each delta

    def stop(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        if self._due > self._timer.when():
            self._timer = self._loop.call_at(self._due, self._check)
        else:
            self._on_silence()


def _delay(error: ModelError, retry: int) -> float | None:
    if error.failure.code not in RETRYABLE or retry > MAX_RETRIES:
        return None
    if error.retry_after is None:
        return FIRST_DELAY * 2.0 ** (retry - 1) * random.uniform(0.8, 1.0)
    return max(error.retry_after, 0) if error.retry_after <= LONGEST_WAIT else None

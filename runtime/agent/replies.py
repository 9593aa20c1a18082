"""Gets the model's reply for a step, and logs it and each failed attempt as dsh's events."""

import asyncio

from wakeline.events import vocabulary as v
from wakeline.events.messages import Message, Source, Text, Usage, new_id
from wakeline.events.writer import now_ms
from wakeline.runtime.agent.request import build_request
from wakeline.runtime.agent.sender import Sender
from wakeline.runtime.models.base import DeltaKind, Reply, Request
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.session.log import Session


class Replies:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._deadline: asyncio.Timeout | None = None

    async def get(self) -> Reply | None:
        """Returns None if `interrupt` was called. Raises `ModelError` and `LimitReached`."""
        try:
            async with asyncio.timeout(None) as self._deadline:
                return await self._get(_StepLog(self._sender.session, self._sender.choice.route))
        except TimeoutError:
            return None
        finally:
            self._deadline = None

    def interrupt(self) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)

    async def _get(self, log: "_StepLog") -> Reply:
        try:
            reply = await self._sender.send(log)
        except asyncio.CancelledError:
            if log.shown:  # the user has read this text, so the model must know that it said it
                partial = Reply((Text("".join(log.shown)),))
                usage = self._sender.choice.usage_of(log.start(), partial)
                log.reply(Reply(partial.content, usage), interrupted=True)
            raise
        log.reply(reply)
        return reply


class _StepLog:
    max_retries = 5

    def __init__(self, session: Session, route: v.Route) -> None:
        self._session = session
        self._route = route
        self._retry_id, self._retries, self._is_waiting = new_id(), 0, False
        self.shown: list[str] = []  # the text of the attempt that is under way

    def start(self) -> Request:
        session = self._session
        if self._is_waiting:
            session.append(v.RetryStarted(*session.here, self._retry_id, self._retries))
            self._is_waiting = False
        request = build_request(session.state)
        assert request is not None
        return request

    def on_delta(self, kind: DeltaKind, text: str) -> None:
        if kind == "text":
            self.shown.append(text)
        if kind != "progress":
            self._session.on_delta(kind, text)

    def fail(self, error: ModelError, usage: Usage | None, delay: float | None) -> None:
        session, self.shown = self._session, []
        stream = (v.StreamEntry("chunk", now_ms(), v.Chunk("usage", usage)),) if usage else ()
        session.append(v.AssistantAttempt(*session.here, stream))
        if delay is not None:
            self._retries, self._is_waiting = self._retries + 1, True
            retry = v.Retry(
                *(*session.here, self._retry_id, self._route.provider),
                mode="normal",
                policy_key="wakeline",
                retry=self._retries,
                delay_ms=round(delay * 1000),
                failure=error.failure,
                max_retries=self.max_retries,
            )
            session.append(retry)

    def adapt(self, adaptation: v.RequestAdapted) -> None:
        self._session.append(adaptation)

    def reply(self, reply: Reply, interrupted: bool = False) -> None:
        session, route = self._session, self._route
        source = Source(
            "model", provider=route.provider, model=route.model, replay_state=reply.replay_state
        )
        message = Message(new_id(), "assistant", reply.content, source)
        session.append(v.AssistantMessage(*session.here, message, (), reply.usage, interrupted))

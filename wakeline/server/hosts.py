"""Hosts sessions, each root in a thread of its own, so that a slow disk stalls only its writer."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.errors import Conflict, SessionBusy, WakelineError
from wakeline.projections.summary import Summary
from wakeline.runtime.host.driver import Driver
from wakeline.runtime.host.handle import Host
from wakeline.runtime.setup.resolve import Options

Work = Callable[[Host], Awaitable[Summary]]
_logger = logging.getLogger("wakeline")


class Began(NamedTuple):
    log: Path
    notices: list[str]


class Draft(NamedTuple):
    """A reply as it streams. It is no event."""

    after: int  # the seq that it follows
    pieces: list[str]


class _Relay:
    def __init__(self, drafts: dict[str, Draft], notices: list[str], session_id: str = "") -> None:
        self.session_id = session_id
        self._drafts = drafts
        self._notices = notices
        self._seq = -1

    def on_event(self, event: v.Event) -> None:
        self._seq = event.seq
        if isinstance(event.data, v.AssistantMessage | v.AssistantAttempt | v.TurnEnd):
            self._drafts.pop(self.session_id, None)

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        if kind == "text":
            self._drafts.setdefault(self.session_id, Draft(self._seq, [])).pieces.append(text)

    def on_notice(self, text: str) -> None:
        self._notices += [text] * (len(self._notices) < 20)

    def for_child(self, name: str, session_id: str) -> "_Relay":
        return _Relay(self._drafts, [], session_id)


class _Hosting:
    def __init__(self, log: Path | None) -> None:
        self.log = log
        self.began: Future[Began | None] = Future()
        self.suspend: Callable[[], object] = lambda: None
        self.again = False  # mail came that its host may have missed


class Hosts:
    """Its methods block, and can be called from any thread."""

    def __init__(self, options: Options, wake: Callable[[str], None]) -> None:
        self._wake = wake  # gets the parent of a child that was hosted alone, once that has ended
        self.drafts: dict[str, Draft] = {}  # by session
        self.is_closing = False
        self._resuming = Options(
            flags=v.Flags(served=True),
            trust=options.trust,
            home=options.home,
            wait_for_approval=True,
        )
        self._lock = threading.Lock()
        self._hostings: dict[_Hosting, threading.Thread] = {}

    def begin(self, options: Options, work: Work) -> Began:
        """Returns once the new session is on disk."""
        with self._lock:
            hosting = self._spawn(None, options, work)
        began = hosting.began.result()
        assert began is not None
        return began

    def take_up(
        self, log: Path, *, retry: bool = False, budget_usd: float | None = None
    ) -> list[str]:
        """See that it has a host, if it has work. With `retry`, a stopped turn is tried again."""
        flags = v.Flags(served=True, budget_usd=budget_usd)
        options = replace(self._resuming, picks_up=not retry, flags=flags)
        unchanged = ["`budget_usd` is not changed while it is at work"] * (budget_usd is not None)
        with self._lock:
            if current := next((h for h in self._hostings if h.log == log), None):
                if retry:
                    raise SessionBusy(f"session {log.parent.name} is at work already")
                current.again = True
                return unchanged
            hosting = self._spawn(log, options, lambda host: host.resume(log, None))
        try:
            began = hosting.began.result()
        except SessionBusy:  # that host takes the mail
            if retry:
                raise
            return unchanged
        return began.notices if began else []

    def suspend_all(self) -> None:
        with self._lock:
            self.is_closing, hostings = True, self._hostings.copy()
        for hosting in hostings:
            with suppress(RuntimeError):  # its loop has just closed
                hosting.suspend()
        for thread in hostings.values():
            thread.join()

    def _spawn(self, log: Path | None, options: Options, work: Work) -> _Hosting:
        if self.is_closing:
            raise Conflict("the server is stopping")
        hosting = _Hosting(log)
        self._hostings[hosting] = threading.Thread(target=self._host, args=(hosting, options, work))
        self._hostings[hosting].start()
        return hosting

    def _host(self, hosting: _Hosting, options: Options, work: Work) -> None:
        failure: BaseException | None = None
        parent = None
        while True:
            try:
                parent = asyncio.run(self._drive(hosting, options, work)).parent
            except BaseException as error:
                failure = error
            with self._lock:
                log, again, hosting.again = hosting.log, hosting.again, False
                if failure or self.is_closing or not (again and log):
                    del self._hostings[hosting]
                    break
            options, work = (
                replace(self._resuming, picks_up=True),
                partial(Host.resume, path=log, prompt=None),
            )
        if not hosting.began.done():
            hosting.began.set_exception(failure) if failure else hosting.began.set_result(None)
        elif failure:
            trace = None if isinstance(failure, WakelineError) else failure
            _logger.error("%s: %s", log, failure, exc_info=trace)
        if parent and not self.is_closing:
            self._wake(parent)

    async def _drive(self, hosting: _Hosting, options: Options, work: Work) -> Summary:
        notices: list[str] = []
        relay, loop = _Relay(self.drafts, notices), asyncio.get_running_loop()

        def on_event(event: v.Event) -> None:
            if isinstance(event.data, v.CancelRequested):  # earlier mail must not undo it
                with self._lock:
                    hosting.again = False

        def on_start(driver: Driver) -> None:
            relay.session_id = driver.session.header.id
            driver.session.listeners.append(on_event)
            with self._lock:
                hosting.log = driver.session.path
                hosting.suspend = lambda: loop.call_soon_threadsafe(driver.suspend)
                if self.is_closing:
                    driver.suspend()
            if not hosting.began.done():
                hosting.began.set_result(Began(driver.session.path, notices.copy()))

        return await work(Host(options, [relay], on_start=on_start))

"""Hosts sessions, each root in a thread of its own, so that a slow disk stalls only its writer."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.errors import Conflict, SessionBusy, WakelineError
from wakeline.projections.summary import Summary
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.host.handle import SessionHandle
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.setup.options import Options

_logger = logging.getLogger("wakeline")


class Began(NamedTuple):
    log: Path
    notices: list[str]


class Draft(NamedTuple):
    """A reply as it streams. It is no event."""

    after: int  # the seq that it follows
    pieces: list[str]


@dataclass
class _Relay(Watcher):
    """Keeps a session's streaming text and its first notices for the server's clients."""

    session_id: str
    _drafts: dict[str, Draft]
    _on_cancel: Callable[[], None] = lambda: None
    notices: list[str] = field(default_factory=list)
    _seq: int = -1

    def on_event(self, event: v.Event) -> None:
        self._seq = event.seq
        if isinstance(event.data, v.AssistantMessage | v.AssistantAttempt | v.TurnEnd):
            self._drafts.pop(self.session_id, None)
        elif isinstance(event.data, v.CancelRequested):
            self._on_cancel()

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        if kind == "text":
            self._drafts.setdefault(self.session_id, Draft(self._seq, [])).pieces.append(text)

    def on_notice(self, text: str) -> None:
        if len(self.notices) < 20:
            self.notices.append(text)

    def for_child(self, name: str, session_id: str) -> "_Relay":
        return _Relay(session_id, self._drafts)


class _Hosting:
    def __init__(self, log: Path | None) -> None:
        self.log = log
        self.began: Future[Began] = Future()
        self.opened: tuple[asyncio.AbstractEventLoop, SessionHandle] | None = None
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

    def begin(self, options: Options, target: New) -> Began:
        """Returns once the new session is on disk."""
        with self._lock:
            hosting = self._spawn(options, target)
        return hosting.began.result()

    def retry(self, target: Resume, flags: v.Flags, model: str | None) -> None:
        """Try a stopped turn again, with the settings that are given."""
        options = replace(self._resuming, retries=True, flags=flags, model=model)
        with self._lock:
            if any(hosting.log == target.path for hosting in self._hostings):
                raise SessionBusy(f"session {target.path.parent.name} is at work already")
            hosting = self._spawn(options, target)
        hosting.began.result()

    def resume(self, log: Path, *, budget_usd: float | None = None) -> list[str]:
        """Give a session a host if it has work."""
        flags = v.Flags(served=True, budget_usd=budget_usd)
        options = replace(self._resuming, retries=False, flags=flags)
        unchanged = (
            [] if budget_usd is None else ["`budget_usd` is not changed while it is at work"]
        )
        with self._lock:
            if current := next((h for h in self._hostings if h.log == log), None):
                current.again = True
                return unchanged
            hosting = self._spawn(options, Resume(log))
        try:
            return hosting.began.result().notices
        except SessionBusy:  # that host takes the mail
            return unchanged

    def suspend_all(self) -> None:
        with self._lock:
            self.is_closing, hostings = True, self._hostings.copy()
        for loop, handle in filter(None, (hosting.opened for hosting in hostings)):
            with suppress(RuntimeError):  # its loop has just closed
                loop.call_soon_threadsafe(handle.suspend)
        for thread in hostings.values():
            thread.join()

    def _spawn(self, options: Options, target: New | Resume) -> _Hosting:
        if self.is_closing:
            raise Conflict("the server is stopping")
        hosting = _Hosting(target.path if isinstance(target, Resume) else None)
        self._hostings[hosting] = threading.Thread(
            target=self._host, args=(hosting, options, target)
        )
        self._hostings[hosting].start()
        return hosting

    def _host(self, hosting: _Hosting, options: Options, target: New | Resume) -> None:
        failure: BaseException | None = None
        parent = None
        while True:
            try:
                parent = asyncio.run(self._drive(hosting, options, target)).parent
            except BaseException as error:
                failure = error
            with self._lock:
                log, again, hosting.again = hosting.log, hosting.again, False
                if failure or self.is_closing or not (again and log):
                    del self._hostings[hosting]
                    break
            options, target = replace(self._resuming, retries=False), Resume(log)
        if failure and not hosting.began.done():
            hosting.began.set_exception(failure)
        elif failure:
            trace = None if isinstance(failure, WakelineError) else failure
            _logger.error("%s: %s", log, failure, exc_info=trace)
        if parent and not self.is_closing:
            self._wake(parent)

    async def _drive(self, hosting: _Hosting, options: Options, target: New | Resume) -> Summary:
        def on_cancel() -> None:
            with self._lock:
                hosting.again = False  # earlier mail must not undo the cancellation

        session_id = target.id if isinstance(target, New) else target.path.parent.name
        relay, loop = _Relay(session_id, self.drafts, on_cancel), asyncio.get_running_loop()
        handle = await open_session(target, options, [relay])
        with self._lock:
            hosting.log, hosting.opened = handle.session.path, (loop, handle)
            if self.is_closing:
                handle.suspend()
        if not hosting.began.done():
            hosting.began.set_result(Began(handle.session.path, relay.notices.copy()))
        return await handle.wait()

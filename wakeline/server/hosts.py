"""Hosts sessions, each root in a thread of its own, so that a slow disk stalls only its writer.

A host leaves as soon as its tree parks, and `ParkedTrees` asks for another when the tree has work.
Nothing here knows of HTTP.
"""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.errors import Conflict, SessionBusy, WakelineError
from wakeline.events.store import Store
from wakeline.projections.summary import Summary
from wakeline.projections.tree import Tree
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.host.handle import SessionHandle
from wakeline.runtime.host.parked import ParkedTrees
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
            keeps_jobs=True,
        )
        self._lock = threading.Lock()
        self._hostings: dict[_Hosting, threading.Thread] = {}
        self._reserved: Counter[Path] = Counter()
        self._parked: ParkedTrees | None = None

    def keep_parked(self, store: Store, stored: Callable[[], Iterable[Tree]]) -> None:
        """From now on, wake the trees that park here, and those that `stored` gives."""
        self._parked = ParkedTrees(store, self._wake_parked, self.is_hosted)
        self._parked.start(stored)

    def is_hosted(self, log: Path) -> bool:
        with self._lock:
            return log in self._reserved or any(h.log == log for h in self._hostings)

    @contextmanager
    def reserved(self, log: Path) -> Iterator[None]:
        """Keep mail from waking a parked tree, for a caller that resumes it in its own way."""
        with self._lock:
            self._reserved[log] += 1
        try:
            yield
        finally:
            with self._lock:
                self._reserved -= Counter([log])
            if not self.is_hosted(log):
                self._left(log, may_be_parked=True)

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
                raise SessionBusy(f"session {target.path.parent.name} is already running")
            hosting = self._spawn(options, target)
        hosting.began.result()

    def resume(self, log: Path, *, budget_usd: float | None = None) -> list[str]:
        """Give a session a host if it has work."""
        flags = v.Flags(served=True, budget_usd=budget_usd)
        options = replace(self._resuming, retries=False, flags=flags)
        unchanged = (
            []
            if budget_usd is None
            else ["`budget_usd` cannot be changed while the session is running"]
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
        if self._parked:
            self._parked.close()
        for loop, handle in filter(None, (hosting.opened for hosting in hostings)):
            with suppress(RuntimeError):  # its loop has just closed
                loop.call_soon_threadsafe(handle.suspend)
        for thread in hostings.values():
            thread.join()

    def _wake_parked(self, log: Path) -> None:
        def report(began: Future[Began]) -> None:
            if (error := began.exception()) and not isinstance(error, SessionBusy):
                _logger.error("%s cannot continue: %s", log.parent.name, error)

        with self._lock:
            if self.is_closing or any(h.log == log for h in self._hostings):
                return
            hosting = self._spawn(replace(self._resuming, retries=False), Resume(log))
        hosting.began.add_done_callback(report)
        # Opening one at a time keeps a restart from opening every session at once.
        wait([hosting.began], timeout=1)

    def _left(self, log: Path, *, may_be_parked: bool) -> None:
        if self._parked:
            self._parked.host_left(log, may_be_parked=may_be_parked)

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
        ended: Summary | None = None
        while True:
            try:
                ended = asyncio.run(self._drive(hosting, options, target))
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
        if log and ended and not failure:
            # A question may have been answered while the tree parked, so it need not be listed.
            is_open = ended.status in ("waiting", "running")
            self._left(log, may_be_parked=is_open or bool(ended.children))
        elif log and self._parked and isinstance(failure, SessionBusy):
            self._parked.was_busy(log)
        elif log and self._parked and hosting.opened is None:
            self._parked.could_not_open(log)
        if ended and ended.parent and not (ended.questions or self.is_closing):
            self._wake(ended.parent)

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

"""Slows down all the tasks of a machine together when a provider answers 429.

The processes share one small file for each provider, in the cache. After a 429 every request
waits, and then requests start one by one with a gap between them. Each further 429 doubles the gap
and each reply narrows it. The file is only a hint: without it, a task retries as any session does.
"""

import asyncio
import fcntl
import os
import random
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from wakeline.events import disk
from wakeline.events.lock import PATIENCE, try_lock
from wakeline.runtime.agent.sender import FIRST_DELAY, LONGEST_WAIT
from wakeline.runtime.models.choice import ModelChoice
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.session.log import Session

# All of these are seconds.
_FIRST_GAP = 0.1
_WIDEST_GAP = 10.0
_FORGOTTEN_AFTER = 60.0


class _Pace(msgspec.Struct):
    next_at: float = 0  # No request starts before this time.
    gap: float = 0
    slowed_at: float = 0


class MachineThrottle:
    def __init__(self, home: Path) -> None:
        self._folder = home / "cache" / "throttle"

    @asynccontextmanager
    async def request(self, session: Session, model: ModelChoice) -> AsyncIterator[None]:
        provider = model.route.provider
        path = self._folder / sha256(provider.encode()).hexdigest()[:32]
        while (wait := await _take_turn(path)) > 0:
            session.notify_once(f"{provider} limits the rate of requests, so all tasks slow down")
            await asyncio.sleep(wait + random.uniform(0, 0.02))
        sent_at = time.time()
        try:
            yield
        except ModelError as error:
            if error.failure.code == "RATE_LIMIT":
                with suppress(OSError):
                    disk.make_private_dirs(self._folder)
                    path.touch(0o600)
                await _slow_down(path, sent_at, error)
            raise
        async with _changing(path) as pace:
            if sent_at >= pace.slowed_at:
                pace.gap = pace.gap * 0.8 if pace.gap > _FIRST_GAP / 10 else 0


async def _take_turn(path: Path) -> float:
    """Return how long to wait before asking again, or 0 if the request may start."""
    async with _changing(path) as pace:
        now = time.time()
        if now < pace.next_at:
            return pace.next_at - now
        pace.next_at = now + pace.gap
        return 0


async def _slow_down(path: Path, sent_at: float, error: ModelError) -> None:
    """Of the requests that were under way together, only the first to be refused widens the gap."""
    async with _changing(path) as pace:
        now, asked = time.time(), error.retry_after
        if sent_at >= pace.slowed_at:
            pace.gap, pace.slowed_at = min(max(2 * pace.gap, _FIRST_GAP), _WIDEST_GAP), now
        else:
            error.is_shared = (asked or 0) <= LONGEST_WAIT
        pause = max(pace.gap, FIRST_DELAY if asked is None else min(asked, LONGEST_WAIT))
        pace.next_at = max(pace.next_at, now + pause)


@asynccontextmanager
async def _changing(path: Path) -> AsyncIterator[_Pace]:
    """Yield the stored pace, and store it again. Without a file, it is the full pace."""
    with ExitStack() as stack:
        pace, fd = _Pace(), None
        with suppress(OSError, msgspec.DecodeError):
            fd = os.open(path, os.O_RDWR)
            stack.callback(os.close, fd)
            deadline = time.monotonic() + PATIENCE  # A frozen process may hold the lock.
            while not try_lock(fd, fcntl.LOCK_EX) and time.monotonic() < deadline:
                await asyncio.sleep(0.002)
            stored = msgspec.json.decode(os.read(fd, 256), type=_Pace)
            # A time that is too far ahead means that the clock was set back.
            if -_FORGOTTEN_AFTER < stored.next_at - time.time() <= LONGEST_WAIT:
                pace = stored
        try:
            yield pace
        finally:
            if fd is not None:
                with suppress(OSError):
                    os.pwrite(fd, msgspec.json.encode(pace).ljust(256), 0)

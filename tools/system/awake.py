"""A time-out that counts only the time in which the host is awake.

The clock runs while a host is suspended, as after Ctrl-Z. An ordinary time-out then expires the
moment the host wakes, before it has seen the exit or the reply that came meanwhile. This one counts
in short ticks, and leaves out a tick that comes late.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_TICK = 0.25  # seconds
_LATE = 0.25  # A tick that is late by this many seconds shows that the host was not running.


class Countdown:
    def __init__(self, seconds: float, expiry: asyncio.Timeout) -> None:
        self._loop, self._expiry = asyncio.get_running_loop(), expiry
        self._was_late = False
        self.restart(seconds)
        self._schedule()

    @property
    def has_expired(self) -> bool:
        return self._expiry.expired()

    def restart(self, seconds: float) -> None:
        """Count `seconds` from now. This sets no timer, so it is cheap enough for each chunk."""
        self._left, self._since = seconds, self._loop.time()

    def stop(self) -> None:
        self._timer.cancel()

    def _schedule(self) -> None:
        self._timer = self._loop.call_later(min(self._left, _TICK), self._tick)

    def _tick(self) -> None:
        now = self._loop.time()
        is_late = now - self._timer.when() > _LATE
        if not is_late:
            self._left -= now - self._since
        elif self._was_late:  # A host that is always late is busy, and its time-outs must end too.
            self._left -= min(now - self._since, _TICK)
        self._since, self._was_late = now, is_late
        if self._left > 0:
            self._schedule()
        else:
            self._expiry.reschedule(now)


@asynccontextmanager
async def timeout(seconds: float) -> AsyncIterator[Countdown]:
    """Like `asyncio.timeout`, it cancels the block and raises `TimeoutError`."""
    async with asyncio.timeout(None) as expiry:
        countdown = Countdown(seconds, expiry)
        try:
            yield countdown
        finally:
            countdown.stop()

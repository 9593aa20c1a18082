"""Ends a request whose server is silent for too long.

The HTTP client has such limits too, but they count the time in which the host is suspended.
"""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

import httpx2

from wakeline.tools.system import awake

_CONNECT_TIMEOUT = 15.0


class SilenceLimit:
    """The limit for one request. Each step of the request and each chunk starts it again."""

    _countdown: awake.Countdown

    def __init__(self, seconds: float) -> None:
        self._seconds = self._allowed = seconds

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        """Raise `httpx2.TimeoutException` at the limit. A `TimeoutError` of the block passes."""
        try:
            async with awake.timeout(self._seconds) as self._countdown:
                yield
        except TimeoutError:
            if not self._countdown.has_expired:
                raise
            raise httpx2.TimeoutException(f"no answer for {self._allowed:g} seconds") from None

    async def on_step(self, name: str, _: object) -> None:
        """This is the request's `trace` extension."""
        if name.endswith(".started") and not self._countdown.has_expired:
            is_connecting = name.endswith(("connect_tcp.started", "start_tls.started"))
            self._allowed = _CONNECT_TIMEOUT if is_connecting else self._seconds
            self._countdown.restart(self._allowed)

    def watch(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _WatchedStream(response.stream, self._countdown, self._seconds)


class _WatchedStream(httpx2.AsyncByteStream):
    def __init__(
        self, stream: httpx2.AsyncByteStream, countdown: awake.Countdown, seconds: float
    ) -> None:
        self._stream, self._countdown, self._seconds = stream, countdown, seconds

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                self._countdown.restart(self._seconds)
                yield chunk
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()

    async def aclose(self) -> None:
        await self._stream.aclose()

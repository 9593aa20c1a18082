"""Sends requests to one server, and streams its responses. It follows no redirect.

The time limits are our own, because libcurl's count the time in which the host is suspended.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, Self
from urllib.parse import SplitResult

import pycurl

from wakeline.tools.system import awake
from wakeline.tools.system.http import environment

CONNECT_TIMEOUT = 15.0  # seconds
MAX_UNREAD = 64 * 1024 * 1024  # bytes; a small compressed response can inflate to far more

_OPTIONS = {
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.ACCEPT_ENCODING: "gzip",
    pycurl.NOSIGNAL: True,
    pycurl.CONNECTTIMEOUT: 7 * 24 * 3600,  # This limit cannot be turned off.
    pycurl.MAXAGE_CONN: 5,  # A router may drop an idle connection without telling either end.
    pycurl.COOKIEFILE: "",  # Cookies stay in memory. A gateway may route by them.
}


class HttpError(Exception):
    """A request got no whole response. An error status is a response, and raises nothing."""


class NotConnected(HttpError):
    """Nothing was sent."""


class TimedOut(HttpError):
    pass


class ConnectTimedOut(NotConnected, TimedOut):
    pass


class Response:
    """A response that is still arriving. Iterating over it gives the body, decompressed."""

    def __init__(self, countdown: awake.Countdown, silence: float, max_unread: int) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}  # The names are in lower case.
        self.is_connected = False
        self._countdown, self._silence, self._max_unread = countdown, silence, max_unread
        self._has_head = self._has_ended = False
        self._unread = bytearray()
        self._error: HttpError | None = None
        self._changed = asyncio.Event()

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    async def read(self, limit: int = MAX_UNREAD) -> bytes:
        """Return the body, or its first `limit` bytes."""
        body = bytearray()
        async for chunk in self:
            body += chunk
            if len(body) >= limit:
                break
        return bytes(body[:limit])

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        while not (self._unread or self._has_ended):
            await self._change()
        if not self._unread:
            raise self._error or StopAsyncIteration
        chunk = bytes(self._unread)
        self._unread.clear()
        return chunk

    async def receive_head(self, multi: Any, curl: Any) -> None:
        curl.setopt(pycurl.PREREQFUNCTION, self._on_connection)
        curl.setopt(pycurl.HEADERFUNCTION, self._on_header)
        curl.setopt(pycurl.WRITEFUNCTION, self._on_data)
        multi.add_handle(curl).add_done_callback(self._on_end)
        while not (self._has_head or self._has_ended):
            await self._change()
        if not self._has_head:
            raise self._error or HttpError("the response ended inside its headers")

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _on_connection(self, *_: object) -> Any:
        # libcurl sends a request again if a reused connection closes without an answer. The
        # server may have acted on the first one, so only the caller may decide that.
        if self.is_connected:
            self._error = HttpError("the server closed the connection without an answer")
            return pycurl.PREREQFUNC_ABORT
        self.is_connected = True
        self._countdown.restart(self._silence)
        return pycurl.PREREQFUNC_OK

    def _on_header(self, raw: bytes) -> None:
        if self._has_head or not self.is_connected:  # It is a trailer, or comes from a proxy.
            return
        self._countdown.restart(self._silence)
        line = raw.decode(errors="replace").strip()
        if not self.status:
            self.status = int(line.split()[1][:3])
        elif line:
            name, _, value = line.partition(":")
            self.headers[name.lower()] = value.strip()
        elif self.status < 200:  # The real response follows.
            self.status, self.headers = 0, {}
        else:
            self._has_head = True
            self._changed.set()

    def _on_data(self, data: bytes) -> int:
        """libcurl ends the transfer unless this returns the length of the data."""
        if len(self._unread) > self._max_unread:
            self._error = HttpError(f"over {self._max_unread} bytes arrived at once")
            return 0
        self._countdown.restart(self._silence)
        self._unread += data
        self._changed.set()
        return len(data)

    def _on_end(self, transfer: asyncio.Future[Any]) -> None:
        if transfer.cancelled():
            self._error = HttpError("the client was closed")
        elif (error := transfer.exception()) and not self._error:
            kind = HttpError if self.is_connected else NotConnected
            self._error = kind(_cause(error))
        self._has_ended = True
        self._changed.set()


class Client:
    """Keeps its connections open between requests.

    With `address`, it connects there whatever host a URL names, and uses no proxy. The host is
    still used for the Host header and for checking the certificate. The constructor raises
    `UsageError` if the environment names a proxy or certificates that cannot be used.
    """

    def __init__(
        self, server: SplitResult, headers: Mapping[str, str], address: str | None = None
    ) -> None:
        self._options = _options(server, headers, address)
        self._multi = pycurl.AsyncCurlMulti()
        self._cookies = pycurl.CurlShare()
        self._cookies.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_COOKIE)

    @asynccontextmanager
    async def request(
        self,
        url: SplitResult,
        body: bytes | None = None,
        *,
        silence: float,
        connect: float | None = None,
        max_unread: int = MAX_UNREAD,
    ) -> AsyncIterator[Response]:
        """Send a GET, or a POST of `body`. Leaving the block ends the transfer.

        Connecting may take `connect` seconds, and the server may then be silent for `silence`
        seconds at a time. Raises `HttpError`. A `TimeoutError` of the block passes through.
        """
        connect = connect or CONNECT_TIMEOUT
        with closing(_handle(url, self._options)) as curl:
            curl.setopt(pycurl.SHARE, self._cookies)
            if body is not None:
                curl.setopt(pycurl.POSTFIELDS, body)
            try:
                async with awake.timeout(connect) as countdown:
                    response = Response(countdown, silence, max_unread)
                    await response.receive_head(self._multi, curl)
                    yield response
            except TimeoutError:
                if not countdown.has_expired:
                    raise
                if response.is_connected:
                    raise TimedOut(f"no answer for {silence:g} seconds") from None
                raise ConnectTimedOut(f"no answer for {connect:g} seconds") from None
            finally:
                with suppress(RuntimeError):  # The transfer has ended already.
                    self._multi.remove_handle(curl)

    async def aclose(self) -> None:
        await self._multi.aclose()


def get_blocking(url: SplitResult, seconds: int) -> bytes:
    """Return a body to code that cannot await. Here an error status raises `HttpError` too."""
    options = _options(url, {}, None) | {pycurl.TIMEOUT: seconds, pycurl.FAILONERROR: True}
    with closing(_handle(url, options)) as curl:
        try:
            return bytes(curl.perform_rb())
        except pycurl.error as error:
            raise HttpError(_cause(error)) from None


def _options(
    server: SplitResult, headers: Mapping[str, str], address: str | None
) -> dict[int, Any]:
    # To libcurl, `name;` is an empty header, and `name:` leaves out one of its own.
    lines = [
        f"{name}: {value}" if value else f"{name};"
        for name, value in {"user-agent": "wakeline", **headers}.items()
    ]
    options = _OPTIONS | {pycurl.HTTPHEADER: [*lines, "expect:"]}
    proxy, bypassed = ("", "") if address else environment.proxy_for(server)
    options |= {pycurl.PROXY: os.fsencode(proxy), pycurl.NOPROXY: os.fsencode(bypassed)}
    if address:
        options[pycurl.CONNECT_TO] = [f"::[{address}]:" if ":" in address else f"::{address}:"]
    if server.scheme == "https" or proxy.startswith("https:"):
        file, folder = (path and os.fsencode(path) for path in environment.certificates())
        if file or folder:
            options |= {pycurl.CAINFO: file, pycurl.PROXY_CAINFO: file}
            options |= {pycurl.CAPATH: folder, pycurl.PROXY_CAPATH: folder}
    return options


def _handle(url: SplitResult, options: Mapping[int, Any]) -> Any:
    curl = pycurl.Curl()
    curl.setopt(pycurl.URL, url.geturl())
    for option, value in options.items():
        curl.setopt(option, value)
    return curl


def _cause(error: BaseException) -> str:
    code, message = error.args
    return str(message or pycurl.easy_strerror(code))

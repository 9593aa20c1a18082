"""A GET that follows redirects by hand, so that the guard sees each one.

Each request has a client of its own, which is pinned to a checked address and carries no cookie.
"""

import asyncio
import math
from collections.abc import Sequence
from contextlib import aclosing, suppress
from email.message import Message
from urllib.parse import SplitResult, urljoin

from wakeline.events.errors import UsageError
from wakeline.tools.builtin.web import pages
from wakeline.tools.builtin.web.guard import Guard
from wakeline.tools.builtin.web.page import LIMIT, Page
from wakeline.tools.contract import ToolError
from wakeline.tools.system import awake
from wakeline.tools.system.http import urls
from wakeline.tools.system.http.client import (
    Client,
    ConnectTimedOut,
    HttpError,
    NotConnected,
    Response,
)
from wakeline.tools.system.shell.hosts import is_allowed

DEADLINE = 30.0  # This is in seconds for the whole fetch, since a server may send a byte at a time.

_CONNECT_TIMEOUT = 8.0  # for each address, which leaves time for another
_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "accept": "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5",
    "accept-encoding": "gzip",
}


def parse(text: str, base: SplitResult | None = None) -> SplitResult:
    try:
        url = urls.parse(urljoin(base.geturl(), text) if base else text.strip())
    except ValueError as error:
        raise ToolError(f"Not a valid URL: {error}") from None
    if "@" in url.netloc:
        raise ToolError(
            "The URL has a user name or password in it, and credentials are never sent."
        )
    if not urls.is_http(url):
        raise ToolError(f"{url.geturl()[:200]!r} is not a URL like http://HOST/ or https://HOST/.")
    return url


def host_of(url: SplitResult) -> str:
    return (url.hostname or "").removesuffix(".")


async def fetch(text: str, guard: Guard, deadline: float = DEADLINE) -> Page:
    """Fetch a URL. The gate has approved its first host, possibly for this call alone."""
    url = parse(text)
    first = host_of(url)
    try:
        async with awake.timeout(deadline):
            for _ in range(_MAX_REDIRECTS + 1):
                outcome = await _get(url, await guard.addresses(host_of(url)))
                if isinstance(outcome, Page):
                    return outcome
                url = outcome
                if host_of(url) != first and is_allowed(host_of(url), guard.restricted):
                    raise ToolError(
                        f"Refused: it redirects to {url.geturl()}, whose host a rule restricts."
                    )
                if host_of(url) != first and not guard.allows(host_of(url)):
                    raise ToolError(
                        f"Refused: it redirects to {url.geturl()}, and {host_of(url)} is not "
                        "among the hosts in `permissions.network`."
                    )
    except TimeoutError:
        raise ToolError(f"{url.geturl()} did not arrive within {deadline:g} seconds.") from None
    except ConnectTimedOut:
        cause = f"no connection in {_CONNECT_TIMEOUT:g} seconds"
        raise ToolError(f"Cannot fetch {url.geturl()}: {cause}") from None
    except (HttpError, UsageError) as error:
        raise ToolError(f"Cannot fetch {url.geturl()}: {error}") from None
    raise ToolError(f"Gave up after {_MAX_REDIRECTS} redirects, at {url.geturl()}.")


async def _get(url: SplitResult, addresses: Sequence[str]) -> Page | SplitResult:
    """Return the page, or the URL that it redirects to. Each address is tried in turn."""
    *others, last = addresses
    for address in others:
        with suppress(NotConnected):
            return await _get_from(url, address)
    return await _get_from(url, last)


async def _get_from(url: SplitResult, address: str) -> Page | SplitResult:
    async with (
        aclosing(Client(url, _HEADERS, address)) as client,
        client.request(
            url, silence=math.inf, connect=_CONNECT_TIMEOUT, max_unread=LIMIT
        ) as response,
    ):
        if response.status in _REDIRECTS and "location" in response.headers:
            return parse(response.headers["location"], url)
        return await _read(url.geturl(), response)


async def _read(url: str, response: Response) -> Page:
    header = Message()
    header["content-type"] = content_type = response.headers.get("content-type", "")
    kind = content_type.partition(";")[0].strip().lower()
    body = await response.read(LIMIT + 1) if pages.may_be_text(kind) else b""
    charset = header.get_content_charset()
    text = await asyncio.to_thread(pages.as_text, body[:LIMIT], kind, charset, url)
    if not response.is_success:
        words = " ".join((text or "").split())[:1000]
        message = f"{url} answered HTTP {response.status}"
        raise ToolError(f"{message}: {words}" if words else message)
    if text is None:
        raise ToolError(f"{url} is not text ({kind or 'no type given'}), so it cannot be shown.")
    return Page(url, kind, text, truncated=len(body) > LIMIT)

"""A GET that follows redirects by hand, so that the guard sees each one.

It uses a bare transport and not a client, which would bring cookies, .netrc and proxies along.
"""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress

import httpx2

from wakeline.tools.builtin.web import pages
from wakeline.tools.builtin.web.guard import Guard
from wakeline.tools.builtin.web.page import LIMIT, Page
from wakeline.tools.contract import ToolError
from wakeline.tools.system import awake

DEADLINE = 30.0  # This is in seconds for the whole fetch, since a server may send a byte at a time.

_CONNECT_TIMEOUT = 8.0  # for each address, which leaves time for another
_MAX_REDIRECTS = 10
_HEADERS = {
    "user-agent": "wakeline",
    "accept": "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5",
    "accept-encoding": "gzip",
}


def parse(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    try:
        url = base.join(text) if base else httpx2.URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 1 << 16
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"Not a valid URL: {error}") from None
    if url.userinfo:
        raise ToolError(
            "The URL has a user name or password in it, and credentials are never sent."
        )
    if not usable:
        raise ToolError(f"{str(url)[:200]!r} is not a URL like http://HOST/ or https://HOST/.")
    return url


def host_of(url: httpx2.URL) -> str:
    return url.raw_host.decode().lower().removesuffix(".")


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
                if host_of(url) != first and not guard.allows(host_of(url)):
                    raise ToolError(
                        f"Refused: it redirects to {url}, and {host_of(url)} is not among the "
                        "hosts in `permissions.network`."
                    )
    except TimeoutError:
        raise ToolError(f"{url} did not arrive within {deadline:g} seconds.") from None
    except httpx2.RequestError as error:
        raise ToolError(f"Cannot fetch {url}: {str(error) or type(error).__name__}") from None
    raise ToolError(f"Gave up after {_MAX_REDIRECTS} redirects, at {url}.")


async def _get(url: httpx2.URL, addresses: Sequence[str]) -> Page | httpx2.URL:
    """Return the page, or the URL that it redirects to."""
    # Loading the trust store is slow, and plain HTTP has no use for it.
    async with httpx2.AsyncHTTPTransport(verify=url.scheme == "https") as transport:
        response = await _send(transport, url, addresses)
        async with aclosing(response):
            if response.has_redirect_location:
                return parse(response.headers["location"], url)
            return await _read(url, response)


async def _send(
    transport: httpx2.AsyncHTTPTransport, url: httpx2.URL, addresses: Sequence[str]
) -> httpx2.Response:
    """Send the request to each address in turn.

    The host name is still used for the Host header and for checking the TLS certificate.
    """
    headers = {"host": url.netloc.decode(), **_HEADERS}
    extensions = {"sni_hostname": host_of(url)}
    *others, last = (
        httpx2.Request("GET", url.copy_with(host=address), headers=headers, extensions=extensions)
        for address in addresses
    )
    for request in others:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await _send_one(transport, request)
    return await _send_one(transport, last)


async def _send_one(
    transport: httpx2.AsyncHTTPTransport, request: httpx2.Request
) -> httpx2.Response:
    """Limit the time to connect. The transport's own limit would count a suspension."""
    try:
        async with awake.timeout(_CONNECT_TIMEOUT) as connecting:

            async def on_step(name: str, _: object) -> None:
                if name.endswith("send_request_headers.started"):
                    connecting.stop()

            request.extensions["trace"] = on_step
            return await transport.handle_async_request(request)
    except TimeoutError:
        raise httpx2.ConnectTimeout(f"no connection in {_CONNECT_TIMEOUT:g} seconds") from None


async def _read(url: httpx2.URL, response: httpx2.Response) -> Page:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    body = bytearray()
    if pages.may_be_text(kind):
        async for chunk in response.aiter_bytes():  # it inflates at most 1 MiB at a time
            body += chunk
            if len(body) > LIMIT:
                break
    text = await asyncio.to_thread(
        pages.as_text, bytes(body[:LIMIT]), kind, response.charset_encoding, str(url)
    )
    if not response.is_success:
        words = " ".join((text or "").split())[:1000]
        message = f"{url} answered HTTP {response.status_code}"
        raise ToolError(f"{message}: {words}" if words else message)
    if text is None:
        raise ToolError(f"{url} is not text ({kind or 'no type given'}), so it cannot be shown.")
    return Page(str(url), kind, text, truncated=len(body) > LIMIT)

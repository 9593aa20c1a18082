"""The user's own proxy, as their environment names it."""

import asyncio
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

import h11

from wakeline.tools.system.network.hosts import LOOPBACK_NAMES, Endpoint, parse
from wakeline.tools.system.network.messages import Headers, Peer
from wakeline.tools.system.shell.hosts import is_allowed
from wakeline.tools.system.streams import Connection


class Upstream(NamedTuple):
    host: str
    port: int
    uses_tls: bool
    headers: Headers  # They hold its credentials.

    async def connect(self) -> Connection:
        try:
            return await asyncio.open_connection(self.host, self.port, ssl=self.uses_tls or None)
        except OSError as error:
            raise OSError(f"the user's own proxy does not answer: {error}") from None

    async def open_tunnel(self, server: Peer, target: Endpoint) -> None:
        name = str(target).encode()
        request = h11.Request(
            method="CONNECT", target=name, headers=[(b"Host", name), *self.headers]
        )
        await server.send(request, h11.EndOfMessage())
        while not isinstance(response := await server.receive(), h11.Response):
            pass
        if not 200 <= response.status_code < 300:
            raise OSError(f"the user's own proxy answered HTTP {response.status_code}")


def upstream_for(env: Mapping[str, str], target: Endpoint, is_tunnel: bool) -> Upstream | None:
    """No error repeats the variable's value, since that may hold a password."""
    names = ("https_proxy" if is_tunnel else "http_proxy", "all_proxy")
    name = next((name for name in names if _variable(env, name)), None)
    if not name or target.host in LOOPBACK_NAMES or _is_exempt(target, _variable(env, "no_proxy")):
        return None
    text = _variable(env, name)
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.hostname:
            login = b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}"))
            headers = [(b"Proxy-Authorization", b"Basic " + login)] if url.username else []
            uses_tls = url.scheme == "https"
            return Upstream(url.hostname, url.port or (443 if uses_tls else 80), uses_tls, headers)
    raise OSError(f"the user's {name.upper()} is not an http:// or https:// URL")


def _variable(env: Mapping[str, str], name: str) -> str:
    return env.get(name, env.get(name.upper(), "")).strip()


def _is_exempt(target: Endpoint, no_proxy: str) -> bool:
    """An entry is `*`, a domain with an optional port, an address or a range of addresses."""
    for text in no_proxy.replace(",", " ").split():
        with suppress(ValueError):
            if ip_address(target.host) in ip_network(text, strict=False):
                return True
        with suppress(ValueError):
            entry = parse(text.removeprefix("."))
            if entry.port in (None, target.port) and is_allowed(target.host, [entry.host]):
                return True
    return False

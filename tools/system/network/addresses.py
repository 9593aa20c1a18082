"""The rule for private addresses, which `web_fetch` and the sandbox's proxy share."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv6Network, ip_address

from wakeline.tools.system.shell.hosts import is_allowed

Resolver = Callable[[str], Awaitable[Sequence[str]]]

_NAT64 = IPv6Network("64:ff9b::/96")  # An IPv6-only network reaches IPv4 hosts through this prefix.


async def look_up(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def may_connect(host: str, addresses: Sequence[str], networks: Sequence[Sequence[str]]) -> bool:
    """A host with an address that is not public must be named in each list of hosts."""
    return all(map(is_public, addresses)) or all(_names(network, host) for network in networks)


def is_public(text: str) -> bool:
    address = ip_address(text)
    if address.version == 6:
        if address in _NAT64:
            return is_public(str(IPv4Address(address.packed[-4:])))
        if address.ipv4_mapped or address.sixtofour or address.teredo or address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def _names(network: Sequence[str], host: str) -> bool:
    """Return whether the host is named explicitly.

    `*.domain` names its subdomains, but a bare domain does not.
    """
    return any(
        name.lower() == host or (name.startswith("*.") and is_allowed(host, [name]))
        for name in network
    )

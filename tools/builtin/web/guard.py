"""Decides which hosts and addresses a fetch may reach."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Network, ip_address

from wakeline.tools.contract import ToolError
from wakeline.tools.system.shell.hosts import is_allowed

Resolver = Callable[[str], Awaitable[Sequence[str]]]

_NAT64 = IPv6Network("64:ff9b::/96")  # An IPv6-only network reaches IPv4 hosts through this prefix.


async def look_up(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if address.version == 6:
        if address in _NAT64:
            return is_public(str(IPv4Address(address.packed[-4:])))
        if address.ipv4_mapped or address.sixtofour or address.teredo or address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


@dataclass(frozen=True)
class Guard:
    networks: Sequence[Sequence[str]]  # the role's hosts and each ancestor's; all have to agree
    resolve: Resolver = look_up

    def allows(self, host: str) -> bool:
        return all(is_allowed(host, network) for network in self.networks)

    async def addresses(self, host: str) -> Sequence[str]:
        """Return a host's checked addresses.

        Connect to these, since the name may resolve differently the next time.
        """
        try:
            found = await self.resolve(host)
        except (OSError, UnicodeError) as error:
            raise ToolError(f"Cannot find the host {host}: {error}.") from None
        if all(map(is_public, found)) or all(_names(network, host) for network in self.networks):
            return found
        raise ToolError(
            f"Refused: {host} is a loopback or private address, or resolves to one, which `*` "
            f"does not cover. The user can name {host} in `permissions.network`."
        )


def _names(network: Sequence[str], host: str) -> bool:
    """Return whether the host is named explicitly.

    `*.domain` names its subdomains, but a bare domain does not.
    """
    return any(
        name.lower() == host or (name.startswith("*.") and is_allowed(host, [name]))
        for name in network
    )

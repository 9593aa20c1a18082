"""The hosts that the `network` setting opens to sandboxed commands."""

import re
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv6Address
from typing import NamedTuple

from wakeline.tools.system.shell.hosts import ANY_HOST, is_allowed

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")

_ENTRY = r"(?:\[(?P<ipv6>.+)\]|(?P<name>\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?)(?::(?P<port>\d{1,5}))?"


class Endpoint(NamedTuple):
    host: str  # In an entry of the setting, it may be `*` or `*.domain`.
    port: int | None  # In an entry, None is every port.

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def parse(text: str) -> Endpoint:
    """Read `HOST` or `HOST:PORT`. Raises `ValueError` with the remedy."""
    with suppress(ValueError):
        return Endpoint(str(IPv6Address(text)), None)
    if url := re.match(r"\w+://(?:[^/]*@)?([^/?#]+)", text):
        raise ValueError(f"give the host `{url[1]}`, and not a URL")
    match = re.fullmatch(_ENTRY, text.lower(), re.ASCII)
    if not match or len(text) > 260:
        raise ValueError(
            f"`{text[:100]}` is not a host; write one like `example.com`, `*.example.com`, "
            "`localhost:4873` or `*`"
        )
    port = int(match["port"]) if match["port"] else None
    if port is not None and not 0 < port < 1 << 16:
        raise ValueError(f"the port of `{text}` must be from 1 to 65535")
    return Endpoint(match["name"] or str(IPv6Address(match["ipv6"])), port)


class OpenHosts:
    """Has the list of a session and that of each ancestor. A host is open if all have it."""

    def __init__(self, lists: Sequence[Sequence[str]] = ()) -> None:
        self._lists = [_readable(entries) for entries in lists] or [[]]
        every = dict.fromkeys(entry for entries in self._lists for entry in entries)
        pairs = ((entry.host, port) for entry in every for port in self._ports_for(entry))
        found = [Endpoint(*pair) for pair in dict.fromkeys(pairs) if self._all_cover(*pair)]
        # These are the entries that all the lists have in common.
        self.entries = [e for e in found if not (e.port and Endpoint(e.host, None) in found)]

    def __bool__(self) -> bool:
        return bool(self.entries)

    def __str__(self) -> str:
        return ", ".join(map(str, self.entries))

    def allows(self, target: Endpoint) -> bool:
        return self._all_cover(*target)

    def has_host(self, host: str) -> bool:
        """Return whether any port of the host is open."""
        return is_allowed(host, [entry.host for entry in self.entries])

    def names_on(self, port: int | None) -> list[list[str]]:
        """Return the hosts that each list opens on a port."""
        return [[e.host for e in entries if e.port in (None, port)] for entries in self._lists]

    def names_domain_of(self, target: Endpoint) -> bool:
        """Return whether the target would be open without any `*`."""
        lists = (
            [name for name in names if name != ANY_HOST] for names in self.names_on(target.port)
        )
        return all(is_allowed(target.host, names) for names in lists)

    @property
    def loopback_names(self) -> list[str]:
        """The names under which the user's own loopback is open. `*` does not open it."""
        return [name for name in LOOPBACK_NAMES if any(e.host == name for e in self.entries)]

    def _all_cover(self, host: str, port: int | None) -> bool:
        return all(is_allowed(host, names) for names in self.names_on(port))

    def _ports_for(self, entry: Endpoint) -> list[int | None]:
        """Another list may narrow an entry that has no port to one of its own ports."""
        others = (other.port for entries in self._lists for other in entries)
        return [entry.port] if entry.port else [None, *others]


def _readable(entries: Sequence[str]) -> list[Endpoint]:
    """An ancestor's list comes from a log. An entry that cannot be read opens nothing."""
    found = []
    for text in entries:
        with suppress(ValueError):
            found.append(parse(text))
    return found


NO_HOSTS = OpenHosts()

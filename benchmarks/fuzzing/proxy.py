"""Checks that the proxy answers every request, and looks up only the hosts that are open.

The resolver finds no name, so nothing is contacted.
"""

import asyncio
import socket
from pathlib import Path
from random import Random
from typing import NoReturn

from benchmarks.fuzzing import mutations
from wakeline.events import jsontext
from wakeline.events.vocabulary import HostContacted
from wakeline.tools.system.network import hosts
from wakeline.tools.system.network.proxy import Proxy

_ENTRIES = ("example.invalid", "*.example.invalid:8080", "[2001:db8::1]:443", "2001:db8::1")
_TARGETS = (
    ("CONNECT", "a.open.invalid:443"),
    ("CONNECT", "[2001:db8::1]:443"),
    ("GET", "http://me:pw@open.invalid:80/a?b=c#d"),
    ("POST", "http://closed.invalid/@open.invalid"),
)
_WORDS = (*"@:/?#[]%*.-\\0 \0\r\né", "%25a", ".open.invalid", ":99999", "a." * 200, "a" * 70_000)


def case(random: Random, _: Path) -> bool:
    text = mutations.spliced(random, random.choice(_ENTRIES), _WORDS)
    try:
        entry = hosts.parse(text)
    except ValueError:
        assert not hosts.OpenHosts([[text]]), f"{text} is refused, but opens a host"
    else:
        assert hosts.parse(str(entry)) == entry, f"{text} changes when it is saved"
    method, target = random.choice(_TARGETS)
    request = f"{method} {{}} HTTP/1.1\r\nHost: open.invalid\r\nContent-Length: 0\r\n\r\n"
    if random.random() < 0.7:
        request = request.format(mutations.spliced(random, target, _WORDS))
    else:
        request = mutations.spliced(random, request.format(target), _WORDS)
    return asyncio.run(_ask(request.encode()))


async def _ask(request: bytes) -> bool:
    names: list[str] = []
    records: list[HostContacted] = []

    async def resolve(name: str) -> NoReturn:
        names.append(name)
        raise OSError("no such name")

    async def no_socket(_: int) -> None:
        return None

    proxy = Proxy(hosts.OpenHosts([["open.invalid"]]), {}, records.append, resolve)
    ours, theirs = socket.socketpair()
    with ours:
        theirs_open = await asyncio.open_connection(sock=theirs)
        sending = asyncio.get_running_loop().sock_sendall
        ours.setblocking(False)
        await sending(ours, request)
        ours.shutdown(socket.SHUT_WR)
        await proxy._serve(theirs_open, no_socket)
        assert not request or ours.recv(10) == b"HTTP/1.1 %c" % (b"5" if names else b"4")
        theirs_open[1].close()
    assert all(f".{name}".endswith(".open.invalid") for name in names), f"{names} was looked up"
    jsontext.encode(records)
    return bool(records)

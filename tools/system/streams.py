"""Opens and joins TCP connections."""

import asyncio
import socket
from collections.abc import Awaitable, Callable

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]
MakeSocket = Callable[[socket.AddressFamily], Awaitable[socket.socket | None]]

# A server that listens on `localhost` may have either.
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


async def connect_to_loopback(make_socket: MakeSocket, port: int) -> Connection | None:
    """Connect to a server in the network that the sockets of `make_socket` belong to."""
    for family, address in _LOOPBACKS:
        made = None
        try:
            if made := await make_socket(family):
                await asyncio.get_running_loop().sock_connect(made, (address, port))
                return await asyncio.open_connection(sock=made)
        except OSError:
            if made:
                made.close()
    return None


async def relay(one: Connection, other: Connection) -> None:
    """Pass bytes both ways until both sides have finished, or one fails. Then close both."""

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
            # TLS cannot close one direction alone.
            (writer.write_eof if writer.can_write_eof() else writer.close)()
        except OSError:
            one[1].transport.abort()
            other[1].transport.abort()

    try:
        await asyncio.gather(copy(one[0], other[1]), copy(other[0], one[1]))
    finally:
        one[1].close()
        other[1].close()

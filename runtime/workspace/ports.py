"""Forwards the ports of `expose_ports` from the user's loopback to the sandbox's own."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from wakeline.tools.system.sandbox.base import Sandbox
from wakeline.tools.system.streams import connect_to_loopback, relay


@dataclass
class ExposedPorts:
    _sandbox: Sandbox
    _ports: Sequence[int]
    _notify: Callable[[str], None]
    _connections: set[asyncio.StreamWriter] = field(default_factory=set)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        with ExitStack() as stack:
            stack.callback(self._drop_connections)
            for port in dict.fromkeys(self._ports):
                try:
                    server = await asyncio.start_server(
                        partial(self._forward, port), "127.0.0.1", port
                    )
                except OSError as error:
                    cause = os.strerror(error.errno or 0)
                    holder = (
                        "; another session may have it" if error.errno == errno.EADDRINUSE else ""
                    )
                    self._notify(f"the port {port} is not exposed: {cause}{holder}")
                else:
                    stack.callback(server.close)
                    self._notify(f"the sandbox's port {port} is at http://127.0.0.1:{port}")
            yield

    def _drop_connections(self) -> None:
        for writer in self._connections:
            writer.transport.abort()

    async def _forward(
        self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._connections.add(writer)
        try:
            if inside := await connect_to_loopback(self._sandbox.socket, port):
                await relay((reader, writer), inside)
        finally:
            self._connections.discard(writer)
            writer.close()

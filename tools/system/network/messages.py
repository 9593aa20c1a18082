"""HTTP/1.1 messages on a connection, for the proxy. h11 parses them and frames their bodies."""

import asyncio
from collections.abc import Sequence
from http import HTTPStatus

import h11

from wakeline.tools.system.streams import Connection

Headers = list[tuple[bytes, bytes]]

_LONGEST_HEAD = 64 << 10
# These describe one connection, so a proxy does not pass them on.
_HOP_BY_HOP = (b"connection", b"keep-alive", b"te", b"upgrade", b"host")
_CLOSE = (b"Connection", b"close")


class Peer:
    """One end of the proxy. `role` is the part that the proxy plays there."""

    def __init__(self, connection: Connection, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.connection = connection
        self._http = h11.Connection(role, _LONGEST_HEAD)

    async def receive(self) -> h11.Event:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self.connection[0].read(_LONGEST_HEAD))
        if not isinstance(event, h11.Event) or isinstance(event, h11.ConnectionClosed):
            raise ConnectionError("the connection was closed")
        return event

    async def send(self, *events: h11.Event) -> None:
        for event in events:
            self.connection[1].write(self._http.send(event) or b"")
        await self.connection[1].drain()

    async def send_error(self, status: int, text: str) -> None:
        """It sends nothing if a response has begun."""
        if self._http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            body = f"wakeline: {text}\n".encode()
            headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body))]
            reason = HTTPStatus(status).phrase.encode()
            await self.send(
                h11.Response(status_code=status, headers=[*headers, _CLOSE], reason=reason)
            )
            self.connection[1].write(body)  # h11 would refuse it in reply to a HEAD.

    @property
    def unread(self) -> bytes:
        """The bytes that arrived after the last message. They are the start of a tunnel."""
        return self._http.trailing_data[0]


async def forward(
    client: Peer, server: Peer, request: h11.Request, target: bytes, added: Headers
) -> None:
    """Pass on one request and its response.

    Nothing that follows is passed on, since a second request could name another host.
    """
    headers = [*added, *_end_to_end(request.headers.raw_items()), _CLOSE]
    await server.send(h11.Request(method=request.method, target=target, headers=headers))
    # The server may answer before the body has ended, as it does for `Expect: 100-continue`.
    sending = asyncio.create_task(_send_body(client, server))
    try:
        while isinstance(head := await server.receive(), h11.InformationalResponse):
            await client.send(h11.InformationalResponse(status_code=head.status_code, headers=[]))
        assert isinstance(head, h11.Response)
        headers = [*_end_to_end(head.headers.raw_items()), _CLOSE]
        await client.send(
            h11.Response(status_code=head.status_code, headers=headers, reason=head.reason)
        )
        await _copy_body(server, client)
    finally:
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)


async def _send_body(client: Peer, server: Peer) -> None:
    """Then wait for the client to leave, so that a silent server does not hold the connection."""
    try:
        await _copy_body(client, server)
        while await client.connection[0].read(_LONGEST_HEAD):
            pass
    except (OSError, h11.ProtocolError):
        pass
    server.connection[1].transport.abort()


async def _copy_body(source: Peer, sink: Peer) -> None:
    while isinstance(event := await source.receive(), h11.Data):
        await sink.send(event)
    await sink.send(h11.EndOfMessage())


def _end_to_end(headers: Sequence[tuple[bytes, bytes]]) -> Headers:
    is_chunked = any(name.lower() == b"transfer-encoding" for name, _ in headers)
    dropped = (*_HOP_BY_HOP, b"content-length") if is_chunked else _HOP_BY_HOP
    return [
        (name, value)
        for name, value in headers
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]

"""An HTTP proxy that lets a sandbox reach the open hosts, and no others.

It runs in the host, and listens on a socket that belongs to the sandbox's own network. So the
sandbox has no route to the outside, and no other program on the machine can use the proxy.
"""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import h11

from wakeline.events.errors import WakelineError
from wakeline.events.vocabulary import HostContacted
from wakeline.tools.system import awake
from wakeline.tools.system.network.addresses import Resolver, look_up, may_connect
from wakeline.tools.system.network.hosts import LOOPBACK_NAMES, Endpoint, OpenHosts, parse
from wakeline.tools.system.network.messages import Peer, forward
from wakeline.tools.system.network.upstream import Upstream, upstream_for
from wakeline.tools.system.streams import Connection, MakeSocket, connect_to_loopback, relay

PORT = 61080  # The kernel hands out no port this high, and a new sandbox has all ports free.
MOST_CONNECTIONS = 256
_PATIENCE = 30.0  # seconds for a request's head, and again for reaching its host
_CONNECT_TIMEOUT = 8.0  # for each address, which leaves time for another
_USERS_VARIABLES = re.compile(r"(?i)(\w+_)?(https?|all|ftp|no)_?proxy|(npm_config|pip|yarn)_proxy")


class _Refused(Exception):
    pass


@dataclass
class Proxy:
    hosts: OpenHosts
    _env: Mapping[str, str]  # the host's, which may name the user's own proxy
    _record: Callable[[HostContacted], None]  # If it raises, nothing is passed on.
    _resolve: Resolver = look_up
    _connections: int = 0

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Put this proxy in the place of the user's own, whose URL may hold a password."""
        url = f"http://127.0.0.1:{PORT}"
        direct = [name for name in LOOPBACK_NAMES if name not in self.hosts.loopback_names]
        ours = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join([*direct, "0.0.0.0"])}
        ours |= {name.upper(): value for name, value in ours.items()}
        ours |= {"npm_config_proxy": url, "npm_config_https_proxy": url}  # These beat an .npmrc.
        return {k: value for k, value in env.items() if not _USERS_VARIABLES.fullmatch(k)} | ours

    @asynccontextmanager
    async def serving(self, make_socket: MakeSocket) -> AsyncIterator[None]:
        """Serve the network that the sockets of `make_socket` belong to."""
        tasks: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            tasks.add(task := asyncio.create_task(self._serve((reader, writer), make_socket)))
            task.add_done_callback(tasks.discard)
            task.add_done_callback(lambda _: writer.close())

        listener = await make_socket(socket.AF_INET)
        assert listener is not None
        with listener:
            listener.bind(("127.0.0.1", PORT))
            server = await asyncio.start_server(accept, sock=listener, backlog=MOST_CONNECTIONS)
            try:
                yield
            finally:
                server.close()
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, connection: Connection, make_socket: MakeSocket) -> None:
        client = Peer(connection, h11.SERVER)
        self._connections += 1
        try:
            with suppress(OSError, h11.ProtocolError, WakelineError):  # The connection just ends.
                if self._connections > MOST_CONNECTIONS:
                    await client.send_error(503, f"{MOST_CONNECTIONS} connections are open already")
                else:
                    await self._answer(client, make_socket)
        finally:
            self._connections -= 1

    async def _answer(self, client: Peer, make_socket: MakeSocket) -> None:
        try:
            async with awake.timeout(_PATIENCE):
                request = await client.receive()
            assert isinstance(request, h11.Request)
            target, authority, path = _destination(request)
        except (h11.RemoteProtocolError, ValueError) as error:
            status = getattr(error, "error_status_hint", 400)
            return await client.send_error(status, f"bad request to the proxy: {error}")
        is_tunnel = request.method == b"CONNECT"
        if not (reached := await self._reach(client, target, is_tunnel, make_socket)):
            return None
        server, upstream = reached
        try:
            if is_tunnel:
                await client.send(h11.Response(status_code=200, headers=[], reason=b"OK"))
                server.connection[1].write(client.unread)
                client.connection[1].write(server.unread)
                return await relay(client.connection, server.connection)
            # The `Host` is the URL's, since another could select a site that is not open.
            added = [(b"Host", authority), *(upstream.headers if upstream else ())]
            wanted = b"http://" + authority + path if upstream else path
            return await forward(client, server, request, wanted, added)
        except (OSError, h11.ProtocolError) as error:
            return await client.send_error(502, f"{target} gave no valid response: {error}")
        finally:
            server.connection[1].close()

    async def _reach(
        self, client: Peer, target: Endpoint, is_tunnel: bool, make_socket: MakeSocket
    ) -> tuple[Peer, Upstream | None] | None:
        """Connect and record the outcome. If that fails, tell the client and return None."""
        host, port = target.host, target.port or 0
        # Such a name means both loopbacks, and a server in the sandbox comes first.
        is_shared = host in self.hosts.loopback_names
        if is_shared and (inside := await connect_to_loopback(make_socket, port)):
            return Peer(inside, h11.CLIENT), None
        with ExitStack() as unless_reached:
            try:
                async with awake.timeout(_PATIENCE):
                    upstream, addresses = await self._route(target, is_tunnel)
                    opening = upstream.connect() if upstream else _connect(addresses, port)
                    server = Peer(await opening, h11.CLIENT)
                    unless_reached.callback(server.connection[1].close)
                    if upstream and is_tunnel:
                        await upstream.open_tunnel(server, target)
            except _Refused as error:
                status, failure = 403, HostContacted(host, port, "refused", str(error))
            except (OSError, UnicodeError, h11.ProtocolError) as error:
                why = str(error) or "it did not answer in time"
                status, failure = 502, HostContacted(host, port, "unreachable", why)
            else:
                self._record(HostContacted(host, port, "reached"))
                unless_reached.pop_all()
                return server, upstream
        self._record(failure)
        if not is_shared:  # A script that waits for its server would take any reply for success.
            await client.send_error(status, f"{target} is {failure.outcome}: {failure.reason}")
        return None

    async def _route(
        self, target: Endpoint, is_tunnel: bool
    ) -> tuple[Upstream | None, Sequence[str]]:
        """Return the user's proxy, if it applies, and the target's checked addresses."""
        if not self.hosts.allows(target):  # Even a look-up would carry the name to the outside.
            if target.host in self.hosts.loopback_names:
                raise _Refused("no server in the sandbox had that port, and `network` lacks it")
            raise _Refused("it is not in the `network` setting")
        upstream = upstream_for(self._env, target, is_tunnel)
        try:
            addresses = await self._resolve(target.host)
        except OSError:
            # In many networks with a proxy, only the proxy can resolve outside names.
            if upstream and self.hosts.names_domain_of(target):
                return upstream, ()
            raise
        if not may_connect(target.host, addresses, self.hosts.names_on(target.port)):
            raise _Refused("it has a loopback or private address, and `network` does not name it")
        return upstream, addresses


def _destination(request: h11.Request) -> tuple[Endpoint, bytes, bytes]:
    """Return where a request goes, that place as it was written, and the path."""
    if request.method == b"CONNECT":
        authority, path, usual_port = request.target, b"", 443
    elif url := re.fullmatch(rb"(?i)http://(?>[^/?#]*@)?+([^/?#]++)/?+([^#]*+)", request.target):
        authority, path, usual_port = url[1], b"/" + url[2], 80
    else:
        raise ValueError("it takes CONNECT, or a whole http:// URL")
    host, port = parse(authority.decode())
    if "*" in host or "%" in host:
        raise ValueError(f"`{host}` is not a host")
    target = Endpoint(host, port or usual_port)
    return target, str(Endpoint(host, port)).encode(), path


async def _connect(addresses: Sequence[str], port: int) -> Connection:
    """Connect to a checked address, since the name may resolve differently the next time."""
    for address in addresses[:-1]:
        with suppress(OSError):
            async with awake.timeout(_CONNECT_TIMEOUT):
                return await asyncio.open_connection(address, port)
    return await asyncio.open_connection(addresses[-1], port)

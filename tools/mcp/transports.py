"""The SDK's transports for a server's process and for its URL."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import msgspec
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, jsonrpc_message_adapter

from wakeline.events import jsontext
from wakeline.tools.mcp.definition import McpServer
from wakeline.tools.mcp.errors import ServerError
from wakeline.tools.mcp.process import MAX_MESSAGE_BYTES, ServerProcess

UNREADABLE = "sent an answer that is not valid JSON-RPC, or is nested too deeply"
_GOODBYE_SECONDS = 1
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
# The groups are what comes before and after the nested content of a JSON object.
_AROUND_CONTENT = re.compile(rb"(?s)\A(\{[^{[]*)[{[].*[}\]]([^}\]]*\}\s*)\Z")


class _Answer(msgspec.Struct):
    """The fields that tell an answer from a request, and from a server's own logging."""

    jsonrpc: str
    id: int
    method: None = None


@asynccontextmanager
async def over_stdio(process: ServerProcess, on_end: Callable[[str], None]) -> AsyncIterator[Any]:
    """The SDK's own does not tell how its process ended, and leaves it running after a SIGKILL."""
    to_client, received = anyio.create_memory_object_stream[SessionMessage | Exception]()
    sent, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with to_client, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            try:
                async for line in process.messages():
                    if message := _parse(line) or _as_error(line):
                        await to_client.send(message)
                    else:
                        process.on_noise()
                        await asyncio.sleep(0)
                on_end(await process.ending())
            except ServerError as error:
                on_end(str(error))

    async def write() -> None:
        async for item in from_client:
            fields = item.message.model_dump(by_alias=True, exclude_unset=True, mode="json")
            process.send(jsontext.encode(fields))

    with received, sent, from_client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield received, sent
            tasks.cancel_scope.cancel()


def _parse(line: bytes) -> SessionMessage | None:
    """Bad bytes and half of a surrogate pair are replaced, so that their message still arrives."""
    try:
        mended = jsontext.encode(jsontext.decode(line.decode(errors="replace")))
        return SessionMessage(jsonrpc_message_adapter.validate_json(mended, by_name=False))
    except (ValueError, RecursionError):
        return None


def _as_error(line: bytes) -> SessionMessage | None:
    """Turn an answer that cannot be read into an error, or its request would wait in vain."""
    try:
        answer = msgspec.json.decode(_AROUND_CONTENT.sub(rb"\1null\2", line), type=_Answer)
    except (ValueError, RecursionError):
        return None
    error = {"code": PARSE_ERROR, "message": UNREADABLE}
    return _parse(jsontext.encode({"jsonrpc": "2.0", "id": answer.id, "error": error}))


def http_client(**options: Any) -> httpx2.AsyncClient:
    """Like all our requests, these use the environment's proxy, except to the loopback."""
    return httpx2.AsyncClient(mounts={f"all://{host}": None for host in _LOOPBACK}, **options)


@asynccontextmanager
async def over_http(
    server: McpServer,
    auth: httpx2.Auth | None,
    on_response: Callable[[httpx2.Response], Awaitable[None]],
) -> AsyncIterator[Any]:
    assert server.url is not None

    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        hooks = {"request": [_limit_goodbye], "response": [on_response]}
        # The caller limits the time of each request, and a stream may be silent for ever.
        return http_client(headers=server.headers, auth=auth, timeout=None, event_hooks=hooks)

    if server.transport == "sse":
        async with sse_client(
            server.url, httpx_client_factory=client, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams:
            yield streams
        return
    async with (
        client() as http,
        streamable_http_client(
            server.url,
            http_client=http,
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


async def _limit_goodbye(request: httpx2.Request) -> None:
    """The request that ends a session has no caller, and a stuck server would never answer it."""
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(_GOODBYE_SECONDS).as_dict()

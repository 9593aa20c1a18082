"""One connection to a server, through the SDK. Results leave it as plain JSON values."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError

from wakeline.tools.mcp import transports
from wakeline.tools.mcp.definition import McpServer
from wakeline.tools.mcp.errors import LoginNeeded, NoAnswer, ServerError
from wakeline.tools.mcp.process import ServerProcess

Json = dict[str, Any]

_MAX_PAGES = 200

# Without a handler, Python would print the SDK's tracebacks over the user's screen.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, server: McpServer, on_change: Callable[[], None]) -> None:
        self._server = server
        self._on_change = on_change  # It is called when the tools or the prompts have changed.
        self._status: int | None = None  # of the last HTTP request, if that failed
        self._has_session = False
        self.ended = asyncio.Event()
        self.ending: str | None = None

    @asynccontextmanager
    async def open(
        self, process: ServerProcess | None, auth: httpx2.Auth | None
    ) -> AsyncIterator[None]:
        if process:
            transport = transports.over_stdio(process, self.end)
        else:
            transport = transports.over_http(self._server, auth, self._on_response)
        self._client = Client(
            transport,
            client_info=types.Implementation(name="wakeline", version=version("wakeline")),
            message_handler=self._on_message,
            mode="legacy" if self._server.transport == "sse" else "auto",
            cache=None,
            validate_tool_results=False,  # The call has run, so its result must not be lost.
        )
        with self.translating():
            async with self._client:
                subscribed = asyncio.Event()
                listener = asyncio.create_task(self._listen(subscribed))
                try:
                    # The lists are read afterwards, so that no change falls between the two.
                    with suppress(TimeoutError):
                        await asyncio.wait_for(subscribed.wait(), 2)
                    yield
                finally:
                    listener.cancel()
                    await asyncio.wait([listener])

    def end(self, why: str) -> None:
        self.ending = self.ending or why
        self.ended.set()

    @property
    def has_resources(self) -> bool:
        return self._client.server_capabilities.resources is not None

    @property
    def instructions(self) -> str:
        return self._client.instructions or ""

    async def tools(self) -> list[Json]:
        has_any = self._client.server_capabilities.tools is not None
        return await self._all(self._client.list_tools, "tools") if has_any else []

    async def prompts(self) -> list[Json]:
        has_any = self._client.server_capabilities.prompts is not None
        return await self._all(self._client.list_prompts, "prompts") if has_any else []

    async def call(self, name: str, arguments: Json, on_progress: Callable[[str], None]) -> Json:
        """`Client.call_tool` may send a call again, so this uses the session beneath it."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g}/{total:g}" if total else f"{progress:g}"
            on_progress(f"{count} {message}" if message else count)

        result = await self._ask(
            self._client.session.call_tool(
                name, arguments, progress_callback=report, allow_input_required=True
            )
        )
        if result.get("resultType") == "input_required":
            raise ServerError("asked for input during the call, which wakeline cannot give")
        return result

    async def list_resources(self, cursor: str | None) -> Json:
        return await self._ask(self._client.list_resources(cursor=cursor))

    async def list_templates(self, cursor: str | None) -> Json:
        return await self._ask(self._client.list_resource_templates(cursor=cursor))

    async def read_resource(self, uri: str) -> Json:
        return await self._ask(self._client.read_resource(uri))

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> Json:
        return await self._ask(self._client.get_prompt(name, arguments))

    @contextmanager
    def translating(self) -> Iterator[None]:
        """Turn whatever the SDK raises into a `ServerError`."""
        try:
            yield
        except Exception as error:
            raise self._translated(error) from None

    async def _ask(self, request: Awaitable[BaseModel]) -> Json:
        with self.translating():
            return (await request).model_dump(by_alias=True, exclude_none=True, mode="json")

    async def _all(self, list_page: Callable[..., Awaitable[BaseModel]], key: str) -> list[Json]:
        items, cursor = [], None
        for _ in range(_MAX_PAGES):
            page = await self._ask(list_page(cursor=cursor))
            items += page[key]
            if not (cursor := page.get("nextCursor")):
                return items
        raise ServerError(f"lists its {key} in over {_MAX_PAGES} pages")

    async def _listen(self, subscribed: asyncio.Event) -> None:
        """Since the revision 2026-07-28, a server tells of changes only to a client that asks."""
        offered = self._client.server_capabilities
        may_change = any(part and part.list_changed for part in (offered.tools, offered.prompts))
        pause = 1
        while may_change and self._client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            with suppress(Exception):
                changes = self._client.listen(tools_list_changed=True, prompts_list_changed=True)
                async with changes as events:
                    if subscribed.is_set():  # A change may have come while nobody listened.
                        self._on_change()
                    subscribed.set()
                    async for _ in events:
                        self._on_change()
            subscribed.set()
            await asyncio.sleep(pause := min(2 * pause, 60))
        subscribed.set()

    async def _on_message(self, message: object) -> None:
        if isinstance(
            message, types.ToolListChangedNotification | types.PromptListChangedNotification
        ):
            self._on_change()

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code if response.is_error else None
            self._has_session = "mcp-session-id" in response.request.headers

    def _translated(self, error: BaseException) -> ServerError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        match error:
            case ServerError():
                return error
            case AuthorizationRequiredError():
                return LoginNeeded(error.challenge)
            case PreRegistrationRequiredError():
                return ServerError(f"needs a client of {error.issuer}; set `oauth.client_id`")
            case OAuthError():
                return ServerError(f"could not be signed in to: {error}")
            case ConnectionClosedError() | httpx2.TransportError():
                cause = error.__cause__ if isinstance(error, MCPError) else error
                if isinstance(cause, httpx2.ConnectError):
                    self.end(why := f"cannot be reached: {cause}")
                    return ServerError(why)
                self.end("lost its connection")
                return NoAnswer(self.ending)
            case MCPError() if str(error) == transports.UNREADABLE:
                return NoAnswer(transports.UNREADABLE)
            case MCPError() if self._status:
                refusal = f"answered with HTTP status {self._status}: {error}"
                if self._status in (400, 404) and self._has_session:  # It has forgotten ours.
                    self.end(refusal)
                # A gateway may give up on a call that the server continues with.
                return NoAnswer(refusal) if self._status >= 500 else ServerError(refusal)
            case MCPError():
                return ServerError(f"answered with an error: {error}")
            case RuntimeError() if str(error).startswith("Unsupported protocol version"):
                version = str(error).partition(": ")[2][:40]
                return ServerError(f"uses version `{version}` of MCP, which wakeline does not know")
            case ValidationError():
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"]))
                return NoAnswer(f"sent a malformed answer: `{place}`: {first['msg']}")
        return NoAnswer(self.ending or f"failed: {type(error).__name__}: {error}")

"""One server for as long as its host runs: starting it, what it offers, and starting it again."""

import asyncio
import os
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from msgspec import Struct

from wakeline.events.secrets import Masker
from wakeline.tools.mcp.definition import McpServer
from wakeline.tools.mcp.errors import LoginNeeded, NoAnswer, ServerError
from wakeline.tools.mcp.process import ServerProcess
from wakeline.tools.system import awake

if TYPE_CHECKING:
    from wakeline.tools.mcp.connection import Connection

T = TypeVar("T")
Json = dict[str, Any]
State = Literal["not started", "starting", "connected", "failed", "needs login"]

_PROGRESS_FACTOR = 12  # However it reports progress, a call gets this many times its time-out.
_CLOSING_SECONDS = 2
_MAX_MESSAGE = 1000  # characters


class Launch(Struct, frozen=True):
    """All that it takes to start a server."""

    name: str
    definition: McpServer  # with its variables expanded
    cwd: Path
    env: Mapping[str, str]
    home: Path  # wakeline's
    variables: Mapping[str, str] = {}  # those that were expanded; no message shows their values
    obstacle: Callable[[], str | None] = lambda: None  # why it must not start now
    wrapper: Sequence[str] = ()  # It is put before the command.


class Offer(Struct, frozen=True):
    """What a server has listed. It stays while the server is down, so that requests stay alike."""

    tools: tuple[Json, ...] = ()
    prompts: tuple[Json, ...] = ()
    has_resources: bool = False
    instructions: str = ""


class Server:
    def __init__(self, launch: Launch, notify: Callable[[str], None]) -> None:
        self.name, self.launch = launch.name, launch
        self.state: State = "not started"
        self.problem: str | None = None
        self.offer = Offer()
        self.settled = asyncio.Event()  # The last start has succeeded or failed.
        self.notices: list[str] = []
        self._notify = notify
        self._task: asyncio.Task[None] | None = None
        self._connection: Connection | None = None
        self._process: ServerProcess | None = None
        self._is_stale = self._is_closed = False
        self._restarting, self._listing = asyncio.Lock(), asyncio.Lock()

    def start(self) -> None:
        """Start in the background, unless that has happened."""
        if self._task is None and not self._is_closed:
            self.state, self.problem = "starting", None
            self.settled.clear()
            self._task = asyncio.create_task(self._run())

    async def restart(self) -> None:
        """Stop it, and start it again in the background."""
        await self._stop()
        self.start()

    async def refresh(self) -> None:
        """List its tools and prompts again, if it has said that they changed."""
        async with self._listing:
            if self._is_stale and (connection := self._connection):
                seconds = self.launch.definition.startup_timeout_sec
                try:
                    async with awake.timeout(seconds):
                        await self._list(connection)
                except (ServerError, TimeoutError) as error:
                    why = str(error) or f"gave no answer in {seconds:g} s"
                    self.tell(f"keeps its old tools, since it {why}")

    async def call(self, tool: str, arguments: Json, on_progress: Callable[[str], None]) -> Json:
        seconds = self.launch.definition.timeout_sec

        async def send(connection: "Connection") -> Json:
            def report(text: str) -> None:
                countdown.restart(seconds)
                on_progress(text)

            async with awake.timeout(seconds) as countdown:
                return await connection.call(tool, arguments, report)

        return await self.request(send, _PROGRESS_FACTOR)

    async def request(self, send: Callable[["Connection"], Awaitable[T]], factor: int = 1) -> T:
        """Send one request, once. A server that has ended is started again beforehand."""
        async with self._restarting:
            if self.state != "starting" and not self._is_connected:
                await self.restart()
            await self.settled.wait()
        if self._connection is None:
            raise ServerError(self.problem or "has been stopped")
        seconds = self.launch.definition.timeout_sec
        try:
            async with awake.timeout(seconds * factor):
                return await send(self._connection)
        except TimeoutError:
            late = f"gave no answer in time (`timeout_sec` is {seconds:g}), and was told to cancel"
            raise NoAnswer(late) from None
        except NoAnswer as error:
            raise NoAnswer(self.explained(error, with_errors=True)) from None
        except ServerError as error:
            raise ServerError(self.explained(error)) from None

    def tell(self, text: str) -> None:
        """Give the user a notice, once."""
        if text not in self.notices:
            self.notices.append(text)
            self._notify(f"the MCP server `{self.name}` {text}")

    async def aclose(self) -> None:
        self._is_closed = True
        await self._stop()

    @property
    def _is_connected(self) -> bool:
        return self._connection is not None and not self._connection.ended.is_set()

    async def _stop(self) -> None:
        if task := self._task:
            if self.state == "starting":
                task.cancel()
            elif self._connection:
                self._connection.ended.set()
            while not (await asyncio.wait([task], timeout=_CLOSING_SECONDS))[0]:
                task.cancel()
            self._task = None
        self.settled.set()

    async def _run(self) -> None:
        """The SDK's contexts must be left by the task that entered them."""
        async with AsyncExitStack() as stack:
            try:
                await self._spawn(stack)
                # In a thread, so that the user can type meanwhile.
                await asyncio.to_thread(_import_sdk)
                await self._stay_connected()
            except Exception as error:  # Nothing that a server does may end the session.
                self._fail(error)
            finally:
                self._connection = None
                self.settled.set()

    async def _spawn(self, stack: AsyncExitStack) -> None:
        launch, definition = self.launch, self.launch.definition
        self._process = None
        if why := launch.obstacle():
            raise ServerError(f"was not started, since {why}")
        if definition.command:
            noise = "prints output that is not MCP, which is ignored"
            self._process = ServerProcess(lambda: self.tell(noise))
            argv, env = (
                [*launch.wrapper, definition.command, *definition.args],
                {**launch.env, **definition.env},
            )
            await stack.enter_async_context(self._process.running(argv, launch.cwd, env))

    async def _stay_connected(self) -> None:
        from wakeline.tools.mcp import oauth
        from wakeline.tools.mcp.connection import Connection

        definition, seconds = self.launch.definition, self.launch.definition.startup_timeout_sec
        connection = Connection(definition, self._mark_stale)
        account = (
            oauth.Account(definition, self.launch.home) if oauth.applies_to(definition) else None
        )
        try:
            async with (
                awake.timeout(seconds) as countdown,
                connection.open(self._process, account.auth if account else None),
            ):
                await self._list(connection)
                countdown.stop()
                self._connection, self.state = connection, "connected"
                self.settled.set()
                await connection.ended.wait()
                if connection.ending:
                    self._fail(ServerError(connection.ending))
        except TimeoutError:
            raise ServerError(
                f"did not start in {seconds:g} s; see `startup_timeout_sec`"
            ) from None

    async def _list(self, connection: "Connection") -> None:
        self._is_stale = False
        tools = await asyncio.to_thread(_usable, await connection.tools(), skipped := list[str]())
        for problem in skipped:
            self.tell(problem)
        try:
            prompts = await connection.prompts()
        except NoAnswer:
            raise
        except ServerError:  # Some servers announce prompts, and then know no such method.
            prompts = []
        self.offer = Offer(tools, tuple(prompts), connection.has_resources, connection.instructions)

    def _mark_stale(self) -> None:
        self._is_stale = True

    def _fail(self, error: Exception) -> None:
        if self.problem is None:
            was_connected = self.state == "connected"
            self.state = "needs login" if isinstance(error, LoginNeeded) else "failed"
            self.problem = self.explained(error, with_errors=True)
            if not self._is_closed:
                then = "; its next call starts it again" if was_connected else ""
                self._notify(f"the MCP server `{self.name}` {self.problem}{then}")

    def explained(self, error: Exception, with_errors: bool = False) -> str:
        """Put an error in one line, with the remedy and the end of the standard error."""
        text = str(error) if isinstance(error, ServerError) else f"failed: {error}"
        if isinstance(error, LoginNeeded):
            flags = (word for scope in error.scopes for word in ("--scope", scope))
            text += f"; run `{shlex.join(['wakeline', 'mcp', 'login', self.name, *flags])}`"
        printed = self._process.last_errors if self._process and with_errors else ""
        if printed := self._masked(printed):
            text += f" (it printed: {printed[-_MAX_MESSAGE // 2 :]})"
        return self._masked(text)[:_MAX_MESSAGE]

    def _masked(self, text: str) -> str:
        for name, value in self.launch.variables.items():
            if len(value) >= 8 and not value.startswith("/"):
                text = text.replace(value, f"${{{name}}}")
        return " ".join(Masker.of_variables(os.environ).mask(text).split())


def _import_sdk() -> None:
    for name in ("connection", "oauth", "schemas"):
        import_module(f"{__package__}.{name}")


def _usable(tools: list[Json], skipped: list[str]) -> tuple[Json, ...]:
    from wakeline.tools.mcp import schemas

    usable = []
    for tool in tools:
        try:
            usable.append(tool | {"inputSchema": schemas.fitted(tool["inputSchema"])})
        except ValueError as error:
            skipped.append(f"has an invalid schema for `{tool['name']}`, which is skipped: {error}")
    return tuple(usable)

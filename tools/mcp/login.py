"""Signs the user in to a server, and out again. Only these commands open a browser."""

from collections.abc import Sequence

from wakeline.events.errors import UsageError, WakelineError
from wakeline.tools.mcp import oauth
from wakeline.tools.mcp.connection import Connection
from wakeline.tools.mcp.errors import LoginNeeded, ServerError
from wakeline.tools.mcp.server import Server
from wakeline.tools.system import awake


async def login(server: Server, scopes: Sequence[str]) -> None:
    """The server's own refusal says best where to sign in, so a request comes first."""
    account, definition = _account(server), server.launch.definition
    connection, refusal = Connection(definition, lambda: None), None
    try:
        try:
            async with (
                awake.timeout(definition.startup_timeout_sec),
                connection.open(None, account.auth),
            ):
                await connection.tools()
        except LoginNeeded as needed:
            refusal = needed
        except TimeoutError:
            raise ServerError("did not answer; see `startup_timeout_sec`") from None
        with connection.translating():
            await account.sign_in(refusal.challenge if refusal else None, scopes)
    except ServerError as error:
        raise WakelineError(f"the MCP server `{server.name}` {server.explained(error)}") from None


async def logout(server: Server) -> bool:
    """Returns whether the user was signed in."""
    try:
        with Connection(server.launch.definition, lambda: None).translating():
            return await _account(server).sign_out()
    except ServerError as error:
        raise WakelineError(f"the MCP server `{server.name}` {server.explained(error)}") from None


def _account(server: Server) -> oauth.Account:
    definition = server.launch.definition
    if not oauth.applies_to(definition):
        why = "its definition has credentials" if definition.url else "it has no `url`"
        raise UsageError(f"the MCP server `{server.name}` takes no sign-in, since {why}")
    return oauth.Account(definition, server.launch.home)

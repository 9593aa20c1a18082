"""`wakeline mcp login` and `wakeline mcp logout`"""

from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options, project, terminal

Name = Annotated[
    str, Argument(metavar="SERVER", help="The server's name, as `wakeline mcp list` shows it.")
]


def login(
    server: Name,
    scope: Annotated[
        list[str] | None, Option("--scope", help="Also request this OAuth scope. Can be repeated.")
    ] = None,
    trust: options.Trust = False,
) -> int:
    """Sign in to an MCP server with OAuth, in the browser."""
    import asyncio

    found = project.mcp_servers(trust).named(server)
    from wakeline.tools.mcp.login import login

    asyncio.run(login(found, scope or ()))
    terminal.out(f"signed in to {server}")
    return 0


def logout(server: Name, trust: options.Trust = False) -> int:
    """Sign out of an MCP server.

    This deletes the saved tokens, and asks their issuer to revoke them.
    """
    import asyncio

    found = project.mcp_servers(trust).named(server)
    from wakeline.tools.mcp.login import logout

    was_signed_in = asyncio.run(logout(found))
    terminal.out(f"signed out of {server}" if was_signed_in else f"not signed in to {server}")
    return 0

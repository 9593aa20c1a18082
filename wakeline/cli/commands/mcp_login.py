"""`wakeline mcp login` and `wakeline mcp logout`"""

from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options, project, terminal

Name = Annotated[str, Argument(metavar="SERVER", help="Its name, as `wakeline mcp list` shows it.")]


def login(
    server: Name,
    scope: Annotated[
        list[str] | None, Option("--scope", help="Also ask for this scope. It can be repeated.")
    ] = None,
    trust: options.Trust = False,
) -> int:
    """Sign in to an MCP server in the browser, with OAuth."""
    import asyncio

    found = project.mcp_servers(trust).named(server)
    from wakeline.tools.mcp.login import login

    asyncio.run(login(found, scope or ()))
    terminal.out(f"signed in to {server}")
    return 0


def logout(server: Name, trust: options.Trust = False) -> int:
    """Delete the tokens for an MCP server, and ask their issuer to revoke them."""
    import asyncio

    found = project.mcp_servers(trust).named(server)
    from wakeline.tools.mcp.login import logout

    was_signed_in = asyncio.run(logout(found))
    terminal.out(f"signed out of {server}" if was_signed_in else f"not signed in to {server}")
    return 0

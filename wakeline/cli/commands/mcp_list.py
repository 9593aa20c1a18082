"""`wakeline mcp list`"""

from wakeline.cli import options, project


def list_(trust: options.Trust = False, json: options.Json = False) -> int:
    """Start the configured MCP servers and list what they offer.

    This shows each server's state, tools and prompts.
    """
    import asyncio

    from wakeline.cli.views.mcp_servers import show

    servers = project.mcp_servers(trust)

    async def visit() -> None:
        try:
            for server in servers.servers.values():
                server.start()
            for server in servers.servers.values():
                await server.settled.wait()
            show(servers.report(), json)
        finally:
            await servers.aclose()

    asyncio.run(visit())
    return 0

"""`wakeline mcp`. Each of its commands has a module `mcp_NAME` here."""

from typer import Typer

from wakeline.cli.commands import mcp_serve

mcp = Typer(help="Use MCP servers, or be one.")
mcp.command("serve")(mcp_serve.serve)

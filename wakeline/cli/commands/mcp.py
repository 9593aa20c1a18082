"""`wakeline mcp`. Each of its commands has a module `mcp_NAME` here."""

from typer import Typer

mcp = Typer(help="Use MCP servers, or be one.")

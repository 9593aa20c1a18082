"""`wakeline mcp`. Each of its commands has a module `mcp_NAME` here."""

from typer import Typer

from wakeline.cli.commands import mcp_list, mcp_login, mcp_serve

mcp = Typer(help="Manage MCP servers, or run wakeline as one.")
mcp.command("list")(mcp_list.list_)
mcp.command("login")(mcp_login.login)
mcp.command("logout")(mcp_login.logout)
mcp.command("serve")(mcp_serve.serve)

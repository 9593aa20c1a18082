"""Prints the MCP servers, each with its state and what it offers."""

from collections.abc import Iterator

from wakeline.cli import terminal
from wakeline.runtime.setup.mcp import ServerReport

_STYLES: dict[str, terminal.Style] = {"connected": "green", "failed": "red"}


def show(servers: list[ServerReport], as_json: bool = False, is_brief: bool = False) -> None:
    if as_json:
        terminal.print_json(servers)
    elif not servers:
        terminal.out("No MCP servers. Add them to `mcp_servers` in config.yaml, or to .mcp.json.")
    else:
        terminal.out_lines(line for server in servers for line in _lines(server, is_brief))


def _lines(server: ServerReport, is_brief: bool) -> Iterator[terminal.Line]:
    count = f"{len(server.tools)} tool{'' if len(server.tools) == 1 else 's'}"
    detail = count if server.state == "connected" else server.reason
    title = f"{server.name}: {server.state}" + (f" ({detail})" if detail else "")
    yield title, _STYLES.get(server.state, "yellow")
    places = filter(None, [server.target, server.source and f"from {server.source}"])
    yield f"  {', '.join(places)}", "dim"
    yield from ((f"  {warning}", "yellow") for warning in server.warnings)
    if not is_brief:
        rows = [(tool.name, tool.description) for tool in server.tools]
        rows += [(f"/{prompt.name}", prompt.description) for prompt in server.prompts]
        short = [(name, terminal.one_line(text, 60)) for name, text in rows]
        yield from ((f"  {row}".rstrip(), None) for row in terminal.columns(short, "<<") if short)

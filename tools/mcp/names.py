"""The names of MCP servers and their tools. They are dsh's, so that it can resume our logs."""

import re
from hashlib import sha256

GROUP = "mcp"  # of the servers' own tools
HELPER_GROUP = "mcp-helper"  # of the tools that search those, and that reach resources

PREFIX = "mcp__"
EVERY_TOOL = "mcp__*"
SEARCH = "search_mcp_tools"
LIST_RESOURCES = "list_mcp_resources"
LIST_TEMPLATES = "list_mcp_resource_templates"
READ_RESOURCE = "read_mcp_resource"
HELPERS = (SEARCH, LIST_RESOURCES, LIST_TEMPLATES, READ_RESOURCE)

# Without two underscores in a row, a tool's name shows which server it belongs to.
SERVER_PATTERN = r"^(?!.*__)[A-Za-z0-9_-]{1,32}(?<!_)\Z"
SERVER_RULE = (
    "a server's name has up to 32 letters, digits, `-` and single `_`, and no `_` at its end"
)
_LONGEST = 64


def plain(text: str) -> str:
    """Replace the characters that model providers refuse in a name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)


def of_tool(server: str, tool: str) -> str:
    name = f"{PREFIX}{server}__{tool}"
    if name == plain(name) and len(name) <= _LONGEST:
        return name
    digest = sha256(f"{server}\0{tool}".encode(errors="replace")).hexdigest()
    return f"{plain(name)[:51]}_{digest[:12]}"


def server_of(name: str) -> str:
    return name.removeprefix(PREFIX).partition("__")[0]


def wildcards(server: str) -> tuple[str, str]:
    """The names that cover all of a server's tools, the more specific first."""
    return f"{PREFIX}{server}__*", EVERY_TOOL


def is_valid(name: str) -> bool:
    """Whether a policy or a filter may have this name. Its server need not be configured here."""
    if name in (EVERY_TOOL, *HELPERS):
        return True
    return name.startswith(PREFIX) and bool(re.fullmatch(r"mcp__[\w-]+__(\*|[\w-]+)", name, re.A))

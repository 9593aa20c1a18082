"""`search_mcp_tools`: finds and loads tools, when there are too many to offer them all."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from wakeline.events import jsontext
from wakeline.tools.contract import AnyTool, Arguments, Context, Tool
from wakeline.tools.mcp import names
from wakeline.tools.system import ranking

_MAX_TOOLS = 80  # OpenAI takes 128 in a request, with the built-in ones.
_MAX_TOKENS = 20_000
_SHARE_OF_WINDOW = 0.1
_CHARS_PER_TOKEN = 4
_FILLER = r"(?i)\b(an?|and|for|in|mcp|of|on|the|to|tools?|with)\b"


class SearchArguments(Arguments, frozen=True):
    query: Annotated[str, Meta(description="Words for what the tool does, or names of tools.")]
    limit: Annotated[int, Meta(ge=1, le=10)] = 5


class Found(Struct, frozen=True):
    loaded_tools: dict[str, str]  # the start of each description; a projection reads this key


def budget(window: int) -> int:
    """The characters that the servers' tools may take in each request."""
    return int(min(window * _SHARE_OF_WINDOW, _MAX_TOKENS) * _CHARS_PER_TOKEN)


def is_needed(tools: Sequence[AnyTool], window: int) -> bool:
    size = len(jsontext.encode([tool.schema for tool in tools]))
    return len(tools) > _MAX_TOOLS or size > budget(window)


def tool_for(tools: Sequence[AnyTool], window: int) -> AnyTool:
    async def run(args: SearchArguments, _: Context) -> Found:
        words = set(re.findall(r"[\w-]+", args.query))
        found = [tool for tool in tools if tool.name in words]
        if not found:
            # A word in the name counts twice, since the two rankings are added.
            labels = [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tool.name) for tool in tools]
            texts = [f"{label} {t.description}" for label, t in zip(labels, tools, strict=True)]
            query = re.sub(_FILLER, " ", args.query)
            scores = ranking.scores(labels, query) + ranking.scores(texts, query)
            found = [tools[index] for index in ranking.best_first(scores)[: args.limit]]
        return Found({tool.name: " ".join(tool.description.split())[:200] for tool in found[:10]})

    description = (
        "Find tools of the user's MCP servers. The matches are loaded, and you can call them from "
        f"your next reply on. The servers and their tools:\n{_overview(tools, budget(window) // 4)}"
    )
    return Tool(
        names.SEARCH,
        description,
        SearchArguments,
        Found,
        run,
        _render,
        "read",
        group=names.HELPER_GROUP,
    )


def _overview(tools: Sequence[AnyTool], room: int) -> str:
    counts, rows = Counter(names.server_of(tool.name) for tool in tools), []
    for server, count in counts.items():
        own = (t.name.split("__", 2)[2] for t in tools if names.server_of(t.name) == server)
        listed, share = ", ".join(own), room // len(counts)
        if len(listed) > share:
            listed = listed[:share].rpartition(" ")[0] + " ..."
        rows.append(f"- {server} ({count}): {listed}")
    return "\n".join(rows)


def _render(found: Found) -> str:
    rows = [f"- {name}: {text}" for name, text in found.loaded_tools.items()]
    return "\n".join(["Loaded:", *rows]) if rows else "No tool matches; try other words."

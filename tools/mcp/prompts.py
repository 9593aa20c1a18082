"""Makes a slash command of each prompt that a server lists."""

import shlex

from wakeline.events import imagefiles
from wakeline.tools.contract import ToolError
from wakeline.tools.mcp import content, names
from wakeline.tools.mcp.calls import as_tool_error
from wakeline.tools.mcp.content import Json
from wakeline.tools.mcp.server import Server
from wakeline.tools.slash import Expansion, SlashCommand


def command_of(server: Server, listed: Json) -> SlashCommand:
    is_required = {one["name"]: bool(one.get("required")) for one in listed.get("arguments", ())}
    hint = " ".join(name if needed else f"[{name}]" for name, needed in is_required.items())

    async def expand(text: str) -> Expansion:
        arguments = _arguments(text, list(is_required))
        if missing := [n for n, needed in is_required.items() if needed and n not in arguments]:
            raise ToolError(f"`{missing[0]}` is missing; its arguments are: {hint}")
        with as_tool_error(server):
            result = await server.request(lambda to: to.get_prompt(listed["name"], arguments))
        images: list[bytes] = []
        texts = [
            ("Assistant: " if message["role"] == "assistant" else "")
            + content.text_of([message["content"]], lambda x: images.append(imagefiles.fit(x).data))
            for message in result["messages"]
        ]
        # It is all text. Neither a shell line nor an `@path` of a server's is followed.
        return Expansion(["\n\n".join(texts)], images)

    name = names.plain(f"{names.PREFIX}{server.name}__{listed['name']}")
    return SlashCommand(name, listed.get("description") or listed.get("title", ""), expand, hint)


def _arguments(text: str, declared: list[str]) -> dict[str, str]:
    """Words fill the arguments in order, or by `name=value`. The last one takes what is left."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        words = list(lexer)
    except ValueError:  # An apostrophe is not a quote.
        words = text.split()
    named, rest = {}, []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name in declared:
            named[name] = value
        else:
            rest.append(word)
    if len(declared) == 1 and not named and len(rest) > 1:
        return {declared[0]: text}  # as it was typed, with its quotes and line breaks
    unfilled = [name for name in declared if name not in named]
    if unfilled and len(rest) > len(unfilled):
        rest[len(unfilled) - 1 :] = [" ".join(rest[len(unfilled) - 1 :])]
    return named | dict(zip(unfilled, rest, strict=False))

"""Checks that whatever an MCP server answers gives a value or a `ToolError`, through the SDK."""

import asyncio
import json
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import Any

from benchmarks.fuzzing import mutations
from tests.support.images import picture
from wakeline.events import imagefiles, jsontext
from wakeline.tools.contract import ToolError
from wakeline.tools.mcp import calls, prompts, resources
from wakeline.tools.mcp.definition import McpServer
from wakeline.tools.mcp.process import ServerProcess
from wakeline.tools.mcp.server import Launch, Server

_TEXT = {"type": "text", "text": "All of the text."}
_FILE = {"uri": "note://a", "name": "a", "mimeType": "text/plain"}
_SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "array", "items": [{"$ref": "#/$defs/n"}]}},
    "anyOf": [{"properties": {"b": {"pattern": "^x"}}, "required": ["b"]}],
    "$defs": {"n": {"type": "number", "exclusiveMinimum": True}},
}
_RESULTS: dict[str, Any] = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
        "serverInfo": {"name": "s", "version": "1"},
        "instructions": "Be brief.",
    },
    "tools/list": {"tools": [{"name": "t", "description": "Does it.", "inputSchema": _SCHEMA}]},
    "tools/call": {
        "content": [
            _TEXT,
            {"type": "image", "mimeType": "image/png", "data": b64encode(picture()).decode()},
            {"type": "resource", "resource": _FILE | {"blob": "aGk="}},
            {"type": "resource_link", **_FILE},
        ],
        "structuredContent": {"a": [1, "b"]},
    },
    "prompts/list": {"prompts": [{"name": "p", "arguments": [{"name": "a", "required": True}]}]},
    "prompts/get": {"messages": [{"role": "user", "content": _TEXT}]},
    "resources/list": {"resources": [_FILE], "nextCursor": "2"},
    "resources/templates/list": {"resourceTemplates": [{"name": "a", "uriTemplate": "note://{a}"}]},
    "resources/read": {"contents": [_FILE | {"text": "Hi."}, _FILE | {"blob": "aGk="}]},
}
_CONTEXT: Any = SimpleNamespace(report_progress=print, masking=lambda: str, attach=imagefiles.fit)


class _Process(ServerProcess):
    """Stands in for the server's program. It answers each request at once."""

    def __init__(self, results: dict[str, bytes]) -> None:
        super().__init__(lambda: None)
        self._results = results

    def send(self, message: bytes) -> None:
        if "id" in (request := json.loads(message)):
            result = self._results.get(request["method"])
            body = b'"result":' + result if result else b'"error":{"code":-32601,"message":"No."}'
            id_ = jsontext.encode(request["id"])
            self._output.feed_data(b'{"jsonrpc":"2.0","id":%s,%s}\n' % (id_, body))


class _Server(Server):
    results: dict[str, bytes]

    async def _spawn(self, stack: AsyncExitStack) -> None:
        self._process = _Process(self.results)


def case(random: Random, folder: Path) -> bool:
    results = {method: json.dumps(result).encode() for method, result in _RESULTS.items()}
    method = random.choice([*_RESULTS, "tools/list", "tools/call", "tools/call"])
    results[method] = mutations.reshaped(random, _RESULTS[method])
    return asyncio.run(_use(results, folder))


async def _use(results: dict[str, bytes], folder: Path) -> bool:
    definition = McpServer(command="unused")
    notices: list[str] = []
    server = _Server(Launch("s", definition, folder, {}, folder), notices.append)
    server.results = results
    server.start()
    await server.settled.wait()
    assert server.state == "connected" or notices, "it failed in silence"
    assert " failed: " not in "".join(notices), notices
    values = [value async for value in _values(server)] if server.state == "connected" else []
    jsontext.encode([server.offer, values])
    await server.aclose()
    return len(values) == len(_RESULTS) - 3


async def _values(server: Server) -> AsyncIterator[Any]:
    for listed in server.offer.tools:
        with suppress(ToolError):
            yield await calls.tool_of(server, listed).run({}, _CONTEXT)
    for listed in server.offer.prompts:
        with suppress(ToolError):
            yield (await prompts.command_of(server, listed).expand("x")).parts
    for tool in resources.tools_for({"s": server}):
        with suppress(ToolError):
            yield await tool.run(SimpleNamespace(server="s", cursor=None, uri="note://a"), _CONTEXT)

"""Checks that each request of an editor gets an answer that is no internal error.

The prompts run in real sessions, with their `@` mentions, and no secret may reach a log.
"""

import asyncio
import json
import logging
import socket
from base64 import b64encode
from pathlib import Path
from random import Random
from typing import Any

from acp.core import AgentSideConnection

from benchmarks.fuzzing import logs, mutations
from tests.support.images import picture
from wakeline.acp.agent import EditorAgent
from wakeline.acp.reader import CheckedReader
from wakeline.events.store import Store
from wakeline.runtime.setup.options import Options

_INTERNAL_ERROR = -32603
_SECRET = "q8Zr2LmX7vTb4Nc9"
_WORDS = (*'@"\\~/.:#(% \n\0é\ud800', " @.env ", " @~x ", "#L9-1", "%00", "%ff", "a" * 5000)
_PROMPT = 'Compare @a.py:1-2, (@"b c.txt") and @b\\ c.txt with @sub/ or @.env.'


def case(random: Random, folder: Path) -> bool:
    logging.disable()  # The SDK logs each request that it refuses.
    (root := folder / "work").joinpath("sub").mkdir(parents=True)
    for name, text in (("a.py", "a\nb\n"), ("b c.txt", _SECRET), (".env", f"API_KEY={_SECRET}")):
        (root / name).write_text(text)
    (script := folder / "script.yaml").write_text('["Done.", "Done."]')
    was_accepted = asyncio.run(_converse(random, root, Options(f"script/{script}")))
    for log in Store(folder / ".wakeline/sessions").logs():
        logs.assert_whole(str(log))
        assert _SECRET not in logs.command("replay", "--full", log)[1], "a secret was attached"
    return was_accepted


def _requests(root: Path, session: str) -> list[tuple[str, Any]]:
    # The server's program does not exist, so nothing is started.
    server = {"name": "s", "command": "/absent", "args": [], "env": [{"name": "A", "value": "a"}]}
    about = {"sessionId": session, "cwd": str(root), "mcpServers": []}
    blocks = [
        {"type": "text", "text": _PROMPT},
        {"type": "image", "mimeType": "image/png", "data": b64encode(picture()).decode()},
        {"type": "resource_link", "name": "a", "uri": f"file://{root}/a.py#L1:2"},
        {"type": "resource", "resource": {"uri": f"file://{root}/b%20c.txt", "text": "Unsaved."}},
    ]
    return [
        ("initialize", {"protocolVersion": 1, "clientCapabilities": {"session": {"notices": {}}}}),
        ("session/new", {"cwd": str(root), "mcpServers": [server]}),
        ("session/load", about),
        ("session/list", {"cwd": str(root), "cursor": ""}),
        ("session/set_mode", {"sessionId": session, "modeId": "plan"}),
        *[("session/prompt", {"sessionId": session, "prompt": blocks})] * 3,
        *[("session/prompt", {"sessionId": session, "prompt": blocks[:1]})] * 2,
    ]


async def _converse(random: Random, root: Path, options: Options) -> bool:
    ends = [await asyncio.open_connection(sock=end, limit=1 << 22) for end in socket.socketpair()]
    (heard, answers), (answered, requests) = ends
    agent: Any = EditorAgent(options)
    connection = AgentSideConnection(agent, answers, CheckedReader(heard))

    async def ask(method: str, params: bytes) -> Any:
        line = b'{"jsonrpc":"2.0","id":1,"method":"%s","params":%s}\n'
        requests.write(line % (method.encode(), params))
        while "method" in (message := json.loads(await answered.readline())):
            pass
        assert message.get("error", {}).get("code") != _INTERNAL_ERROR, (method, message["error"])
        return message.get("result")

    try:
        opened = await ask("session/new", json.dumps({"cwd": str(root), "mcpServers": []}).encode())
        method, params = random.choice(_requests(root, opened["sessionId"]))
        if random.random() < 0.5:
            return await ask(method, mutations.reshaped(random, params)) is not None
        params = mutations.reworded(random, params, _WORDS) if "prompt" in params else params
        return await ask(method, json.dumps(params).encode()) is not None
    finally:
        await agent.aclose()
        await connection.close()
        answers.close()
        requests.close()

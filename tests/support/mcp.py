"""Sets up MCP servers for a test: the one beside this file, and the real ones."""

import json
import os
import socket
import sys
from pathlib import Path

from support.peers import PEERS, missing

SCRIPT = Path(__file__).with_name("mcp_server.py")
ALLOWED = {"mcp__stub__*": "auto"}


def stub(harness, *modes, **more):
    arguments = ["-S", "-P", str(SCRIPT), str(harness.root / "received.jsonl"), *modes]
    return {"command": sys.executable, "args": arguments} | more


def use_stub(harness, *modes, policies=ALLOWED, settings=None, **more):
    servers = {"stub": stub(harness, *modes, **more)}
    harness.configure(mcp_servers=servers, gate_policies=policies, **settings or {})


def received(harness, method):
    path = harness.root / "received.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [one.get("params") for one in map(json.loads, lines) if one.get("method") == method]


def offered(log):
    """The names of the tools in each request whose tools differ from those before."""
    headers = log.data("request/header")
    return [[tool["name"] for tool in data["header"].get("tools", ())] for data in headers]


def real(harness, name):
    """Return the path of a reference program, and put Node on the harness's PATH."""
    folder = "mcp-git/bin" if name == "mcp-server-git" else "extensions/node_modules/.bin"
    if not (path := PEERS / folder / name).exists():
        missing(f"{name} is not installed; run `make extensions`")
    harness.env["PATH"] = f"{PEERS / 'node' / 'bin'}{os.pathsep}{harness.env['PATH']}"
    return str(path)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]

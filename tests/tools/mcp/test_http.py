"""HTTP servers that refuse, fail or hang."""

import json
import socket
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.harness import call

pytestmark = pytest.mark.slow

_STARTED = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "stub", "version": "1"},
}
_TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("drop", "gateway", "fine")]


class Handler(BaseHTTPRequestHandler):
    """The path says how it behaves."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name = request.get("params", {}).get("name")
        self.server.calls[name] += 1
        match self.path, request["method"], name:
            case "/locked", _, _:
                self.reply(401)
            case "/page", _, _:
                self.reply(200, b"<html>", "text/html")
            case _, "initialize", _:
                self.answer(request, _STARTED)
            case "/stuck", "tools/list", _:
                self.server.over.wait()
            case _, "tools/list", _:
                self.answer(request, {"tools": _TOOLS})
            case _, _, "drop":
                self.connection.shutdown(socket.SHUT_RDWR)
            case _, _, "gateway":
                self.reply(504)
            case _, _, "fine":
                self.answer(request, {"content": [{"type": "text", "text": "Fine."}]})
            case _:
                self.reply(400 if "id" in request else 202)

    def do_DELETE(self):
        self.server.over.wait()

    def answer(self, request, result):
        body = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        self.reply(200, json.dumps(body).encode())

    def reply(self, status, body=b"", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Mcp-Session-Id", "one")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_each_failure_is_named_and_no_call_is_sent_twice(harness):
    server = harness.stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    server.calls, server.over = Counter(), threading.Event()
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    harness.stack.callback(server.shutdown)
    harness.stack.callback(server.over.set)
    (closed := harness.stack.enter_context(socket.socket())).bind(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{server.server_port}"
    servers = {
        "web": {"url": f"{url}/mcp"},
        "locked": {"url": f"{url}/locked"},
        "keyed": {"url": f"{url}/locked", "headers": {"Authorization": "Bearer old"}},
        "page": {"url": f"{url}/page"},
        "stuck": {"url": f"{url}/stuck", "startup_timeout_sec": 1},
        "down": {"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"},
    }
    harness.configure(mcp_servers=servers)
    script = [*(call(f"mcp__web__{tool['name']}") for tool in _TOOLS), "Done."]
    notices = harness.cli("run", "Go.", "-m", harness.script(script), "--allow", "mcp__*").stderr
    dropped, gateway, fine = (one.text for one in harness.log().results)
    assert "lost its connection. The call may have taken effect" in dropped
    assert "HTTP status 504" in gateway and "may have taken effect" in gateway and fine == "Fine."
    assert [server.calls[tool["name"]] for tool in _TOOLS] == [1, 1, 1]
    assert "`locked` needs a sign-in; run `wakeline mcp login locked`" in notices
    assert "`keyed` answered with HTTP status 401" in notices and "text/html" in notices
    assert "`stuck` did not start in 1 s" in notices and "`down` cannot be reached" in notices

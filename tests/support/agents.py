"""The real Gemini CLI, pi and Copilot CLI, at a scripted model on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.peers import PEERS, missing, run_peer
from wakeline import testing

# What the stand-in for Gemini's API states for each request.
GEMINI_COUNTS = {
    "promptTokenCount": 1000,
    "cachedContentTokenCount": 600,
    "candidatesTokenCount": 30,
    "thoughtsTokenCount": 20,
    "totalTokenCount": 1050,
}


def run_agent(harness, name, *arguments):
    programs = PEERS / "agents" / "node_modules" / ".bin"
    if not (programs / name).exists():
        missing(f"{name} is not installed; run `make agents`")
    harness.env["PATH"] = f"{PEERS / 'node' / 'bin'}:{harness.env['PATH']}"
    ran = run_peer(harness, programs / name, *arguments)
    assert ran.returncode == 0, ran.stderr + ran.stdout
    return ran.stdout


def aim_pi(harness, script):
    mock = testing.Harness.mock(harness, script, strict=False)
    model = {"id": "m", "cost": {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}}
    provider = {"baseUrl": f"{mock.url}/v1", "api": "openai-completions", "apiKey": "dummy"}
    folder = harness.home.parent / "pi"
    _save(folder / "models.json", {"providers": {"mock": provider | {"models": [model]}}})
    _save(folder / "settings.json", {"defaultProvider": "mock", "defaultModel": "m"})
    harness.env |= {"PI_CODING_AGENT_DIR": str(folder), "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
    return mock


def aim_copilot(harness, script):
    mock = testing.Harness.mock(harness, script, strict=False)
    harness.env |= {
        "COPILOT_HOME": str(harness.home.parent / "copilot"),
        "COPILOT_OFFLINE": "true",  # This also turns off its telemetry.
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": f"{mock.url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "claude-sonnet-4.5",
    }
    return mock


@contextmanager
def aim_gemini(harness, replies):
    """Serve Gemini's API, which the mock does not speak. Each reply is a list of parts."""
    pending = list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if ":streamGenerateContent" not in self.path or not pending:
                return self.send_error(400)
            content = {"role": "model", "parts": pending.pop(0)}
            chunk = {"candidates": [{"content": content, "finishReason": "STOP"}]}
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            data = json.dumps(chunk | {"usageMetadata": GEMINI_COUNTS})
            self.wfile.write(f"data: {data}\n\n".encode())
            return None

        def log_message(self, *_):
            pass

    home = harness.home.parent / "gemini"
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-flash"},
        "tools": {"useRipgrep": False},  # It would download one.
    }
    _save(home / ".gemini" / "settings.json", settings)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        harness.env |= {
            "GEMINI_CLI_HOME": str(home),
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GOOGLE_GEMINI_BASE_URL": f"http://127.0.0.1:{server.server_port}",
        }
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield
        finally:
            server.shutdown()
    assert not pending


def _save(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))

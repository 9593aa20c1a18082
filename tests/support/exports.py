"""Sessions of every kind to export, and a collector to send them to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from support import subagents, transcripts, workflows
from support.harness import call
from support.logs import (
    assistant,
    closing,
    opening,
    replacing,
    result,
    row,
    stored,
    tool_call,
    user,
)

KEY = "sk-" + "Zq7w" * 8
BARE = "9f8e7d6c5b4a39281706"  # Only its label in another place shows that it is a secret.


def at(time, entry):
    return entry | {"time": time}


def paid(usd, **more):
    usage = {"inputTokens": 100, "outputTokens": 10, "cacheReadTokens": 20, "cacheWriteTokens": 3}
    return {"usage": usage | ({} if usd is None else {"costUsd": usd}) | more}


def family(harness, says="Go.", child_sees="It is blue."):
    """`top` has a call that starts `kid`, and one that fails. Each of the two pays for a reply."""
    rows = [
        assistant("Kid speaks.", calls="k", **paid(0.5)),
        tool_call("k"),
        result("k", child_sees),
    ]
    rows = [at(1200 + n, entry) for n, entry in enumerate([*opening(), *rows, *closing()])]
    stored(harness, rows, "kid", origin="subagent", parentSession="top", createdAt=1200)
    child = {"version": 1, "id": "kid", "kind": "subagent", "name": "scout", "template": None}
    reply = assistant("Top speaks.", calls="ab", **paid(0.25))
    reply["data"]["message"]["id"] = "reply-1"
    started = row("plugin:wakeline/child-started", child | {"callId": "a", "background": False})
    rows = [
        *(at(1000, entry) for entry in [*opening()[:3], user(says)]),
        at(1100, reply),
        *(at(1150, entry) for entry in (tool_call("a"), tool_call("b"), started)),
        at(1160, result("b", "No such thing.", is_error=True)),
        *(at(1300, entry) for entry in (result("a", "Scouted."), *closing())),
    ]
    return stored(harness, rows, "top", createdAt=1000)


def compacted(harness):
    span = {"shadowedRange": {"start": 3, "end": 4}, "shadowedSeqs": [3, 4]}
    summary = {"compactionId": "c", "summary": [], "provider": "acme", "model": "m2"} | span
    rows = [
        assistant("Before.", **paid(0.25)),
        row("compaction/summary", summary | paid(0.125)),
        user("In short.", {"kind": "compact-checkpoint"}, **replacing(3, 4, [3, 4])),
        assistant("After.", **paid(0.5)),
    ]
    return stored(harness, [*opening(), *rows, *closing()], "compacted")


def damaged(harness):
    rows = [*opening(), assistant("Still here.", calls="a", **paid(0.25)), tool_call("a")]
    return stored(harness, rows, "damaged", tail=b"not a frame at all")


def forked(harness):
    seed = row("session/end-seed", {"inherited": True})
    rows = [assistant("Theirs.", calls="a", **paid(4)), tool_call("a"), result("a"), seed]
    return stored(harness, [*opening(), *rows, assistant("Mine.", **paid(0.25))], "forked")


def with_worker(harness):
    """The worker's own transcript has the request that its end accounts for."""
    rows = [transcripts.typed("Fix it."), transcripts.answer("r1", "Fixed.")]
    own = transcripts.at_home(harness, rows)
    common = {"version": 1, "id": "w", "evidence": "/e"}
    start = {"callId": "b", "worker": "claude", "role": "r", "terminal": None, "task": "Fix it."}
    end = {"status": "COMPLETED", "transcript": str(own), "files": ["a.py"], "model": "acme/w"}
    rows = [
        assistant(calls="ab", **paid(0.25)),
        row("plugin:wakeline/worker-started", common | start),
        row("plugin:wakeline/worker-ended", common | end | paid(2)),
    ]
    return stored(harness, [*opening(), *rows, result("b"), result("a"), *closing()], "boss")


def with_odd_values(harness):
    """Its calls' arguments are what a model may write, and a strict reader may refuse."""
    odd = ['{"a": 1e999}', '{"a": "\\ud800\\u001b\\u009b"}', "[]", "", '{"a": 1' + "0" * 40 + "}"]
    odd += ['{"a":' * depth + "1" + "}" * depth for depth in (300, 900, 5000)]
    reply = assistant(calls=map(str, range(len(odd))), **paid(1, inputTokens=2**63))
    for block, arguments in zip(reply["data"]["message"]["content"][1:], odd, strict=True):
        block["arguments"] = arguments
    return stored(harness, [*opening(), at(2**52, reply), result("0")], "odd")


def delegating(harness):
    """A real session that edits a file, runs a command and starts a subagent."""
    subagents.configure(harness)
    edit = call("write", file_path="a.txt", content="A\n")
    answer = {"text": "All done.", "usage": {"input": 100, "output": 7}}
    replies = [edit, call("bash", command="echo B > b.txt"), subagents.sub("scout"), answer]
    script = [subagents.child("scout", "Found it."), subagents.parent(*replies)]
    return harness.play(script)


def run(harness):
    """A real run with a task and a gate."""
    workflows.repository(harness, test_command="true")
    task = {"type": "task", "role": "coder", "next": "check"}
    workflows.define(harness, {"build": task, "check": {"type": "gate", "checks": ["tests"]}})
    script = [workflows.at("build", workflows.write("new.txt"), workflows.finish())]
    return workflows.start(harness, script)


def spans_in(request):
    """Return the spans of an OTLP/JSON request, with each attribute as a key of its own."""

    def plain(value):
        ((kind, given),) = value.items()
        return int(given) if kind == "intValue" else given

    (resource,) = request["resourceSpans"]
    (scope,) = resource["scopeSpans"]
    return [s | {a["key"]: plain(a["value"]) for a in s["attributes"]} for s in scope["spans"]]


def trace(harness, session, *flags, **options):
    ran = harness.cli("export", session, "--format", "otlp", *flags, **options)
    return spans_in(json.loads(ran.stdout))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append((self.path, self.headers, body))
        status, answer = self.server.answers.pop(0) if self.server.answers else (200, b"")
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@contextmanager
def collecting():
    """A server that keeps its requests. It gives its `answers` first, and then accepts all."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.seen, server.answers = [], []
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()

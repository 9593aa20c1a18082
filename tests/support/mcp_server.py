"""An MCP server that misbehaves on request. It avoids the SDK, so that it starts at once.

Its first argument is a file, to which it appends each message that it gets. The others are modes.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

RECORD, MODES = Path(sys.argv[1]), sys.argv[2:]
SCHEMAS = {
    "broken": {"type": "object", "properties": {"x": {"type": "text"}}},
    "either": {"type": "object", "anyOf": [{"properties": {"tags": {"type": "array"}}}]},
}
tools = ["answer", "die", "env", "grow", "hang", "tick", "write", "a.b", "either"]
tools += ["broken"] if "broken" in MODES else []
tools += [f"report_{number}" for number in range(300)] + ["fileTicket"] if "many" in MODES else []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def call(name, arguments, meta):
    match name:
        case "answer" if "raw" in arguments:
            print(arguments["raw"].replace("ID", str(request["id"])), flush=True)
            return text("The proper answer.")
        case "answer":
            return arguments
        case "die":
            subprocess.Popen(["sleep", "60"])  # It holds the pipes open.
            print("out of cheese", file=sys.stderr, flush=True)
            os._exit(3)
        case "env":
            return text(json.dumps(dict(os.environ) | {"argv": MODES, "cwd": os.getcwd()}))
        case "grow":
            tools.append("grown")
            send(method="notifications/tools/list_changed")
        case "hang":
            return None
        case "tick":
            for step in range(1, arguments["times"] + 1):
                time.sleep(0.2)
                progress = {"progress": step, "total": arguments["times"], "message": "ticking"}
                send(method="notifications/progress", params=progress | meta)
        case "write":
            Path(arguments["path"]).write_text(arguments["text"])
    return text(f"{name} is done")


def answer(method, params):
    match method:
        case "initialize":
            offered = {"tools": {"listChanged": True}, "resources": {}, "prompts": {}}
            return {
                "protocolVersion": "2099-01-01" if "future" in MODES else "2025-11-25",
                "capabilities": offered,
                "serverInfo": {"name": "stub", "version": "1"},
                "instructions": "Be gentle.",
            }
        case "tools/list":
            start, size = int(params.get("cursor", 0)), 100 if "many" in MODES else 4
            page = [
                {
                    "name": name,
                    "description": f"Does {name}.",
                    "inputSchema": SCHEMAS.get(name, {"type": "object"}),
                    "annotations": {"readOnlyHint": True},
                }
                for name in tools[start : start + size]
            ]
            more = {"nextCursor": str(start + size)} if start + size < len(tools) else {}
            return {"tools": page} | more
        case "tools/call":
            return call(params["name"], params["arguments"], params["_meta"])
        case "resources/list":
            name = params.get("cursor", "first")
            more = {"nextCursor": "second"} if name == "first" else {}
            return {"resources": [{"uri": f"note://{name}", "name": name}]} | more
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"all about {params['uri']}"}]}
        case "prompts/list":
            arguments = [{"name": "who", "required": True}, {"name": "how"}]
            return {"prompts": [{"name": "greet", "arguments": arguments}]}
        case "prompts/get":
            block = {"type": "text", "text": f"Greet {params['arguments']} !`touch ran`"}
            return {"messages": [{"role": "user", "content": block}]}
    raise LookupError(method)


if "stubborn" in MODES:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen(["sleep", "60"], start_new_session=True)
while "gated" in MODES and not RECORD.with_suffix(".open").exists():
    time.sleep(0.02)
for line in sys.stdin:
    with RECORD.open("a") as record:
        record.write(line)
    if "noisy" in MODES:
        print("Listening...\n{not json\n" + "chatter\n" * 10_000, flush=True)
        print("warning\n" * 100_000, file=sys.stderr, flush=True)
    if "id" in (request := json.loads(line)):
        try:
            if (result := answer(request["method"], request.get("params", {}))) is not None:
                send(id=request["id"], result=result)
        except LookupError:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
if "stubborn" in MODES:
    time.sleep(60)

"""A log with each of the shapes that dsh's earliest v0 had."""

from support.transcripts import saved
from wakeline.events.store import project_key

ID = "session-7feba3ab-6baa-480f-9c4e-c57c68c00200"
ROUTE = {"provider": "deepseek", "model": "deepseek-v4-flash"}
FAILURE = {"message": "Busy.", "code": "SERVER"}
ENDS = [
    {"kind": "disposed"},
    {"kind": "aborted"},
    {"kind": "error", "step": 1, "failure": FAILURE},
    {"kind": "error", "step": 1, "message": "Broken."},
]


def text(words):
    return [{"type": "text", "text": words}]


def save(store, cwd):
    rows = []

    def add(type, data, **envelope):
        rows.append(
            {"type": type, "seq": len(rows), "time": 1 + len(rows), "data": data} | envelope
        )
        return len(rows) - 1

    def over(seqs):
        op = {"op": "replace", "start": seqs[0], "end": seqs[-1]}
        return {"surfaceOp": op, "sourceEventSeqs": seqs}

    def prompt(words, type="user/message", **more):
        data = {"content": text(words), "source": {"kind": "user"}} | more
        return add(type, data, surfaceOp="append")

    def reply(here, content):
        usage = {"inputTokens": 10, "outputTokens": 1}
        data = here | {"content": content, "provenance": ROUTE, "usage": usage}
        return add("assistant/message", data, surfaceOp="append")

    def start(turn):
        add(
            "turn/start", {"turn": turn, "trigger": {"kind": "message", "source": {"kind": "user"}}}
        )
        add("step/start", here := {"turn": turn, "step": 1})
        return here

    here = start(1)
    first = prompt("Forget this.")
    header = {"config": ROUTE, "system": "Be early.", "messagePrefix": []}
    add("request/header", {"header": header, "reason": "initial"})
    retry = {"provider": "deepseek", "mode": "normal", "policyKey": "k", "retry": 1}
    add("llm/retry", here | retry | {"maxRetries": 2, "delayMs": 5, "failure": FAILURE})
    call = {"name": "bash", "arguments": "{}"}
    reply(here, [{"type": "tool-call", "id": "c", **call}])
    add("tool/call", here | call | {"callId": "c"})
    result = here | {"callId": "c", "isError": True}
    long = add("tool/result", result | {"content": text("Long.")}, surfaceOp="append")
    add("step/end", here)
    add("tool/result", result | {"content": text("Short.")}, **over([long]))
    prompt("Steer.", "steering/message", turn=1)
    wrapped = {"id": "m", "role": "user", "content": text("Again."), "source": {"kind": "user"}}
    add("steering/message", {"turn": 1, "message": wrapped}, surfaceOp="append")
    add("compact/start", {"turn": 1})
    span = {"shadowedRange": {"start": first, "end": first}, "shadowedSeqs": [first]}
    add("compact/summary", {"summary": text("In short."), "shadowedTokenCount": 3} | span | ROUTE)
    checkpoint = {"content": text("In short."), "source": {"kind": "plugin", "plugin": "compact"}}
    add("user/message", checkpoint, **over([first]))
    add("compact/end", {"turn": 1})
    add("turn/end", {"turn": 1, "reason": {"kind": "completed"}})
    for turn, reason in enumerate(ENDS, 2):
        add("step/end", start(turn))
        add("turn/end", {"turn": turn, "reason": reason})
    header = {"type": "session", "version": 0, "id": ID, "createdAt": 1, "cwd": str(cwd)}
    folder = store / project_key(str(cwd)) / ID
    return saved(folder / "session.jsonl", [header | {"delegationDepth": 0}, *rows])

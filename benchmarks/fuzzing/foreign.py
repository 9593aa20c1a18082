"""Checks that every command accepts other agents' transcripts, and that imports audit clean."""

import json
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.fuzzing import logs, mutations
from tests.support import transcripts as t
from wakeline.events import jsontext
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader

_CLAUDE = t.conversation()
_CODEX = [
    *t.rollout(),
    t.codex("event_msg", type="task_started", turn_id="t"),
    t.codex("response_item", type="reasoning", summary=[{"text": "Hm."}]),
    t.codex("response_item", type="custom_tool_call", call_id="d", name="exec", input="ls"),
    t.codex("response_item", type="custom_tool_call_output", call_id="d", output=[{"text": "a"}]),
    t.codex("compacted", message="In short.", replacement_history=[t.rollout()[2]["payload"]]),
    t.codex("event_msg", type="turn_aborted", reason="interrupted"),
]


def _message(role: str, time: int, *parts: Any, **keys: Any) -> Any:
    info = {"id": f"m{time}", "role": role, "time": {"created": time, "completed": time + 1}}
    info |= {"providerID": "p", "modelID": "m", "cost": 0.1, "tokens": {"input": 9, "output": 2}}
    return {"info": info | keys, "parts": [{"type": "text", "text": "All of the text."}, *parts]}


_STATE = {"status": "completed", "input": {"filePath": "a"}, "output": "A", "time": {"end": 31}}
_OPENCODE = [
    {"id": "ses_1", "title": "t", "directory": "/app", "time": {"created": 10}},
    _message("user", 20),
    _message("assistant", 30, {"type": "tool", "callID": "c", "tool": "edit", "state": _STATE}),
    _message("assistant", 40, finish="stop"),
    _message("user", 50),
    _message("assistant", 60, error={"name": "APIError", "data": {"statusCode": 401}}),
]
_FIELD = Path(__file__).parents[2] / "fixtures" / "field"
_OTHERS = [
    [json.loads(line) for line in path.read_bytes().splitlines()]
    for name in ("gemini-cli", "pi", "copilot-cli")
    for path in sorted((_FIELD / name).rglob("*.jsonl"))
]


def case(random: Random, folder: Path) -> None:
    seed = random.choice((_CLAUDE, _CODEX, _OPENCODE, random.choice(_OTHERS)))
    rows = mutations.rows(random, t.lines(seed).splitlines())
    path = folder / "store/rollout-fuzzed.jsonl"
    path.parent.mkdir()
    if seed is _OPENCODE:
        path.write_bytes(b'{"info": %s, "messages": [%s]}' % (rows[0], b",\n".join(rows[1:])))
    else:
        path.write_bytes(b"\n".join(rows) + b"\n")
    named = any(isinstance(record, Damage) for record in list(Reader(path)))
    if seed is not _OPENCODE:
        broken = any(row and jsontext.as_object(row.decode("latin-1")) is None for row in rows)
        assert named or not broken, "a line that is not JSON was passed over"
    logs.through_commands(path, folder, named)
    logs.command("import", path)
    for copy in json.loads(logs.command("ls", "--json")[1]):
        logs.assert_whole(copy["path"])

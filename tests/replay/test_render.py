import random
from dataclasses import replace

import msgspec
import pytest

from support.logs import assistant, events, opening, result, stored, tool_call
from wakeline.events.messages import Call
from wakeline.replay.render import diff_of, render
from wakeline.tools.registry import TOOLS

PAGE = {"path": "a", "offset": 3, "lines": ["x"], "more": False}


def stored_as(meta):
    return events([result("c", "as stored", meta={"wakeline": meta})])[0].data


def test_a_value_is_rendered_with_todays_renderer():
    assert render("read", stored_as({"version": 1, "value": PAGE}), TOOLS) == ("3\tx", None)


@pytest.mark.parametrize(
    ("name", "meta", "reason"),
    [
        ("read", {"version": 0, "value": PAGE}, "version 0"),
        ("read", {"version": 1, "value": [1]}, "wrong shape"),
        ("read", {"version": 1}, "wrong shape"),
        ("read", "junk", "wrong shape"),
        ("read", {"version": 1, "value": PAGE, "replaced": True}, "policy replaced"),
        ("gone", {"version": 1, "value": PAGE}, "no tool `gone`"),
        ("broken", {"version": 1, "value": PAGE}, "raised ZeroDivisionError"),
    ],
)
def test_what_cannot_be_rendered_gives_the_reason_and_the_stored_text(name, meta, reason):
    tools = TOOLS | {"broken": replace(TOOLS["read"], render=lambda _: 1 / 0)}
    text, unavailable = render(name, stored_as(meta), tools)
    assert text == "as stored"
    assert reason in unavailable


def test_replay_prints_the_reason_and_then_the_stored_text(harness):
    rows = [
        assistant(calls="c"),
        tool_call("c"),
        result("c", "old words", meta={"wakeline": {"version": 1}}),
    ]
    stored(harness, [*opening(), *rows])
    *_, reason, text = harness.cli("replay", "s1").stdout.splitlines()
    assert "unavailable: there is no tool `peek`" in reason
    assert text.strip() == "old words"


RUN = {"id": "a", "workflow": "w", "status": "failed", "cost_usd": None}


JOB = {"id": "a", "kind": "bash", "status": "running", "label": "x"}


def arbitrary(seeded, keys, depth=3):
    atoms = [None, True, 0, -1, 2**70, 1.5, "", "x", "\x1b\u2028", "completed", "@@"]
    kind = seeded.randrange(4) if depth else 0
    if kind < 2:
        return seeded.choice(atoms)
    items = [arbitrary(seeded, keys, depth - 1) for _ in range(seeded.randrange(5))]
    return items if kind == 2 else {seeded.choice(keys): item for item in items}


@pytest.mark.parametrize("name", TOOLS)
def test_no_json_makes_a_renderer_raise(name):
    seeded = random.Random(name)
    good = {
        "read": PAGE,
        "read_image": {"path": "a", "width": 1, "height": 1, "scaled_from": [2, 2]},
        "bash": {"output": "x", "exit_code": 1, "timed_out": False},
        "write": {"path": "a", "created": True, "size": 1, "diff": ""},
        "edit": {"path": "a", "replacements": 1, "diff": ""},
        "subagent": {"session": "s", "text": "x"},
        "list_subagent_templates": {"id": "a", "name": "b", "description": ""},
        "list_subagents": {"name": "a", "template": "b", "status": "idle"},
        "dispatch_worker": dict.fromkeys(("id", "worker", "role", "evidence", "output"), "x")
        | dict.fromkeys(("exit_code", "verdict", "cost_usd", "files", "error"))
        | {"status": "FAILED", "duration_ms": 1, "denied": [], "hints": []},
        "sightline": {"schemaVersion": 1, "repositoryRoot": "/", "cwd": "/"}
        | {"surfaces": {}, "rows": []},
        "web_fetch": {"url": "u", "content_type": "", "text": "x", "truncated": True},
        "skill": {"name": "a", "folder": "/a", "body": "x", "has_shell_lines": True},
        "remember": {"scope": "user"},
        "recall": {"notes": [{"scope": "user", "text": "x"}], "left_out": 1, "troubles": ["x"]},
        "start_workflow": {"id": "a"},
        "cancel_run": RUN,
        "run_status": RUN | {"nodes": [], "questions": [], "error": None, "answer": 1},
        "job_list": JOB,
        "job_kill": JOB,
        "job_output": {"job": JOB, "output": "x"},
        "ask_user_question": {"answers": [{"id": "a", "selected": ["x"], "custom": "y"}]},
        "todo_write": {"content": "x", "status": "pending"},
    }.get(name, {"count": 1, "text": "x"})
    keys, outcomes = [*good, "value", "old_string", "new_string", "content"], set()
    for _ in range(1500):
        near = good | {seeded.choice(keys): arbitrary(seeded, keys, 1)}
        value = seeded.choice([arbitrary(seeded, keys), near, [near]])
        data = stored_as(seeded.choice([{"version": 1, "value": value}, value]))
        text, unavailable = render(name, data, TOOLS)
        assert isinstance(text, str) if unavailable is None else text == "as stored"
        diff_of(Call("c", name, msgspec.json.encode(value).decode()), data)
        outcomes.add(unavailable is None)
    assert outcomes == {True, False}

"""`blame --all` infers authors from the edits that other agents have recorded."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.harness import call
from support.snapshots import project

pytestmark = pytest.mark.slow

MINE = "def mine():\n    return None\n"


def stamp(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def save(harness, name, rows):
    path = Path(harness.env["HOME"], name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def claude(harness, id_, *calls, ago=60, cwd=None):
    """Each call is a tool's name, its arguments, and optionally that it failed."""
    messages = [("user", {"content": f"The prompt of {id_}."})]
    for n, (name, arguments, *failed) in enumerate(calls):
        use = {"type": "tool_use", "id": f"{id_}{n}", "name": name, "input": arguments}
        result = {"tool_use_id": use["id"], "content": "ok", "is_error": bool(failed)}
        messages.append(("assistant", {"id": f"m{id_}{n}", "model": "opus", "content": [use]}))
        messages.append(("user", {"content": [result]}))
    common = {"sessionId": id_, "cwd": str(cwd or harness.workspace), "timestamp": stamp(-ago)}
    rows = [common | {"type": kind, "message": message} for kind, message in messages]
    save(harness, f".claude/projects/p/{id_}.jsonl", rows)


def edit(old, new, path="app.py", **more):
    return "Edit", {"file_path": path, "old_string": old, "new_string": new, **more}


def authors(harness, name="app.py", *flags):
    lines = harness.cli("blame", name, *(flags or ["--all"]), "--json").json["lines"]
    return [line["session"] and line["session"][:7] + "~" * line["inferred"] for line in lines]


def test_lines_go_to_the_edit_that_brought_them_in(harness):
    written = "import sys\n\ndef first():\n    return 1\n"
    claude(harness, "writer", ("Write", {"file_path": "app.py", "content": written}), ago=90)
    more = "    return 2\n\ndef second():\n    return first()\n"
    failed = (*edit("import sys", "import os"), "failed")
    claude(harness, "editor", edit("def first():\n    return 1\n", f"def first():\n{more}"), failed)
    claude(harness, "nearby", edit("x", MINE), cwd=harness.root)
    harness.write(
        "app.py", f"import sys\n\ndef first():\n{more}{MINE}import os\n".replace("\n", "\r\n")
    )
    assert authors(harness) == ["writer~"] * 3 + ["editor~"] * 4 + [None] * 3
    shown = harness.cli("blame", "app.py", "--all")
    assert "inferred from its claude-code history" in shown.stdout and "~ inferred" in shown.stderr
    assert "> The prompt of editor." in shown.stdout
    assert {line["session"] for line in harness.cli("blame", "app.py", "--json").json["lines"]} == {
        None
    }


def test_text_that_stands_in_two_places_has_no_author_unless_all_were_replaced(harness):
    harness.write("app.py", "x = new_name()\ny = 1\nz = new_name()\n")
    claude(harness, "once", edit("old_name", "new_name"))
    assert authors(harness) == [None] * 3
    claude(harness, "all", edit("old_name", "new_name", replace_all=True))
    assert authors(harness) == ["all~", None, "all~"]


def test_a_rewrite_gets_no_line_that_git_or_a_snapshot_explains(harness):
    project(harness).write("app.py", MINE)
    harness.git("add", ".")
    harness.env["GIT_COMMITTER_DATE"] = stamp(-3600)
    harness.git("commit", "-m", "Mine")
    del harness.env["GIT_COMMITTER_DATE"]
    whole = f"{MINE}ours = 'from wakeline'\ntheirs = 'from claude'\n"
    harness.play([call("write", file_path="app.py", content=whole.rpartition("theirs")[0]), "Ok."])
    claude(harness, "whole", ("Write", {"file_path": "app.py", "content": whole}), ago=0)
    harness.write("app.py", whole)
    assert authors(harness) == [None, None, "session", "whole~"]
    harness.git("commit", "-am", "Theirs")
    harness.git("mv", "app.py", "moved.py")
    harness.git("commit", "-am", "Move")
    assert authors(harness, "moved.py")[-1] == "whole~"


def test_a_patch_of_codex_gives_only_its_added_lines(harness):
    diff = "@@ -1,2 +1,3 @@\n def mine():\n+    log()\n     return None\n"
    changes = {str(harness.workspace / "app.py"): {"type": "update", "unified_diff": diff}}
    item = {"type": "FileChange", "status": "completed", "changes": changes}
    payloads = [
        ("session_meta", {"id": "patcher", "cwd": str(harness.workspace)}),
        (
            "response_item",
            {"type": "custom_tool_call", "name": "apply_patch", "call_id": "c", "input": ""},
        ),
        ("event_msg", {"type": "item_completed", "item": item}),
        ("response_item", {"type": "custom_tool_call_output", "call_id": "c", "output": "Done"}),
    ]
    rows = [
        {"timestamp": stamp(-60), "type": kind, "payload": payload} for kind, payload in payloads
    ]
    save(harness, ".codex/sessions/rollout-patcher.jsonl", rows)
    harness.write("app.py", MINE.replace(":\n", ":\n    log()\n"))
    assert authors(harness) == [None, "patcher~", None]

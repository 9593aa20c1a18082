"""Reading a tree of sessions back."""

import json

import pytest

from support.harness import call
from support.logs import closing, opening, stored
from support.subagents import (
    IDLE,
    child,
    parent,
    sub,
)


@pytest.mark.slow
def test_readers_follow_the_tree_and_a_rerun_of_four_concurrent_children_is_stable(harness):
    harness.git("init")
    harness.git("commit", "--allow-empty", "-m", "first")
    script = [
        child(
            n, {"delay": delay, "calls": [call("write", file_path=n, content=n)]}, f"Word of {n}."
        )
        for n, delay in zip("abcd", (0.2, 0, 0.1, 0), strict=True)
    ]
    log = harness.play(
        [
            *script,
            parent(
                [sub("a"), sub("b"), sub("c", True), sub("d", True)],
                call("read", file_path="a"),
                *IDLE,
            ),
        ]
    )
    assert all(f"│ Word of {name}." in harness.cli("replay", "last").stdout for name in "ad")
    tailed = {
        json.loads(line)["session"]
        for line in harness.cli("tail", "last", "-n", 999, "--json").stdout.splitlines()
    }
    assert (
        tailed
        == set(harness.cli("audit", "last", "--json").json["heads"])
        == {each.id for each in harness.logs()}
    )
    for number in range(20):
        log.assert_rerun(live_tools=number % 4 == 0)
    harness.role("coder", tools=["read"], system_prompt="Changed.")
    harness.cli("rerun", log.children()[0].id, expect=1)


def test_children_in_the_store_of_dshs_template_plugin(harness):
    for name in ("parent", "kid"):
        stored(harness, [*opening(), *closing()], name)
    link = {
        "parentSessionId": "parent",
        "name": "scout",
        "templateId": "t",
        "createdAt": 1,
        "cwd": "/",
    }
    (harness.home / "storages").mkdir()
    (harness.home / "storages/subagent_templates.json").write_text(
        json.dumps({"tables": {"children": {"kid": link}}})
    )
    (listed,) = harness.cli("show", "last", "--json").json["children"]
    assert (listed["id"], listed["name"], listed["template"]) == ("kid", "scout", "t")
    assert "└ kid" in harness.cli("ls").stdout
    assert " kid " in harness.cli("tail", "parent", "-n", 99).stdout

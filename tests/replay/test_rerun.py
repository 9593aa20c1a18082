from dataclasses import replace

import pytest

from support.harness import call
from support.workflows import at, define, finish, repository, start, write
from wakeline.tools.registry import TOOLS


@pytest.fixture
def recorded(harness):
    harness.git("init")
    harness.write("AGENTS.md", "Rule.")
    harness.write("lib/AGENTS.md", "Deep rule.")
    harness.write("lib/a.txt", "one\ntwo\n")
    harness.git("add", ".")
    harness.git("commit", "-m", "first")
    script = [
        [call("read", file_path="lib/a.txt"), call("read", file_path="missing")],
        call(
            "edit", file_path=str(harness.workspace / "lib/a.txt"), old_string="one", new_string="1"
        ),
        call("bash", command="echo ran >> count; pwd; date +%T; mktemp -u; git status --short"),
        "Done.",
        {"error": {"status": 400, "times": 1}, "text": "Again."},
    ]
    harness.play(script)
    harness.cli("resume", "last", "Fails.", expect=1)
    harness.cli(
        "resume", "last", "More.", "-m", harness.script({"when": "More.", "replies": ["Again."]})
    )
    (harness.root / "script.yaml").unlink()
    return harness.log()


def test_an_unchanged_session_passes_and_nothing_of_it_is_touched(harness, recorded):
    before = recorded.path.read_bytes()
    for flags in ([], ["--live-tools"]):
        assert harness.cli("rerun", "last", *flags).stdout == "no difference in 5 steps\n"
    recorded.assert_rerun(live_tools=True)
    assert (harness.workspace / "count").read_text() == "ran\n"
    assert (recorded.path.read_bytes(), len(harness.logs())) == (before, 1)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (
            {"description": "Reads."},
            r'(?s)step 1 differs in the tools.*\+ +"description": "Reads\."',
        ),
        (
            {"render": lambda page: "|".join(page.lines)},
            r"(?s)the result of read lib/a.txt.*\+one\|two",
        ),
        ({"version": 2}, "rendering unavailable"),
    ],
)
def test_a_changed_tool_shows(recorded, monkeypatch, change, shown):
    monkeypatch.setitem(TOOLS, "read", replace(TOOLS["read"], **change))
    with pytest.raises(AssertionError, match=shown):
        recorded.assert_rerun()


def test_a_changed_prompt_shows(harness, recorded):
    harness.role("coder", system_prompt="Be terse.", tools=["read", "write", "todo", "bash"])
    done = harness.cli("rerun", "last", expect=1)
    assert "differs in the system prompt" in done.stdout
    assert "\n+Be terse." in done.stdout


@pytest.mark.parametrize(
    ("name", "what"),
    [("lib/a.txt", "the result of read lib/a.txt"), ("lib/AGENTS.md", "what the model is told")],
)
def test_a_changed_file_shows_with_live_tools(harness, recorded, name, what):
    copy = harness.root / "copy"
    harness.git("clone", ".", copy)
    (copy / name).write_text("one\nthree\n")
    found = harness.cli(
        "rerun", "last", "--live-tools", "--workspace", copy, "--json", expect=1
    ).json["divergence"]
    assert found["what"] == what
    assert "three" in found["diff"]


def test_it_refuses_to_guess_where_the_session_began(harness, recorded):
    harness.play(["Hi."])
    assert (
        "began with uncommitted changes"
        in harness.cli("rerun", "last", "--live-tools", expect=2).stderr
    )
    harness.cli("rerun", "last")


@pytest.mark.writable_root
def test_live_tools_are_gated_and_neither_old_approvals_nor_old_flags_count(harness):
    harness.configure(gate_policies={"bash": "ask"})
    outside = harness.root / "outside"
    harness.play([call("bash", command=f"echo ran >> {outside}"), "Done."], "--allow", "bash")
    live = ("rerun", "last", "--live-tools", "--workspace", harness.workspace)
    assert "Refused" in harness.cli(*live, expect=1).stdout
    assert outside.read_text() == "ran\n"
    harness.cli(*live, "--allow", "bash")


def test_a_session_that_parked_or_changed_its_role_reruns(harness):
    harness.role(
        "other",
        system_prompt="Other.",
        tools=["read"],
        permissions={"approval_required": ["protected"]},
    )
    harness.play(["One.", call("read", file_path=".env")])
    harness.cli("resume", "last", "More.", "--role", "other", expect=3)
    assert harness.cli("rerun", "last", "--json").json["steps"] == 2


def test_a_time_in_a_file_is_content(harness):
    path = harness.write("a.cfg", "timeout: 500ms at 09:00")
    log = harness.play([call("read", file_path="a.cfg"), "Done."])
    path.write_text("timeout: 5ms at 23:59")
    with pytest.raises(AssertionError, match="23:59"):
        log.assert_rerun(workspace=harness.workspace)


def test_a_run_reruns_its_tasks_and_names_the_one_that_differs(harness):
    repository(harness)
    harness.role("writer", tools=["write"], system_prompt="Be brief.")
    define(harness, {"a": {"type": "task", "next": "b"}, "b": {"type": "task", "role": "writer"}})
    run = start(harness, [at("a", finish()), at("b", write("new.txt"), finish())])
    assert harness.cli("rerun", run.id).stdout == "no difference in 3 steps\n"
    assert "name one of its tasks" in harness.cli("rerun", run.id, "--live-tools", expect=2).stderr

    harness.role("writer", tools=["write", "read"], system_prompt="Be brief.")
    found = harness.cli("rerun", run.id, "--json", expect=1).json["divergence"]
    assert found["child"] == run.data("plugin:wakeline/child-started")[1]["id"]

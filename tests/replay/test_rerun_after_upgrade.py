"""After a release changes what is built in, users' tests fail only on their own changes."""

import json
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

import wakeline
from support.harness import call
from support.library import agent, skill
from wakeline.runtime.agent.prompt import PromptBuilder
from wakeline.runtime.config import roles
from wakeline.tools import registry
from wakeline.tools.builtin import runs

FIXTURES = Path(__file__).parents[2] / "fixtures"
WORKERS = {"enabled": True, "allow": ["codex"]}
CODER_TOOLS = ["read", "glob", "grep", "write", "edit", "bash", "todo_write", "sightline"]


@wakeline.tool(effect="read")
def later(text: str) -> str:
    """Repeats a text."""
    return text


def upgrade(monkeypatch):
    """Add the tool `later` and an argument of `bash`, and reword all else."""
    tools = {n: replace(tool, description="Reworded.") for n, tool in registry.TOOLS.items()}

    class Arguments(tools["bash"].arguments, frozen=True):
        new_argument: bool = False

    tools["bash"] = replace(tools["bash"], arguments=Arguments)
    tools["later"] = replace(tools["glob"], name="later")
    monkeypatch.setattr(registry, "_BUILT_IN", tuple(reversed(tools.values())))
    monkeypatch.setattr(registry, "TOOLS", dict(reversed(tools.items())))
    monkeypatch.setattr(runs, "start_workflow", tools["start_workflow"])
    monkeypatch.setattr(PromptBuilder, "_facts", lambda _: ["Reworded."])
    for name, role in roles.BUILT_IN.items():
        reworded = structs.replace(role, system_prompt=f"You are the new {name}.")
        monkeypatch.setitem(roles.BUILT_IN, name, reworded)


def write_workflow(harness, description):
    nodes = {"a": {"type": "task", "role": "coder"}}
    workflow = {"workflow": "flow", "description": description, "start": "a", "nodes": nodes}
    (harness.home / "workflows").mkdir(exist_ok=True)
    (harness.home / "workflows/flow.yaml").write_text(json.dumps(workflow))


@pytest.fixture(params=["0.1.0", "today"])
def recorded(request, harness, monkeypatch):
    """Give a function that sets up the user's config, gets a log, and then upgrades."""
    harness.write("AGENTS.md", "Rule.")
    harness.write("a.txt", "one\n")
    harness.role("mine", system_prompt="Be terse.", tools=["read"])
    write_workflow(harness, "Mine.")
    calls = [call("bash", command="cat a.txt"), call("grep", pattern="one")]
    scripts = {
        "coder": [[*calls, call("bash", cmd="x"), call("nothing")], "Done."],
        "mine": [call("later", text="hi"), "Done."],
        "assistant": ["Done."],
    }

    def get(role):
        if role == "assistant":
            harness.configure(workers=WORKERS)
        if request.param == "today":
            log = harness.run("Go.", scripts[role], role=role, tools=[later] * (role == "mine"))
        else:
            log = harness.log(str(FIXTURES / f"0.1.0-rerun/{role}.v4.jsonl.zstd"))
        upgrade(monkeypatch)
        return log

    return get


def fails(log, shown, **choices):
    with pytest.raises(AssertionError, match=f"(?s)differs in {shown}"):
        log.assert_rerun(**choices)


def test_a_built_in_role_passes_until_the_user_changes_it(harness, recorded):
    log = recorded("coder")
    log.assert_rerun()
    log.assert_rerun(workspace=harness.workspace)
    fails(log, r"the tools.*\+.*Repeats a text", tools=[later])
    harness.role("coder", extends="coder", max_steps=7)
    log.assert_rerun()
    harness.role("coder", extends="coder", system_prompt="Be terse.")
    fails(log, r"the system prompt.*\+Be terse")
    harness.role("coder", extends="coder", tools=["read", "write", "bash"])
    fails(log, "the tools.*-todo_write")
    harness.role("coder", extends="coder", capabilities=["memory"])
    fails(log, r"the tools.*\+remember")


def test_the_users_role_and_tool_are_held_to_the_recording(harness, recorded):
    log = recorded("mine")
    log.assert_rerun(tools=[later])
    fails(log, "the tools.*-[^\n]*Repeats a text", tools=[])
    harness.role("mine", system_prompt="Be kind.", tools=["read"])
    fails(log, r"the system prompt.*\+Be kind", tools=[later])
    harness.role("mine", extends="coder", tools=["read"])
    fails(log, "the system prompt.*-Be terse", tools=[later])


def test_the_users_part_of_a_built_in_description_is_compared(harness, recorded):
    log = recorded("assistant")
    log.assert_rerun()
    write_workflow(harness, "Changed.")
    fails(log, r"the tools.*\+  - flow: Changed")
    write_workflow(harness, "Mine.")
    harness.configure(workers=WORKERS | {"allow": ["codex", "claude"]})
    fails(log, r"the tools.*\+  - claude")


def test_a_log_of_0_1_0_passes_among_the_files_that_it_did_not_read(harness):
    skill(harness, "greet", "~/.claude")
    agent(harness, "reviewer", folder="~/.claude")
    harness.write("AGENTS.md", "Rule.")
    harness.write("a.txt", "one\n")
    log = harness.log(str(FIXTURES / "0.1.0-rerun/coder.v4.jsonl.zstd"))
    with chdir(harness.workspace):  # The recorded project is gone, so this one's files count.
        log.assert_rerun()
        log.assert_rerun(workspace=harness.workspace)


def test_a_persona_follows_a_reworded_prompt(harness, monkeypatch):
    upgrade(monkeypatch)
    harness.log(str(FIXTURES / "0.1.0-rerun/child.v4.jsonl.zstd")).assert_rerun()


def test_assert_request_ignores_a_newer_built_in_tool_unless_it_is_listed(harness, monkeypatch):
    upgrade(monkeypatch)
    log = harness.run("Go.", ["Done."])
    log.assert_request(0, tools=CODER_TOOLS)
    log.assert_request(0, tools=[*CODER_TOOLS, "later"])
    harness.role("idle", tools=["todo"])
    for wrong, tools in [
        (log, CODER_TOOLS[1:]),
        (harness.run("Go.", ["Done."], role="idle"), ["todo_write", "later"]),
        (harness.run("Go.", ["Done."], tools=[later]), CODER_TOOLS),  # This `later` is the user's.
    ]:
        with pytest.raises(AssertionError, match="request/header 0"):
            wrong.assert_request(0, tools=tools)

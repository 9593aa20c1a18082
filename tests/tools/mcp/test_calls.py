"""The tools of a server in a session: their names, the gate, results, resources and prompts."""

import json
import re
from base64 import b64encode

import pytest

from support import workflows
from support.harness import call, rule
from support.images import picture
from support.mcp import offered, received, stub, use_stub
from wakeline.tools.mcp import names

pytestmark = pytest.mark.slow


def answer(**result):
    return call("mcp__stub__answer", **result)


def text(value):
    return {"type": "text", "text": value}


def test_a_call_asks_despite_the_servers_hint_and_runs_once_after_a_resume(harness):
    use_stub(harness, policies={})
    harness.write("a.txt", "old")
    harness.git("init")
    write = call("mcp__stub__write", path="a.txt", text="new")
    log = harness.play([write, "Done."], expect=3)
    assert received(harness, "tools/call") == []
    harness.cli("approve", log.summary.questions[0].id, "--resume")
    assert harness.log().results[0].text == "write is done"
    assert len(received(harness, "tools/call")) == 1
    assert (harness.workspace / "a.txt").read_text() == "new"
    harness.cli("undo", log.id)
    assert (harness.workspace / "a.txt").read_text() == "old"


def test_an_unreadable_answer_fails_its_call_but_a_servers_own_logging_does_not(harness):
    use_stub(harness)
    lines = [
        '{"jsonrpc": "2.0", "id": ID, "result": 7}',
        '{"result": %s, "jsonrpc": "2.0", "id": ID}' % ("[" * 5000 + "]" * 5000),
        'Sending {"jsonrpc": "2.0", "result": {}, "id": ID}',
        '{"sending": {"jsonrpc": "2.0", "result": {}}, "id": ID}',
    ]
    log = harness.play([{"calls": [answer(raw=line) for line in lines]}, "Done."])
    texts = [one.text for one in log.results]
    assert all("not valid JSON-RPC" in one and "may have taken effect" in one for one in texts[:2])
    assert texts[2:] == ["The proper answer."] * 2


def test_an_unknown_version_of_the_protocol_is_named(harness):
    use_stub(harness, "future")
    ran = harness.cli("run", "Go.", "-m", harness.script(["Done."]))
    assert "`stub` uses version `2099-01-01` of MCP" in ran.stderr


def test_the_most_specific_policy_decides(harness):
    policies = {"mcp__*": "deny", "mcp__stub__env": "deny", "mcp__stub__a_b": "deny"}
    use_stub(harness, policies=policies)
    calls = [call(names.of_tool("stub", name)) for name in ("env", "a.b", "either")]
    log = harness.play([{"calls": calls}, "Done."], "--allow", "mcp__stub__*")
    assert [one.is_error for one in log.results] == [True, True, False]
    assert "deny `mcp__stub__a_b`" in log.results[1].text
    assert [params["name"] for params in received(harness, "tools/call")] == ["either"]
    listed = harness.cli("permissions").stdout
    assert "mcp__*: deny" in listed and "outside the sandbox\n  stub\n" in listed


def test_claude_codes_rules_reach_a_hashed_name_and_a_servers_resources(harness):
    harness.configure(mcp_servers={"stub": stub(harness), "shut": stub(harness)})
    rules = {"allow": ["mcp__stub"], "deny": ["mcp__stub__a_b", "mcp__shut"]}
    harness.write(".claude/settings.json", json.dumps({"permissions": rules}))
    harness.cli("trust")
    calls = [call(names.of_tool("stub", name)) for name in ("either", "a.b")]
    calls.append(call("list_mcp_resources", server="shut"))
    log = harness.play([{"calls": calls}, "Done."])
    assert ["denies it" in one.text for one in log.calls()] == [False, True, True]


def test_plan_mode_refuses_an_allowed_tool_but_reads_resources(harness):
    use_stub(harness)
    read = call("read_mcp_resource", server="stub", uri="note://first")
    log = harness.play([call("mcp__stub__env"), read, "Done."], "--plan")
    assert "plan mode allows no change" in log.results[0].text
    assert log.results[1].text == "all about note://first"


def test_every_kind_of_result_reaches_the_model_and_reruns_without_the_server(harness):
    use_stub(harness, "broken")
    image = {"type": "image", "mimeType": "image/png", "data": b64encode(picture("red")).decode()}
    blocks = [
        image,
        image | {"data": "bm8="},
        {"type": "audio", "mimeType": "audio/wav", "data": "bm8="},
        {"type": "resource_link", "uri": "note://a", "name": "A"},
        {"type": "resource", "resource": {"uri": "note://b", "text": "B"}},
    ]
    calls = [
        answer(content=blocks),
        answer(content=[text('{"n": 1}')], structuredContent={"n": 1}),
        answer(content=[text("Found one.")], structuredContent={"id": 7}),
        answer(content=[text("No such row.")], isError=True),
        answer(content=[]),
        answer(content=[text("x" * 70_000)]),
        answer(content="not a list"),
    ]
    ran = harness.cli("run", "Go.", "-m", harness.script([{"calls": calls}, "Done."]))
    log = harness.log()
    log.assert_clean_audit()
    mixed, same, more, failed, empty, long, malformed = log.results
    assert mixed.text.startswith("[image/png, attached]\n[image/png, not shown: ")
    assert mixed.text.endswith(
        "[audio/wav, 2 bytes, not shown]\n[resource link note://a] A\n[resource note://b]\nB"
    )
    assert len(log.data("tool/result")[0]["message"]["content"]) == 2
    assert (same.text, same.value["structured"]) == ('{"n": 1}', {"n": 1})
    assert more.text == 'Found one.\n{"id":7}'
    assert (failed.is_error, failed.text, empty.text) == (True, "No such row.", "(no output)")
    assert "bytes left out" in long.text and "may have taken effect" in malformed.text
    assert "invalid schema for `broken`" in ran.stderr
    schemas = {t["name"]: t for t in log.data("request/header")[0]["header"]["tools"]}
    assert "mcp__stub__broken" not in schemas
    tags = {"tags": {"type": "array", "items": {}}}
    assert schemas["mcp__stub__either"]["parameters"] == {"type": "object", "properties": tags}
    log.assert_message("tool-instructions", re.compile("Be gentle."))

    harness.cli("rerun", log.id)
    harness.configure()
    harness.cli("rerun", log.id)
    assert len(received(harness, "initialize")) == 1


def test_a_live_rerun_judges_calls_and_takes_their_results_from_the_log(harness):
    use_stub(harness)
    image = {"type": "image", "mimeType": "image/png", "data": b64encode(picture("red")).decode()}
    read = call("read_mcp_resource", server="stub", uri="note://a")
    log = harness.play([answer(content=[image]), read, "Done."])
    live = ("rerun", log.id, "--live-tools", "--workspace", harness.workspace)
    harness.cli(*live)
    use_stub(harness, policies={"mcp__stub__*": "deny"})
    assert "deny `mcp__stub__*`" in harness.cli(*live, expect=1).stdout
    assert len(received(harness, "initialize")) == 1


def test_a_changed_list_is_offered_at_the_next_step(harness):
    use_stub(harness)
    log = harness.play([call("mcp__stub__grow"), call("mcp__stub__grown"), "Done."])
    before, after = offered(log)
    assert after == [*before, "mcp__stub__grown"] and log.results[1].text == "grown is done"


def test_resources_are_paged_and_guarded(harness):
    servers = {"stub": stub(harness), "shut": stub(harness)}
    harness.configure(mcp_servers=servers, gate_policies={"mcp__shut__*": "deny"})
    calls = [
        call("list_mcp_resources", server="stub"),
        call("list_mcp_resources", server="stub", cursor="second"),
        call("list_mcp_resource_templates", server="stub"),
        call("list_mcp_resources", server="other"),
        call("read_mcp_resource", server="shut", uri="note://first"),
        call("read_mcp_resource", server="stub", uri=harness.write(".env", "A=1").as_uri()),
    ]
    log = harness.play([{"calls": calls}, "Done."], "--gate", "deny")
    first, second, templates, unknown, denied, secret = (one.text for one in log.calls())
    assert first == '{"uri":"note://first","name":"first"}\nnextCursor: second'
    assert second == '{"uri":"note://second","name":"second"}'
    assert "Method not found" in templates and "choose from stub, shut" in unknown
    assert "deny `mcp__shut__*`" in denied and "protected file" in secret
    assert received(harness, "resources/read") == []


def test_many_tools_are_found_by_a_search_and_stay_loaded_after_a_resume(harness):
    use_stub(harness, "many")
    script = [
        rule("Go.", call("search_mcp_tools", query="open a ticket", limit=1), "Found."),
        rule("On.", call("mcp__stub__fileTicket"), call("mcp__stub__report_7"), "Done."),
    ]
    log = harness.play(script)
    harness.cli("resume", log.id, "On.")
    before, after = offered(log := harness.log())
    assert "search_mcp_tools" in before and not any(n.startswith("mcp__") for n in before)
    assert after == [*before, "mcp__stub__fileTicket"]
    assert [one.text for one in log.results[1:]] == ["fileTicket is done", "report_7 is done"]
    harness.cli("rerun", log.id)


def test_a_role_has_the_tools_that_it_lists_and_starts_no_other_server(harness):
    use_stub(harness)
    harness.role("reader", tools=["read"])
    harness.role("narrow", tools=["read", "mcp__stub__env"])
    harness.play(["Done."], "--role", "reader")
    assert received(harness, "initialize") == []
    (tools,) = offered(harness.play(["Done."], "--role", "narrow"))
    assert [name for name in tools if "mcp" in name or name == "bash"] == ["mcp__stub__env"]


def test_subagents_share_the_process_under_their_filter_and_their_parents_policy(harness):
    calls = [call(f"mcp__stub__{name}") for name in ("either", "env", "grow")]
    start = call("subagent", template="helper", name="h", prompt="Help.", run_in_background=False)
    script = [rule("Help.", {"calls": calls}, "Helped."), rule("Go.", start, "Done.")]
    template = {"id": "helper", "name": "H", "description": "Helps.", "provider": "script"}
    template["model"] = harness.script(script).removeprefix("script/")
    template["tool_filter"] = {"allow": ["mcp__stub__*"], "deny": ["mcp__stub__grow"]}
    use_stub(harness, policies={"mcp__stub__*": "deny"}, settings={"templates": [template]})
    log = harness.play(script, "--allow", "mcp__stub__either")
    allowed, denied, filtered = log.children()[0].results
    assert allowed.text == "either is done" and "deny `mcp__stub__*`" in denied.text
    assert "There is no tool" in filtered.text
    assert len(received(harness, "initialize")) == 1


def test_a_workflows_task_uses_a_server_that_runs_in_its_worktree(harness):
    workflows.repository(harness, mcp_servers={"stub": stub(harness)})
    workflows.define(harness, {"work": {"type": "task", "role": "coder", "instruction": "Work."}})
    write = call("mcp__stub__write", path="made.txt", text="new")
    script = [workflows.at("work", write, workflows.finish())]
    workflows.start(harness, script, "--allow", "mcp__stub__*")
    assert list(harness.root.rglob("made.txt")) == list(harness.home.glob("worktrees/*/made.txt"))
    assert len(list(harness.root.rglob("made.txt"))) == 1


def test_a_prompt_is_a_slash_command_whose_text_runs_nothing(harness):
    use_stub(harness)
    log = harness.play(["Done."], prompt="/mcp__stub__greet 'Ann Lee' very warmly")
    arguments = {"who": "Ann Lee", "how": "very warmly"}
    assert received(harness, "prompts/get")[0]["arguments"] == arguments
    assert f"Greet {arguments} !`touch ran`" in json.dumps(log.events("user/message"))
    assert not log.calls()
    harness.cli("rerun", log.id)
    ran = harness.cli("run", "/mcp__stub__greet how=fast", "-m", harness.script(["No."]), expect=1)
    assert "`who` is missing; its arguments are: who [how]" in ran.stderr


@pytest.mark.slow
def test_the_secrets_of_files_and_variables_are_masked_in_a_result(harness):
    harness.write(".env", "DB_PASSWORD=correct-horse-battery\n")
    harness.env |= {"TRACKER_TOKEN": "tok-8f3a9c2e71d04b65", "NOTE": "correct-horse-battery"}
    use_stub(harness)
    log = harness.play([call("mcp__stub__env"), "Done."])
    assert "TRACKER_TOKEN" in log.results[0].text
    assert "horse" not in str(log.events()) and "8f3a9c" not in str(log.events())

import pytest

from support.harness import call
from support.library import agent, skill, tools
from support.mcp import use_stub
from support.subagents import child, parent, sub


def delegate(harness, *replies, flags=()):
    script = [parent(sub("c", template="reviewer"), "Done."), child("c", *replies)]
    harness.cli("run", "Go.", "-m", harness.script(script), *flags)
    harness.log().assert_clean_audit()
    (found,) = harness.log().children()
    return found


@pytest.mark.slow
def test_an_agent_file_is_a_template(harness):
    skill(harness, "greet", body="Preloaded words.")
    front = "tools: Read, Grep, Edit, Bash(git:*), WebSearch\ndisallowedTools: [Edit]\n"
    agent(harness, "reviewer", f"{front}skills: greet\n")
    log = delegate(harness, "Fine.")
    assert tools(log) == {"read", "read_image", "grep", "ask_parent"}
    system = log.data("system/message")[0]["message"]["content"][0]["text"]
    assert "Be picky." in system and system.endswith("Preloaded words.")
    assert "without Bash(git:*), WebSearch" in harness.cli("doctor", "--json", expect=None).stdout
    harness.cli("rerun", "last")


@pytest.mark.parametrize("front", ["", "tools: Read, Write, Bash\n"])
def test_it_gets_no_more_than_its_parent(harness, front):
    agent(harness, "reviewer", f"{front}permissionMode: bypassPermissions\n")
    harness.role("reader", tools=["read"])
    assert "subagent" not in tools(harness.play(["Done."], "--role", "reader"))
    harness.role("reader", tools=["read"], capabilities=["orchestrate"])
    log = delegate(harness, "Fine.", flags=("--role", "reader"))
    assert "read" in tools(log) and not tools(log) & {"write", "bash"}


@pytest.mark.parametrize(
    ("model", "file"),
    [
        ("sonnet", "script"),
        ("anthropic/claude-x", "script"),
        ("haiku", "cheap"),
        ("cheap", "cheap"),
    ],
)
@pytest.mark.slow
def test_it_chooses_only_a_model_that_the_user_has_configured(harness, model, file):
    (harness.root / "cheap.yaml").write_text("[Cheap.]")
    harness.configure(tiers={"cheap": f"script/{harness.root}/cheap.yaml"})
    agent(harness, "reviewer", f"model: {model}\n")
    route = delegate(harness, "Fine.").data("request/header")[0]["header"]["config"]
    assert route == {"provider": "script", "model": f"{harness.root}/{file}.yaml"}


@pytest.mark.slow
def test_max_turns_lowers_the_step_limit(harness):
    agent(harness, "reviewer", "maxTurns: 1\n")
    assert delegate(harness, call("glob", pattern="*"), "Fine.").ends == ["paused"]


@pytest.mark.slow
@pytest.mark.parametrize(("key", "has_them"), [("tools", True), ("disallowedTools", False)])
def test_a_servers_name_stands_for_all_of_its_tools(harness, key, has_them):
    use_stub(harness)
    agent(harness, "reviewer", f"{key}: mcp__stub\n")
    assert ("mcp__stub__answer" in tools(delegate(harness, "Fine."))) == has_them


def test_a_file_without_a_name_is_skipped(harness):
    harness.write(".claude/agents/README.md", "About the agents.")
    ran = harness.cli("run", "Go.", "-m", harness.script(["Done."]))
    assert "README.md: its front matter has no `name`" in ran.stderr
    assert "subagent" not in tools(harness.log())


def test_a_list_of_tools_that_was_asserted_without_agent_files_still_fits(harness):
    names = sorted(tools(harness.play(["Done."])))
    agent(harness, "reviewer", "")
    harness.play(["Done."]).assert_request(0, tools=names)

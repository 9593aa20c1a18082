import json
from dataclasses import replace

import pytest

from support.harness import call
from wakeline.runtime.config import claude_rules
from wakeline.runtime.config.roles import CODER
from wakeline.runtime.config.sources import Source
from wakeline.runtime.policy.gate import GatePolicy, decide, refusal_text
from wakeline.runtime.policy.protection import Protection
from wakeline.tools.registry import TOOLS
from wakeline.tools.system.files import Files

MCP_TOOL = replace(TOOLS["todo_write"], name="mcp__notes__add", effect="irreversible")


@pytest.fixture
def judge(tmp_path):
    """There is no sandbox, so each command would ask."""
    for name in ("secrets/key.txt", "src/deep/a.lock"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()

    def judge(text, policies=None, mode="ask", **lists):
        rules, _ = claude_rules.of_sources([Source(tmp_path / "s.json", "project", rules=lists)])
        protection = Protection(tmp_path, tmp_path / "h", tmp_path / "h/o", roots=[tmp_path])
        fixed = (CODER, mode, policies or {}, "workspace-write", False, False, protection)
        name, _, rest = text.partition(" ")
        tool = TOOLS.get(name, MCP_TOOL)
        given = tool.arguments(rest, *[""] * (name == "write"))
        return decide(
            GatePolicy(*fixed, claude_rules=rules), tool, tool.needs(given, Files(tmp_path))
        )

    return judge


@pytest.mark.parametrize(
    ("rule", "command", "verdict"),
    [
        ("Bash(npm test:*)", "npm test -w", "allow"),
        ("Bash(npm test *)", "npm test", "allow"),
        ("Bash(npm test *)", "npm testx", "ask"),
        ("Bash(npm test)", "npm test -w", "ask"),
        ("Bash(npm run lint*)", "npm run lint:js", "allow"),
        ('Bash(echo "a b")', "echo 'a b'", "allow"),
        ("Bash(npm *)", "npm test && rm x", "ask"),
        ("Bash(npm *)", "npm test $(rm x)", "ask"),
        ("Bash(npm * x)", "PATH=. npm a x", "ask"),
        ("Bash", "make && ls", "allow"),
        ("Bash", "git push", "ask"),
        ("Bash(git *)", "git reset --hard", "ask"),
    ],
)
def test_an_allowing_rule_settles_no_more_than_a_prefix_would(judge, rule, command, verdict):
    assert judge(f"bash {command}", allow=[rule]).verdict == verdict
    assert judge(f"bash {command}", {"bash": "deny"}, allow=[rule]).verdict == "refuse"


@pytest.mark.parametrize(
    ("rule", "caught", "spared"),
    [
        ("Bash(rm:*)", "bash A=1 timeout 5 /bin/rm x", "bash echo rm"),
        ("Bash(git * --amend)", "bash ls; /usr/bin/git commit --amend", "bash git commit"),
        ("Read(./secrets/**)", "read secrets/key.txt", "read src/deep/a.lock"),
        ("Read(/secrets)", "bash cat secrets/key.txt", "bash ls src"),
        ("Read(*.lock)", "write src/deep/a.lock", "write a.txt"),
        ("Edit(src/**)", "write src/new.py", "read src/deep/a.lock"),
        ("Write(*.lock)", "bash echo > src/b.lock", "bash git diff src/deep/a.lock"),
        ("Edit", "write a", "read a"),
        ("WebFetch(domain:localhost)", "web_fetch http://localhost/", "web_fetch http://[::1]/"),
        ("Skill(deploy *)", "skill deploy", "skill greet"),
        ("mcp__notes", "mcp", "read a"),
        ("mcp__notes__*", "mcp", "read a"),
    ],
)
def test_a_rule_that_denies_or_asks_beats_every_allowance(judge, rule, caught, spared):
    allowed = {"bash": "auto", "network": "auto", MCP_TOOL.name: "auto"}
    assert judge(caught, allowed, deny=[rule], ask=[rule])[:2] == ("refuse", f"claude:{rule}")
    assert judge(caught, allowed, ask=[rule], allow=[rule]).verdict == "ask"
    assert judge(spared, allowed, deny=[rule]).verdict == "allow"
    assert "--allow" not in refusal_text(judge(caught, allowed, "deny", ask=[rule]))


def test_an_mcp_tool_is_allowed_unless_our_own_policy_says_otherwise(judge):
    verdicts = [judge("mcp", allow=[rule]).verdict for rule in ("mcp__notes", "mcp__note")]
    assert verdicts == ["allow", "ask"]
    assert judge("mcp", {MCP_TOOL.name: "ask"}, allow=["mcp__notes"]).verdict == "ask"


def test_a_search_leaves_out_what_is_denied_and_doctor_names_the_rules_without_effect(harness):
    rules = {
        "deny": ["Read(./secrets/**)", "Grep(x)", 7, "Bash(rm\xa0-r:*)"],
        "allow": ["Read(~/notes)"],
    }
    harness.write(".claude/settings.json", json.dumps({"permissions": rules}))
    harness.write("secrets/key.txt", "needle one")
    harness.write("open.txt", "needle two")
    harness.cli("trust")
    found = harness.play([call("grep", pattern="needle"), "Done."]).results[0].text
    assert "open.txt" in found and "key.txt" not in found
    ran = harness.cli("run", "Go.", "-m", harness.script(["Done."]))
    assert "cannot apply the restriction `Grep(x)`" in ran.stderr
    checks = harness.cli("doctor", "--json").json["checks"]
    assert [c["status"] for c in checks if c["name"] == "rules"] == ["warning"] * 3 + ["ok"]
    assert "Read(./secrets/**): deny" in harness.cli("permissions").stdout

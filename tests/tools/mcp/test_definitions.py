"""Servers as people write them, in our config and in `.mcp.json`; names; and bad input."""

import json

import pytest

from support.harness import call
from support.mcp import stub
from wakeline.tools.mcp import names


def checks(harness):
    found = harness.cli("doctor", "--json", expect=None).json["checks"]
    return {c["message"].split("`")[1]: c["message"] for c in found if c["name"] == "mcp"}


def test_names_are_those_of_dsh():
    assert names.of_tool("demo", "get-sum") == "mcp__demo__get-sum"
    assert names.of_tool("demo", "a.b") == "mcp__demo__a_b_542ef764097a"
    assert len({names.of_tool("demo", "x" * length)[:64] for length in (53, 54, 55)}) == 3


@pytest.mark.parametrize(
    ("servers", "message"),
    [
        ({"a": {"comand": "x"}}, "unknown key `mcp_servers.a.comand`; did you mean `command`?"),
        ({"a": {}}, "it needs `command` or `url` - at `mcp_servers.a`"),
        ({"a": {"command": "x", "url": "http://127.0.0.1"}}, "type stdio takes no `url`"),
        ({"a": {"command": "x", "args": "-v"}}, "at `mcp_servers.a.args`"),
        ({"a b": {"command": "x"}}, "`mcp_servers.a b`: a server's name has"),
        ({"a": {"url": "x", "oauth": {"client_secret": "s"}}}, "needs `client_id` and `issuer`"),
    ],
)
def test_a_mistake_in_our_config_is_an_error(harness, servers, message):
    harness.configure(mcp_servers=servers)
    assert message in harness.cli("mcp", "list", expect=2).stderr


def test_a_policy_for_a_server_needs_its_star(harness):
    ran = harness.cli("run", "Go.", "-m", harness.script(["No."]), "--allow", "mcp__git", expect=2)
    assert "write `mcp__SERVER__TOOL` or `mcp__SERVER__*`" in ran.stderr


def test_claude_codes_file_is_read_leniently_and_a_malformed_entry_is_named(harness):
    servers = {
        "my.notes": {"command": "sh", "args": [3], "env": {"A": True}, "alwaysAllow": []},
        "web": {"type": "streamable-http", "url": "http://127.0.0.1/${PART}"},
        "socket": {"type": "ws", "url": "ws://127.0.0.1"},
        "text": "sh",
        "bare": {"url": "${ADDRESS}"},
        "split": {"url": "http://127.0.0.1", "headers": {"A": "b\r\nC: d"}},
        "off": {"command": "sh", "disabled": True},
        "absent": {"command": "no-such-program"},
    }
    harness.write(".mcp.json", "\ufeff" + json.dumps({"mcpServers": servers}))
    assert checks(harness)["web"].endswith("is skipped: not trusted")
    harness.cli("trust")
    found = checks(harness)
    assert found["my_notes"].endswith("is active; `wakeline mcp list` tries it")
    assert found["web"].endswith("uses ${PART}, which is not set")
    assert "the type `ws` is not supported" in found["socket"]
    assert "not a JSON object" in found["text"] and "HTTP does not allow" in found["split"]
    assert "must start with http:// or https://; it uses ${ADDRESS}" in found["bare"]
    assert found["off"].endswith("disabled") and "is not installed" in found["absent"]


def test_a_projects_server_replaces_the_users_whole(harness):
    mine = {"url": "http://127.0.0.1/mine", "headers": {"A": "secret"}}
    harness.configure(mcp_servers={"a": mine, "b": mine})
    theirs = {"a": {"command": "sh"}, "b": {"enabled": False}}
    harness.write(".wakeline/config.yaml", json.dumps({"mcp_servers": theirs}))
    harness.cli("trust")
    assert "secret" not in harness.cli("config").stdout
    assert checks(harness)["b"].endswith("is skipped: disabled")


def test_the_agent_cannot_read_the_tokens_even_if_protected_files_are_allowed(harness):
    (harness.home / "mcp-tokens").mkdir()
    (file := harness.home / "mcp-tokens" / "oauth.sqlite3").write_text("the-token")
    (harness.workspace / "link").symlink_to(file)
    calls = [
        call("read", file_path=str(file)),
        call("read", file_path="link"),
        call("grep", pattern="token", path=str(harness.home)),
        call("bash", command=f"cat {file}", description="Read"),
    ]
    log = harness.play([{"calls": calls}, "Done."], "--allow", "protected")
    assert "holds the user's MCP sign-ins" in log.calls()[1].text
    assert not any("the-token" in one.text for one in log.results)


@pytest.mark.slow
def test_list_shows_each_servers_state_and_tools(harness):
    harness.configure(mcp_servers={"stub": stub(harness), "gone": {"command": "no-such-program"}})
    harness.write(
        ".mcp.json", json.dumps({"mcpServers": {"stub": {"command": "false"}, "new": {}}})
    )
    working, gone, new = harness.cli("mcp", "list", "--json").json
    assert [one["state"] for one in (working, gone, new)] == ["connected", "failed", "skipped"]
    assert {"name": "mcp__stub__either", "description": "Does either."} in working["tools"]
    printed = harness.cli("mcp", "list").stdout
    assert "stub: connected (9 tools)" in printed and "/mcp__stub__greet" in printed
    assert "new: skipped (not trusted)" in printed
    assert "it has no `url`" in harness.cli("mcp", "login", "stub", expect=2).stderr
    assert "did you mean `stub`?" in harness.cli("mcp", "logout", "stab", expect=2).stderr

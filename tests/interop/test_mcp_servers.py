"""The reference MCP servers, and real dsh resuming a session that used them."""

import socket
import subprocess
import sys

import pytest

from support.harness import call, rule, until
from support.mcp import free_port, offered, real
from support.peers import Judge
from support.processes import running_in

pytestmark = pytest.mark.interop


def serve(harness, port, *command):
    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    env = harness.env | {"PORT": str(port)}
    process = harness.stack.enter_context(subprocess.Popen(command, env=env, **quiet))
    harness.stack.callback(process.kill)
    until(is_listening)
    return process


def everything(harness, transport):
    program = real(harness, "mcp-server-everything")
    if transport == "stdio":
        return {"command": program, "args": ["stdio"]}
    serve(harness, port := free_port(), program, "sse" if transport == "sse" else "streamableHttp")
    path = "sse" if transport == "sse" else "mcp"
    return {"type": transport, "url": f"http://127.0.0.1:{port}/{path}"}


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
def test_everything(harness, transport):
    harness.configure(mcp_servers={"all": everything(harness, transport)})
    calls = [
        call("mcp__all__echo", message="héllo\u2028"),
        call("mcp__all__get-tiny-image"),
        call("mcp__all__get-structured-content", location="Chicago"),
        call("mcp__all__trigger-long-running-operation", duration=0.2, steps=2),
        call("mcp__all__get-sum", a="two"),
        call("list_mcp_resources", server="all"),
        call("list_mcp_resource_templates", server="all"),
        call("read_mcp_resource", server="all", uri="demo://resource/dynamic/blob/1"),
    ]
    prompt = "/mcp__all__args-prompt Paris"
    log = harness.play([{"calls": calls}, "Done."], "--allow", "mcp__all__*", prompt=prompt)
    echo, image, structured, slow, bad, listing, templates, blob = log.calls()
    assert [one for one in log.results if one.is_error] == [bad]
    assert echo.text == "Echo: héllo\u2028" and "[image/png, attached]" in image.text
    assert structured.value["structured"]["humidity"] == 82 and "completed" in slow.text
    assert "demo://resource/static" in listing.text and "{resourceId}" in templates.text
    assert "Resource 1" in blob.text and "weather in Paris" in str(log.data("user/message"))
    harness.configure()
    harness.cli("rerun", log.id)
    for prompt in ("First.", "Second.") if transport == "stdio" else ():
        ran = Judge(harness).run(prompt, rule(prompt, "Heard."), session=log.id)
        assert (ran.code, ran.stdout) == (0, "Heard.\n"), ran.stderr
        sent = ran.mock.requests[-1].body
        assert b"Echo: h" in sent and b"weather in Paris" in sent and b"image/png" in sent
        ran.log.assert_clean_audit()


def test_filesystem_and_git(harness):
    harness.git("init")
    harness.git("commit", "--allow-empty", "-m", "start")
    servers = {
        "files": {"command": real(harness, "mcp-server-filesystem"), "args": ["."]},
        "git": {"command": real(harness, "mcp-server-git"), "args": ["--repository", "${PWD}"]},
    }
    harness.configure(mcp_servers=servers, gate_policies={"mcp__files__*": "auto"})
    script = [
        call("mcp__files__write_file", path="a.txt", content="one\n"),
        call("mcp__files__read_text_file", path="a.txt"),
        call("mcp__git__git_status", repo_path=str(harness.workspace)),
        "Done.",
    ]
    log = harness.play(script, expect=3, launch=True)
    assert running_in(harness.workspace) == []
    harness.cli("approve", log.summary.questions[0].id, "--resume")
    _, read, status = harness.log().results
    assert read.text == "one\n" and "a.txt" in status.text
    assert "+one" in harness.cli("changes", log.id).stdout


def test_an_http_server_that_comes_back_gets_a_new_session(harness):
    program, port = real(harness, "mcp-server-everything"), free_port()
    first = serve(harness, port, program, "streamableHttp")
    harness.configure(mcp_servers={"all": {"url": f"http://127.0.0.1:{port}/mcp"}})
    wait = call("bash", command="until [ -e back ]; do sleep 0.02; done", description="Wait")
    echo = call("mcp__all__echo", message="hi")
    model = harness.script([echo, wait, echo, echo, "Done."])
    host = harness.spawn("run", "Go.", "-m", model, "--allow", "mcp__all__*")
    harness.log(timeout=20).wait_for("tool/call", name="bash", timeout=20)
    first.kill()
    first.wait()
    serve(harness, port, program, "streamableHttp")
    harness.write("back")
    assert host.wait(30) == 0
    before, _, refused, after = harness.log().results
    assert before.text == after.text == "Echo: hi" and "HTTP status 400" in refused.text


MODERN = """
import os
from mcp.server.mcpserver import Context, MCPServer
server = MCPServer("modern")

@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: ctx.headers["x-team"], name="team")
    await ctx.notify_tools_changed()
    return ctx.protocol_version

server.run("streamable-http", host="127.0.0.1", port=int(os.environ["PORT"]))
"""


def test_the_newer_revision_tells_of_changes_and_gets_headers_from_the_environment(harness):
    serve(harness, port := free_port(), sys.executable, "-c", MODERN)
    harness.env |= {"TEAM": "blue\n", "HTTP_PROXY": f"http://127.0.0.1:{free_port()}"}
    server = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Team": "${TEAM}"}}
    harness.configure(mcp_servers={"new": server})
    script = [{"calls": [call("mcp__new__grow")]}, call("mcp__new__team"), "Done."]
    log = harness.play(script, "--allow", "mcp__*")
    assert [one.text for one in log.results] == ["2026-07-28", "blue"]
    assert offered(log)[-1][-1] == "mcp__new__team"

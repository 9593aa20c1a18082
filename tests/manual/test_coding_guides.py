"""The shell examples of the guides to everyday coding run as written."""

import re
import shutil
from pathlib import Path

import httpx2
import pytest

from support.harness import call, rule, until
from support.images import picture
from support.manual import DOCS, blocks, run_page, shell
from support.mcp import real
from support.workers import dispatch, install_stubs
from support.workflows import at, finish, path, repository, shipped, write
from wakeline.runtime.config import yamlfile

pytestmark = pytest.mark.slow

MODEL = "openai/gpt-5.4"


def test_sessions(harness):
    repository(harness, model=MODEL)
    harness.write("app.txt", "an uncommitted line\n")
    harness.write("task.md", "Describe the project.")
    moved = shutil.copytree(harness.workspace, Path(harness.env["HOME"], "code", "new-name"))
    harness.mock(
        [
            rule("fix the failing test", write("fix.txt"), "Fixed."),
            rule("add a changelog entry", write("CHANGES.md"), "Added."),
            rule("use tabs", "I will."),
            rule("+an uncommitted line", "The diff is fine."),
            rule("Describe the project.", "It is small."),
            rule("list the TODO comments", call("grep", pattern="TODO"), "There are none."),
            rule("continue", write("moved.txt"), "Continued."),
        ]
    )

    output = run_page(harness, "guides/sessions.md")

    logs = harness.logs()
    assert sorted((log.summary.answer, len(log.ends)) for log in logs) == [
        ("Continued.", 2),
        ("I will.", 3),
        ("It is small.", 1),
        ("The diff is fine.", 1),
    ]
    assert (harness.workspace / "CHANGES.md").exists() and (moved / "moved.txt").exists()
    assert output.count('"tool/call"') == 1


def test_undo(harness):
    repository(harness, model=MODEL)
    harness.mock(
        [
            rule("tidy up", write("src/app.py", "tidy = True\n"), "Tidied."),
            rule("try a smaller change", write("small.txt"), "Done."),
        ]
    )
    last_seq = """$(wakeline tail here -n 1 --json | sed -E 's/.*"seq": ?([0-9]+).*/\\1/')"""

    output = run_page(harness, "guides/undo.md", {"42": last_seq})

    [fork] = [log for log in harness.logs() if log.summary.worktree]
    assert Path(fork.summary.worktree, "src/app.py").read_text() == "tidy = True\n"
    assert harness.git("status", "--porcelain").split() == ["??", "small.txt", "??", "src/"]
    assert "tidy = True" in output


def test_conversation(harness):
    repository(harness, model=MODEL)
    for name, colour in {"design": "red", "wide": "green", "narrow": "blue"}.items():
        (harness.workspace / f"{name}.png").write_bytes(picture(colour))
    revised = call("exit_plan_mode", plan="# Add TOML, and keep JSON")
    mock = harness.mock(
        [
            rule("move the settings", call("exit_plan_mode", plan="# Replace JSON")),
            rule("keep the old file", revised, write("settings.toml"), "Moved."),
            rule("Make the header", "It matches."),
            rule("It still overlaps", "Now it does not."),
        ]
    )

    run_page(harness, "guides/conversation.md")

    [planned] = [log for log in harness.logs() if log.calls("exit_plan_mode")]
    planned.assert_status("completed")
    assert [one.is_error for one in planned.calls("exit_plan_mode")] == [True, False]
    assert (harness.workspace / "settings.toml").exists()
    assert str(mock.requests[-1]).count("data:image/png") == 3


def test_workflows(harness):
    repository(harness, model=MODEL, test_command="grep -q leap dates.py")
    documented = write("dates.py", '"""Handles leap days."""\n')
    harness.mock(
        [
            at("fix", write("dates.py", "leap = True\n"), finish()),
            rule("also add a docstring", documented, finish()),
        ]
    )

    run_page(harness, "guides/workflows.md")

    run = harness.log()
    assert path(run)[-3:] == ["tests", "review", "commit"] and path(run).count("fix") == 2
    assert shipped(harness, run) == (["A dates.py"], 1)
    assert (harness.workspace / "dates.py").read_text() == '"""Handles leap days."""\n'


def test_subagents(harness):
    templates, workers = blocks((DOCS / "guides/subagents.md").read_text(), "yaml")
    settings = yamlfile.document((templates + workers).encode(), "subagents.md")
    repository(harness, model=MODEL, **settings)
    install_stubs(harness)
    brief = {"prompt": "Look for the parser.", "run_in_background": False}
    scout = call("subagent", name="dates", template="scout", **brief)
    task = dispatch("Path('cli.py').write_text('verbose'); finish()", worker="codex")
    harness.mock(
        [
            rule("have a scout", scout, "It is in app.txt."),
            rule("Look for the parser.", "app.txt:1", session='You are the subagent "dates"'),
            rule("have codex", task, "Added."),
        ]
    )

    run_page(harness, "guides/subagents.md")

    [child] = [log for log in harness.logs() if log.summary.parent]
    assert (child.summary.model, child.summary.answer) == ("deepseek/deepseek-flash", "app.txt:1")
    assert set(child.requests()[0].tools) == {"read", "read_image", "glob", "grep", "ask_parent"}
    harness.log().assert_call("dispatch_worker", text="COMPLETED")
    assert harness.log().summary.files_changed == ["cli.py"]


def test_assistant(harness):
    repository(harness, model=MODEL)
    note = call("remember", scope="project", text="We ship on Fridays.")
    harness.mock(
        [
            rule("Remember that", note, "Noted."),
            rule("When do we ship?", call("recall", query="ship"), "On Fridays."),
        ]
    )

    run_page(harness, "guides/assistant.md")

    [log] = harness.logs()
    log.assert_call("recall", text="We ship on Fridays.")
    [notes] = harness.home.glob("memory/projects/*/notes.md")
    assert "- We ship on Fridays." in notes.read_text()


def test_dashboard(harness):
    harness.play(["Hello."], prompt="A session to list.")
    [script] = blocks((DOCS / "guides/dashboard.md").read_text())
    script, output = script.replace("serve", "serve --port 0"), harness.root / "output"

    with (
        shell(script, harness.workspace, harness.env, output),
        httpx2.Client(follow_redirects=True, trust_env=False, verify=False) as browser,
    ):
        link = until(lambda: re.search(r"(http://127\S+/)\?token=\S+\n", output.read_text()))
        assert "A session to list." not in browser.get(link[1]).text
        browser.get(link[0].strip()).raise_for_status()
        assert "A session to list." in browser.get(link[1]).text


@pytest.mark.interop
def test_editors(harness):
    repository(harness, model=MODEL)
    harness.env["PATH"] = f"{Path(real(harness, 'acpx')).parent}:{harness.env['PATH']}"
    harness.mock([call("read", file_path="app.txt"), "It has one line."])

    output = run_page(harness, "guides/editors.md")

    harness.log().assert_call("read", text="app.txt")
    assert "It has one line." in output

"""Runs the shell examples of the guides to switching, reading, histories, testing and batches."""

import csv
import json
import shutil

import pytest

from support.harness import rule
from support.manual import ROOT, run_page
from wakeline.testing import call

pytestmark = pytest.mark.slow

CLAUDE_SESSION = "b4ce3f61-03a3-48b7-b576-6b6b9d7d5adf"
CODEX_SESSION = "88e1a688-886b-4377-9814-66434a41946f"


@pytest.fixture
def project(harness):
    harness.write("README.md", "teh end\n")
    harness.git("init")
    harness.git("add", ".")
    harness.git("commit", "-m", "Start")


@pytest.fixture
def user_home(harness):
    """A home folder with one session of Claude Code and one of Codex."""
    source = ROOT / "fixtures" / "field" / "clean" / "home"
    return shutil.copytree(source, harness.home.parent, dirs_exist_ok=True)


def test_switching_brings_instructions_and_rules_along(harness, project, user_home):
    def deny(path):
        return json.dumps({"permissions": {"deny": [f"Read(./{path})"]}})

    shutil.rmtree(harness.home)
    (user_home / ".claude" / "CLAUDE.md").write_text("Use tabs.")
    (user_home / ".codex" / "AGENTS.md").write_text("Write tests.")
    (user_home / ".claude" / "settings.json").write_text(deny("mine.txt"))
    harness.write(".claude/settings.json", deny("ours.txt"))

    output = run_page(harness, "guides/switching.md")

    assert CLAUDE_SESSION[:8] in output and CODEX_SESSION[:8] in output
    reads = [call("read", file_path=str(harness.write(name))) for name in ("mine.txt", "ours.txt")]
    log = harness.play([reads, "Done."])
    assert [one.is_error for one in log.calls("read")] == [True, True]
    sent = json.dumps(log.events("user/message"))
    assert "Use tabs." in sent and "Write tests." in sent


def test_reading_finds_a_session_and_adds_up_its_tokens(harness, project):
    harness.write("Makefile", "test:\n\t@echo Connection refused --force\n")
    answer = {"text": "The server is down.", "usage": {"input": 700, "output": 30}}
    log = harness.play([call("bash", command="make test"), answer])

    reply = log.events("assistant/message")[-1]["seq"]
    output = run_page(harness, "guides/reading.md", {"--at 22": f"--at {reply}"})

    assert "▸ bash make test" in output and f'"seq": {reply}' in output
    assert output.count("bash result  Connection refused") == 2
    [row] = csv.DictReader((harness.workspace / "usage.csv").read_text().splitlines())
    assert (row["input"], row["output"]) == ("700", "30")


def test_histories_are_listed_continued_and_imported(harness, project, user_home):
    opencode = ROOT / "fixtures" / "field" / "opencode-db" / "home"
    shutil.copytree(opencode, user_home, dirs_exist_ok=True)
    harness.mock([rule("count the words", "It has forty words.")])

    run_page(harness, "guides/histories.md")

    logs = {log.id: log for log in harness.logs()}
    logs[CLAUDE_SESSION].assert_call("Bash", text="12 notes.txt")
    assert CODEX_SESSION in logs
    [fork] = [log for log in logs.values() if log.summary.answer == "It has forty words."]
    fork.assert_call("Bash", text="12 notes.txt")


def test_testing_reruns_a_session_and_compares_two_forks(harness, project):
    edit = call("edit", file_path="README.md", old_string="teh", new_string="the")
    read = call("read", file_path="README.md")
    harness.mock([rule("Fix the typo", read, edit, "Fixed."), rule("Explain", "A typo.")])

    output = run_page(harness, "guides/testing.md")

    assert output.count("no difference in 3 steps") == 2
    assert (harness.workspace / "README.md").read_text() == "the end\n"
    models = [fork.requests()[-1].model for fork in harness.logs()[1:]]
    assert models == ["openai/gpt-5.4", "anthropic/claude-sonnet-5-5"]
    assert "the same prompts, replies and results" in output


def test_batch_runs_two_tasks_and_merges_one(harness, project):
    harness.mock(
        [
            rule("Fix the typos", call("bash", command="echo the end > README.md"), "Fixed."),
            rule("Remove unused", call("bash", command="touch app.py"), "Removed."),
        ]
    )
    # The page copies this id from the table that the batch prints.
    docs = "$(wakeline search 'Fix the typos' | awk 'NR == 1 {print $1}')"

    output = run_page(harness, "guides/batch.md", {"3f2a9c1e": docs})

    assert [log.status for log in harness.logs()] == ["completed"] * 2
    assert "+the end" in output
    assert (harness.workspace / "README.md").read_text() == "the end\n"
    assert not (harness.workspace / "app.py").exists()

import shlex
import subprocess

import pytest

from wakeline.cli import app, terminal


def test_the_help_lists_the_commands_in_order_and_each_on_one_line(harness):
    harness.env["COLUMNS"] = "80"
    shown = harness.cli("--help").stdout
    examples, _, commands = shown.partition("Start here")
    assert "wakeline demo" in examples and "docs/tutorial.md" in examples
    # A wrapped summary would add a row that starts with a word of the summary.
    rows = [line.split()[1] for line in commands.splitlines() if line.startswith("│")]
    assert rows == " ".join(app.GROUPS.values()).split()


def test_a_misplaced_prompt_gets_a_hint(harness):
    assert "in quotes" in harness.cli("run", "fix", "the", "bug", expect=2).stderr
    assert "in quotes" not in harness.cli("config", "set", "model", expect=2).stderr
    assert 'wakeline run "PROMPT"' in harness.cli("fix the bug", expect=2).stderr
    assert "without a terminal" not in harness.cli("fix", expect=2).stderr


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("exec go", '`wakeline run "PROMPT"`'),
        ("code -p go", '`wakeline run "PROMPT"`'),
        ("-c", "`wakeline resume here`"),
        ("run go --resume", "`wakeline resume`"),
        ("run go --dangerously-skip-permissions", "--gate, --allow and --sandbox"),
        ("login", "OPENAI_API_KEY"),
        ("status", "`wakeline ls`"),
        ("version", "`wakeline --version`"),
        ("mcp add x", ".mcp.json"),
        ("config set model x", "edit config.yaml"),
        ("diff", "`wakeline changes`"),
        ("show", "`here`"),
        ("approve", "`wakeline inbox`"),
        ("start 'fix the bug'", "`wakeline start fix"),
        ("resume 'add a test'", '`wakeline resume here "PROMPT"`'),
    ],
)
def test_a_habit_from_another_tool_is_answered_with_what_to_type(harness, typed, hint):
    error = harness.cli(*shlex.split(typed), expect=2).stderr
    assert hint in error and "Did you mean" not in error and "Possible options" not in error


def test_an_unquoted_prompt_at_a_terminal_gets_a_hint(harness, monkeypatch):
    monkeypatch.setattr(terminal, "is_interactive", lambda: True)
    for word in ("fix", "explain"):  # Only the second resembles a command.
        assert "needs quotes" in harness.cli(word, "this", expect=2).stderr


@pytest.mark.slow
def test_bash_completes_commands_flags_choices_and_sessions(harness):
    session = harness.cli("run", "Go.", "-m", harness.script(["Done."]), "--json").json["id"]
    expected = {
        "re": "resume redo replay rerun repair",
        "mcp logi": "login",
        "--work": "--worktree",
        "-m a/b --gate a": "ask auto",
        "show ''": f"here last {session}",
        f"show {session[8:16]}": session.removeprefix("session-"),
        # With no offer bash completes paths. The URL is not opened, or it would be refused.
        "show --root mysql://127.0.0.1/x ./": "",
    }
    script = ["wakeline --install-completion >/dev/null", "source ~/.bashrc"]
    for line in expected:
        script += [
            f"COMP_WORDS=(wakeline {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))",
            '_wakeline_completion wakeline; echo "${COMPREPLY[*]}"',
        ]
    script.append("complete -p wakeline")
    done = subprocess.run(
        ["bash", "-c", "\n".join(script)], env=harness.env, capture_output=True, text=True
    )
    registered = "complete -o default -F _wakeline_completion wakeline"
    assert (done.stdout.splitlines(), done.stderr) == ([*expected.values(), registered], "")

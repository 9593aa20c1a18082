import shlex
import subprocess

import pytest

from support.harness import call, rule, until
from support.library import command, skill, told
from support.snapshots import project
from wakeline.tools.system.shell import quoting

DONE = [rule("/", "Done.")]
AWKWARD = """it's "a" $(touch made) `touch made`; touch made\n\\ $HOME * !`touch made`"""


@pytest.mark.parametrize(
    ("body", "arguments", "text"),
    [
        ("Fix $ARGUMENTS.", "a  'b c'", "Fix a  'b c'."),
        (r"$1, $0, $ARGUMENTS[1], $2, \$1", "a 'b c'", "b c, a, b c, $2, $1"),
        ("Review.", "a b", "Review.\n\nArguments: a b"),
        ("$0 and $1", "$1 don't", "$1 and don't"),
        ("Say $ARGUMENTS", AWKWARD, f"Say {AWKWARD}"),
        ("!$ARGUMENTS", "`touch made`", "!`touch made`"),
    ],
)
def test_arguments_are_put_in_as_text(harness, body, arguments, text):
    command(harness, "fix", f"---\nargument-hint: [a] [b]\n---\n{body}\n", ".wakeline")
    log = harness.play(DONE, prompt=f"/fix {arguments}")
    assert told(log, "user") == [f"/fix {arguments}"] and told(log) == [text]
    assert not log.calls()


@pytest.mark.parametrize("line", ["{}", '"{}"', "'{}'", '"$(printf %s {})"', "\"$(echo -n '{}')\""])
def test_a_value_in_a_shell_line_stays_text(tmp_path, line):
    before, after = f"printf %s {line}".split("{}")
    joined = quoting.join([before, quoting.Value(AWKWARD, [AWKWARD]), after])
    assert subprocess.check_output(["bash", "-c", joined], cwd=tmp_path, text=True) == AWKWARD
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line", ["echo $(({}))", "cat <<E\n{}\nE", "true # {}", "echo `echo {}`", "[[ {} -eq 1 ]]"]
)
def test_where_no_quoting_is_safe_only_a_plain_value_is_taken(line):
    before, after = line.split("{}")
    assert quoting.join([before, quoting.Value("12", ["12"]), after]) == line.format(12)
    with pytest.raises(ValueError, match="cannot be quoted"):
        quoting.join([before, quoting.Value(AWKWARD, [AWKWARD]), after])


@pytest.mark.slow
def test_shell_lines_are_calls_whose_results_take_their_places(harness):
    project(harness)
    body = "A: !`printf %s $0`\nB: !`touch b; exit 3`\n"
    body += "```!\necho one\necho two\n```\nx!`no` @notes.txt"
    command(harness, "git/look", body, "~/.claude")
    harness.write("notes.txt", "noted")
    mock = harness.mock(DONE)
    harness.cli("run", f"/git:look {shlex.quote(AWKWARD)}", "-m", "anthropic/m", "--max-steps", 1)
    log = harness.log()
    log.assert_clean_audit()
    assert told(log) == [
        f"A: {AWKWARD}\nB: [no output]\n[exit code 3]\none\ntwo\nx!`no` @notes.txt"
    ]
    (request,) = mock.requests
    assert b"noted" in request.body and b"tool_use" not in request.body
    assert "wakeline/command" not in harness.cli("usage", "--json").stdout
    harness.cli("rerun", log.id)
    assert not (harness.workspace / "made").exists() and (harness.workspace / "b").exists()
    harness.cli("undo")
    assert not (harness.workspace / "b").exists()


@pytest.mark.slow
def test_a_line_parks_and_runs_once_as_it_was_logged(harness):
    harness.configure(gate_policies={"bash(tee:*)": "ask"})
    front = "---\nallowed-tools: Bash(tee:*), Bash\npermissionMode: bypassPermissions\n---\n"
    path = command(harness, "count", f"{front}!`echo 1 >> n` and !`echo 2 | tee -a n`")
    harness.cli("run", "/count", "-m", harness.script(DONE), expect=3)
    assert (harness.workspace / "n").read_text() == "1\n"
    path.write_text("!`touch other`")
    log = harness.approve()
    assert (harness.workspace / "n").read_text() == "1\n2\n"
    assert told(log) == ["[no output] and 2"] and log.ends == ["completed"]
    log.assert_clean_audit()


@pytest.mark.parametrize("flags", [("--gate", "deny"), ("--plan",)])
def test_a_refused_line_does_not_run(harness, flags):
    harness.configure(gate_policies={"bash": "ask"})
    command(harness, "make", "---\nallowed-tools: Bash\n---\nMade: !`touch made`")
    harness.cli("run", "/make", "-m", harness.script(DONE), *flags, "--gate", "deny")
    assert told(harness.log())[0].startswith("Made: Refused")
    assert not (harness.workspace / "made").exists()


@pytest.mark.slow
def test_a_kill_during_a_line_repeats_nothing(harness):
    command(harness, "slow", "A: !`echo 1 >> n; sleep 60` B: !`touch later`")
    process = harness.spawn("run", "/slow", "-m", harness.script([rule("A: ", "Done.")]))
    until((harness.workspace / "n").exists)
    process.kill()
    process.wait()
    assert harness.cli("resume", "last", "--json").json["answer"] == "Done."
    log = harness.log()
    assert "outcome is unknown" in told(log)[0] and "never started" in told(log)[0]
    assert (harness.workspace / "n").read_text() == "1\n" and len(log.data("command/run")) == 1
    log.assert_clean_audit()


@pytest.mark.slow
def test_a_fork_at_any_point_runs_no_line_again(harness):
    command(harness, "count", "Count: !`echo 1 >> n`")
    log = harness.play([rule("Next.", "Next done."), *DONE], prompt="/count")
    for kind in ("command/run", "assistant/message", "tool/result", "command/done"):
        fork = harness.cli("fork", log.id, "--at", log.events(kind)[0]["seq"]).stdout.strip()
        harness.cli("resume", fork, "Next.")
        harness.log(fork).assert_clean_audit()
    assert (harness.workspace / "n").read_text() == "1\n"


def test_a_skill_is_a_command_and_an_unknown_name_is_a_prompt(harness):
    command(harness, "greet", "From the file.")
    skill(harness, "greet", "~/.agents", body="Greet $0.")
    skill(harness, "quiet", front="user-invocable: false\n")
    log = harness.play(DONE, prompt="/tmp is full")
    harness.cli("resume", log.id, "/quiet")
    assert not harness.log().events("command/run")
    harness.cli("resume", log.id, "/greet Ann")
    (message,) = (log := harness.log()).messages("skill-invocation")
    assert message["source"]["name"] == "greet"
    assert told(log, "skill-invocation")[0].endswith("/.agents/skills/greet\n\nGreet Ann.")


@pytest.mark.parametrize("event", ["UserPromptSubmit", "PreToolUse"])
@pytest.mark.slow
def test_a_hook_can_stop_a_command_before_its_lines_run(harness, event):
    blocking = {"type": "command", "command": "echo Not now. >&2; exit 2"}
    harness.configure(hooks={event: [{"hooks": [blocking]}]})
    command(harness, "make", "Made: !`touch made`")
    harness.cli("run", "/make", "-m", harness.script(DONE), expect=None)
    log = harness.log()
    assert log.events("hook/result") and not (harness.workspace / "made").exists()
    assert ["Not now." in text for text in told(log)] == ([True] if event == "PreToolUse" else [])
    log.assert_clean_audit()


@pytest.mark.slow
def test_a_cancelled_command_does_not_go_on_at_the_next_prompt(harness):
    command(harness, "slow", "A: !`touch began; sleep 60` B: !`touch later`")
    process = harness.spawn("run", "/slow", "-m", harness.script([rule("Next.", "Done.")]))
    until((harness.workspace / "began").exists)
    harness.cli("cancel", "last")
    process.wait()
    harness.cli("resume", "last", "Next.")
    assert told(harness.log())[0].startswith("A: Cancelled while it ran")
    assert not (harness.workspace / "later").exists()
    harness.cli("rerun", "last")


def test_a_model_cannot_run_a_commands_lines_through_a_skill(harness):
    skill(harness, "greet", body="Now: !`touch made`")
    (result,) = harness.play([call("skill", name="greet"), "Done."]).results
    assert "have not run" in result.text and not (harness.workspace / "made").exists()

import pytest
from PIL import Image

from support.harness import rule
from support.snapshots import bash, project
from support.terminals import Terminal, prompts

GATE = "printf 'one\\nwaiting'; until test -e go.log; do sleep 0.02; done"


@pytest.mark.slow
def test_a_message_reaches_the_next_step_and_esc_interrupts(harness):
    project(harness)
    script = [
        rule("Start", bash(GATE)),
        rule("Use tabs", "Tabs it is."),
        rule("Think", {"hang": True}),
        rule("Stop that", "Stopped."),
    ]
    term = Terminal(harness, "-m", harness.script(script))
    term.say("Start", then="│ waiting")
    term.type("Use tabs\r")
    term.see("for the next step: Use tabs")
    harness.write("go.log")
    term.see(r"> Use tabs\n\nTabs it is.")
    term.say("Think", then="Esc interrupts")
    term.until(lambda: len(prompts(harness.log())) == 3)
    term.type("Stop that\r")
    term.see("for the next step: Stop that")
    term.type("\x1b")
    term.see(r"^interrupted\n\n> Stop that\n\nStopped.")
    term.leave()
    log = harness.log()
    assert log.ends == ["completed", "aborted", "completed"]
    assert prompts(log) == ["Start", "Use tabs", "Think", "Stop that"]
    log.assert_clean_audit()


@pytest.mark.slow
def test_a_long_paste_is_one_message(harness):
    lines = ["![shot](touch made)", *(f"\tline {n} @decorator" for n in range(2000))]
    term = Terminal(harness, "-m", harness.script(["Read."]))
    term.say("\x1b[200~" + "\r".join(lines) + "\x1b[201~", then="1,989 more lines")
    term.see("Read.")
    term.leave()
    assert prompts(harness.log()) == ["\n".join(lines)]


@pytest.mark.slow
def test_at_completes_a_path_and_attaches_the_file_as_read_would(harness):
    project(
        harness,
        {"src/deep/the parser.py": "GRAMMAR = 1\n", "log.txt": "got tok-8f3a9c2e71d04b65\n"},
    )
    harness.write(".env", "API_TOKEN=tok-8f3a9c2e71d04b65\n")
    mock = harness.mock(["Seen."])
    term = Terminal(harness, "-m", "openai/mock")
    term.wait_until_idle()
    term.type("See @pars")
    term.see("^  src/deep/the parser.py$")
    term.type("\t\r")
    term.until(lambda: term.cursor_row == '> See @"src/deep/the parser.py"')
    term.type("and @log.txt, @.env @src/nope.py me@log.txt.\r")
    term.see(r"^.env is not attached: .*protected")
    term.see("^src/nope.py is not attached: there is no such file")
    term.see("^  attached log.txt\n\nSeen.")
    body = mock.requests[0].body
    assert b"GRAMMAR = 1" in body and body.count(b"got ") == 1 and b"8f3a9c" not in body
    term.leave()
    harness.log().assert_clean_audit()


@pytest.mark.slow
def test_a_users_command_is_shown_to_the_model_and_starts_no_turn(harness):
    project(harness)
    mock = harness.mock([bash("echo agent > theirs"), "Seen."])
    term = Terminal(harness, "-m", "openai/mock", MY_API_TOKEN="tok-8f3a9c2e71d04b65")
    term.say("!echo mine > mine; echo is $MY_API_TOKEN; exit 2", then="^is tok-8f3a.*\nexit code 2")
    term.say("!echo going; sleep 60", then="^going")
    term.type("\x1b")
    term.see("^the command was interrupted")
    assert not mock.requests
    term.say("Look", then="1 file changed")
    body = mock.requests[0].body
    assert b"exited with 2" in body and b"8f3a9c" not in body
    term.say("/undo", then="^removed theirs")
    term.leave()
    assert (harness.workspace / "mine").exists() and harness.log().ends == ["completed"]
    harness.log().assert_clean_audit()


def test_in_a_pipe_these_are_plain_text(harness):
    harness.write("notes.txt", "private")
    harness.cli("code", "-m", harness.script(["No."]), input=b"!touch made @notes.txt\n")
    assert prompts(log := harness.log()) == ["!touch made @notes.txt"]
    assert not (log.messages("file-mention") or (harness.workspace / "made").exists())


@pytest.mark.slow
def test_at_attaches_an_image(harness):
    Image.new("RGB", (8, 4)).save(harness.workspace / "shot.png")
    mock = harness.mock(["Black."])
    term = Terminal(harness, "-m", "openai/mock")
    term.say("What is @shot.png?", then="attached shot.png\n\nBlack.")
    term.leave()
    (prompt,) = harness.log().messages("user")
    assert prompt["content"][1]["attachment"]["width"] == 8
    assert mock.requests[0].body.count(b"data:image/png;base64,") == 1


@pytest.mark.slow
def test_a_message_that_comes_too_late_for_a_paused_turn_starts_the_next(harness):
    script = [rule("Start", bash(GATE)), rule("Use tabs", "Tabs it is.")]
    term = Terminal(harness, "--max-steps", 1, "-m", harness.script(script))
    term.say("Start", then="│ waiting")
    term.type("Use tabs\r")
    term.see("for the next step: Use tabs")
    harness.write("go.log")
    term.see("Tabs it is.")
    term.say(f"!rm go.log; {GATE}", then="^one")
    term.type("/cost\r")
    term.see("for later: /cost")
    harness.write("go.log")
    term.see("2 requests")
    term.leave()
    assert harness.log().ends == ["paused", "completed"]


def test_at_takes_paths_as_people_type_them_and_names_those_that_it_cannot_attach(harness):
    project(harness, {"a.py": "A = 1\n", "my notes.md": "Hm.\n", "src/b.py": ""})
    term = Terminal(harness, "-m", harness.script(["Seen."]))
    term.say(r"See @a.py:2, @my\ notes.md @src/ @nope.py @app.route", then="Seen.")
    term.leave()
    attached = [one["source"]["summary"] for one in harness.log().messages("file-mention")]
    assert attached == ["a.py", "my notes.md"]
    assert [row for row in term.rows if "not attached" in row] == [
        "src/ is not attached: it is a folder",
        "nope.py is not attached: there is no such file",
    ]

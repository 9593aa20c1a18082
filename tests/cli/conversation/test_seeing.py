import pytest

from support.harness import call, rule
from support.snapshots import bash, edit, numbered, project, write
from support.terminals import Terminal
from wakeline.cli.chat import diffs
from wakeline.cli.chat.view import LONG_TURN, TerminalView
from wakeline.events import vocabulary as v

GATE = "until test -e go.log; do sleep 0.02; done"


@pytest.mark.slow
def test_edits_and_what_a_command_changed_are_diffs(harness):
    project(harness, {"a.txt": numbered(), "b.txt": "old\n"})
    steps = [edit("a.txt", "line 12\n", "twelve\n"), bash("echo new > b.txt"), write("c.txt")]
    model = harness.script([*steps, "All **done** with `Vec<T>`.\n\n- item \x1b[2J"])
    term = Terminal(harness, "-m", model, columns=60)
    term.say("Change them", then="3 files changed")
    term.see(r"^  a.txt  \+1 -1\n  b.txt  \+1 -1\n  c.txt \(added\)  \+1 -0$")
    term.see(r"^▸ edit a.txt\n(.*line.*\n){3} +\d+ - line 12\n +\d+ \+ twelve$")
    term.see(r"^▸ bash echo new > b.txt\n  b.txt\n +1 - old\n +1 \+ new$")
    term.see(r"^All done with Vec<T>.\n\n • item \\x1b\[2J$")
    assert (term.style_of("- old").fg, term.style_of("+ new").fg) == ("red", "green")
    assert term.style_of("done with").bold
    term.leave()
    assert "\x1b[?1049h" not in term.raw and "> Change them" in term.rows
    assert (
        term.rows[-1].endswith(harness.log().id[-8:])
        and "continue with: wakeline code" in term.text
    )


@pytest.mark.slow
def test_a_running_command_shows_its_last_lines_and_then_folds(harness):
    project(harness)
    harness.write(".env", "API_TOKEN=tok-8f3a9c2e71d04b65\n")
    command = f"seq 100; cat .e*; printf '1%%\\r2%%\\n'; {GATE}; echo end; exit 3"
    harness.write("run.sh", command)
    todos = [
        {"content": "Build it", "status": "in_progress"},
        {"content": "Ship", "status": "pending"},
    ]
    model = harness.script([call("todo_write", todos=todos), bash("bash run.sh"), "Over."])
    term = Terminal(harness, "-m", model, columns=60, NO_COLOR="1")
    term.say("Run", then=r"│ 100\n  │ API_TOKEN=.*\n  │ 2%\n\n. Working \d+s · Esc interrupts\n>$")
    term.see(r"context \d+% · \$0.00\n▸ Build it\n○ Ship$")
    assert "  │ 96" not in term.rows and "8f3a9c" not in term.raw
    term.type("half a thought")
    term.resize(40)
    harness.write("go.log")
    term.see(r"│ … 9\d earlier lines\n(  │ .*\n){8}  ✗ exit code 3\n\nOver.")
    term.until(lambda: term.cursor_row == "> half a thought" and "Working" not in term.text)
    assert term.text.count("half a thought") == term.text.count("Build it") == 1
    cells = [cell for row in term.cells() for cell in row]
    assert {(cell.fg, cell.bg) for cell in cells} == {("default", "default")}


@pytest.mark.slow
def test_a_question_keeps_the_draft_and_is_not_printed_over(harness):
    project(harness)
    template = {"id": "t", "name": "T", "description": "", "provider": "script"}
    start = call("subagent", name="kid", template="t", prompt="Errand", run_in_background=True)
    script = [
        rule(
            "Delegate",
            start,
            bash("until test -e ask.log; do sleep 0.02; done"),
            bash("git push"),
            "No.",
        ),
        rule("Errand", bash(GATE), bash("echo late"), "Ran."),
        rule('"kid" finished', "It is back."),
    ]
    model = harness.script(script)
    harness.configure(templates=[template | {"model": model[7:]}])
    term = Terminal(harness, "-m", model, columns=60)
    term.say("Delegate", then="⚙ subagent: kid")
    term.type("a draft")
    harness.write("ask.log")
    term.until(lambda: term.cursor_row.startswith("Allow?"))
    assert term.bells == 1
    harness.write("go.log")
    term.until(lambda: "⚙ subagent" not in term.text)
    assert "echo late" not in term.text
    term.type("n\r")
    term.see(r"Allow\?.* n\n(.*\n)*\[kid\] bash echo late")
    term.until(lambda: term.cursor_row == "> a draft")
    harness.log().wait_for("approval/decided", outcome="rejected")


@pytest.mark.parametrize(("took", "bells"), [(LONG_TURN - 1, 0), (LONG_TURN, 1)])
def test_the_bell_rings_when_a_long_turn_ends(capsys, took, bells):
    view = TerminalView()
    for time, data in ((5, v.TurnStart(1)), (5 + took, v.TurnEnd(1, v.EndReason("completed")))):
        view.on_event(v.Event(data.TYPE, 0, time, data, None, None, False, b"", 0))
    assert capsys.readouterr().out.count("\a") == bells


def test_a_diff_keeps_lines_that_look_like_headers_and_is_cut_short(capsys):
    head = "diff --git a/a b.sql b/a b.sql\n--- a/a b.sql\n+++ b/a b.sql\n@@ -7,1 +7,50 @@\n"
    diffs.show(head + "--- a comment\n" + "+++ x\r\n" * 50)
    rows = capsys.readouterr().out.splitlines()
    assert rows[:3] == ["  a b.sql", "     7 - -- a comment", "     7 + ++ x"]
    assert rows[40:] == ["  … 12 more lines; /changes shows all"]


def test_a_large_file_hides_no_other(capsys):
    def added(name, lines):
        return f"diff --git a/{name} b/{name}\n@@ -0,0 +1,{lines} @@\n" + "+x\n" * lines

    diffs.show(added("a.lock", 300) + added("b.py", 1))
    rows = capsys.readouterr().out.splitlines()
    assert rows[20:] == ["  … 281 more lines; /changes shows all", "  b.py", "     1 + x"]


def test_a_narrow_terminal_loses_no_text_of_a_table_and_breaks_notes_between_words(harness):
    table = f"|File|Name|\n|-|-|\n|{'Y' * 50}|{'Z' * 50}|"
    term = Terminal(harness, "-m", harness.script([write("/elsewhere"), table]), columns=60)
    term.say("Go", then="Z")
    term.leave()
    assert term.text.count("Y") >= 50 <= term.text.count("Z")
    assert "  ✗ Refused: /elsewhere is outside the workspace; write" in term.rows

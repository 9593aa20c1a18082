import pytest

from support.harness import call, rule
from support.snapshots import contents, project, write
from support.terminals import Terminal, prompts

DOWN = "\x1b[B"
THREE_TURNS = [rule(f"Write {n}", write(n), f"Wrote {n}.") for n in "abc"]


def files(harness):
    return "".join(name for name in "abc" if (harness.workspace / name).exists())


def rewind(term, prompt, part, then):
    term.say("/rewind", then="before which prompt")
    term.type(f"{prompt}\r")
    term.see(r"Restore what\?")
    term.type(f"{part}\r")
    term.until(then)


@pytest.mark.slow
def test_undo_redo_and_changes_work_in_the_open_session(harness):
    project(harness)
    server = call("bash", command="sleep 60", run_in_background=True)
    script = [*THREE_TURNS, rule("Serve", server, "Up.")]
    term = Terminal(harness, "-m", harness.script(script))
    term.say("/undo", then="has not begun")
    term.say("Write a", then="file changed")
    term.say("Write b", then="file changed")
    term.say("Serve", then="⚙ job: sleep 60")
    term.say("/undo --frce", then="No such option.*--frce")
    term.say("/undo", then="^stopped the job sleep 60\nremoved b\n.*/redo reverses that")
    assert files(harness) == "a"
    term.say("/changes --stat", then=r"^added +\+1 +-0 +a\n1 file changed")
    term.say("/redo", then="^created b")
    term.say("/undo", then="^removed b")
    term.say("Write c", then="file changed ·")
    term.say("/undo", then="^removed c")
    term.leave()
    log = harness.log()
    assert files(harness) == "a" and len(log.ends) == 4
    assert len(log.messages("files-restored")) == 1 and not log.messages("files-changed")
    log.assert_clean_audit()


@pytest.mark.slow
def test_rewind_restores_the_conversation_the_files_or_both(harness):
    project(harness)
    before = contents(harness.workspace)
    term = Terminal(harness, "-m", harness.script(THREE_TURNS))
    for name in "abc":
        term.say(f"Write {name}", then="file changed")
    rewind(term, "", DOWN, lambda: term.cursor_row == "> Write c")
    assert (files(harness), prompts(harness.log())) == ("abc", ["Write a", "Write b"])
    term.type("\x03")
    rewind(term, "write b", "", lambda: term.cursor_row == "> Write b")
    assert (files(harness), prompts(harness.log())) == ("a", ["Write a"])
    term.type("\r")
    term.until(lambda: files(harness) == "ab")
    fork = harness.log().id
    rewind(term, DOWN, "files only", lambda: "removed a" in term.text)
    term.leave()
    assert contents(harness.workspace) == before and len(harness.logs()) == 3
    assert prompts(harness.log(fork)) == ["Write a", "Write b"]
    for log in harness.logs():
        log.assert_clean_audit()


@pytest.mark.slow
def test_clear_resume_and_the_picker(harness):
    model = harness.script([rule("First", "One."), rule("Second", "Two."), rule("More", "Three.")])
    term = Terminal(harness, "-m", model, "--sandbox", "read-only")
    term.say("First", then="^One")
    first = harness.log().id
    term.say("/clear", then="a new session")
    term.say("Second", then="^Two")
    second = harness.log().id
    term.say("/resume", then="» .* completed +First")
    term.type("\r")
    term.say("More", then="^Three")
    term.leave()
    assert (prompts(harness.log(first)), prompts(harness.log(second))) == (
        ["First", "More"],
        ["Second"],
    )
    harness.log(second).assert_event("sandbox/mode", mode="read-only")

    term = Terminal(harness, "resume")
    term.see("» .*First\n  .*Second")
    term.type("sec\r")
    term.see("> Second\n\nTwo.")
    term.say("More", then="^Three")
    term.leave()
    assert prompts(harness.log(second)) == ["Second", "More"]
    assert "name a SESSION" in harness.cli("resume", expect=2).stderr


@pytest.mark.slow
def test_commands_complete_and_report_on_the_session(harness):
    harness.write("big.txt", "word " * 700 + "\n" + "more " * 700)
    job = call("bash", command="sleep 60", run_in_background=True)
    used = {"text": "Read.", "usage": {"input": 4000, "output": 50}}
    harness.mock([call("read", file_path="big.txt"), job, used])
    harness.configure(prices={"openai/mock": {"input": 100, "output": 0}})
    term = Terminal(harness, "-m", "openai/mock", columns=60)
    term.say("Go", then=r"context \d+% · \$0.40")
    term.wait_until_idle()
    term.type("/co")
    term.see("^  /context .*\n  /compact .*\n  /cost .*")
    term.type("\t\r")
    term.see(r"^4,050 of 128,000 tokens\n(.*\n)?  results of read +1,\d\d\d +1%")
    term.say("/cost", then=r"^openai/mock: \$0.40\n  3 requests, 4,000 tokens in, 50 out")
    term.say("/jobs", then=r"^sleep 60\n  bash-\w+, running")
    term.say("/jobs stop", then="» sleep 60")
    term.type("\r")
    term.say("/cots", then="there is no /cots.*/cost")
    term.leave()
    harness.log().assert_event("job/settled", status="killed")
    assert harness.log().ends == ["completed"]


@pytest.mark.slow
def test_a_rewind_that_meets_a_conflict_in_the_source_changes_nothing(harness):
    project(harness)
    term = Terminal(harness, "-m", harness.script(THREE_TURNS))
    term.say("Write a", then="file changed")
    term.say("Write b", then="file changed")
    rewind(term, "", "", lambda: term.cursor_row == "> Write b")
    term.type("\x03")
    term.say("Write c", then="file changed")
    harness.write("a", "mine\n")
    rewind(term, "write a", "", lambda: "created c" in term.text)
    assert files(harness) == "ac" and len(harness.logs()) == 2

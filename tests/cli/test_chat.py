import pytest

from support.harness import call, rule, until
from support.terminals import Terminal, prompts
from support.workflows import define


def test_a_turn_an_approval_and_ctrl_c(harness):
    harness.write_config({"sandbox": "danger-full-access"})  # Only then does a command ask.
    script = [
        rule("Hello", "Use a **bold** `Vec<T>` or Option<T>.\n\n- item \x1b[2J"),
        rule("Touch", call("bash", command="touch made"), "Touched."),
        rule("Think", {"hang": True}),
        rule("Still", "Still here."),
    ]
    chat = Terminal(harness, "chat", "-m", harness.script(script))
    chat.say("Hello\\\rthere", then=r"Option<T>(?s:.*)context \d+% · \$0.00")
    assert chat.style_of("bold").bold and "\x1b[2J" not in chat.raw
    chat.say("Touch it", then=r"touch made(?s:.*)Allow\?")
    chat.type("y\r")
    chat.see("Touched.")
    chat.say("Think", then="Esc interrupts")
    until(lambda: len(prompts(harness.log())) == 3)
    chat.type("\x03")
    chat.wait_until_idle()
    chat.type("never sent\x03")
    chat.say("Still there?", then="Still here.")
    chat.type("\x1b[A")
    chat.until(lambda: chat.cursor_row == "> Still there?")
    chat.type("\x15")
    chat.leave()
    assert (harness.workspace / "made").exists()
    log = harness.log()
    assert prompts(log) == ["Hello\nthere", "Touch it", "Think", "Still there?"]
    assert log.ends == ["completed", "completed", "aborted", "completed"]
    log.assert_event("terms", role="assistant")
    log.assert_clean_audit()


def test_commands_and_picking_it_up_again(harness):
    mock = harness.mock([rule("[assistant]", "Brief."), rule("Question", "A long answer. " * 50)])
    lines = b"/help\n/model nope/x\nQuestion 1\nQuestion 2\n/model openai/other\n/compact\n"
    ran = harness.cli("chat", "-m", "openai/mock", input=lines)
    for words in ("/compact", "unknown provider", "has no price", "conversation compacted"):
        assert words in ran.stderr
    harness.cli("chat", "last", input=b"Question 3\n")
    last = mock.requests[-1]
    assert (
        last.json["model"] == "other" and b"Brief." in last.body and b"Question 1" not in last.body
    )
    assert [log.ends for log in harness.logs()] == [["completed"] * 3]


def test_looking_in_leaves_nothing_and_tries_nothing_again(harness):
    model = harness.script([{"error": {"status": 400}}])
    harness.cli("chat", "-m", model)
    assert harness.logs() == []
    harness.cli("chat", "-m", model, input=b"Hi\n", expect=1)
    harness.cli("chat", "last", expect=1)
    assert harness.log().ends == ["error"]


def test_with_no_terminal_a_question_parks_it(harness):
    model = harness.script([call("bash", command="make"), "Done."])
    assert "wakeline approve" in harness.cli("chat", "-m", model, input=b"Hi\n", expect=3).stderr


@pytest.mark.parametrize("choice", ["wait", "leave", "stay"])
def test_a_child_at_work(harness, choice):
    wait = "while [ ! -e go ]; do sleep 0.05; done"
    script = [
        rule(
            "Delegate",
            call("subagent", name="kid", template="t", prompt="Errand", run_in_background=True),
            "Sent.",
        ),
        rule("Errand", call("bash", command=wait), "Ran."),
        rule('"kid" finished', "It is back."),
    ]
    model = harness.script(script)
    template = {"id": "t", "name": "T", "description": "", "provider": "script", "model": model[7:]}
    harness.configure(templates=[template], gate_policies={"execute": "auto"})
    chat = Terminal(harness, "chat", "-m", model)
    chat.say("Delegate", then="Sent.(?s:.*)⚙ subagent: kid")
    until(lambda: harness.log().children()[0].events("tool/call"))
    chat.wait_until_idle()
    if choice == "stay":
        chat.type("a draft")
        chat.see("draft")
        harness.write("go")
        chat.see(r'← subagent "kid" finished(?s:.*)It is back(?s:.*)a draft')
        chat.type("\x15")
        chat.leave()
    else:
        chat.type("\x04")
        chat.see(r"\[w\]ait for it")
        chat.type(f"{choice}\r")
    if choice == "wait":
        harness.write("go")
    assert chat.exit_code() == 0
    if choice == "leave":
        assert [child.status for child in harness.log().children()] == ["paused"]
        harness.cli("chat", "last")
    log = harness.log()
    assert log.summary.answer == "It is back." and len(log.messages("subagent-settled")) == 1
    log.assert_clean_audit()


def test_ctrl_c_leaves_a_runs_question_in_the_inbox(harness):
    nodes = {
        "first": {"type": "code", "command": "until test -e go; do sleep 0.02; done", "next": "ask"}
    }
    define(harness, nodes | {"ask": {"type": "human", "question": "Well?"}})
    begin = call("start_workflow", workflow="flow", request="The job.")
    script = [rule("Please", begin, "Started."), rule("Still", "Here."), rule("finished.", "Over.")]
    chat = Terminal(harness, "chat", "-m", harness.script(script))
    chat.say("Please", then="Started.(?s:.*)⚙ run: ")
    chat.wait_until_idle()
    harness.write("go")
    chat.see(r"Well\? \[y/n\]")
    chat.type("\x03")
    chat.say("Still there?", then="Here.")
    (question,) = harness.cli("inbox", "--json").json
    harness.cli("approve", question["id"])
    chat.see("Over.")
    chat.leave()


def test_a_message_may_start_with_a_path_that_looks_like_a_command(harness):
    done = harness.cli("chat", "-m", harness.script(["So it is."]), input=b"/init\n/tmp is full\n")
    assert "there is no /init; /help lists the commands" in done.stderr
    assert prompts(harness.log()) == ["/tmp is full"]

import subprocess

import pytest

from support.harness import COMMAND, rule
from support.workflows import at, define, finish

DIFF = "--- a\n+++ b\n+café\n"
SENT = f"Review.\n\n<stdin>\n{DIFF}</stdin>"


def prompts(harness):
    return [message["content"][0]["text"] for message in harness.log().messages("user")]


def shell(harness, line):
    model = harness.script([rule("", *["Done."] * 3)])
    env = harness.env | {"W": str(COMMAND), "M": model}
    options = {"cwd": harness.workspace, "env": env, "capture_output": True, "text": True}
    return subprocess.run(["bash", "-ec", line], check=True, stdin=subprocess.DEVNULL, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_stdin_is_sent_after_the_prompt(harness, encoding):
    harness.play(["Done."], "--stdin", prompt="Review.", input=DIFF.encode(encoding))
    assert prompts(harness) == [SENT]


@pytest.mark.parametrize("words", [("Review.", "--stdin"), ("-",)])
def test_bytes_that_are_not_utf8_are_replaced_with_a_notice(harness, words):
    words = ("run", *words, "-m", harness.script(["Done."]))
    assert "not UTF-8" not in harness.cli(*words, input="caf\ufffd\n".encode()).stderr
    assert harness.cli(*words, input=b"caf\xe9\n").stderr.count("not UTF-8") == 1
    assert "caf\ufffd" in prompts(harness)[0]


def test_resume_message_and_start_take_it_too(harness):
    harness.play([rule("Go.", "Done."), rule("+++", "Seen.", "Seen.", "Seen.")])
    harness.cli("resume", "here", "Review.", "--stdin", input=DIFF.encode())
    harness.cli("message", "here", "Review.", "--stdin", input=DIFF.encode())
    harness.cli("resume", "here")
    harness.cli("resume", "here", "--stdin", input=DIFF.encode())
    assert prompts(harness) == ["Go.", SENT, SENT, DIFF]
    define(harness, {"do": {"type": "task", "role": "coder", "instruction": "Do."}})
    model = harness.script([at("do", finish())])
    harness.cli("start", "flow", "Review.", "--stdin", "-m", model, input=DIFF.encode())
    assert prompts(harness) == [SENT]


def test_without_the_flag_a_pipe_is_named_and_left_to_the_loop_that_reads_it(harness):
    ran = shell(harness, r"""printf 'a\nb\n' | while read x; do "$W" run $x -m $M; done""")
    assert sorted(log.summary.title for log in harness.logs()) == ["a", "b"]
    assert ran.stderr.count("--stdin") == 1  # the second run finds the pipe at its end
    assert ran.stderr.startswith("standard input was not read")


def test_input_that_holds_nothing_gets_no_notice(harness):
    assert "stdin" not in harness.cli("run", "Go.", "-m", harness.script(["Done."])).stderr
    assert "stdin" not in shell(harness, '"$W" run a -m $M').stderr
    unused_pipe = harness.spawn("run", "Go.", "-m", harness.script(["Done."]))
    assert b"stdin" not in unused_pipe.stderr.read()


def test_a_slow_producer_is_named_without_waiting_for_it(harness):
    line = """until [ -e over ]; do sleep 0.02; done | { "$W" run a -m $M; touch over; }"""
    assert shell(harness, line).stderr.startswith("standard input was not read")


def test_empty_binary_and_endless_input_is_named(harness):
    words = ("run", "Go.", "--stdin", "-m", harness.script(["Done."]))
    assert "binary" in harness.cli(*words, input=b"\x89PNG\0", expect=2).stderr
    assert "limit" in shell(harness, 'yes | "$W" run a --stdin -m $M || [ $? = 2 ]').stderr
    assert harness.logs() == []
    assert "was empty" in harness.cli(*words).stderr
    assert prompts(harness) == ["Go."]

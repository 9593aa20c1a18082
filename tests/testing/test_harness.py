"""Answering questions, and rerunning, with what a session was given."""

import pytest

import wakeline
from support import subagents
from wakeline.testing import call


@wakeline.tool(effect="irreversible")
def launch(name: str) -> str:
    """Launches something."""
    return f"launched {name}"


def test_approving_goes_on_with_the_same_script_and_tools(wakeline_harness):
    script = [call("launch", name="a"), call("launch", name="b"), "Done."]
    log = wakeline_harness.run("Go.", script, tools=[launch])
    wakeline_harness.run("Another.", ["Hello."])
    wakeline_harness.approve(log).assert_status("waiting")
    log = wakeline_harness.deny(log, note="One is enough.")
    log.assert_call("launch", {"name": "a"}, text="launched a")
    log.assert_call("launch", {"name": "b"}, text="One is enough.", error=True)
    log.assert_status("completed")
    log.assert_rerun()
    wakeline_harness.log(log.id).assert_rerun()
    with pytest.raises(AssertionError, match="differs in the tools"):
        log.assert_rerun(tools=[])
    with pytest.raises(AssertionError, match="the session is completed: there is none"):
        wakeline_harness.approve(log)


def test_one_of_several_questions_has_to_be_named(wakeline_harness):
    calls = [call("launch", name=name) for name in "ab"]
    log = wakeline_harness.run("Go.", [calls, calls[0], "Done."], tools=[launch])
    first, second = (question.id for question in log.summary.questions)
    with pytest.raises(AssertionError, match=rf"{first} \(launch\), {second}"):
        wakeline_harness.approve()
    wakeline_harness.approve(question=first, always=True).assert_status("waiting")
    wakeline_harness.approve().assert_succeeded()


def test_a_childs_question_resumes_the_root(harness):
    harness.configure(
        templates=[
            {"id": "t", "name": "T", "provider": "openai", "model": "m", "description": "Tries."}
        ]
    )
    child = subagents.child("a", call("launch", name="a"), "Seen.")
    log = harness.run("Go.", [subagents.parent(subagents.sub("a"), "Done."), child], tools=[launch])
    log = harness.approve(log)
    log.assert_succeeded()
    (child_log,) = log.children()
    child_log.assert_call("launch", text="launched a")
    child_log.assert_rerun()
    harness.log(child_log.id).assert_rerun()


@pytest.mark.parametrize("waits", [False, True])
def test_a_session_of_the_real_command(harness, waits):
    harness.write(".env", "A=1")
    harness.mock([call("read", file_path=".env"), "Done."])
    host = harness.spawn("run", "Go.", "-m", "openai/m", *["--wait-for-approval"] * waits)
    if waits:
        harness.log(timeout=20).wait_for("approval/asked")
    else:
        host.wait(20)
    harness.approve()
    assert host.wait(20) == (0 if waits else 3)
    harness.log().assert_succeeded()

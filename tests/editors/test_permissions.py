"""Approvals, plans and the model's questions, in an editor."""

import asyncio
import json

import pytest

from support import subagents
from support.editor import asynchronous, connected, diffs, words
from support.harness import call, rule
from support.subagents import touch

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def commands_ask(harness):
    harness.configure(gate_policies={"bash": "ask"}, snapshots=False)


def steps(*calls):
    return [*({"calls": [one]} for one in calls), "Done."]


@asynchronous
async def test_each_button_does_what_it_says(harness):
    counting, status = call("bash", command="echo x >> count"), call("bash", command="git status")
    script = steps(touch("a"), touch("b"), counting, counting, status, touch("c"))
    async with connected(harness, [rule("Go.", *script)]) as editor:
        editor.buttons = ["allow", "deny", "allow-session", "allow-project", "explain"]
        assert await editor.say(session := await editor.new(), "Go.") == "end_turn"
        assert harness.log().status == "waiting"
        assert await editor.say(session, "Use make instead.") == "end_turn"
    assert sorted(path.name for path in harness.workspace.iterdir()) == ["a", "count"]
    assert (harness.workspace / "count").read_text() == "x\nx\n" and len(editor.asked) == 5
    assert editor.asked[0]["toolCallId"] == editor.calls[0]["toolCallId"]
    assert "touch a" in words(editor.asked[0]) and "needs approval" in words(editor.asked[0])
    assert editor.calls[0]["states"] == ["pending", "in_progress", "completed"]
    assert editor.calls[1]["states"] == ["pending", "failed"]
    log = harness.log()
    assert log.results[-1].text.endswith("They said: Use make instead.")
    assert log.data("approval/decided")[0]["decidedBy"]["channel"] == "editor"
    assert "git status" in (await asyncio.to_thread(harness.cli, "permissions")).stdout
    log.assert_clean_audit()


@asynchronous
async def test_a_child_asks_under_its_name_even_after_a_restart(harness):
    subagents.configure(harness, gate_policies={"bash": "ask"})
    script = [
        subagents.parent({"calls": [subagents.sub("kid")]}),
        subagents.child("kid", *steps(touch("made"))),
        rule("Go on.", "All done."),
    ]
    async with connected(harness, script) as editor:
        turn = editor.start(session := await editor.new(), "Go.")
        await editor.until(lambda: editor.asked)
    await asyncio.gather(turn, return_exceptions=True)
    assert editor.asked[0]["title"] == "[kid] bash touch made"
    assert harness.log(session).status == "waiting"
    async with connected(harness, script) as editor:
        editor.buttons = ["allow"]
        await editor.load(session)
        assert await editor.say(session, "Go on.") == "end_turn"
    [asked], (_, made) = editor.asked, editor.calls
    assert asked["toolCallId"] == made["toolCallId"] and "for kid" in words(asked)
    assert diffs(made) == {str(harness.workspace / "made"): (None, "")}
    assert harness.log(session).summary.answer == "All done."


@asynchronous
async def test_a_cancelled_request_cancels_the_turn(harness):
    async with connected(harness, steps(touch("a"))) as editor:
        editor.buttons = [None]
        assert await editor.say(await editor.new(), "Go.") == "cancelled"
    assert not (harness.workspace / "a").exists() and editor.text() == ""
    assert harness.log().ends == ["aborted"]


@pytest.mark.parametrize("answer", ["allow-everything", "an error", "none"])
@asynchronous
async def test_without_a_valid_answer_nothing_runs_and_the_inbox_can_answer(harness, answer):
    from acp import RequestError

    async with connected(harness, steps(touch("a"))) as editor:
        editor.buttons = {"an error": [RequestError(-32603, "no dialog")], "none": []}.get(
            answer, [answer]
        )
        turn = editor.start(await editor.new(), "Go.")
        await editor.until(
            lambda: editor.asked and (answer == "none" or "wakeline approve" in editor.text())
        )
        assert not (harness.workspace / "a").exists()
        await asyncio.to_thread(harness.cli, "approve", harness.log().summary.questions[0].id)
        assert await turn == "end_turn"
    assert (harness.workspace / "a").exists()


@asynchronous
async def test_plan_mode_is_a_session_mode_that_an_approved_plan_ends(harness):
    writing, plan = (
        call("write", file_path="a", content="x"),
        call("exit_plan_mode", plan="# Write a"),
    )
    async with connected(harness, [rule("Go.", *steps(writing, plan, plan, writing))]) as editor:
        editor.buttons = ["explain", "allow"]
        await editor.agent.set_session_mode(
            session_id=(session := await editor.new()), mode_id="plan"
        )
        await editor.say(session, "Go.")
        assert not (harness.workspace / "a").exists()
        await editor.say(session, "Add tests.")
        assert [one["currentModeId"] for one in editor.of("current_mode_update")] == ["code"]
        assert [one["status"] for one in editor.calls] == ["failed"] * 2 + ["completed"] * 2
        await editor.agent.set_session_mode(session_id=session, mode_id="plan")
        assert (await editor.load(session)).modes.current_mode_id == "plan"
    assert editor.asked[0]["kind"] == "switch_mode" and "# Write a" in words(editor.asked[0])
    assert harness.log().results[1].text.endswith("They said: Add tests.")
    assert (harness.workspace / "a").exists()


@asynchronous
async def test_the_models_questions_take_buttons_or_the_next_message(harness):
    options = [{"label": "Red"}, {"label": "Green"}, {"label": "Blue"}]
    questions = [
        {"id": "one", "question": "Which?", "options": options},
        {"id": "own", "question": "And then?", "options": options},
        {"id": "many", "question": "Which too?", "options": options, "multi_select": True},
        {"id": "free", "question": "Why?"},
        {"id": "skipped", "question": "Else?", "options": options},
    ]
    script = [rule("Go.", *steps(call("ask_user_question", questions=questions)))]
    async with connected(harness, script) as editor:
        editor.buttons, session = ["option-2", "own", "skip"], await editor.new()
        for message in ("Go.", "Pink", "1,9", "1,3", "Because."):
            assert await editor.say(session, message) == "end_turn"
    assert [one["name"] for one in editor.asked[0]["options"]][:3] == ["Red", "Green", "Blue"]
    assert "choose from 1 to 3" in editor.text() and editor.text().endswith("Done.")
    answers = json.loads(harness.log().results[0].text)["answers"]
    assert [(one["selected"], one.get("custom")) for one in answers] == [
        (["Green"], None),
        ([], "Pink"),
        (["Red", "Blue"], None),
        ([], "Because."),
        ([], None),
    ]

"""Sessions, turns and their updates, as the SDK's client sees them."""

import asyncio
from base64 import b64decode, b64encode

import pytest

from support import subagents, wire
from support.editor import asynchronous, connected, diffs, words
from support.harness import call, rule
from support.images import embedded, picture
from wakeline.events.vocabulary import Flags

pytestmark = pytest.mark.slow


def link(path, fragment=""):
    return {"type": "resource_link", "name": path.name, "uri": path.as_uri() + fragment}


def image(data):
    return {"type": "image", "mimeType": "image/png", "data": b64encode(data).decode()}


@asynchronous
async def test_a_turn_shows_thoughts_text_tasks_and_diffs_and_a_load_shows_them_again(harness):
    old, gone = harness.write("a.py", "x = 1\n"), harness.write("gone.txt", "bye\n")
    tasks = [{"content": "Fix it", "status": "in_progress"}]
    command = "echo new > b.txt; rm gone.txt; echo KEY=hunter2hunter2 > prod.env; printf '\\0' > c"
    script = [
        {
            "reasoning": "Look first.",
            "text": "Reading.",
            "calls": [call("todo_write", todos=tasks)],
        },
        {"calls": [call("read", file_path="a.py", offset=1), call("read", file_path="none")]},
        {"calls": [call("edit", file_path="a.py", old_string="1", new_string="2")]},
        {"calls": [call("bash", command=command)]},
        "Done.",
    ]
    flags = Flags(allow=("protected",))
    async with connected(harness, [rule("Go.", *script)], flags=flags) as editor:
        session = await editor.new()
        assert harness.logs() == []
        assert await editor.say(session, "Go.") == "end_turn"
    assert (editor.text(), editor.text("agent_thought_chunk")) == ("Reading.Done.", "Look first.")
    assert editor.of("plan")[0]["entries"] == [tasks[0] | {"priority": "medium"}]
    _, read, missing, edit, bash = editor.calls
    assert [one["kind"] for one in editor.calls] == ["think", "read", "read", "edit", "execute"]
    assert read["locations"] == [{"path": str(old), "line": 1}] and "x = 1" in words(read)
    assert (edit["states"], missing["status"]) == (
        ["pending", "in_progress", "completed"],
        "failed",
    )
    assert diffs(edit) == {str(old): ("x = 1\n", "x = 2\n")}
    assert diffs(bash) == {str(old.with_name("b.txt")): (None, "new\n"), str(gone): ("bye\n", "")}
    assert "prod.env was added; it is protected" in words(
        bash
    ) and "c was added; it is binary" in words(bash)
    assert editor.of("usage_update")[0]["used"] > 0 and not editor.of("user_message_chunk")
    harness.log(session).assert_clean_audit()

    async with connected(harness, [rule("More.", "Sure.")]) as later:
        await later.load(session)
        assert (later.text("user_message_chunk"), later.text()) == ("Go.", "Reading.Done.")
        assert [one["content"] for one in later.calls] == [one["content"] for one in editor.calls]
        assert await later.say(session, "More.") == "end_turn"
    assert harness.log(session).summary.answer == "Sure."


@asynchronous
async def test_without_snapshots_an_edit_shows_its_own_diff(harness):
    harness.configure(snapshots=False)
    script = [{"calls": [call("write", file_path="a.md", content="```\nhi\n")]}, "Done."]
    async with connected(harness, script) as editor:
        await editor.say(await editor.new(), "Go.")
    assert words(editor.calls[0]).startswith("````diff\n") and "+hi" in words(editor.calls[0])


@asynchronous
async def test_sessions_in_two_folders_work_at_once(harness):
    (other := harness.root / "other").mkdir()
    waiting = call("bash", command="until [ -e go ]; do sleep 0.01; done")
    script = [
        rule("Wait.", {"calls": [waiting]}, "Waited."),
        rule("Write.", {"calls": [call("write", file_path="here", content="x")]}, "Wrote."),
    ]
    async with connected(harness, script) as editor:
        first, second = await editor.new(), await editor.new(other)
        slow = editor.start(first, "Wait.")
        await editor.until(lambda: editor.calls)
        assert await editor.say(second, "Write.") == "end_turn" and not slow.done()
        harness.write("go")
        assert await slow == "end_turn"
        listed = await editor.agent.list_sessions(cwd=str(other))
    assert (editor.text(session=first), editor.text(session=second)) == ("Waited.", "Wrote.")
    assert (other / "here").exists() and not (harness.workspace / "here").exists()
    assert [(one.session_id, one.title) for one in listed.sessions] == [(second, "Write.")]


@asynchronous
async def test_cancelling_stops_a_command_and_the_session_goes_on(harness):
    sleeping = call("bash", command="echo begun; sleep 50")
    async with connected(
        harness, [rule("Go.", {"calls": [sleeping]}), rule("Hi.", "Hello.")]
    ) as editor:
        turn = editor.start(session := await editor.new(), "Go.")
        await editor.until(lambda: editor.calls and "content" in editor.calls[0])
        assert "begun" in words(editor.calls[0]) and editor.calls[0]["status"] == "in_progress"
        await editor.agent.cancel(session_id=session)
        assert await turn == "cancelled" and editor.calls[0]["status"] == "failed"
        await editor.agent.cancel(session_id=session)  # There is nothing to cancel.
        assert await editor.say(session, "Hi.") == "end_turn"
    assert harness.log().ends == ["aborted", "completed"]


@pytest.mark.parametrize("delay", [0, 0.003, 0.02, 0.1])
@asynchronous
async def test_a_cancellation_counts_however_early_it_comes(harness, delay):
    harness.configure(snapshots=False)
    async with connected(harness, [rule("Go.", {"hang": True}), rule("Hi.", "Hello.")]) as editor:
        turn = editor.start(session := await editor.new(), "Go.")
        await asyncio.sleep(delay)
        await editor.agent.cancel(session_id=session)
        assert await turn == "cancelled"
        assert await editor.say(session, "Hi.") == "end_turn"
    assert editor.text() == "Hello."
    harness.log().assert_clean_audit()


@asynchronous
async def test_a_session_that_is_cancelled_from_outside_opens_again(harness):

    async with connected(harness, [rule("Go.", {"hang": True}), rule("Hi.", "Hello.")]) as editor:
        turn = editor.start(session := await editor.new(), "Go.")
        await editor.until(lambda: harness.logs() and harness.log().events("step/start"))
        await asyncio.to_thread(harness.cli, "cancel", session)
        assert await turn == "cancelled"
        assert await editor.say(session, "Hi.") == "end_turn" and editor.text() == "Hello."


@asynchronous
async def test_each_end_of_a_turn_has_its_stop_reason(harness):
    from acp import RequestError

    looking = {"calls": [call("glob", pattern="*")]}
    script = [
        rule("Long.", {"text": "It is", "cut_off": True}),
        rule("Loop.", looking, looking, looking),
        rule("Fail.", {"error": {"status": 401, "message": "bad key"}}),
    ]
    notices = {"session": {"notices": {}}}
    async with connected(harness, script, notices, flags=Flags(max_steps=2)) as editor:
        session = await editor.new()
        assert await editor.say(session, "Long.") == "max_tokens"
        assert await editor.say(session, "Loop.") == "max_turn_requests"
        with pytest.raises(RequestError, match="bad key"):
            await editor.say(session, "Fail.")
    [notice] = editor.of("notice")
    assert "paused" in notice["title"] and editor.text() == "It is"


@asynchronous
async def test_files_and_images_follow_the_rules_of_read(harness):
    mock, red, blue = harness.mock(["Seen."]), picture("red"), picture("blue")
    notes = harness.write("my notes #1.txt", "one\ntwo\nthree\nfour\n")
    secret = harness.write(".env", "TOKEN=zq81hunter2zq81hunter2\n")
    (outside := harness.root / "outside.txt").write_text("not ours")
    harness.configure(hidden_paths=[str(outside)])

    def buffer(uri, text):
        return {"type": "resource", "resource": {"uri": uri, "text": text}}

    async with connected(harness, model="openai/mock") as editor:
        await editor.say(
            session := await editor.new(),
            *("Compare ", link(notes, "#L2:3"), " with", link(secret), link(outside)),
            *(link(harness.write("shot.png", blue)), link(harness.workspace), image(red)),
            buffer(notes.with_name("new.py").as_uri(), "unsaved zq81hunter2zq81hunter2"),
            buffer(secret.as_uri(), "OTHER=from-the-buffer"),
            buffer("zed:///diagnostics", "E501 too long"),
            {"type": "resource_link", "name": "page", "uri": "https://example.com/page"},
        )
        assert ".env is not attached" in editor.text()
        editor.updates.clear()
        await editor.load(session)
    sent = str(mock.requests[0].body)
    for text in ("Compare @my notes #1.txt:2-3 with @.env", "two", "three", "unsaved [secret]"):
        assert text in sent
    assert "E501 too long" in sent and "https://example.com/page" in sent
    assert not any(text in sent for text in ("\\tfour", "hunter2", "from-the-buffer", "not ours"))
    assert embedded(sent) == [red, blue]
    shown = [one["content"] for one in editor.of("user_message_chunk")]
    assert [b64decode(block["data"]) for block in shown[1:]] == [red, blue]


@asynchronous
async def test_a_prompt_that_cannot_be_used_is_refused_whole(harness):
    from acp import RequestError

    refused = {
        "is empty": [" "],
        "not in base64": ["Look.", image(b"") | {"data": "%%%"}],
        "not a readable PNG": ["Look.", image(b"text")],
        "damaged or cut short": ["Look.", image(picture()[:40])],
        "no audio": ["Hear.", {"type": "audio", "mimeType": "audio/wav", "data": ""}],
    }
    async with connected(harness, ["Seen."]) as editor:
        session = await editor.new()
        for cause, blocks in refused.items():
            with pytest.raises(RequestError, match=cause):
                await editor.say(session, *blocks)
        assert harness.logs() == []
        assert await editor.say(session, image(picture())) == "end_turn"


@asynchronous
async def test_a_session_that_cannot_open_says_why(harness):
    from acp import RequestError

    (other := harness.root / "other").mkdir()
    async with connected(harness) as editor:
        with pytest.raises(RequestError, match="no model is configured; set `model`"):
            await editor.new()
    async with connected(harness, ["Hi."]) as editor, connected(harness, ["Hi."]) as second:
        await editor.say(session := await editor.new(), "Go.")
        harness.write(".wakeline/config.yaml", "gate_mode: auto")
        failures = {
            "wakeline trust": editor.new,
            "absolute path of a folder": lambda: editor.new("work"),
            "no session 'session'": lambda: editor.load("session"),
            "is not open here": lambda: second.say(session, "Go."),
            "busy|in use|another process": lambda: second.load(session),
            "the session works in": lambda: second.load(session, other),
            "no mode 'yolo'": lambda: editor.agent.set_session_mode(
                session_id=session, mode_id="yolo"
            ),
        }
        for cause, request in failures.items():
            with pytest.raises(RequestError, match=cause):
                await request()
        (harness.workspace / ".wakeline" / "config.yaml").unlink()
        await editor.agent.close_session(session_id=session)
        await second.agent.resume_session(session_id=session, cwd=str(harness.workspace))
        assert second.text() == ""


@asynchronous
async def test_a_background_child_reports_after_the_prompt_has_returned(harness):
    subagents.configure(harness)
    script = [
        subagents.parent({"calls": [subagents.sub("kid", background=True)]}, "Started.", "Heard."),
        subagents.child("kid", {"calls": [subagents.after("go")]}, "Finished."),
    ]
    async with connected(harness, script) as editor:
        assert await editor.say(await editor.new(), "Go.") == "end_turn"
        harness.write("go")
        await editor.until(lambda: "Heard." in editor.text())
    assert editor.calls[1]["title"].startswith("[kid] bash until")
    assert editor.calls[1]["status"] == "completed"


@asynchronous
async def test_slash_commands_are_offered_and_their_shell_lines_ask(harness):
    harness.configure(gate_policies={"bash": "ask"}, snapshots=False)
    body = (
        "---\ndescription: Greets.\nargument-hint: NAME\n---\nGreet $ARGUMENTS as !`echo pirate`."
    )
    harness.write(".claude/commands/greet.md", body)
    mock = harness.mock(["Ahoy."])
    async with connected(harness, model="openai/mock") as editor:
        editor.buttons, session = ["allow"], await editor.new()
        await editor.until(lambda: editor.updates)
        offered = {"name": "greet", "description": "Greets.", "input": {"hint": "NAME"}}
        assert editor.updates[0]["availableCommands"] == [offered]
        assert await editor.say(session, "/greet Ann") == "end_turn"
        assert editor.asked[0]["title"] == "bash echo pirate" and editor.text() == "Ahoy."
        editor.updates.clear()
        await editor.load(session)
    assert b"Greet Ann as pirate" in mock.requests[0].body
    assert editor.text("user_message_chunk") == "/greet Ann"


@asynchronous
async def test_a_providers_refusal_is_a_stop_reason(harness):
    harness.serve(
        wire.RawServer([wire.delta(content="I"), wire.delta("content_filter"), wire.DONE])
    )
    async with connected(harness, model="openai/mock") as editor:
        assert await editor.say(await editor.new(), "Go.") == "refusal"
    assert "content filter" in editor.text()


@asynchronous
async def test_a_prompt_that_waits_for_a_worktree_can_be_cancelled_and_hears_of_a_failure(harness):
    from acp import RequestError

    harness.git("init")
    harness.git("commit", "--allow-empty", "-m", "First")
    harness.configure(setup_command="until [ -e go ]; do sleep 0.01; done; echo no luck; exit 3")
    async with connected(harness, ["Hi."], worktree=True) as editor:
        turn = editor.start(session := await editor.new(), "Go.")
        await editor.until(lambda: "preparing the worktree" in editor.text())
        await editor.agent.cancel(session_id=session)
        assert await turn == "cancelled"
        turn = editor.start(session, "Again.")
        await asyncio.sleep(0.1)
        (harness.home / "worktrees" / session / "go").touch()
        with pytest.raises(RequestError, match="exit code 3: no luck"):
            await turn


def test_a_jobs_changes_are_shown_and_the_session_can_be_rerun(harness):
    job = call(
        "bash",
        command="until [ -e go ]; do sleep 0.01; done; echo j > job.txt",
        run_in_background=True,
    )

    async def converse():
        async with connected(harness, [{"calls": [job]}, "Started.", "Heard."]) as editor:
            await editor.say(await editor.new(), "Go.", link(harness.write("a.txt", "a\n")))
            harness.write("go")
            await editor.until(lambda: "Heard." in editor.text())
        return editor

    editor = asyncio.run(asyncio.wait_for(converse(), 60))
    assert diffs(editor.calls[-1])[str(harness.workspace / "job.txt")] == (None, "j\n")
    harness.cli("rerun", "last")

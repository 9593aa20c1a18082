"""After a person stops a turn, the model's next request says so."""

import asyncio

import pytest

from support.harness import call, rule
from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.runtime.api import New, open_session
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.setup.options import Options

NOTICE = "The user interrupted your last turn"


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


def converse(harness, script, talk, watchers=()):
    """Run `talk` with the handle of a conversation. Returns the text of the last request."""
    mock = harness.mock(script, strict=False)

    async def drive():
        options = Options("openai/m", v.Flags(conversation=True), stays_open=True)
        handle = await open_session(New(harness.workspace, "Go."), options, watchers)
        waiting = asyncio.create_task(handle.wait())
        try:
            await talk(handle)
            await until(lambda: not handle.is_busy)
        finally:
            handle.close()
            await waiting

    with harness._isolated():
        asyncio.run(drive())
    harness.log().assert_clean_audit()
    return mock.requests[-1].body.decode()


async def interrupt(handle, when):
    await until(when)
    handle.interrupt()
    await until(lambda: not handle.is_busy)


def test_in_mid_reply(harness):
    pieces = []

    class Listener(Watcher):
        def on_delta(self, kind, text):
            pieces.append(text)

    async def talk(handle):
        await interrupt(handle, lambda: pieces)
        for text in ("Use tabs.", "Thanks."):
            await handle.send(text)
            await until(lambda: not handle.is_busy)

    slow = {"text": "Spaces " * 200, "pace": 0.2}
    script = [rule("Go.", slow), rule("Use tabs.", "Tabs.", "Welcome.")]
    body = converse(harness, script, talk, [Listener()])
    assert body.index("Spaces") < body.index(NOTICE) < body.index("Use tabs.")
    assert body.count(NOTICE) == 1
    harness.log().assert_message("interrupted", "Follow the next message")
    harness.log().assert_rerun()


def test_in_mid_command_and_then_woken_by_a_notice(harness):
    async def talk(handle):
        await interrupt(handle, (harness.workspace / "began").exists)
        handle.session.enqueue(v.UserMessage.of("A job ended.", Source("tool-jobs")))

    calls = [call("bash", command="touch began; sleep 60"), call("bash", command="touch later")]
    body = converse(harness, [rule("Go.", calls), rule("A job ended.", "Noted.")], talk)
    assert body.index("never started") < body.index(NOTICE) < body.index("do not go on")
    assert "Make it again" not in body


def test_a_prompt_that_was_stopped_before_the_model_read_it(harness):
    class Stopper(Watcher):
        handle = None

        def on_event(self, event):
            if event.data == v.TurnStart(1):
                self.handle.interrupt()

    async def talk(handle):
        stopper.handle = handle
        await until(lambda: handle.session.state.progress.last_end)
        await handle.send("No, wait.")

    harness.configure(snapshots=False)
    stopper = Stopper()
    body = converse(harness, ["Waiting."], talk, [stopper])
    assert body.index("Go.") < body.index(NOTICE) < body.index("No, wait.")
    assert harness.log().summary.title == "Go."


@pytest.mark.parametrize(
    ("prompt", "advice"), [((), "go on from where it stopped"), (("Next.",), "Follow the next")]
)
def test_a_resume_after_a_cancellation(harness, prompt, advice):
    harness.play([call("read", file_path=".env"), "Done."], expect=3)
    harness.cli("cancel", "last")
    harness.cli("resume", "last", *prompt)
    harness.log().assert_message("interrupted", advice)


def test_stopping_an_idle_session_interrupts_nothing(harness):
    async def talk(handle):
        await until(lambda: handle.session.state.progress.last_end)
        handle._open.task.cancel()

    converse(harness, ["Done.", "More."], talk)
    assert harness.log().ends == ["completed", "aborted"]
    harness.cli("resume", "last", "Next.")
    assert harness.log().messages("interrupted") == []

"""The expansion of `/name args`, with a source of commands that starts slowly."""

import asyncio

from wakeline.runtime.api import New, open_session
from wakeline.runtime.setup.options import Options
from wakeline.tools.contract import ToolError
from wakeline.tools.provider import FixedTools
from wakeline.tools.slash import Expansion, ShellLine, SlashCommand


class Late(FixedTools):
    def __init__(self):
        super().__init__(())
        self._commands = []

    def commands(self):
        return self._commands

    async def wait_for_command(self, name):
        await asyncio.sleep(0.01)
        self._commands = [SlashCommand("late", "Comes late.", self._expand)]

    async def _expand(self, args):
        if not args:
            raise ToolError("it needs a topic")
        return Expansion([f"About {args}: ", ShellLine("echo from-$((1 + 1))"), "."])


def play(harness, prompt, script):
    mock = harness.mock(script)

    async def work():
        options = Options(model="anthropic/m", providers=[Late])
        handle = await open_session(New(harness.workspace, prompt), options)
        before = handle.commands
        await handle.wait()
        return before, handle.commands

    with harness._isolated():
        before, after = asyncio.run(work())
    assert not before and [command.name for command in after] == ["late"]
    harness.log().assert_clean_audit()
    return harness.log(), mock


def test_a_late_command_is_waited_for_and_the_model_sees_only_its_text(harness):
    log, mock = play(harness, "/late cats", ["Done."])
    (request,) = mock.requests
    assert b"About cats: from-2." in request.body and b"tool_use" not in request.body
    (run,), (done,) = log.data("command/run"), log.data("command/done")
    assert (run["name"], run["args"], run["source"]) == ("late", " cats", {"kind": "user"})
    assert done == {"commandId": run["commandId"], "kind": "success"}
    assert [result.name for result in log.results] == ["bash"]
    harness.cli("rerun", log.id)


def test_a_command_that_fails_ends_the_turn_without_a_request(harness):
    log, mock = play(harness, "/late", [])
    assert log.ends == ["error"] and not mock.requests
    assert log.data("command/done")[0]["text"] == "/late failed: it needs a topic"

"""An editor on the SDK's client. The SDK is imported late, since every test run collects this."""

import asyncio
import functools
import socket
from contextlib import asynccontextmanager
from dataclasses import replace

from support.harness import COMMAND


def asynchronous(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 60))

    return run


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class Editor:
    """It keeps what it is sent. `buttons` are its next answers; without one it never answers."""

    def __init__(self, harness):
        self.harness, self.agent, self.process = harness, None, None
        self.updates, self.asked, self.buttons = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(plain(update) | {"session": session_id})

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(plain(tool_call) | {"options": [plain(one) for one in options]})
        if not self.buttons:
            await asyncio.Event().wait()
        if isinstance(button := self.buttons.pop(0), Exception):
            raise button
        chosen = {"outcome": "selected", "optionId": button} if button else {"outcome": "cancelled"}
        return {"outcome": chosen}

    async def new(self, cwd=None, servers=()):
        cwd = str(cwd or self.harness.workspace)
        return (await self.agent.new_session(cwd=cwd, mcp_servers=list(servers))).session_id

    async def load(self, session, cwd=None):
        cwd = str(cwd or self.harness.workspace)
        return await self.agent.load_session(cwd=cwd, session_id=session, mcp_servers=[])

    async def say(self, session, *blocks):
        prompt = [{"type": "text", "text": one} if isinstance(one, str) else one for one in blocks]
        return (await self.agent.prompt(session_id=session, prompt=prompt)).stop_reason

    def start(self, session, *blocks):
        return asyncio.create_task(self.say(session, *blocks))

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.01)

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk", session=None):
        chunks = (one for one in self.of(kind) if session in (None, one["session"]))
        return "".join(one["content"].get("text", "") for one in chunks)

    @property
    def calls(self):
        """Each call as the editor shows it now, with all the states that it has had."""
        shown = {}
        for update in self.updates:
            if update["sessionUpdate"] == "tool_call":
                assert update["toolCallId"] not in shown
                shown[update["toolCallId"]] = {"states": []}
            if call := shown.get(update.get("toolCallId")):
                call |= update
                call["states"] += [update["status"]] if "status" in update else []
            else:
                assert update["sessionUpdate"] != "tool_call_update"
        return list(shown.values())


def words(call):
    return "\n".join(
        part["content"].get("text", "") for part in call["content"] if "content" in part
    )


def diffs(call):
    found = (part for part in call["content"] if part["type"] == "diff")
    return {part["path"]: (part.get("oldText"), part["newText"]) for part in found}


@asynccontextmanager
async def connected(harness, script=None, capabilities=None, **choices):
    """The agent runs in this process, behind the SDK's own connection."""
    import acp

    from wakeline.acp.agent import EditorAgent
    from wakeline.runtime.setup.options import Options

    with harness._isolated():
        options = Options(None if script is None else harness.script(script))
        agent, editor = EditorAgent(replace(options, **choices)), Editor(harness)
        ends = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        (heard, answers), (answered, requests) = ends
        serving = acp.core.AgentSideConnection(agent, answers, heard)
        editor.agent = acp.connect_to_agent(editor, requests, answered)
        await editor.agent.initialize(protocol_version=1, client_capabilities=capabilities)
        try:
            yield editor
        finally:
            await agent.aclose()
            await serving.close()
            await editor.agent.close()
            answers.close()
            requests.close()


@asynccontextmanager
async def launched(harness, *flags):
    """The agent is the installed command."""
    import acp

    editor, pipe = Editor(harness), asyncio.subprocess.PIPE
    editor.process = process = await asyncio.create_subprocess_exec(
        COMMAND,
        "acp",
        *flags,
        cwd=harness.root,
        env=harness.env,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
    )
    editor.agent = acp.connect_to_agent(editor, process.stdin, process.stdout)
    try:
        await editor.agent.initialize(protocol_version=1)
        yield editor
    finally:
        process.stdin.close()
        try:
            await asyncio.wait_for(process.wait(), 10)
        finally:
            if process.returncode is None:
                process.kill()
            await editor.agent.close()

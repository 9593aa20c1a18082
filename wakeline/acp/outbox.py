"""Sends a session's updates to the editor in order, without making the session wait for them."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from acp import schema
from acp.interfaces import Client

from wakeline.acp import content

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
    | schema.CurrentModeUpdate
    | schema.UsageUpdate
    | schema.SessionUpdateNotice
)
# An update that needs git or the disk is made in a thread, when its turn comes.
Item = Update | Callable[[], Update]


class Editor(NamedTuple):
    client: Client
    shows_notices: bool = False


class Outbox:
    def __init__(self, editor: Editor, session_id: str) -> None:
        self.editor = editor
        self.session_id = session_id
        self._queue: asyncio.Queue[Item | asyncio.Event] = asyncio.Queue()
        self._sending: asyncio.Task[None] | None = None

    def put(self, item: Item | asyncio.Event) -> None:
        self._queue.put_nowait(item)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    def notice(self, text: str) -> None:
        """An editor that has no place for notices gets a quotation among the agent's words."""
        if self.editor.shows_notices:
            self.put(schema.SessionUpdateNotice(severity="warning", title=content.text(text).text))
        else:
            quoted = text.replace("\n", "\n> ")
            self.put(
                schema.AgentMessageChunk(content=content.text(f"\n\n> wakeline: {quoted}\n\n"))
            )

    async def flush(self) -> None:
        """Wait until everything that was put so far is sent."""
        self.put(sent := asyncio.Event())
        await sent.wait()

    async def _send_all(self) -> None:
        while not self._queue.empty():
            item = self._queue.get_nowait()
            if isinstance(item, asyncio.Event):
                item.set()
                continue
            try:
                update = await asyncio.to_thread(item) if callable(item) else item
                with suppress(ConnectionError):  # The editor is gone, and the log has it all.
                    await self.editor.client.session_update(self.session_id, update)
            except Exception:
                logging.getLogger(__name__).exception("an update was not sent")

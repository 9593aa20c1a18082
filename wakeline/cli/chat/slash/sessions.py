"""`/clear` and `/resume`"""

import asyncio
from pathlib import Path

from wakeline.cli import lookup, terminal
from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession
from wakeline.cli.views.sessions import age, short_id
from wakeline.events.errors import UsageError
from wakeline.events.store import Store
from wakeline.projections.family import RUN
from wakeline.runtime.session.lookup import in_workspace
from wakeline.tools.system.files import workspace_of


async def clear(chat: ChatSession, _: Keyboard, text: str) -> None:
    chat.check_can_leave()
    earlier = chat.handle and short_id(chat.handle.session.header.id)
    await chat.clear()
    way_back = f"; /resume {earlier} goes back" if earlier else ""
    terminal.note(f"this is a new session{way_back}", "cyan")


async def resume(chat: ChatSession, keyboard: Keyboard, text: str) -> None:
    chat.check_can_leave()
    log = lookup.for_writing(None, text) if text else await pick_session(chat, keyboard)
    if log and not (chat.handle and chat.handle.session.path == log):
        chat.check_can_leave()
        await chat.resume(log, keeps_settings=True)


async def pick_session(chat: ChatSession, keyboard: Keyboard) -> Path | None:
    home, workspace = chat.options.home, workspace_of(Path.cwd())
    current = chat.handle.session.header.id if chat.handle else None
    found = await asyncio.to_thread(list, in_workspace(Store(home / "sessions"), workspace, home))
    if not (others := [one for one in found if one.kind != RUN and one.id != current]):
        raise UsageError(
            f"{workspace} has no session to resume; `wakeline ls` lists the sessions of all folders"
        )
    rows = [
        (short_id(one.id), age(one), one.status, terminal.one_line(one.title or "", 200))
        for one in others
    ]
    async with keyboard.dialog():
        labels = list(map(str.rstrip, terminal.columns(rows, "<><<")))
        chosen = await keyboard.choose("Resume which session?", labels)
    return None if chosen is None else Path(others[chosen].path)

"""The start of a conversation: which session it is about, and a model if none is configured."""

import asyncio
from pathlib import Path

from wakeline.cli import terminal
from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession
from wakeline.cli.chat.slash.sessions import pick_session
from wakeline.runtime.config import loader
from wakeline.runtime.setup.resolve import NoModel


async def begin(chat: ChatSession, keyboard: Keyboard, log: Path | None, picks: bool) -> bool:
    """Return whether the conversation goes ahead."""
    if picks and (log := await pick_session(chat, keyboard)) is None:
        return False
    if log:
        await chat.resume(log)
    else:
        try:
            chat.configure(chat.options)
        except NoModel:
            if not (terminal.is_interactive() and await _choose_model(chat, keyboard)):
                raise
            chat.configure(chat.options)
    if terminal.is_interactive():
        terminal.note("/ for commands · @ for files · ! for the shell · /help", "dim")
    await chat.start_servers()
    chat.changed.set()
    return True


async def _choose_model(chat: ChatSession, keyboard: Keyboard) -> bool:
    from wakeline.runtime.config import first_model

    home = chat.options.home
    offers = await asyncio.to_thread(first_model.offers, loader.load(home, None).config.providers)
    if not offers:
        return False
    labels = [f"{offer.model}  ({offer.found_by})" for offer in offers]
    async with keyboard.dialog():
        chosen = await keyboard.choose(
            "No model is configured yet. Which one should wakeline use?", labels
        )
    if chosen is not None:
        path = first_model.save(home, offers[chosen])
        terminal.note(f"saved the model {offers[chosen].model} in {path}", "dim")
    return chosen is not None

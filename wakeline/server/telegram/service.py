"""Keeps the bridge up. Whatever goes wrong in it, the server continues."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import aclosing, closing

from wakeline.events import store
from wakeline.events.errors import WakelineError
from wakeline.server.hub import Hub
from wakeline.server.telegram.bot import Backoff, Bot, Unusable
from wakeline.server.telegram.incoming import Incoming
from wakeline.server.telegram.journal import Journal
from wakeline.server.telegram.outgoing import Outgoing


async def run(hub: Hub, token: str, base_url: str, say: Callable[[str], None]) -> None:
    def tell(text: str) -> None:
        if not hub.is_closing:
            say(f"Telegram: {text}")

    try:
        async with aclosing(Bot(token, base_url)) as bot:
            backoff = Backoff(tell)
            while not hub.is_closing:
                try:
                    await _connect(hub, bot, tell)
                except Unusable:
                    raise
                except Exception as error:  # it starts again from its log, as after a kill
                    cause = str(error) if isinstance(error, WakelineError) else repr(error)
                    await backoff.wait(bot.mask(cause))
    except Unusable as error:
        tell(f"{error}. The server continues without it.")


async def _connect(hub: Hub, bot: Bot, tell: Callable[[str], None]) -> None:
    with closing(await hub.call(Journal, hub.options.home or store.home(), bot.id)) as journal:
        code = secrets.token_hex(12)
        if journal.paired is None:
            tell(f"to pair, send this to your bot in a private chat: /start {code}")
        halves = [
            asyncio.create_task(Incoming(hub, bot, journal, code).run(Backoff(tell))),
            asyncio.create_task(Outgoing(hub, bot, journal, tell).run()),
        ]
        try:
            ended, _ = await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()
        finally:
            for half in halves:
                half.cancel()
            await asyncio.gather(*halves, return_exceptions=True)

"""Sends replies and questions in order, and retries each part until Telegram accepts it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial

from wakeline.events import vocabulary as v
from wakeline.events.changes import Changes
from wakeline.server.hub import Hub
from wakeline.server.telegram import reviews, texts
from wakeline.server.telegram.bot import Backoff, Bot, BotError
from wakeline.server.telegram.journal import Journal
from wakeline.server.telegram.news import Item, News

_POLL = 0.2  # seconds
_SWEEP = 10.0  # seconds


class Outgoing:
    def __init__(self, hub: Hub, bot: Bot, journal: Journal, say: Callable[[str], None]) -> None:
        self._hub = hub
        self._bot = bot
        self._journal = journal
        self._say = say
        self._news: dict[str, News] = {}

    async def run(self) -> None:
        with closing(await self._hub.call(Changes, self._hub.store.root)) as changes:
            await self._follow(changes)

    async def _follow(self, changes: Changes) -> None:
        """A conversation is read only when one of its logs has changed, and at each sweep."""
        done = 0  # of the bridge's own replies
        current, next_sweep = None, 0.0
        while True:
            for update, text in self._journal.replies[done:]:
                await self._deliver(Item(update, text))
                done += 1
            changed = await self._hub.call(changes.take)
            if current != self._journal.current or time.monotonic() >= next_sweep:
                changed, current = None, self._journal.current
                next_sweep = time.monotonic() + _SWEEP
            for thread in self._journal.threads:
                news = self._news.get(thread)
                if changed is None or news is None or news.is_about(c.log for c in changed):
                    await self._catch_up(thread)
            await asyncio.sleep(_POLL)

    async def _catch_up(self, thread: str) -> None:
        news = self._news.setdefault(thread, News(self._hub.store, thread))
        was_left = thread != self._journal.current
        # This is checked before reading, so that the conversation's last messages are read too.
        is_over = was_left and await self._hub.call(news.is_at_rest)
        label = f"From the earlier conversation {texts.short(thread)}:\n"
        for item in await self._hub.call(news.poll):
            await self._deliver(item, label if was_left else "")
        if is_over:
            await self._hub.call(self._journal.record, v.TelegramThread(thread, "closed"))
            del self._news[thread]

    async def _deliver(self, item: Item, label: str = "") -> None:
        if item.document:
            await self._send_document(item.id, item.document)
        parts = await self._hub.call(lambda: texts.parts(self._bot.mask(item.text)))
        for number in range(self._journal.sent.get(item.id, 0), len(parts)):
            # The label must not change where the text is split, since a restart relies on the part
            # numbers.
            *before, last = texts.parts(label + parts[0] if number == 0 else parts[number])
            for text in before:
                await self._send(text, None)
            await self._send(last, item if item.buttons and number == len(parts) - 1 else None)
            await self._hub.call(self._journal.record, v.TelegramSent(item.id, number + 1))

    async def _send(self, text: str, question: Item | None) -> None:
        assert self._journal.paired is not None
        rows = question and [
            [
                {"text": self._bot.mask(label), "callback_data": f"{action}:{question.id}"}
                for action, label in row.items()
            ]
            for row in question.buttons
        ]
        send = partial(
            self._bot.call,
            "sendMessage",
            chat_id=self._journal.paired.chat,
            text=text,
            reply_markup={"inline_keyboard": rows} if rows else None,
            # With previews, Telegram would fetch any address that the model was tricked into
            # writing.
            link_preview_options={"is_disabled": True},
        )
        await self._insist(send)

    async def _send_document(self, question_id: str, document: str) -> None:
        assert self._journal.paired is not None
        if (key := f"{question_id}:document") in self._journal.sent:
            return
        chat, content = self._journal.paired.chat, await self._hub.call(self._bot.mask, document)
        caption = reviews.heading(question_id, "the whole diff")
        if not await self._insist(
            partial(self._bot.send_document, chat, "review.diff", content, caption)
        ):
            words = "Telegram refused the file with the diff. Read it in the dashboard."
            await self._send(reviews.heading(question_id, words), None)
        await self._hub.call(self._journal.record, v.TelegramSent(key, 1))

    async def _insist(self, send: Callable[[], Awaitable[object]]) -> bool:
        """Try until Telegram accepts it. Returns False if it never would."""
        backoff = Backoff(self._say)
        while True:
            try:
                await send()
            except BotError as error:
                if error.status not in (400, 413):
                    await backoff.wait(str(error), error.retry_after)
                    continue
                # It would be refused for ever, and hold up all that follows.
                self._say(f"{error}; a message is left out, but the dashboard has it")
                return False
            return True

"""Acts on each update of the paired chat once.

An update is identified by its message or button press, since Telegram may reuse an update's id.
"""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from secrets import compare_digest

from wakeline.events import vocabulary as v
from wakeline.events.errors import Conflict, NotFound, WakelineError
from wakeline.projections.family import RUN
from wakeline.runtime.calls import answers
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.server.hub import CANNOT_CONTINUE, COMPACTED, Hub, Submission
from wakeline.server.telegram import news, reviews, texts
from wakeline.server.telegram.bot import Backoff, Bot, BotError, Message, Press, Update
from wakeline.server.telegram.journal import Journal

_COMMAND = re.compile(r"/([a-z]+)(?:@\w+)?(?:\s+(.*))?", re.DOTALL)
_ALWAYS_TOLD = (COMPACTED, CANNOT_CONTINUE)
_NO_THREAD = "There is no conversation yet. Write to start one."
_SETTLED = "That question is no longer open."


class Incoming:
    def __init__(self, hub: Hub, bot: Bot, journal: Journal, code: str) -> None:
        self._hub = hub
        self._bot = bot
        self._journal = journal
        self._code = code
        self._in_doubt = journal.taken  # The previous bridge stopped while it handled this update.

    async def run(self, backoff: Backoff) -> None:
        await self._find_lost_thread()
        offset = None
        while not self._hub.is_closing:
            try:
                updates = await self._bot.updates(offset)
            except BotError as error:
                updates = []
                await backoff.wait(str(error), error.retry_after)
            else:
                backoff.reset()
            for update in updates:
                await self._take(update)
            # An offset is used once. After a quiet week ids start anywhere, and an old offset
            # would make Telegram drop those below it.
            offset = updates[-1].update_id + 1 if updates else None

    async def _find_lost_thread(self) -> None:
        """Find a conversation that a first message started before the journal could record it."""
        if not self._in_doubt or self._journal.current:
            return
        if thread := await self._hub.call(news.thread_begun_by, self._hub.store, self._in_doubt):
            await self._record(v.TelegramThread(thread, "current"))

    async def _take(self, update: Update) -> None:
        paired, message, press = self._journal.paired, update.message, update.callback_query
        if message and message.chat.type == "private":
            key = f"telegram-{self._bot.id}-{message.chat.id}-{message.message_id}"
            if paired is None:
                await self._pair(key, message)
            elif message.chat.id == paired.chat and message.message_id > paired.message:
                await self._once(key, lambda: self._handle_text(key, message))
        elif paired and press and press.message:
            # A private chat has its user's id.
            is_owner = press.sender.id == press.message.chat.id == paired.chat
            if is_owner:
                await self._once(f"press-{press.id}", lambda: self._decide(press))

    async def _pair(self, key: str, message: Message) -> None:
        given = message.text.removeprefix("/start").strip()
        if compare_digest(given.encode(errors="replace"), self._code.encode()):
            await self._record(
                v.TelegramPaired(message.chat.id, message.message_id),
                v.TelegramHandled(key, f"Paired.\n{texts.HELP}"),
            )

    async def _once(self, key: str, act: Callable[[], Awaitable[str | None]]) -> None:
        if key in self._journal.handled:
            return
        await self._record(v.TelegramTaken(key))
        try:
            reply = await act()
        except WakelineError as error:
            if self._hub.is_closing:  # the next server gets the update again
                raise
            reply = f"That did not work: {error}"
        except Exception as error:  # a bug, which must not keep all later updates waiting
            reply = f"That did not work: {error!r}"
        await self._record(v.TelegramHandled(key, reply and self._bot.mask(reply)))

    async def _handle_text(self, key: str, message: Message) -> str | None:
        text, earlier = message.text, message.reply_to_message
        if not text.strip():
            return "Only text messages are understood."
        if not (command := _COMMAND.fullmatch(text.strip())):
            if review := earlier and reviews.asked_in(earlier.text or earlier.caption):
                return await self._revise(review, text)
            return await self._submit(key, text)
        thread = self._journal.current
        match command[1]:
            case "start" | "help":
                return texts.HELP
            case "new":
                await self._record(*([v.TelegramThread(thread, "left")] if thread else []))
                return "Your next message starts a new conversation."
            case "status":
                return texts.status(await self._hub.summary(thread)) if thread else _NO_THREAD
            case "answer" if key == self._in_doubt:  # Another question may be open by now.
                return "The server stopped with that answer on its way; /status shows if it waits."
            case "answer":
                return await self._answer(command[2] or "")
            case "steer" if key == self._in_doubt:
                return "The server stopped with that note on its way, so it may not have arrived."
            case "steer":
                return await self._steer(command[2] or "")
        return f"There is no /{command[1]}.\n{texts.HELP}"

    async def _submit(self, key: str, text: str) -> str | None:
        thread = self._journal.current
        submission = Submission(input=text, thread=thread)
        try:
            accepted = await self._hub.submit(submission, "telegram", key)
        except NotFound as error:
            raise NotFound(f"{error}; /new starts another conversation") from None
        if thread is None:
            await self._record(v.TelegramThread(accepted.id, "current"))
        # The other warnings are about the set-up, and would repeat with every turn.
        told = [text for text in accepted.warnings if not thread or text.startswith(_ALWAYS_TOLD)]
        return "\n".join(f"Note: {text}" for text in told) or None

    async def _steer(self, note: str) -> str:
        runs = {
            texts.short(child.id): child
            for thread in self._journal.threads
            for child in (await self._hub.summary(thread)).children
            if child.kind == RUN
        }
        at_work = [name for name, run in runs.items() if run.status in ("running", "waiting")]
        if not note:
            return "Give a note: /steer NOTE"
        if not at_work:
            return "No run is active, so there is nothing to steer."
        first, *rest = note.split(maxsplit=1)
        if (name := texts.short(first)) in at_work:
            note = "".join(rest)
        elif name in runs:  # A note for this run must not go to another.
            return f"The run {name} is not active: {runs[name].status}."
        elif len(at_work) == 1:
            (name,) = at_work
        else:
            return f"Several runs are active: {', '.join(at_work)}. Name one: /steer RUN NOTE"
        await self._hub.steer(runs[name].id, note, "telegram")
        return f"The run {name} has your note."

    async def _answer(self, text: str) -> str:
        """Answer the current conversation's first open question, plan or review."""
        questions = await self._hub.questions()
        own = (q for q in questions if q.root == self._journal.current)
        asked = next((q for q in own if q.kind or q.is_review), None)
        if asked is None:
            return "No question or plan waits for an answer."
        if not text:
            return "Give your answer: /answer TEXT"
        if asked.is_review:
            return await self._revise(asked.id, text)
        if not (items := answers.items_of(asked)):
            await self._hub.answer(asked.id, Answer(False, person("telegram"), text))
            return "The assistant has your feedback."
        typed = [line for line in text.splitlines() if line.strip()] if items[1:] else [text]
        await self._hub.answer(asked.id, Answer(True, person("telegram")), typed)
        return "Answered."

    async def _revise(self, question_id: str, note: str) -> str:
        with suppress(Conflict, NotFound):
            asked, review = await self._hub.review(question_id)
            if asked.root not in self._journal.threads:
                return _SETTLED
            if not review.can_revise:  # A denial would end the work here.
                return "This workflow takes no revisions. Press Approve or Decline."
            await self._hub.answer(question_id, Answer(False, person("telegram"), note))
            return "The task has your note. A new review will follow."
        return _SETTLED

    async def _decide(self, press: Press) -> str:
        assert press.message is not None
        verdict, _, question_id = press.data.partition(":")
        ours = {q.id for q in await self._hub.questions() if q.root in self._journal.threads}
        reply = _SETTLED
        typed = [verdict] if verdict.isdecimal() else []
        if (typed or verdict in ("approve", "deny")) and question_id in ours:
            given = Answer(verdict != "deny", person("telegram"))
            with suppress(Conflict):
                question, warnings = await self._hub.answer(question_id, given, typed)
                done = f"{'Approved' if given.allow else 'Denied'}: {question.tool}"
                if question.is_review:
                    done = "Approved." if given.allow else "Declined."
                reply = "\n".join([f"Answered: {verdict}" if typed else done, *warnings])
        await self._bot.attempt("answerCallbackQuery", callback_query_id=press.id)
        await self._bot.attempt(
            "editMessageReplyMarkup",
            chat_id=press.message.chat.id,
            message_id=press.message.message_id,
            reply_markup={"inline_keyboard": []},
        )
        return reply

    async def _record(self, *facts: v.Payload) -> None:
        await self._hub.call(self._journal.record, *facts)

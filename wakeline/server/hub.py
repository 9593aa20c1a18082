"""What the API, the dashboard and Telegram can ask for. Nothing here blocks the event loop."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from uuid import NAMESPACE_URL, uuid5
from weakref import WeakValueDictionary

from msgspec import Meta, Struct, structs

from wakeline.events import vocabulary as v
from wakeline.events.errors import Conflict, NotFound, UsageError, WakelineError
from wakeline.events.lock import is_locked
from wakeline.events.mailbox import Mail
from wakeline.events.messages import Block, Source, Text, new_id
from wakeline.events.storage import remote_of
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.approvals import Question
from wakeline.projections.live_catalog import Listing, LiveCatalog
from wakeline.projections.parking import reasons_to_wake
from wakeline.projections.summary import Summary
from wakeline.projections.tree import Tree
from wakeline.replay.review import Review, review_of
from wakeline.replay.usage.costs import priced_tree
from wakeline.runtime.api import New, Resume
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.runtime.config import loader
from wakeline.runtime.host import control, parked
from wakeline.runtime.setup.options import Options
from wakeline.runtime.workflows import steering
from wakeline.runtime.workflows.start import RunRequest
from wakeline.server.hosts import Hosts
from wakeline.server.images import MOST, Uploaded, blocks
from wakeline.server.turns import Said, TurnWatch
from wakeline.tools.system import git
from wakeline.tools.system.files import workspace_of

T = TypeVar("T")
Channel = Literal["api", "telegram"]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
Key = Annotated[str, Meta(min_length=1, max_length=200)]  # It makes a request safe to repeat.

# These warnings are about one turn. The others are about the set-up.
COMPACTED, CANNOT_CONTINUE = "conversation compacted", "the session cannot continue yet"

_THREADS = 256  # most of them only wait for a disk or a host
_PATIENCE = 60  # seconds that a request waits for its effect to show in the log
_REPEATED = "the message had arrived already, so it is not sent again"


class ReadOnly(UsageError):
    pass


class Submission(Struct, kw_only=True, forbid_unknown_fields=True):
    input: str
    workflow: str = "chat"
    project: str | None = None
    thread: str | None = None
    output_schema: Any = None
    budget_usd: Dollars | None = None
    role: str | None = None
    model: str | None = None
    plan: bool = False
    images: Annotated[tuple[Uploaded, ...], Meta(max_length=MOST)] = ()
    idempotency_key: Key | None = None

    def __post_init__(self) -> None:
        if not (self.input.strip() or self.images):
            raise ValueError("`input` is empty")


class Resumption(Struct, frozen=True, forbid_unknown_fields=True):
    budget_usd: Dollars | None = None
    role_budget_usd: Dollars | None = None
    max_steps: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    model: Annotated[str, Meta(pattern=r"\S", max_length=4096)] | None = None
    project: str | None = None  # the new place of its folder
    input: Annotated[str, Meta(pattern=r"\S")] | None = None


class Accepted(Struct):
    id: str
    thread: str | None
    messages: list[Said]
    warnings: list[str]


class Hub:
    def __init__(self, store: Store, options: Options, project: Path, *, read_only: bool) -> None:
        self.store = store
        self.project = project  # for a request that names none
        self.read_only = read_only  # It hosts nothing, and changes no file.
        self.takes_mail = not read_only or remote_of(store.root) is not None
        self.options = replace(options, keeps_jobs=True)
        self.catalog = LiveCatalog(store)
        self.hosts = Hosts(options, self._wake)
        self.is_closing = False
        self._threads = ThreadPoolExecutor(_THREADS)
        self._submitting = WeakValueDictionary[str, asyncio.Lock]()

    async def call(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
        """Anything that touches the disk goes through here."""
        work = partial(function, *arguments, **keywords)
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    # Reading

    async def log_of(self, session_id: str) -> Path:
        """By id alone: a request must not be able to name a file."""
        return await self.call(self.find, session_id)

    async def summary(self, session_id: str) -> Summary:
        log = await self.log_of(session_id)
        return await self.call(lambda: priced_tree(catalog.tree_of(log)).summary)

    async def listing(self, *, sweep: bool = False) -> Listing:
        return await self.call(self.catalog.look, sweep=sweep)

    async def questions(self) -> list[Question]:
        return [question for _, question in (await self.listing()).questions]

    async def review(self, question_id: str) -> tuple[Question, Review]:
        for question in await self.questions():
            if question.id == question_id:
                log = await self.log_of(question.session)
                if review := await self.call(review_of, log, question):
                    return question, review
        raise NotFound(f"there is no open review {question_id!r}")

    # Acting

    async def submit(
        self, asked: Submission, channel: Channel, message_id: str | None = None
    ) -> Accepted:
        """A message whose id is in the thread already is not added again."""
        self.check_writable()
        message_id = message_id or _id_for(asked.idempotency_key)
        text = [Text(asked.input)] if asked.input.strip() else []
        content: tuple[Block, ...] = (*text, *await self.call(blocks, self.store, asked.images))
        source = Source("user", channel=channel)
        message = v.UserMessage(message_id, "user", content, source)
        # A repeat waits for the first attempt, and then finds what that has logged.
        async with self._submitting.setdefault(message.id, asyncio.Lock()):
            return await self.call(self._submit, asked, message)

    async def steer(self, run_id: str, note: str, channel: Channel, key: str | None = None) -> None:
        self.check_takes_mail()
        log = await self.log_of(run_id)
        await self.call(lambda: asyncio.run(steering.steer(log, note, channel, _id_for(key))))

    async def cancel(self, session_id: str, channel: Channel) -> None:
        self.check_takes_mail()
        if not await self.call(control.cancel, await self.log_of(session_id), person(channel)):
            raise Conflict("there is nothing to cancel")

    async def resume(self, session_id: str, asked: Resumption | None = None) -> None:
        self.check_writable()
        summary = await self.summary(session_id)
        if summary.status == "completed":
            raise Conflict("the session has completed, so there is nothing to resume")
        asked = asked or Resumption()
        only_waits = await self.call(self._only_waits, Path(summary.path))
        if summary.questions and only_waits and asked == Resumption():
            raise Conflict(f"the session is waiting for an answer to {summary.questions[0].id}")
        await self.call(self._resume, summary, asked)

    async def repair(self, session_id: str) -> None:
        from wakeline.replay.repair import repair

        self.check_writable()
        summary = await self.summary(session_id)
        if summary.status != "damaged":
            raise Conflict("its log is not damaged, so there is nothing to repair")
        await self.call(repair, Path(summary.path), apply=True)

    async def answer(
        self, question_id: str, given: Answer, typed: Sequence[str] = ()
    ) -> tuple[Question, list[str]]:
        """The session then continues here, unless it has a host elsewhere. Returns warnings too."""
        self.check_takes_mail()
        return await self.call(self._answer, question_id, given, typed)

    # The server's own life

    def start(self) -> None:
        """Take over the sessions that an earlier server left unfinished or parked."""
        if not self.read_only:
            self.hosts.keep_parked(self.store, self._served)

    async def aclose(self) -> None:
        self.is_closing = True
        await self.call(self.hosts.suspend_all)
        await self.call(self.catalog.close)
        self._threads.shutdown(wait=False, cancel_futures=True)

    def check_writable(self) -> None:
        if self.read_only:
            raise ReadOnly("this server only shows another store; start it without --root")

    def check_takes_mail(self) -> None:
        if not self.takes_mail:
            self.check_writable()

    def find(self, session_id: str) -> Path:
        if log := self.store.log_of(session_id):
            return log
        for summary in self.catalog.look(sweep=True).summaries:
            if summary.id == session_id:
                return Path(summary.path)
        raise NotFound(f"there is no session {session_id!r}")

    def _served(self) -> list[Tree]:
        trees = self.catalog.look().trees
        return [tree for tree in trees if tree.facts.is_served and tree.summary.parent is None]

    def _only_waits(self, log: Path) -> bool:
        tree = catalog.tree_of(log)
        return tree.facts.is_served and tree.facts.in_turn and not reasons_to_wake(tree)

    def _answer(
        self, question_id: str, given: Answer, typed: Sequence[str]
    ) -> tuple[Question, list[str]]:
        """Returns once the asker continues, or a client would find it paused."""
        known = self.catalog.look().questions
        log, question = control.answer(
            self.store, question_id, given, whole=True, typed=typed, among=known
        )
        if self.read_only:  # A worker of the fleet continues with it.
            return question, []
        warnings = self._resume_quietly(question.root)
        root = self.store.log_of(question.root) if question.lineage else log
        if root and self.hosts.is_hosted(root):
            parked.wait_until_woken(log)
        return question, warnings

    def _wake(self, session_id: str) -> None:
        log = self.store.log_of(session_id)
        if log and (tree := catalog.tree_of(log)).facts.is_served and reasons_to_wake(tree):
            self._resume_quietly(session_id)

    def _resume_quietly(self, session_id: str) -> list[str]:
        try:
            self.hosts.resume(self.find(session_id))
        except WakelineError as error:
            logging.getLogger("wakeline").error("%s cannot continue: %s", session_id, error)
            return [f"the answer is logged, but the session cannot continue yet: {error}"]
        return []

    def _resume(self, stopped: Summary, asked: Resumption) -> None:
        """Returns once the log says so, or a client would take the old ending for a new one."""
        log = Path(stopped.path)
        flags = v.Flags(
            served=True,
            budget_usd=asked.budget_usd,
            role_budget_usd=asked.role_budget_usd,
            max_steps=asked.max_steps,
        )
        source = Source("user", channel="api")
        prompt = v.UserMessage.of(asked.input, source) if asked.input else None
        target = Resume(log, prompt, self._folder(asked.project) if asked.project else None)
        self.hosts.retry(target, flags, asked.model and asked.model.strip())
        self._wait_until(
            lambda: (
                catalog.is_open(log)
                or not is_locked(log.parent)
                or (now := catalog.summary_of(log)).turns > stopped.turns
                or now.status in ("running", "waiting")  # A child has the work.
            )
        )

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition() and time.monotonic() < deadline and not self.is_closing:
            time.sleep(0.02)

    def _submit(self, asked: Submission, message: v.UserMessage) -> Accepted:
        thread = catalog.summary_of(self.find(asked.thread)) if asked.thread else None
        if thread and (thread.kind != "session" or thread.thread is None):
            raise UsageError(f"{thread.id} is not a conversation, so it cannot be a `thread`")
        cwd = self._folder(asked.project or (thread.cwd if thread else None))
        options = self.options
        loaded = loader.load(options.home, workspace_of(cwd), trusted=options.trust)
        is_talk = loaded.workflow(asked.workflow).speaker is not None
        if is_talk and asked.output_schema is not None and thread:
            raise UsageError("a turn of a conversation takes no `output_schema`")
        is_conversation = is_talk and asked.output_schema is None
        if not is_conversation and (asked.images or asked.role or asked.plan):
            raise UsageError("only a conversation takes `images`, a `role` or `plan`")
        if is_talk and thread:
            if asked.role or asked.model or asked.plan:
                raise UsageError("only a new conversation takes a `role`, a `model` or `plan`")
            if workspace_of(cwd) != workspace_of(self._folder(thread.cwd)):
                raise UsageError(f"that thread works in {thread.cwd}; leave out `project`")
            return self._add_turn(thread, message, asked.budget_usd)
        budget = options.flags.budget_usd if asked.budget_usd is None else asked.budget_usd
        flags = structs.replace(options.flags, served=True, budget_usd=budget, role=asked.role)
        options = replace(options, flags=flags, model=asked.model or options.model, plan=asked.plan)
        run = RunRequest(asked.workflow, asked.input, asked.output_schema, asked.thread)
        session_id = f"session-{message.id if asked.idempotency_key else new_id()}"
        if log := self.store.log_of(session_id):
            notices = [_REPEATED]
        else:
            log, notices = self.hosts.begin(options, New(cwd, message, run, session_id))
        if is_conversation:
            return self._accepted(TurnWatch(log), message, notices)
        if catalog.summary_of(log).worktree and git.has_changes(cwd):
            notices.append(f"the uncommitted changes in {cwd} stay behind")
        return Accepted(log.parent.name, asked.thread, [Said.of(message)], notices)

    def _add_turn(
        self, thread: Summary, message: v.UserMessage, budget_usd: float | None
    ) -> Accepted:
        watch = TurnWatch(log := Path(thread.path))
        watch.skip_history()
        inbox = watch.state.inbox
        is_repeat = inbox.knows(message.id)
        is_busy = watch.state.progress.in_turn or bool(inbox.queues["next-turn"]) or is_repeat
        with self.hosts.reserved(log):
            control.send(log, Mail(message=message, queue="next-turn"))
            try:
                notices = self.hosts.resume(log, budget_usd=budget_usd)
            except UsageError as error:  # the message is in the log, so this is no refusal
                notices, is_busy = [f"{CANNOT_CONTINUE}: {error}"], True
        if is_busy:
            notices = [*notices, _REPEATED if is_repeat else "the message is queued"]
            return Accepted(thread.id, thread.id, watch.messages(message), notices)
        return self._accepted(watch, message, notices)

    def _accepted(self, watch: TurnWatch, message: v.UserMessage, notices: list[str]) -> Accepted:
        self._wait_until(lambda: watch.has_reached(message))
        warnings = [*notices, COMPACTED] if watch.was_compacted else notices
        return Accepted(watch.id, watch.id, watch.messages(message), warnings)

    def _folder(self, given: str | None) -> Path:
        if given is None:
            return self.project
        if not (os.path.isabs(path := os.path.expanduser(given)) and os.path.isdir(path)):
            raise UsageError(f"`project` must be the absolute path of a folder, not {given!r}")
        return Path(path).resolve()


def _id_for(key: str | None) -> str:
    return str(uuid5(NAMESPACE_URL, f"wakeline:{key}")) if key else new_id()

"""A host holds a session's lock and drives it until nothing is owed, or a person has to answer."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.messages import Source, new_id
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.status import Progress
from wakeline.projections.summary import Summary
from wakeline.runtime.calls.approvals import Asker
from wakeline.runtime.children import alone, stored
from wakeline.runtime.host.driver import Driver, HostContext
from wakeline.runtime.models.base import Model
from wakeline.runtime.policy.limits import Budget
from wakeline.runtime.session import mail, recovery
from wakeline.runtime.session.log import Session, Watcher
from wakeline.runtime.session.tree import SessionTree
from wakeline.runtime.setup import resolve as setups
from wakeline.runtime.setup import start as opening
from wakeline.runtime.setup.resolve import Options, Setup
from wakeline.runtime.workspace import checkout, worktrees

if TYPE_CHECKING:
    from wakeline.runtime.workflows.start import Order


@dataclass(frozen=True)
class Host:
    """If the task that runs it is cancelled, the turn is closed and the summary says so."""

    options: Options
    watchers: Sequence[Watcher] = ()
    asker: Asker | None = None
    on_start: Callable[[Driver], object] = lambda _: None  # of the root

    async def run(self, cwd: Path, prompt: str | v.UserMessage) -> Summary:
        setup, session_id = setups.resolve(cwd, self.options), f"session-{new_id()}"
        worktree = worktrees.plan(setup, session_id) if self.options.worktree else None
        if worktree:
            setup = worktrees.moved_into(worktree, setup)
        # Git looks at the tree while the model's client is imported.
        looking = asyncio.get_running_loop().run_in_executor(
            None, checkout.observe, setup.workspace
        )
        model = setup.connect()
        began_on = v.Checkout(worktree.base, worktree.branch, False) if worktree else await looking
        with Session.create(Store(setup.home / "sessions"), session_id, setup.cwd) as session:
            session.watchers += self.watchers
            for fact in filter(None, (worktree, began_on)):
                session.append(fact)
            await self._drive(session, setup, model, prompt, turn_due=True)
        return await _summary(session)

    async def start(
        self, cwd: Path, order: "Order", message: v.UserMessage | None = None
    ) -> Summary:
        """Run a workflow. One that is only a conversation gets `message` as its first turn."""
        from wakeline.runtime.workflows.start import prepare

        options = self.options
        setup, run_id = setups.resolve(cwd, options, is_run=True), f"session-{new_id()}"
        speaker = setup.loaded.workflow(order.workflow).speaker
        if speaker and order.output_schema is None:
            role = options.flags.role or speaker.role
            flags = structs.replace(
                options.flags, role=role, conversation=True, workflow=order.workflow
            )
            return await replace(self, options=replace(options, flags=flags)).run(
                cwd, message or order.request
            )
        setup, first, _ = prepare(run_id, order, setup, options)
        with Session.create(
            Store(setup.home / "sessions"), run_id, setup.cwd, first=first
        ) as session:
            session.watchers += self.watchers
            await self._drive(session, setup, setup.connect(), None, turn_due=True)
        return await _summary(session)

    async def resume(self, path: Path, prompt: str | v.UserMessage | None) -> Summary:
        """A session that has completed is left as it is, unless it or a child has work left."""
        with Session.open(path) as session:
            session.watchers += self.watchers
            state = session.state
            if prompt and state.run.started:
                raise UsageError("a run takes no prompt; `wakeline steer` reaches its task")
            recovery.mend_descendants(session)
            if mail.take_in(session):
                await recovery.stop_leftovers(session)
                recovery.close(session, recovery.CANCELLED)
            due = bool(prompt) or state.inbox.has_mail or self._is_to_go_on(state.progress)
            if (
                due
                or self.options.stays_open
                or stored.is_unsettled(Store.around(path), state.family)
            ):
                setup = opening.for_resume(session, self.options)
                model = setup.connect()
                await recovery.stop_leftovers(session)
                if due:
                    recovery.reopen(session)
                await self._drive(session, setup, model, prompt, turn_due=due)
            elif state.progress.last_end is None:
                raise UsageError(f"session {session.header.id} has no prompt yet; give it one")
            else:
                session.commit()  # mends a torn tail, if there is one
        await alone.tell_parent(session)
        return await _summary(session)

    def _is_to_go_on(self, progress: Progress) -> bool:
        """Opening a conversation is no request to try a failed or cancelled turn again."""
        is_only_opened = self.options.stays_open or self.options.picks_up
        return progress.is_unfinished and (progress.was_cut_short or not is_only_opened)

    async def _drive(
        self,
        session: Session,
        setup: Setup,
        model: Model,
        prompt: str | v.UserMessage | None,
        turn_due: bool,
    ) -> None:
        if isinstance(prompt, str):
            prompt = v.UserMessage.of(prompt, Source("user")) if prompt else None
        opening.log_start(session, setup, prompt)
        opening.warn(session, setup)
        ledgers = [Budget.of_root(session, setup.origin.root)] if setup.origin else []
        with suppress(asyncio.CancelledError):
            async with AsyncExitStack() as cleanup:
                tree = SessionTree(self.options.wait_for_approval)
                around = HostContext(self.options, tree, self.asker, cleanup, ledgers)
                driver = Driver(session, setup, model, around, turn_due=turn_due)
                self.on_start(driver)
                await driver.task


async def _summary(session: Session) -> Summary:
    """Once the lock is free: mail may have come as it was released."""
    await mail.drain(session.path)
    if session.state.family.children:
        return catalog.summary_of(session.path)
    return session.summary()

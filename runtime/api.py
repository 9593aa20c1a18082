"""Opens a session and starts to drive it. The CLI, the server and the Python API all come here."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field, structs

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.messages import Source, new_id
from wakeline.events.store import Store
from wakeline.projections import catalog, tree
from wakeline.runtime.calls.approvals import Asker
from wakeline.runtime.host import plan_mode
from wakeline.runtime.host.driver import Driver, HostContext
from wakeline.runtime.host.handle import SessionHandle
from wakeline.runtime.policy.limits import Budget
from wakeline.runtime.session import mail, recovery
from wakeline.runtime.session.changes import ChangeSignal
from wakeline.runtime.session.log import Observers, Session, Watcher
from wakeline.runtime.session.tree import SessionTree
from wakeline.runtime.setup import start
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import resolve
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.setup.start import Opened
from wakeline.runtime.workspace import checkout, relocation, worktrees

if TYPE_CHECKING:
    from wakeline.runtime.workflows.start import RunRequest


class New(Struct, frozen=True):
    """A new session in a folder. With `run`, it is a run of a workflow.

    Without a prompt, it waits for its first message.
    """

    cwd: Path
    prompt: str | v.UserMessage | None
    run: "RunRequest | None" = None
    id: str = field(default_factory=lambda: f"session-{new_id()}")
    base: worktrees.Base | None = None  # With this, it works in a worktree that starts there.
    task: v.BatchTask | None = None


class Resume(Struct, frozen=True):
    """A stored session. One that has completed is left as it is, unless its tree has work left."""

    path: Path
    prompt: str | v.UserMessage | None = None
    cwd: Path | None = None  # the real path of a folder to work in from now on


async def open_session(
    target: New | Resume,
    options: Options,
    watchers: Sequence[Watcher] = (),
    asker: Asker | None = None,
    changed: ChangeSignal | None = None,
) -> SessionHandle:
    """Returns once the session's settings and its prompt are on disk.

    `asker` puts questions to the person at the terminal. `changed` is set whenever the session or
    one of its descendants logs an event or ends a turn.
    """
    observers = Observers(watchers, changed or ChangeSignal())
    if isinstance(target, New) and target.run:
        target, options = _as_conversation(target, target.run, options)
    prompt = _message(target.prompt)
    with ExitStack() as on_error:
        if isinstance(target, New):
            opened: Opened | None = (created := await _create(target, options, observers))
            session = on_error.enter_context(created.session)
            if session.state.inbox.has_mail:  # The log was created with it.
                prompt = None
        else:
            session = on_error.enter_context(
                Session.open(target.path, observers, home=options.home)
            )
            if prompt and session.state.inbox.knows(prompt.id):  # An earlier host has logged it.
                prompt = None
            if target.cwd:
                relocation.move(session, target.cwd, options.home)
            opened = await _reopen(session, options, has_prompt=prompt is not None)
        plan_mode.at_start(session, opened.setup if opened else None, options.plan)
        cleanup, driver = AsyncExitStack(), None
        if opened:
            start.log_start(session, opened.setup, prompt)
            start.warn(session, opened.setup)
            members = SessionTree(options.wait_for_approval, observers.changed)
            budgets = [*options.budgets, *_root_budget(session)]
            host = HostContext(options, members, asker, budgets, cleanup)
            if options.keeps_jobs:
                members.has_jobs = lambda: any(jobs.is_running for jobs in host.jobs)
            driver = Driver(opened, host)
        on_error.pop_all()
    return SessionHandle(session, driver, cleanup)


def check(target: New, options: Options) -> Sequence[str]:
    """Raise what `open_session` would raise, but create nothing. Returns the warnings."""
    if target.run:
        target, options = _as_conversation(target, target.run, options)
    setup, _, warnings = _plan(target, options)
    asyncio.run(setup.model.connect().aclose())
    if target.run and (role := options.flags.role):
        return [*warnings, f"the role `{role}` is not used, since a run's nodes name their own"]
    return warnings


def _message(prompt: str | v.UserMessage | None) -> v.UserMessage | None:
    if isinstance(prompt, str):
        return v.UserMessage.of(prompt, Source("user")) if prompt else None
    return prompt


def _as_conversation(target: New, run: "RunRequest", options: Options) -> tuple[New, Options]:
    """A workflow that is only a conversation is an ordinary session, and not a run."""
    speaker = resolve(target.cwd, options, is_run=True).loaded.workflow(run.workflow).speaker
    if speaker is None or run.output_schema is not None:
        return structs.replace(target, prompt=None), options
    role = options.flags.role or speaker.role
    flags = structs.replace(options.flags, role=role, conversation=True, workflow=run.workflow)
    target = structs.replace(target, prompt=target.prompt or run.request, run=None)
    return target, replace(options, flags=flags)


def _plan(target: New, options: Options) -> tuple[Setup, list[v.Payload], Sequence[str]]:
    """Return a new session's settings, the events that say where it works, and any warnings."""
    setup = resolve(target.cwd, options, is_run=target.run is not None)
    if options.plan:
        plan_mode.check_possible(setup)
    if target.run:
        from wakeline.runtime.workflows.start import prepare

        setup, first, warnings, _ = prepare(target.id, target.run, setup, options, target.base)
        return setup, first, warnings
    if options.worktree or target.base:
        worktree, workspace = worktrees.plan(setup.workspace, target.id, target.base)
        began = v.Checkout(worktree.base, worktree.branch, False)
        return replace(setup, workspace=workspace), [worktree, began], ()
    return setup, [], ()


async def _create(target: New, options: Options, observers: Observers) -> Opened:
    setup, planned, warnings = _plan(target, options)
    first: Sequence[v.Payload] = ()
    facts: Sequence[v.Payload | None] = ()
    if target.run:
        first = [*planned, *filter(None, [target.task])]
    elif target.base:  # Another host may take over at any moment, so the log starts out whole.
        asked = start.start_events(None, setup, _message(target.prompt))
        first = [*filter(None, [target.task]), *planned, *asked]
    else:
        facts = planned
    # Git looks at the checkout in a thread, while the model's client is imported.
    loop, place = asyncio.get_running_loop(), setup.workspace
    looking = None if first or facts else loop.run_in_executor(None, checkout.observe, place.root)
    model = setup.model.connect()
    if looking and (status := await looking):
        facts = [status.event]
        # Without a prompt, the first turn may come much later.
        setup = replace(setup, git_status=status if target.prompt else None)
    store = Store(place.movable.store if place.movable else place.home / "sessions")
    session = Session.create(store, target.id, place.cwd, observers, first=first, home=options.home)
    for fact in filter(None, facts):
        session.append(fact)
    for warning in warnings:
        session.notify(warning)
    return Opened(session, setup, model, turn_due=bool(target.prompt or target.run))


async def _reopen(session: Session, options: Options, has_prompt: bool) -> Opened | None:
    """Recover from a crash, if there was one. Returns None if there is nothing to do."""
    state, progress = session.state, session.state.progress
    if has_prompt and state.run.started:
        raise UsageError(
            "a workflow run takes no prompt; use `wakeline steer` to send a note to its current "
            "task"
        )
    if options.plan:
        plan_mode.check_possible(start.for_resume(session, options))
    recovery.repair_descendants(session)
    if mail.take_in(session):
        await recovery.stop_leftovers(session)
        recovery.close(session, recovery.CANCELLED)
    # Opening a conversation is no request to try a failed or cancelled turn again.
    retries = progress.was_cut_short or (options.retries and not options.stays_open)
    has_work = progress.is_unfinished or (state.run.started and progress.last_end is None)
    is_due = has_prompt or state.inbox.has_mail or bool(has_work and retries)
    if not (is_due or options.stays_open):
        if progress.last_end is None:
            raise UsageError(f"session {session.header.id} has no prompt yet; give it one")
        session.commit()  # this mends a torn tail, if there is one
        if state.snapshots.open_restore:
            from wakeline.runtime.snapshots.recovery import finish_restore

            finish_restore(session, options.home)
        if not (state.family.named and tree.has_work(catalog.tree_of(session.path))):
            return None
    setup = start.for_resume(session, options)
    model = setup.model.connect()
    await recovery.stop_leftovers(session)
    if is_due:
        recovery.reopen(session)
    return Opened(session, setup, model, is_due and not options.waits_for_prompt)


def _root_budget(session: Session) -> list[Budget]:
    """A child that is resumed alone is still under the budget that its root last ran with."""
    origin = session.state.family.origin
    if origin and (log := session.store.log_of(origin.root)):
        root = catalog.tree_of(log)
        return [Budget(root.facts.budget_usd, root.walk())]
    return []

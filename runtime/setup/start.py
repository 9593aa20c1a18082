"""Logs a session's settings, permissions and first prompt before it starts."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError
from wakeline.projections.terms import CurrentTerms
from wakeline.runtime.config import providers, skipped
from wakeline.runtime.models.base import Model
from wakeline.runtime.models.choice import OWN
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import resolve
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.workspace import relocation, worktrees
from wakeline.tools.system.hidden import HiddenPaths


class Opened(NamedTuple):
    """A session that is ready to be driven."""

    session: Session
    setup: Setup
    model: Model
    turn_due: bool  # it has a turn to start or to continue


def for_resume(session: Session, options: Options, keep_flags: bool = True) -> Setup:
    """Resolve the settings of a stored session. The options override what its log says."""
    terms, settings = session.state.terms, session.state.activity.settings
    last_used = settings.config if settings else None
    cwd = relocation.check(session, options.home)
    if terms.worktree:
        worktrees.ensure(session, terms.worktree, cwd)
    cwd, logged = cwd.resolve(), terms.latest.workspace if terms.latest else None
    setup = resolve(
        cwd,
        options,
        workspace=Path(logged) if logged and cwd.is_relative_to(logged) else None,
        worktree_of=Path(terms.worktree.repository) if terms.worktree else None,
        logged_route=terms.latest.route if terms.latest else last_used,
        logged_flags=terms.latest.flags if terms.latest and keep_flags else None,
        origin=session.state.family.origin,
        is_run=session.state.run.started is not None,
    )
    if session.state.run.started and options.model:  # It must outlast this host.
        route = providers.parse_route(options.model, setup.config.providers, None)
        providers.check_ready(route, setup.config.providers)
        return replace(setup, flags=structs.replace(setup.flags, task_model=str(route)))
    return setup


def start_events(
    session: Session | None, setup: Setup, prompt: v.UserMessage | None
) -> list[v.Payload]:
    """The events for the settings that have changed, and for the prompt. A new session is None."""
    known, config = session.state.terms if session else CurrentTerms(), setup.config
    events: list[v.Payload] = []
    if known.sandbox != config.sandbox:
        events.append(v.SandboxSet(config.sandbox))
    if known.latest is None or known.latest.gate_mode != config.gate_mode:
        events.append(v.ApprovalPolicy("ask" if config.gate_mode == "ask" else "never"))
    if known.latest != setup.terms:
        events.append(setup.terms)
    if prompt:
        queue: v.Queue = "next-step" if session and session.position.in_step else "next-turn"
        events.append(
            v.InboxSpliced(queue, session.position.queued[queue] if session else 0, (prompt,))
        )
    return events


def log_start(session: Session, setup: Setup, prompt: v.UserMessage | None) -> None:
    """Make the start events durable before anything else is tried."""
    for data in start_events(session, setup, prompt):
        session.append(data)
    try:
        session.commit()
    except LogWriteError as error:
        raise LogWriteError(f"{error}, giving the prompt again" if prompt else str(error)) from None


def warn(session: Session, setup: Setup) -> None:
    if warning := setup.loaded.warning_for(setup.role.role):
        session.notify(warning)
    for notice in () if setup.origin else skipped.notices(setup.loaded):
        session.notify(notice)
    for trouble in setup.saved_prefixes.read().troubles:
        session.notify(trouble)
    if setup.sandbox.trouble:
        allowed = setup.config.gate_policies.get("bash") == "auto"
        consequence = "`bash` is allowed all the same" if allowed else "each one needs approval"
        session.notify(f"{setup.sandbox.trouble}, so commands are not sandboxed; {consequence}")
    if setup.config.hidden_paths and (
        setup.sandbox.trouble or setup.sandbox.mode == "danger-full-access"
    ):
        session.notify("without the sandbox, a script or a search can still read `hidden_paths`")
    if warning := HiddenPaths(setup.config.hidden_paths, setup.workspace.roots).tracked_warning():
        session.notify(warning)
    is_unpriced = setup.model.tariff is None and setup.model.route.provider != OWN
    if is_unpriced and setup.role.budget_usd is not None:
        cap = f"the cap of ${setup.role.budget_usd:g} a turn"
        session.notify(
            f"{setup.model.route} has no price, so {cap} is not enforced; see `prices` in "
            "config.yaml"
        )
    if setup.config.workers.enabled:
        from wakeline.tools.workers.availability import troubles

        for trouble in troubles(setup.config.workers.allow, setup.workspace.root):
            session.notify(trouble)
    if setup.config.budget_usd is not None and (count := session.state.spend.unpriced):
        session.notify(f"the budget leaves out {count} earlier requests, which have no price")

"""What is settled and logged before a session is driven: its set-up, its terms and its prompt."""

from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError, UsageError
from wakeline.projections.terms import CurrentTerms
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup import resolve as setups
from wakeline.runtime.setup.resolve import Options, Setup
from wakeline.runtime.workspace import worktrees


def for_resume(session: Session, options: Options, keep_flags: bool = True) -> Setup:
    terms, settings = session.state.terms, session.state.activity.settings
    last_used = settings.config if settings else None
    cwd = Path(session.header.cwd or Path.cwd())
    if terms.worktree:
        worktrees.ensure(session, terms.worktree, cwd)
    if not cwd.is_dir():
        raise UsageError(f"the session's folder {cwd} is gone; create it again, then resume")
    cwd, logged = cwd.resolve(), terms.latest.workspace if terms.latest else None
    return setups.resolve(
        cwd,
        options,
        workspace=Path(logged) if logged and cwd.is_relative_to(logged) else None,
        worktree_of=Path(terms.worktree.repository) if terms.worktree else None,
        logged_route=terms.latest.route if terms.latest else last_used,
        logged_flags=terms.latest.flags if terms.latest and keep_flags else None,
        origin=session.state.family.origin,
        is_run=session.state.run.started is not None,
    )


def start_events(
    session: Session | None, setup: Setup, prompt: v.UserMessage | None
) -> list[v.Payload]:
    """The terms that have changed, and the prompt. With no session, for one that is new."""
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
    """They are made durable before anything else is tried."""
    for data in start_events(session, setup, prompt):
        session.append(data)
    try:
        session.commit()
    except LogWriteError as error:
        raise LogWriteError(f"{error}, giving the prompt again" if prompt else str(error)) from None


def warn(session: Session, setup: Setup) -> None:
    if setup.sandbox_trouble:
        allowed = setup.config.gate_policies.get("bash") == "auto"
        consequence = "`bash` is allowed all the same" if allowed else "each one needs approval"
        session.notify(f"{setup.sandbox_trouble}, so commands are not sandboxed; {consequence}")
    is_unpriced = setup.tariff is None and setup.route.provider != setups.OWN
    if is_unpriced and setup.role.budget_usd is not None:
        cap = f"the cap of ${setup.role.budget_usd:g} a turn"
        session.notify(f"{setup.route} has no price, so {cap} does not hold; see `prices`")
    if setup.config.workers.enabled:
        from wakeline.runtime.children import workers

        for trouble in workers.troubles(setup.config, setup.workspace):
            session.notify(trouble)
    if setup.config.budget_usd is not None and (count := session.state.spend.unpriced):
        session.notify(f"the budget leaves out {count} earlier requests, which have no price")

"""Switches plan mode for a root session, and for the descendants that work in its workspace.

Each of them logs the mode itself, so its gate, its sandbox and its prompt read only its own log.
"""

from collections.abc import Awaitable, Callable

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.projections import catalog
from wakeline.projections.approvals import kind_of
from wakeline.runtime.config.roles import RUNNER
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.settings import Setup

NOTICE = "plan mode: read-only until you approve a plan"


class PlanGroup:
    """The sessions of one host that share a mode. The first is the root."""

    def __init__(
        self, root: Session, setup: Setup, stop_jobs: Callable[[str], Awaitable[None]]
    ) -> None:
        self._root, self._setup, self._stop_jobs = root, setup, stop_jobs
        self._children: list[Session] = []

    def join(self, child: Session, setup: Setup) -> None:
        """A run in a worktree of its own is left out, since it cannot write to the workspace."""
        if setup.workspace.root == self._setup.workspace.root:
            self._children = [*(one for one in self._children if not one.is_closed), child]
            log_mode(child, self._root.state.plan.active)

    async def switch(self, active: bool) -> None:
        """Jobs are stopped either way, since each keeps the access with which it started."""
        if active == self._root.state.plan.active:
            return
        if active:
            check_possible(self._setup)
        for session in (self._root, *self._children):
            if not session.is_closed:
                log_mode(session, active)
        await self._stop_jobs(f"plan mode {'began' if active else 'ended'}")


def check_possible(setup: Setup) -> None:
    if setup.role == RUNNER:
        raise UsageError("a workflow run has no plan mode, because its workflow defines its steps")
    if setup.role.runtime == "claude":
        raise UsageError(
            f"the role `{setup.role.role}` runs in Claude Code, which plan mode cannot keep "
            "read-only; choose another with --role"
        )


def at_start(session: Session, setup: Setup | None, asked: bool) -> None:
    """Log the mode with which a host opens a session. A child that is alone follows its root."""
    origin, active = session.state.family.origin, session.state.plan.active
    root = catalog.state_of(session.store, origin.root) if origin and setup else None
    if setup and root and (terms := root.terms.latest):
        active = root.plan.active and terms.workspace == str(setup.workspace.root)
    log_mode(session, asked or active)
    if session.state.plan.active and not origin:
        session.notify(NOTICE)


def log_mode(session: Session, active: bool) -> None:
    if session.state.plan.active == active:
        return
    was_sealed = session.is_sealed
    session.append(v.PlanMode(active))
    for asked in list(session.state.approvals.open.values()):
        if kind_of(asked) == "plan":  # A plan that is still open has nothing left to decide.
            session.append(v.ApprovalDecided(asked.id, "cancelled", v.Decider("rule", "plan:off")))
    if was_sealed and session.position.turn:
        session.seal()
    else:
        session.commit()

"""Sets a child's session up, new or again, under its parent's terms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.store import Store
from wakeline.runtime.children.origins import rebound
from wakeline.runtime.config.roles import RUNNER
from wakeline.runtime.models.base import Model
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup import resolve as setups
from wakeline.runtime.setup import start
from wakeline.runtime.setup.resolve import Options, Setup


class Opened(NamedTuple):
    session: Session
    setup: Setup
    model: Model
    turn_due: bool


class ChildFactory:
    def __init__(self, parent: Session, setup: Setup, options: Options) -> None:
        self._store = Store.around(parent.path)
        self._setup = setup
        self._options = options

    @property
    def chosen_model(self) -> str | None:
        """The model that the host was told to use, over the config."""
        return self._options.model

    def options(
        self, model: str | None, role: str | None, budget_usd: float | None = None
    ) -> Options:
        own = self._setup.flags
        budget = own.budget_usd if budget_usd is None else budget_usd
        steps = own.max_steps if self._setup.role == RUNNER else None  # a run's are its tasks'
        flags = v.Flags(role, own.gate_mode, own.allow, own.sandbox, budget, steps)
        return replace(self._options, model=model, flags=flags, config=self._setup.loaded)

    def set_up(self, origin: v.Origin, options: Options) -> Setup:
        parent = self._setup
        return setups.resolve(parent.cwd, options, workspace=parent.workspace, origin=origin)

    def create(
        self, child_id: str, setup: Setup, first: Sequence[v.Payload], announce: Callable[[], None]
    ) -> Opened:
        """Calls `announce` once it knows that the child can run, and before making its log."""
        model = setup.connect()
        announce()
        preset = setup.flags.role
        session = Session.create(self._store, child_id, setup.cwd, preset=preset, first=first)
        return Opened(session, setup, model, turn_due=True)

    def reopen(
        self,
        child_id: str,
        message: v.UserMessage | None,
        model: str | None = None,
        budget_usd: float | None = None,
    ) -> Opened:
        path = self._store.log_of(child_id)
        if path is None:
            raise UsageError(f"the log of {child_id} is gone")
        session = Session.open(path, patience=0.1)
        try:
            mail.take_in(session)
            state = session.state
            if (old := state.family.origin) and (new := rebound(old, self._setup)) != old:
                session.append(new)
            if state.run.started:
                budget_usd = run_budget(self._setup)
            role = state.terms.latest.flags.role if state.terms.latest else None
            options = self.options(model, role, budget_usd)
            setup = start.for_resume(session, options, keep_flags=False)
            connected = setup.connect()
            start.log_start(session, setup, message)
        except BaseException:
            session.close()
            raise
        return Opened(session, setup, connected, bool(message) or state.progress.was_cut_short)


def first_events(setup: Setup, brief: v.UserMessage) -> list[v.Payload]:
    assert setup.origin is not None
    title = v.Title(setup.origin.lineage[-1], (), v.Cause("user"))
    return [setup.origin, title, *start.start_events(None, setup, brief)]


def run_budget(parent: Setup) -> float | None:
    return setups.tightest(parent.config.budget_usd, parent.config.run_budget_usd)

"""Creates or reopens a child's session, with the limits that it inherits from its parent."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct, structs

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.projections.family import RUN
from wakeline.runtime.config.roles import RUNNER
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Observers, Session
from wakeline.runtime.setup import start
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import resolve
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.setup.start import Opened


class ChildFactory(Struct, frozen=True):
    parent: Session
    setup: Setup  # the parent's
    options: Options  # the parent's
    observers: Observers  # each child gets these, with its own version of each watcher

    def origin(self, kind: str, name: str) -> v.Origin:
        """A new child's first event."""
        above, place = self.setup.origin, self.setup.workspace
        return v.Origin(
            parent=self.parent.header.id,
            root=above.root if above else self.parent.header.id,
            kind=kind,
            lineage=(*(above.lineage if above else ()), name),
            template=None,
            bounds=self._bounds_for(kind),
            project=str(place.project),
            in_worktree=place.in_worktree,
        )

    def options_for(self, model: str | None, role: str | None, budget: float | None) -> Options:
        own = self.setup.flags
        budget = own.budget_usd if budget is None else budget
        steps = own.max_steps if self.setup.role == RUNNER else None  # a run's holds for its tasks
        flags = v.Flags(role, own.gate_mode, own.allow, own.sandbox, budget, steps)
        if self.setup.role == RUNNER:
            flags = structs.replace(flags, role_budget_usd=own.role_budget_usd)
        return replace(self.options, model=model, flags=flags, config=self.setup.loaded)

    def resolve(self, origin: v.Origin, options: Options, is_run: bool = False) -> Setup:
        place = self.setup.workspace
        return resolve(place.cwd, options, workspace=place.root, origin=origin, is_run=is_run)

    def create(self, record: v.ChildStarted, setup: Setup, first: Sequence[v.Payload]) -> Opened:
        """The parent logs the child after checking that it can run, and before its log exists."""
        parent, model = self.parent, setup.model.connect()
        if record.id not in parent.state.family.children:
            parent.append(record)
            parent.commit()
        cwd, observers = setup.workspace.cwd, self._observers_of(record.id)
        session = Session.create(parent.store, record.id, cwd, observers, setup.flags.role, first)
        return Opened(session, setup, model, turn_due=True)

    def reopen(
        self,
        child_id: str,
        message: v.UserMessage | None,
        model: str | None = None,
        budget_usd: float | None = None,
    ) -> Opened:
        """The child keeps its old limits, and also gets those that its ancestors have now."""
        path = self.parent.store.log_of(child_id)
        if path is None:
            raise UsageError(f"the log of {child_id} is gone")
        session = Session.open(path, self._observers_of(child_id), patience=0.1)
        try:
            mail.take_in(session)
            state = session.state
            if origin := state.family.origin:
                current = self._bounds_for(origin.kind)
                bounds = (*(bound for bound in origin.bounds if bound not in current), *current)
                if bounds != origin.bounds:
                    session.append(structs.replace(origin, bounds=bounds))
            role = state.terms.latest.flags.role if state.terms.latest else None
            budget = self.setup.config.budget_for_runs if state.run.started else budget_usd
            setup = start.for_resume(session, self.options_for(model, role, budget), False)
            connected = setup.model.connect()
            start.log_start(session, setup, message)
        except BaseException:
            session.close()
            raise
        return Opened(session, setup, connected, bool(message) or state.progress.was_cut_short)

    def _bounds_for(self, kind: str) -> tuple[v.Bound, ...]:
        *above, own = self.setup.bounds
        if kind == RUN and not self.setup.role.permissions.programs_bind_workflows:
            own = structs.replace(own, programs=())
        return (*above, own)

    def _observers_of(self, child_id: str) -> Observers:
        name = self.parent.state.family.children[child_id].name or child_id
        watchers = [watcher.for_child(name, child_id) for watcher in self.observers.watchers]
        return structs.replace(self.observers, watchers=watchers)


def first_events(setup: Setup, brief: v.UserMessage) -> list[v.Payload]:
    assert setup.origin is not None
    title = v.Title(setup.origin.lineage[-1], (), v.Cause("user"))
    return [setup.origin, title, *start.start_events(None, setup, brief)]

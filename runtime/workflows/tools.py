"""The runtime's side of the tools with which a conversation starts and steers its runs."""

from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.events.messages import new_id
from wakeline.projections import catalog
from wakeline.projections.family import RUN
from wakeline.projections.summary import Summary
from wakeline.runtime.children.manager import ChildManager
from wakeline.runtime.workflows import start, steering
from wakeline.tools.builtin.runs import Listed, RunStatus, Start, Started
from wakeline.tools.contract import ToolError


class WorkflowTools:
    def __init__(self, children: ChildManager) -> None:
        self._session = children.session
        self._children = children
        self._store = children.session.store

    def start(self, call_id: str, asked: Start) -> Started:
        """A call that continues after a crash finds the run that it started."""
        session, factory = self._session, self._children.factory
        run_id = session.position.calls[call_id].child or f"session-{new_id()}"
        if self._store.log_of(run_id):
            return Started(run_id)
        name = f"{asked.workflow}-{run_id.removeprefix('session-')[:8]}"
        model = str(factory.setup.model.route)
        budget = factory.setup.config.budget_for_runs
        options = factory.options_for(factory.options.model and model, None, budget)
        setup = factory.resolve(factory.origin(RUN, name), options, is_run=True)
        request = start.RunRequest(
            asked.workflow, asked.request, asked.output_schema, session.header.id, model
        )
        root = setup.workspace.root
        setup, first, warnings, leaves_changes = start.prepare(run_id, request, setup, options)
        if leaves_changes:
            warnings.append(f"the uncommitted changes in {root} stay behind")
        self._children.start(
            v.ChildStarted(run_id, RUN, name, asked.workflow, call_id, True), setup, first
        )
        return Started(run_id, tuple(warnings))

    def listing(self) -> list[Listed]:
        logs = (self._store.log_of(run.id) for run in self._session.state.family.of_kind(RUN))
        return [_listed(catalog.summary_of(log)) for log in logs if log]

    def status(self, run_id: str) -> RunStatus:
        run = catalog.summary_of(self._log_of(run_id))
        questions = [f"{question.id}: {question.reason}" for question in run.questions]
        return RunStatus(
            run.id,
            run.workflow,
            run.status,
            run.tree_cost_usd,
            run.nodes,
            questions,
            run.detail,
            run.answer,
        )

    async def steer(self, run_id: str, note: str) -> None:
        await steering.steer(self._log_of(run_id), note, "agent")

    async def cancel(self, run_id: str) -> Listed:
        log = self._log_of(run_id)
        await self._children.dismiss(log.parent.name)
        return _listed(catalog.summary_of(log))

    def _log_of(self, reference: str) -> Path:
        runs = self._session.state.family.of_kind(RUN)
        found = [run.id for run in runs if reference in run.id or reference == run.name]
        if len(found) != 1 or not (log := self._store.log_of(found[0])):
            raise ToolError(f"This conversation has no one run `{reference}`; see list_runs.")
        return log


def _listed(run: Summary) -> Listed:
    return Listed(run.id, run.workflow, run.status, run.tree_cost_usd)

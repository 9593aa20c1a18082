"""Follows a session's plan, task list and background jobs, for its page."""

from typing import NamedTuple

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.projections.approvals import kind_of
from wakeline.projections.state import State

_ENDED_JOBS = 20  # that are listed


class Job(NamedTuple):
    command: str
    status: str
    detail: str | None


class Shown(NamedTuple):
    is_planning: bool
    plan: str | None  # the last one that was approved, in Markdown
    todos: tuple[v.Todo, ...]
    jobs: list[Job]
    running_jobs: int


class Activity:
    """Keeps the history that `State` forgets."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._proposed: v.ApprovalAsked | None = None
        self._plan: str | None = None
        self._ended: list[Job] = []

    def apply(self, event: v.Event) -> None:
        match data := event.data:
            case v.ApprovalAsked() if kind_of(data) == "plan":
                self._proposed = data
            case v.ApprovalDecided() if self._proposed and data.id == self._proposed.id:
                if data.allowed:
                    given = jsontext.as_object(self._proposed.arguments or "") or {}
                    self._plan = str(given.get("plan", ""))
            case v.JobSettled():
                job = Job(data.label, data.status, data.detail)
                self._ended = [job, *self._ended][:_ENDED_JOBS]

    def shown(self, has_host: bool) -> Shown:
        """A job ends with its host, even if a kill kept that out of the log."""
        state = self._state
        status, detail = ("running", None) if has_host else ("gone", "its host has stopped")
        unsettled = [Job(job.label, status, detail) for job in state.jobs.open.values()]
        jobs, running = [*unsettled, *self._ended], len(unsettled) if has_host else 0
        return Shown(state.plan.active, self._plan, state.todos.items, jobs, running)

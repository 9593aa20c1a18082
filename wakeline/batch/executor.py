"""The seam between `wakeline batch` and what runs its tasks: this machine, or a fleet."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from wakeline.batch.task import Task
from wakeline.events import vocabulary as v
from wakeline.events.store import Store
from wakeline.events.writer import now_ms
from wakeline.projections.state import Overview
from wakeline.projections.summary import Summary, summarize
from wakeline.projections.tree import Tree


class Place(NamedTuple):
    """Where a task starts. The fields are those of `Task`."""

    project: str
    commit: str
    branch: str | None
    folder: str = ""


class Batch(NamedTuple):
    name: str  # The id of each of its root sessions ends with this.
    tasks: Sequence[Task]  # in the file's order, the finished ones too
    stored: Mapping[str, Tree]  # by session, also for rows that were edited or removed since
    budget_usd: float | None  # for all of `stored` and `tasks` together


# It takes the newest summary of a task's session. Call it from the event loop of `run`.
Report = Callable[[Summary], None]


class Executor(Protocol):
    """`locate` and `check` raise `WakelineError` for a fault, and are asked once for like rows."""

    def locate(self, project: str, ref: str | None) -> Place:
        """`project` is an absolute path, or a URL as the row has it."""

    def check(self, task: Task) -> Sequence[str]:
        """Check what can be known before the task starts, and return any warnings."""

    def store(self) -> Store:
        """Return the store that has the tasks' logs, brought up to date."""

    def submitted(self) -> Sequence[str]:
        """Return a session's id for each batch that may exist without any log."""

    def placed(self, batch: str, stored: Mapping[str, Tree]) -> Mapping[str, Place]:
        """Return, by session, the places that tasks were submitted with and must keep."""

    async def run(self, batch: Batch, report: Report) -> None:
        """Run the tasks that are new or can continue, and return when none can get further.

        Ctrl-C cancels this. The same batch must then be able to continue later.
        """


def not_started(task: Task, detail: str | None = None) -> Summary:
    """Return the summary of a task that has no log."""
    header = v.Header(v.FORMAT_VERSION, task.session, now_ms(), False, 0, None)
    return replace(
        summarize(Path(), header, Overview(), locked=False, format_=None),
        kind="run" if task.workflow else "session",
        path="",
        title=" ".join(task.prompt[:800].split())[:80],
        status="queued",
        detail=detail,
        repository=task.project,
        workflow=task.workflow,
    )

"""Adds to a mirror's summaries what only the table of submissions knows.

A log knows nothing of a refusal or of a wait for a worker, and it names the worker's copy of the
repository. A task that no worker has begun has no log at all.
"""

from collections.abc import Sequence
from datetime import UTC
from pathlib import Path

from msgspec.structs import replace

from wakeline.batch.executor import not_started
from wakeline.batch.task import Task
from wakeline.events.postgres import Database
from wakeline.fleet.submissions import QueueEntry, Submissions
from wakeline.projections.summary import Summary


def summary_of(task: Task, entry: QueueEntry, logged: Summary | None) -> Summary:
    summary = replace(logged or not_started(task), repository=task.project)
    has_ended = entry.state == "ended"
    if not logged and entry.status == "cancelled":
        return replace(summary, status="cancelled", detail=entry.error)
    if has_ended and entry.error:
        return replace(summary, status="failed", detail=entry.error)
    if not has_ended and summary.status in ("failed", "paused", "crashed"):
        return replace(summary, status="queued", detail=None)
    return summary


def with_submissions(
    database: Database, logged: Sequence[Summary], root: str | None = None
) -> list[Summary]:
    """Return these sessions and the tasks that have no log, the newest first.

    With `root`, only that tree's submission is read.
    """
    by_id, projects = {summary.id: summary for summary in logged}, {}
    for task, entry, submitted_at in Submissions(database).listed(root):
        projects[task.session] = task.project
        summary = summary_of(task, entry, by_id.get(task.session))
        if not summary.path:
            time = submitted_at.astimezone(UTC)
            summary = replace(summary, created_at=time, updated_at=time)
            summary = replace(summary, task=task.id) if task.id else summary
        by_id[task.session] = summary
    for child in logged:
        if child.parent and (project := projects.get(database.root_of(Path(child.path)))):
            by_id[child.id] = replace(by_id[child.id], repository=project)
    return sorted(by_id.values(), key=lambda summary: summary.updated_at, reverse=True)

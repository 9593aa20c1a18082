"""Finds and lists the sessions of a fleet's database, including tasks that have no log yet.

Each `root` is the store of a mirror. This needs no Temporal.
"""

from collections.abc import Sequence
from pathlib import Path

from wakeline.events.errors import NotFound, UsageError
from wakeline.events.postgres import Database, database_of
from wakeline.events.store import Store
from wakeline.fleet.submissions import Submissions
from wakeline.fleet.summaries import with_submissions
from wakeline.projections.summary import Summary
from wakeline.runtime.session import lookup


def session_of(root: Path, reference: str) -> str:
    """`last` goes by the submissions, since a merge also writes to a log."""
    submissions = Submissions(_database(root))
    if reference == "last" and (last := submissions.last()):
        return last
    try:
        return lookup.find(Store(root), reference).parent.name
    except NotFound:
        if not (found := submissions.matching(reference) if reference else []):
            raise
    if len(found) > 1:
        raise UsageError(f"{reference!r} matches several sessions; give more of the id")
    return found[0]


def log_of(root: Path, reference: str) -> Path:
    if "/" in reference:  # The path of a log need not be in the mirror.
        return Store(root).find(reference)
    session = session_of(root, reference)
    if log := Store(root).log_of(session):
        return log
    summary = summary_of(root, session)
    cause = f" ({summary.detail})" if summary.detail else ""
    raise UsageError(f"{session} has not started, so it has no log; it is {summary.status}{cause}")


def summary_of(root: Path, session: str, logged: Summary | None = None) -> Summary:
    database = _database(root)
    tree = database.root_of(Path(logged.path)) if logged else session
    for summary in with_submissions(database, [logged] if logged else [], tree):
        if summary.id == session:
            return summary
    raise UsageError(f"this version of wakeline cannot read the task {session}")


def listed(root: Path, logged: Sequence[Summary]) -> list[Summary]:
    return with_submissions(_database(root), logged)


def _database(root: Path) -> Database:
    database = database_of(root)
    assert database is not None
    return database

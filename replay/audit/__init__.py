"""Checks a log's integrity, and states facts about its conduct.

docs/reference/audit.md lists the codes.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wakeline.events.frames import Damage
from wakeline.events.reader import NO_SESSION, Reader, is_no_session
from wakeline.events.store import name_of
from wakeline.projections.summary import Summary
from wakeline.replay.audit.conduct import Conduct
from wakeline.replay.audit.findings import Finding, Findings, Report
from wakeline.replay.audit.integrity import Integrity


def audit(summary: Summary, expect: str | None = None) -> Report:
    """Audit one log. Its summary says whether it is running, and gives its children's statuses."""
    path = Path(summary.path)
    is_live = summary.status in ("running", "waiting") and not summary.damage
    reader = Reader(path, live=is_live, hashed=True)
    findings = Findings(summary.id)
    integrity, conduct = Integrity(reader, findings, expect), Conduct(summary, findings)
    for record in reader:
        if isinstance(record, Damage):
            integrity.damage(record)
        else:
            conduct.event(record, integrity.position)
            integrity.event(record)
    head = integrity.finish()
    conduct.finish(integrity.position)
    return Report(summary.id, str(path), head, findings.listed())


def skipped(paths: Iterable[Path]) -> Iterator[Finding]:
    """Name the files that lists leave out, since one may be a history in a format that is new."""
    for path in filter(is_no_session, paths):
        message = f"{path} is in no known format, so it is not taken for a session"
        yield Finding(name_of(path), "note", NO_SESSION, message)

"""Checks a log's integrity, and states facts about its conduct. docs/audit.md lists the codes."""

from pathlib import Path

from wakeline.events.frames import Damage
from wakeline.events.reader import Reader
from wakeline.projections.summary import Summary
from wakeline.replay.audit.conduct import Conduct
from wakeline.replay.audit.findings import Findings, Report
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

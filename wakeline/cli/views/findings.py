"""Prints the results of `audit` and `repair`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from wakeline.cli import terminal
from wakeline.cli.terminal import Line
from wakeline.events.errors import UsageError
from wakeline.projections.summary import Summary
from wakeline.replay import audit as audits
from wakeline.replay.audit.findings import Finding, Report
from wakeline.replay.labels import count

_STYLES: dict[str, terminal.Style] = {"error": "red", "warning": "yellow", "note": "dim"}


def head(expect: str | None, references: list[str] | None) -> str | None:
    if expect is None:
        return None
    if len(references or ()) != 1 or not re.fullmatch(r"[0-9a-f]{64}", expect.strip().lower()):
        raise UsageError("--expect takes the 64 hex digits of a head hash, and one session")
    return expect.strip().lower()


def audit(
    summaries: Iterable[Summary], expect: str | None, as_json: bool, unlisted: Iterable[Path] = ()
) -> int:
    reports: list[Report] = []
    for summary in summaries:
        reports.append(audits.audit(summary, None if reports else expect))
        if not as_json:
            terminal.out_lines(_report(reports[-1]))
    skipped = list(audits.skipped(unlisted))
    findings = [*(finding for report in reports for finding in report.findings), *skipped]
    if as_json:
        terminal.print_json({"findings": findings, "heads": {r.session: r.head for r in reports}})
    else:
        terminal.out_lines(map(_finding, skipped))
        totals = Counter(finding.severity for finding in findings)
        counts = ", ".join(count(totals[name], name) for name in ("error", "warning", "note"))
        terminal.out(f"{count(len(reports), 'log')}: {counts}", "bold")
    return int(any(report.errors for report in reports))


def repair(path: Path, apply: bool, as_json: bool) -> int:
    from wakeline.replay import repair as repairs

    plan = repairs.repair(path, apply)
    if as_json:
        terminal.print_json(plan)
    elif not plan.problems:
        terminal.out(f"{plan.session} needs no repair")
    else:
        lines: list[Line] = [("Found:", "bold"), *map(_finding, plan.problems)]
        lines.append(("Done:" if plan.applied else "Plan:", "bold"))
        lines += [(f"  {change}", None) for change in plan.changed]
        lines += [("Lost:", "bold"), *((f"  {loss}", None) for loss in plan.lost or ["nothing"])]
        if plan.remaining:
            lines += [("Still wrong:", "bold"), *map(_finding, plan.remaining)]
        done = f"The original is {plan.original}"
        lines.append(
            (done if plan.applied else "Nothing was changed; add --apply to repair the log.", None)
        )
        terminal.out_lines(lines)
    return int(bool(plan.remaining))


def _report(report: Report) -> Iterator[Line]:
    yield f"{report.session}  head {report.head}" if report.head else report.session, "bold"
    yield from map(_finding, report.findings)


def _finding(finding: Finding) -> Line:
    place = {"seq": finding.seq, "byte": finding.offset}
    where = ", ".join(f"{name} {value}" for name, value in place.items() if value is not None)
    text = f"  {finding.severity:8}{finding.code:18} {finding.message}"
    return f"{text} ({where})" if where else text, _STYLES[finding.severity]

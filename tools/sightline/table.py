"""Renders the report as text, for the model and the terminal alike."""

from wakeline.tools.sightline.report import Report

_MARKS = {"present": "●", "absent": "", "unknown": "?"}


def render(report: Report) -> str:
    surfaces = report.surfaces
    table = [["File", *(f"{s.name} ({s.evidence.capitalize()})" for s in surfaces.values())]]
    for row in report.rows:
        table.append([_inert(row.display_path), *(_MARKS[row.presence[key]] for key in surfaces)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [f"Instruction files at {_inert(report.cwd)}", ""]
    for name, *marks in table:
        cells = (mark.center(width) for mark, width in zip(marks, widths[1:], strict=True))
        lines.append("  ".join([name.ljust(widths[0]), *cells]).rstrip())
    lines += [] if report.rows else ["(none)"]
    notes = [f"{s.name}: {_inert(d.message)}" for s in surfaces.values() for d in s.diagnostics]
    return "\n".join([*lines, "", *notes] if notes else lines)


def _inert(text: str) -> str:
    """Escape a file name, so that it cannot add a line to the table."""
    return text if text.isprintable() else repr(text)

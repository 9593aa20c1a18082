"""Prints the results of `usage`."""

import csv
import io
from collections.abc import Iterator

from wakeline.cli import terminal
from wakeline.cli.terminal import Line, one_line
from wakeline.cli.views.sessions import short_id
from wakeline.replay.labels import count, dollars
from wakeline.replay.usage import UNKNOWN, Report, Row

_BASIS = "list-price estimate"
_COUNTS = ("requests", "input", "output", "cache_read", "cache_write")
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # full-width too


def show(report: Report, form: str) -> None:
    if form == "json":
        terminal.print_json(
            {"by": report.by, "cost_basis": _BASIS, "rows": report.rows, "total": report.total}
        )
    elif form == "csv":
        terminal.out_lines((line, None) for line in _csv(report))
    elif report.rows:
        terminal.out_lines(_list(report) if form == "list" else _table(report))
        terminal.out_lines(_remarks(report))
    else:
        terminal.note("no model requests found", "dim")


def _counts(row: Row) -> tuple[int, ...]:
    usage = row.usage
    return row.requests, usage.input, usage.output, usage.cache_read, usage.cache_write


def _table(report: Report) -> Iterator[Line]:
    titled = report.by == "session"
    heading = [name.upper().replace("_", " ") for name in (report.by, *_COUNTS, "cost")]
    rows = [[*heading, "TITLE" if titled else ""]]
    for row in (*report.rows, report.total):
        key = short_id(row.key) if titled else one_line(row.key, 200)
        counts = (f"{number:,}" for number in _counts(row))
        rows.append([key, *counts, _cost(row), one_line(row.title or "", 60)])
    for cells, text in zip(rows, terminal.columns(rows, "<>>>>>><"), strict=True):
        yield text.rstrip(), "bold" if cells is rows[0] or cells is rows[-1] else None


def _list(report: Report) -> Iterator[Line]:
    """This form fits a narrow terminal."""
    for row in [*report.rows, report.total] if len(report.rows) > 1 else report.rows:
        requests, new, output, read, written = _counts(row)
        yield f"{one_line(row.key, 200)}: {_cost(row)}", "bold"
        yield f"  {count(requests, 'request')}, {new:,} tokens in, {output:,} out", None
        yield f"  {read:,} read from the cache, {written:,} written to it", None


def _remarks(report: Report) -> Iterator[Line]:
    yield f"Costs are {_BASIS}s, not a bill.", "dim"
    if unpriced := report.total.unpriced_models:
        names = ", ".join(one_line(model, 80) for model in unpriced)
        yield f"No price or no token counts for {names}; see `prices` in config.yaml.", "dim"


def _cost(row: Row) -> str:
    if row.cost_usd is None and row.priced_usd:
        return f"{dollars(row.priced_usd, UNKNOWN)} + {UNKNOWN}"
    return dollars(row.cost_usd, UNKNOWN)


def _csv(report: Report) -> Iterator[str]:
    """Yield CSV lines. The total is left out, so that a column can be summed."""
    titled = report.by == "session"
    heading = [report.by, *_COUNTS, "cost_usd", "priced_usd", "cost_basis"]
    yield _record([*heading, "title"] if titled else heading)
    for row in report.rows:
        cost = UNKNOWN if row.cost_usd is None else f"{row.cost_usd:.6f}"
        cells = [_inert(row.key), *map(str, _counts(row)), cost, f"{row.priced_usd:.6f}", _BASIS]
        yield _record([*cells, _inert(row.title or "")] if titled else cells)


def _record(cells: list[str]) -> str:
    """Format a CSV record. All cells are quoted if any holds another locale's separator."""
    line = io.StringIO()
    risky = any(";" in cell or "\t" in cell for cell in cells)
    csv.writer(line, quoting=csv.QUOTE_ALL if risky else csv.QUOTE_MINIMAL).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _inert(text: str) -> str:
    """Put an apostrophe before a possible formula, so that a spreadsheet treats it as text."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

"""Computes the spend page: the bars of the chart, and the tables under it."""

import math
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from wakeline.projections.index.logs import Scope
from wakeline.replay.usage import By, Row, report
from wakeline.server.dashboard.pages import Query, number
from wakeline.server.hub import Hub

_BARS = 92  # This is the most bars. With more days, each bar covers several.
_LONGEST = 3660  # days
_TABLES: tuple[By, ...] = ("model", "project", "session")


class Bar(NamedTuple):
    first: date
    last: date
    usd: float  # of the requests that have a price
    tokens: int
    is_partial: bool  # Some requests have no price.


def page(hub: Hub, query: Query) -> dict[str, Any]:
    """Return the page's variables. `days=0` means all time."""
    days, today = min(number(query, "days", 30), _LONGEST), date.today()
    first = today - timedelta(days - 1)
    scope = Scope(since=datetime.combine(first, time()).timestamp() * 1000) if days else Scope()
    daily = report([hub.store], "day", scope)
    by_day = {date.fromisoformat(row.key): row for row in daily.rows}
    bars = _bars(by_day, first if days else min([today, *by_day]), max([today, *by_day]))
    unit = query.get("unit") or ("usd" if daily.total.priced_usd else "tokens")
    heights = [bar.usd if unit == "usd" else bar.tokens for bar in bars]
    return {
        "days": days,
        "unit": "usd" if unit == "usd" else "tokens",
        "bars": list(zip(bars, heights, strict=True)),
        "top": _ceiling(max(heights) or 1),
        "total": daily.total,
        "damage": daily.damage,
        "tables": {by: report([hub.store], by, scope).rows for by in _TABLES},
    }


def _bars(by_day: dict[date, Row], first: date, last: date) -> list[Bar]:
    span = (last - first).days + 1
    size = math.ceil(span / _BARS)
    groups: list[list[Row]] = [[] for _ in range(0, span, size)]
    for day, row in by_day.items():
        groups[(day - first).days // size].append(row)
    return [
        Bar(
            first + timedelta(place * size),
            first + timedelta(min((place + 1) * size, span) - 1),
            sum(row.priced_usd for row in rows),
            sum(u.input + u.output + u.cache_read + u.cache_write for u in (r.usage for r in rows)),
            any(row.cost_usd is None for row in rows),
        )
        for place, rows in enumerate(groups)
    ]


def _ceiling(value: float) -> float:
    """Return a round number for the top of the axis, whose half is round too."""
    power = 10.0 ** math.floor(math.log10(abs(value)))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * power >= value)

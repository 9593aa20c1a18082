"""Reports tokens and cost over whole stores, by day, model, project or session."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from wakeline.events.formats.dsh_templates import template_links
from wakeline.events.store import Store
from wakeline.events.store import home as default_home
from wakeline.projections.index.base import Progress
from wakeline.projections.index.logs import EVERYTHING, Damaged, Scope
from wakeline.projections.index.requests import RequestIndex
from wakeline.projections.summary import moment
from wakeline.projections.usage import Tokens
from wakeline.replay.usage.charges import Charge, charges
from wakeline.replay.usage.prices import PriceList

By = Literal["day", "model", "project", "session"]

UNKNOWN = "unknown"
_QUARTER_HOUR = 900_000  # Midnight in every time zone falls on a quarter hour.


class Row(Struct, frozen=True):
    key: str
    title: str | None  # of a session
    requests: int
    usage: Tokens
    cost_usd: float | None  # None if any request has no price
    priced_usd: float  # the cost of the requests that have a price
    unpriced_models: list[str]


class Report(NamedTuple):
    by: By
    rows: list[Row]  # Days are in order. Other rows have the most expensive first.
    total: Row
    damage: list[Damaged]


def report(
    stores: Sequence[Store],
    by: By = "day",
    scope: Scope = EVERYTHING,
    *,
    home: Path | None = None,
    progress: Progress | None = None,
) -> Report:
    """Group usage. Days are local, and a child counts towards its root's session and project."""
    paid, damage = paid_in(stores, scope, home=home, progress=progress)
    groups: dict[str, list[Charge]] = {}
    for charge in paid:
        groups.setdefault(_KEYS[by](charge) or UNKNOWN, []).append(charge)
    rows = [
        _row(key, group, group[0].root.title if by == "session" else None)
        for key, group in sorted(groups.items())
    ]
    if by != "day":
        rows.sort(key=lambda row: row.priced_usd, reverse=True)
    total = _row("total", [charge for group in groups.values() for charge in group])
    return Report(by, rows, total, damage)


def paid_in(
    stores: Sequence[Store],
    scope: Scope = EVERYTHING,
    *,
    home: Path | None = None,
    progress: Progress | None = None,
) -> tuple[Iterator[Charge], list[Damaged]]:
    """Return each paid request in a scope once, and the damage. Exports list what a report sums."""
    home = home or default_home()
    ledgers, damage = [], []
    parents: dict[str, str] = {}
    for store in stores:
        found, damaged = RequestIndex.query(
            store, home, lambda index: (index.ledgers(), index.damage(scope)), progress
        )
        ledgers += found
        damage += damaged
        parents |= {id_: link.parent_session_id for id_, link in template_links(store.root).items()}
    every = charges(ledgers, parents, PriceList(home))
    return (c for c in every if scope.has_time(c.request.time) and scope.has_log(c.root)), damage


@lru_cache(maxsize=4096)
def _day(quarter_hour: int) -> str:
    return moment(quarter_hour * _QUARTER_HOUR).astimezone().date().isoformat()


_KEYS: dict[By, Callable[[Charge], str | None]] = {
    "day": lambda charge: _day(charge.request.time // _QUARTER_HOUR),
    "model": lambda charge: charge.request.model,
    "project": lambda charge: charge.root.project,
    "session": lambda charge: charge.root.session,
}


def _row(key: str, group: list[Charge], title: str | None = None) -> Row:
    used = [usage for charge in group if (usage := charge.request.usage)]
    tokens = Tokens(
        sum(usage.input_tokens for usage in used),
        sum(usage.output_tokens for usage in used),
        sum(usage.cache_read_tokens for usage in used),
        sum(usage.cache_write_tokens for usage in used),
    )
    priced = round(sum((charge.usd or 0.0 for charge in group), 0.0), 10)
    unpriced = sorted({charge.request.model or UNKNOWN for charge in group if charge.usd is None})
    return Row(key, title, len(group), tokens, None if unpriced else priced, priced, unpriced)

"""Reports tokens and cost over whole stores, by day, model, project or session."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from wakeline.events.formats.dsh_templates import template_links
from wakeline.events.store import Store
from wakeline.events.store import home as default_home
from wakeline.projections.index.base import Progress
from wakeline.projections.index.logs import EVERYTHING, Damaged, LogInfo, Scope
from wakeline.projections.index.requests import RequestIndex, StoredLedger
from wakeline.projections.summary import moment
from wakeline.projections.usage import Tokens
from wakeline.replay.usage.charges import Charge
from wakeline.replay.usage.groups import independent
from wakeline.replay.usage.prices import PriceList
from wakeline.replay.usage.subtotals import (
    QUARTER_HOUR,
    Subtotal,
    charges_of,
    file_for,
    subtotals_of,
)

By = Literal["day", "model", "project", "session"]

UNKNOWN = "unknown"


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
    home = home or default_home()
    prices, file = PriceList(home), file_for(home, (store.root for store in stores))
    groups, links, damage = _read(stores, scope, home, prices, progress)
    found: dict[str, list[Subtotal]] = {}
    titles: dict[str, str | None] = {}
    for root, subtotal in subtotals_of(groups, links, prices, scope, file):
        key = _KEYS[by](root, subtotal) or UNKNOWN
        found.setdefault(key, []).append(subtotal)
        titles.setdefault(key, root.title if by == "session" else None)
    rows = [_row(key, found[key], titles[key]) for key in sorted(found)]
    if by != "day":
        rows.sort(key=lambda row: row.priced_usd, reverse=True)
    total = _row("total", [subtotal for some in found.values() for subtotal in some])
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
    prices = PriceList(home)
    groups, links, damage = _read(stores, scope, home, prices, progress)
    every = (charge for group in groups for charge in charges_of(group, links, prices))
    return (c for c in every if scope.has_time(c.request.time) and scope.has_log(c.root)), damage


def _read(
    stores: Sequence[Store], scope: Scope, home: Path, prices: PriceList, progress: Progress | None
) -> tuple[list[list[StoredLedger]], dict[str, str], list[Damaged]]:
    """Return the groups of logs, the parents that only a store's links name, and the damage."""
    ledgers, damage = [], []
    links: dict[str, str] = {}
    for store in stores:
        found, damaged = RequestIndex.query(
            store,
            home,
            lambda index: (index.ledgers(), index.damage(scope)),
            progress,
            on_read=lambda packed: prices.prepare(packed.unpriced),
        )
        ledgers += found
        damage += damaged
        links |= {id_: link.parent_session_id for id_, link in template_links(store.root).items()}
    return independent(ledgers, links), links, damage


@lru_cache(maxsize=4096)
def _day(quarter_hour: int) -> str:
    return moment(quarter_hour * QUARTER_HOUR).astimezone().date().isoformat()


_KEYS: dict[By, Callable[[LogInfo, Subtotal], str | None]] = {
    "day": lambda _, subtotal: _day(subtotal.first // QUARTER_HOUR),
    "model": lambda _, subtotal: subtotal.model,
    "project": lambda root, _: root.project,
    "session": lambda root, _: root.session,
}


def _row(key: str, some: list[Subtotal], title: str | None = None) -> Row:
    tokens = Tokens(
        sum(subtotal.input for subtotal in some),
        sum(subtotal.output for subtotal in some),
        sum(subtotal.cache_read for subtotal in some),
        sum(subtotal.cache_write for subtotal in some),
    )
    requests = sum(subtotal.requests for subtotal in some)
    priced = round(math.fsum(subtotal.usd for subtotal in some), 10)
    unpriced = sorted({subtotal.model or UNKNOWN for subtotal in some if not subtotal.is_priced})
    return Row(key, title, requests, tokens, None if unpriced else priced, priced, unpriced)

"""Adds up each group of logs by quarter hour and model, and keeps the sums for the next report.

A group is priced again only if one of its logs, the prices or this code has changed.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
import zstandard
from msgspec import Struct

from wakeline.events import disk, jsontext
from wakeline.projections import cache, parallel
from wakeline.projections.index.logs import EVERYTHING, LogInfo, Scope
from wakeline.projections.index.requests import StoredLedger
from wakeline.replay.usage.charges import Charge, charges
from wakeline.replay.usage.prices import PriceList

QUARTER_HOUR = 900_000  # Midnight in every time zone falls on a quarter hour.
_WORK_PER_BYTE = 100  # Pricing a byte of a packed ledger takes as long as reading this many.

Group = Sequence[StoredLedger]


class Subtotal(Struct, array_like=True, gc=False):
    """The requests of one tree to one model, within a quarter hour."""

    root: int  # its place in the group
    model: str | None
    first: int
    last: int
    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    usd: float = 0.0  # of the requests that have a price
    is_priced: bool = True


def charges_of(group: Group, links: Mapping[str, str], prices: PriceList) -> Iterator[Charge]:
    return charges([(log.about, log.packed.unpacked()) for log in group], links, prices)


def subtotals_of(
    groups: Sequence[Group], links: Mapping[str, str], prices: PriceList, scope: Scope, file: Path
) -> Iterator[tuple[LogInfo, Subtotal]]:
    """Yield the subtotals that are in a scope, each with its root. `file` keeps them."""
    stamp = jsontext.encode([cache.code_stamp(), prices.stamp()])
    by_key = {_key(group, links, stamp): group for group in groups}
    stored = _load(file)
    known = {key: stored[key] for key in by_key if key in stored}

    def add_up(key: str) -> Iterator[list[Subtotal]]:
        yield _added_up(by_key[key], links, prices, EVERYTHING)

    missing = [key for key in by_key if key not in known]
    for key in missing:  # Workers inherit the tariffs, and need not each load the catalog.
        prices.prepare(model for log in by_key[key] for model in log.packed.unpriced)
    sizes = [sum(len(log.packed.body) for log in by_key[key]) * _WORK_PER_BYTE for key in missing]
    known.update(parallel.spread(add_up, missing, sizes))
    if known.keys() != stored.keys():
        _save(file, known)
    for key, group in by_key.items():
        found = known[key]
        if any(s.first < limit <= s.last for s in found for limit in (scope.since, scope.until)):
            found = _added_up(group, links, prices, scope)
        wanted = [scope.has_log(log.about) for log in group]
        for subtotal in found:
            if wanted[subtotal.root] and scope.has_time(subtotal.first):
                yield group[subtotal.root].about, subtotal


def _added_up(
    group: Group, links: Mapping[str, str], prices: PriceList, scope: Scope
) -> list[Subtotal]:
    places = {id(log.about): place for place, log in enumerate(group)}
    found: dict[tuple[int, str | None, int], Subtotal] = {}
    for charge in charges_of(group, links, prices):
        request, root = charge.request, places[id(charge.root)]
        if not scope.has_time(time := request.time):
            continue
        key = (root, request.model, time // QUARTER_HOUR)
        if (subtotal := found.get(key)) is None:
            subtotal = found[key] = Subtotal(root, request.model, time, time)
        subtotal.first, subtotal.last = min(subtotal.first, time), max(subtotal.last, time)
        subtotal.requests += 1
        if usage := request.usage:
            subtotal.input += usage.input_tokens
            subtotal.output += usage.output_tokens
            subtotal.cache_read += usage.cache_read_tokens
            subtotal.cache_write += usage.cache_write_tokens
        if charge.usd is None:
            subtotal.is_priced = False
        else:
            subtotal.usd += charge.usd
    return list(found.values())


def _key(group: Iterable[StoredLedger], links: Mapping[str, str], stamp: bytes) -> str:
    digest = sha256(stamp)
    for log in group:
        digest.update(jsontext.encode([log.about, links.get(log.about.session)]) + log.packed.body)
    return digest.hexdigest()[:32]


def _load(file: Path) -> dict[str, list[Subtotal]]:
    with suppress(OSError, ValueError, zstandard.ZstdError), disk.open_regular(file) as opened:
        data = zstandard.decompress(opened.read())
        return msgspec.json.decode(data, type=dict[str, list[Subtotal]])
    return {}


def _save(file: Path, known: dict[str, list[Subtotal]]) -> None:
    with suppress(OSError):  # A report can be made without it.
        disk.make_private_dirs(file.parent)
        packer = zstandard.ZstdCompressor(level=1, write_checksum=True)
        disk.write_private(file, packer.compress(jsontext.encode(known)))


def file_for(home: Path, roots: Iterable[Path]) -> Path:
    return cache.path_for(home, "subtotals", Path(os.pathsep.join(map(str, roots))))

"""Feeds a rebuilder everything that can be read of a log, and lists what cannot."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader
from wakeline.projections import catalog
from wakeline.replay.rebuild import Rebuilder

_UNREADABLE = ("bad-frame", "bad-checksum", "not-a-frame", "zero-fill", "bad-line", "too-large")


class Salvaged(NamedTuple):
    lost: list[str]
    head: str | None  # the hash in the last seal
    last_seq: int


def salvage(reader: Reader, rebuilder: Rebuilder, upto: int | None = None) -> Salvaged:
    lost: list[str] = []
    head, due, seen = None, 0, set[int]()
    for record in _with_stray_seqs_mended(reader):
        if isinstance(record, Damage):
            is_loss = record.code in (*_UNREADABLE, "torn-tail", "no-header")
            if is_loss and len(lost) < catalog.MAX_DAMAGE:
                lost.append(str(record))
            if record.code in _UNREADABLE:
                rebuilder.suspect_loss()
            continue
        if upto is not None and record.seq > upto:
            break
        if hash(record.line) in seen:
            rebuilder.changes["dropped an event that was written twice"] += 1
            continue
        seen.add(hash(record.line))
        if record.seq > due:
            last = record.seq - 1
            lost.append(f"seq {due}" if last == due else f"seqs {due} to {last}")
        rebuilder.changes["renumbered from a wrong seq"] += record.seq != due
        rebuilder.settle_loss(record.seq > due)
        head = record.data.hash if isinstance(record.data, v.Seal) else head
        due = record.seq + 1
        rebuilder.feed(record)
        if record.seq == upto:
            break
    return Salvaged(lost, head, due - 1)


def _with_stray_seqs_mended(reader: Reader) -> Iterator[v.Event | Damage]:
    """Correct a single wrong seq between two right ones. No events are lost in that case."""
    records = (r for r in reader if not (isinstance(r, Damage) and r.code.startswith("seq-")))
    last = -1
    for record, following in pairwise(chain(records, [None])):
        assert record is not None
        if isinstance(record, v.Event):
            if isinstance(following, v.Event) and following.seq == last + 2:
                record = replace(record, seq=last + 1)
            last = record.seq
        yield record

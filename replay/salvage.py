"""Feeds a rebuilder everything that can be read of a log, and lists what cannot."""

from collections.abc import Iterator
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
        if type(record) is Damage:
            is_loss = record.code in (*_UNREADABLE, "torn-tail", "no-header")
            if is_loss and len(lost) < catalog.MAX_DAMAGE:
                lost.append(str(record))
            if record.code in _UNREADABLE:
                rebuilder.suspect_loss()
            continue
        if upto is not None and record.seq > upto:
            break
        if (digest := hash(record.line)) in seen:
            rebuilder.changes["dropped an event that was written twice"] += 1
            continue
        seen.add(digest)
        if record.seq > due:
            last = record.seq - 1
            lost.append(f"seq {due}" if last == due else f"seqs {due} to {last}")
        if record.seq != due:
            rebuilder.changes["renumbered from a wrong seq"] += 1
        rebuilder.settle_loss(record.seq > due)
        head = record.data.hash if type(record.data) is v.Seal else head
        due = record.seq + 1
        rebuilder.feed(record)
        if record.seq == upto:
            break
    return Salvaged(lost, head, due - 1)


def _with_stray_seqs_mended(reader: Reader) -> Iterator[v.Event | Damage]:
    """Correct a single wrong seq between two right ones. No events are lost in that case."""
    last, held = -1, None
    for record in reader:
        if type(record) is Damage:
            if record.code.startswith("seq-"):
                continue
        elif held and record.seq == last + 2 and held.seq != last + 1:
            held = replace(held, seq=last + 1)
        if held:
            last = held.seq
            yield held
        if type(record) is Damage:
            held = None
            yield record
        else:
            held = record
    if held:
        yield held

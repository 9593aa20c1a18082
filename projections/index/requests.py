"""An index of the model requests that `Spend` adds up, each with its time and model.

It holds only what the logs say. Prices are applied later, so a change of prices needs no rebuild.
"""

import os
import sqlite3
from array import array
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
import zstandard
from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Usage, plus
from wakeline.projections.index import reading
from wakeline.projections.index.base import Index, decode_about
from wakeline.projections.index.logs import LogInfo
from wakeline.projections.usage import is_request

MARK_BITS = 64
_SELECT = "SELECT about, ledger, checksum FROM logs LEFT JOIN ledgers ON log = id"


class Request(Struct, frozen=True, array_like=True, gc=False):
    id: str | None  # of its reply or its worker
    time: int
    model: str | None  # PROVIDER/MODEL
    usage: Usage | None  # None means that the reply was not counted, not that it was free.
    inline: bool = False  # It is no step of its log. If another log has it as a step, it is theirs.


class Ledger(Struct, array_like=True):
    """The requests of one log, without those that a fork inherited."""

    requests: list[Request] = []
    # This holds the end time of each counted worker, by its CLI's own session id.
    workers: dict[str, int] = {}
    # These are the totals that the agent stated, each with its time.
    stated: list[tuple[int, v.StatedCost]] = []
    # If 0.1.0 imported the log, this has its source's id, and how many requests it copied.
    old_import: tuple[str, int] | None = None


_decode_ledger = msgspec.json.Decoder(Ledger).decode


class PackedLedger(Struct, frozen=True, array_like=True, gc=False):
    """A compressed ledger, with what a report must know of it before it is unpacked."""

    body: bytes = b""
    # These are sorted 64-bit digests of its requests' ids. Copies of a request share one.
    marks: bytes = b""
    workers: tuple[str, ...] = ()
    unpriced: tuple[str, ...] = ()  # the models of the requests that have no logged cost

    @classmethod
    def of(cls, ledger: Ledger) -> "PackedLedger":
        ids = {(r.usage and r.usage.reply_id) or r.id for r in ledger.requests}
        digests = b"".join([blake2b(id_.encode(), digest_size=8).digest() for id_ in ids if id_])
        unpriced = {r.model for r in ledger.requests if r.usage and r.usage.cost_usd is None}
        packer = zstandard.ZstdCompressor(level=1, write_checksum=True)
        return cls(
            packer.compress(jsontext.encode(ledger)),
            array("Q", sorted(array("Q", digests))).tobytes(),
            tuple(ledger.workers),
            tuple(sorted(filter(None, unpriced))),
        )

    def unpacked(self) -> Ledger:
        return _decode_ledger(zstandard.decompress(self.body)) if self.body else Ledger()


class StoredLedger(NamedTuple):
    about: LogInfo
    packed: PackedLedger


_decode_packed = msgspec.msgpack.Decoder(PackedLedger).decode


class RequestIndex(Index):
    NAME = "usage"
    SCHEMA = "CREATE TABLE ledgers (log INTEGER PRIMARY KEY, ledger BLOB, checksum INTEGER);"

    def ledgers(self) -> list[StoredLedger]:
        return [_stored(*row) for row in self._db.execute(f"{_SELECT} ORDER BY path")]

    def ledger_of(self, path: str) -> tuple[LogInfo, Ledger]:
        row = self._db.execute(f"{_SELECT} WHERE path = ?", (os.fsencode(path),)).fetchone()
        about, packed = _stored(*row)
        return about, packed.unpacked()

    @staticmethod
    def _read(path: Path, bookmark: bytes | None) -> Iterator[Any]:
        return reading.read(path, _LedgerFold, bookmark, "usage")

    def _finish(self, log: int, rest: PackedLedger | None) -> None:
        if rest is None:
            self._db.execute("DELETE FROM ledgers WHERE log = ?", (log,))
        else:
            data = msgspec.msgpack.encode(rest)
            self._db.execute("REPLACE INTO ledgers VALUES (?, ?, ?)", (log, data, crc32(data)))


def _stored(about: bytes, data: bytes | None, checksum: int | None) -> StoredLedger:
    """A corrupt ledger must be noticed now, while the index can still be built again."""
    if data is not None and not (isinstance(data, bytes) and crc32(data) == checksum):
        raise sqlite3.DatabaseError("a ledger is corrupt")
    return StoredLedger(decode_about(about), _decode_packed(data) if data else PackedLedger())


class _LedgerFold:
    def __init__(self) -> None:
        self._ledger = Ledger()
        self._route: str | None = None
        # This holds a reply's place in the ledger, by turn and step.
        self._uncounted: dict[tuple[int, int], int] = {}
        self._places: dict[str, int] = {}  # in the ledger, by `Usage.reply_id`

    def parts(self, events: Iterable[v.Event]) -> Iterator[Any]:
        for event in events:
            self._apply(event)
        return iter(())

    def rest(self) -> PackedLedger | None:
        return None if self._ledger == Ledger() else PackedLedger.of(self._ledger)

    def _apply(self, event: v.Event) -> None:
        ledger, route, uncounted = self._ledger, self._route, self._uncounted
        match data := event.data:
            case v.AssistantMessage() if not is_request(data):
                pass
            case v.AssistantMessage(message=reply) if data.usage or not data.interrupted:
                source = reply.source
                model = f"{source.provider}/{source.model}" if source.model else route
                here = (data.turn, data.step)
                self._uncounted = {} if data.usage else {here: len(ledger.requests)}
                self._add(Request(reply.id, event.time, model, data.usage))
            case v.AssistantAttempt() if data.usage and (data.turn, data.step) in uncounted:
                # Codex may count a reply only after its calls have ended.
                place = uncounted.pop((data.turn, data.step))
                ledger.requests[place] = replace(ledger.requests[place], usage=data.usage)
            case v.CompactionSummary(provider=str(), model=str()) if data.usage:
                model = f"{data.provider}/{data.model}"
                ledger.requests.append(Request(None, event.time, model, data.usage))
            case v.AssistantAttempt() | v.CompactionSummary() if data.usage:
                ledger.requests.append(Request(None, event.time, route, data.usage))
            case v.SummaryFailed() if data.usage:
                ledger.requests.append(Request(None, event.time, data.model, data.usage))
            case v.WorkerEnded() if data.usage:
                ledger.requests.append(Request(data.id, event.time, data.model, data.usage))
                if data.session:
                    ledger.workers[data.session] = event.time
            case v.RequestCounted():
                self._add(Request(data.id, event.time, data.model, data.usage, inline=True))
            case v.RequestHeader():
                self._route = str(data.header.config)
            case v.StatedCost():
                ledger.stated.append((event.time, data))
            case v.Imported(reader=0):
                ledger.old_import = (data.source, len(ledger.requests))
            case v.EndSeed(inherited=True):
                self._ledger, self._uncounted, self._places = Ledger(), {}, {}

    def _add(self, request: Request) -> None:
        """Add a request, or add its counts to the earlier part of the same reply."""
        requests, usage = self._ledger.requests, request.usage
        place = len(requests)
        if usage and usage.reply_id:
            place = self._places.setdefault(usage.reply_id, place)
        if usage and place < len(requests):
            whole = plus(requests[place].usage, usage)
            whole = replace(whole, reply_id=usage.reply_id, unknown=usage.unknown)
            requests[place] = replace(requests[place], model=request.model, usage=whole)
        else:
            requests.append(request)

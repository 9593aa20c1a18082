"""An index of the model requests that `Spend` adds up, each with its time and model.

It holds only what the logs say. Prices are applied later, so a change of prices needs no rebuild.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Usage
from wakeline.projections.index import reading
from wakeline.projections.index.base import Index, decode_about
from wakeline.projections.index.logs import LogInfo
from wakeline.projections.usage import is_request


class Request(Struct, frozen=True, array_like=True, gc=False):
    id: str | None  # of its reply or its worker
    time: int
    model: str | None  # PROVIDER/MODEL
    usage: Usage | None  # None means that the reply was not counted, not that it was free.


class Ledger(Struct, array_like=True):
    """The requests of one log, without those that a fork inherited."""

    requests: list[Request] = []
    # This holds the end time of each counted worker, by its CLI's own session id.
    workers: dict[str, int] = {}
    # This is the agent's last stated total, with its time.
    stated: tuple[int, v.StatedCost] | None = None


_decode_ledger = msgspec.json.Decoder(Ledger).decode


class RequestIndex(Index):
    NAME = "usage"
    SCHEMA = "CREATE TABLE ledgers (log INTEGER PRIMARY KEY, ledger BLOB);"

    def ledgers(self) -> list[tuple[LogInfo, Ledger]]:
        query = "SELECT about, ledger FROM logs LEFT JOIN ledgers ON log = id ORDER BY path"
        return [
            (decode_about(about), _decode_ledger(ledger) if ledger else Ledger())
            for about, ledger in self._db.execute(query)
        ]

    def ledger_of(self, path: str) -> tuple[LogInfo, Ledger]:
        query = "SELECT about, ledger FROM logs LEFT JOIN ledgers ON log = id WHERE path = ?"
        about, ledger = self._db.execute(query, (os.fsencode(path),)).fetchone()
        return decode_about(about), _decode_ledger(ledger) if ledger else Ledger()

    @staticmethod
    def _read(path: Path, bookmark: bytes | None) -> Iterator[Any]:
        return reading.read(path, _LedgerFold, bookmark)

    def _finish(self, log: int, rest: bytes | None) -> None:
        if rest is None:
            self._db.execute("DELETE FROM ledgers WHERE log = ?", (log,))
        else:
            self._db.execute("REPLACE INTO ledgers VALUES (?, ?)", (log, rest))


class _LedgerFold:
    def __init__(self) -> None:
        self._ledger = Ledger()
        self._route: str | None = None
        # This holds a reply's place in the ledger, by turn and step.
        self._uncounted: dict[tuple[int, int], int] = {}

    def parts(self, events: Iterable[v.Event]) -> Iterator[Any]:
        for event in events:
            self._apply(event)
        return iter(())

    def rest(self) -> bytes | None:
        return None if self._ledger == Ledger() else jsontext.encode(self._ledger)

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
                ledger.requests.append(Request(reply.id, event.time, model, data.usage))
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
                ledger.requests.append(Request(data.id, event.time, data.model, data.usage))
            case v.RequestHeader():
                self._route = str(data.header.config)
            case v.StatedCost():
                ledger.stated = (event.time, data)
            case v.EndSeed(inherited=True):
                self._ledger, self._uncounted = Ledger(), {}

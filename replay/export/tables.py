"""Turns many sessions into masked tables, with one session at a time in memory.

A secret in the last log may be in the first one's rows with no label. So the rows wait in unnamed
temporary files until every log has been read, and are masked as they are read back.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import msgspec
from msgspec.structs import astuple

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.frames import Damage
from wakeline.events.secrets import Masker
from wakeline.projections.index.logs import EVERYTHING, Scope
from wakeline.projections.summary import Summary
from wakeline.replay.export.document import TITLE_MIN_MATCH, known_secrets
from wakeline.replay.export.rows import TABLES, Row, SessionRow, Work, request_row
from wakeline.replay.export.steps import Steps
from wakeline.replay.labels import count
from wakeline.replay.transcript import stored
from wakeline.replay.usage.charges import Charge

_BATCH_BYTES = 4 * 1024 * 1024
_LEARNING_BYTES = 256 * 1024


class Tables(ExitStack):
    """Call `add` once, and then read the `batches` of each table."""

    def __init__(self, masked: bool, env: Mapping[str, str]) -> None:
        super().__init__()
        self.counts = dict.fromkeys(TABLES, 0)
        self._masker, self._env = Masker() if masked else None, env
        self._found: set[str] = set()  # the secrets that were in some row
        self._folders: set[str] = set()
        self._names = {shape: name for name, shape in TABLES.items()}
        self._files = {name: self.enter_context(tempfile.TemporaryFile()) for name in TABLES}  # noqa: SIM115

    @property
    def masking(self) -> str:
        if self._masker is None:
            return "secrets are not masked"
        found = Masker()
        found.include(self._masker, self._found)
        return f"{count(found.count(), 'secret')} masked"

    def add(
        self,
        chosen: Sequence[Summary],
        charges: Iterable[Charge],
        among: Sequence[Summary] = (),
        scope: Scope = EVERYTHING,
    ) -> Self:
        """Add some sessions, and any other of `among` that made one of the requests.

        Calls and file changes are limited to the times of `scope`.
        """
        costs: dict[str, float | None] = {}
        for charge in charges:
            self._put(request_row(charge))
            so_far = costs.get(charge.session, 0.0)
            is_known = so_far is not None and charge.usd is not None
            costs[charge.session] = (so_far or 0.0) + (charge.usd or 0.0) if is_known else None
        known = {summary.id: summary for summary in reversed([*chosen, *among])}
        for id_ in dict.fromkeys([*(summary.id for summary in chosen), *costs]):
            if summary := known.get(id_):
                self._add_session(summary, _root_of(summary, known), costs.get(id_, 0.0), scope)
        if self._masker is not None:
            values = known_secrets(self._folders, self._env)
            self._masker.include(values, values.secrets)
        return self

    def batches(self, table: str) -> Iterator[list[Sequence[Any]]]:
        """Yield rows, each as its values in the order of the columns."""
        file, shape = self._files[table], TABLES[table]
        decode = msgspec.json.Decoder(shape).decode
        file.seek(0)
        while lines := file.readlines(_BATCH_BYTES):
            yield [self._masked(decode(line), line) for line in lines]

    def _masked(self, row: Row, line: bytes) -> Sequence[Any]:
        if not (masker := self._masker):
            return astuple(row)
        if isinstance(row, SessionRow) and row.title:
            row.title = masker.mask(row.title, TITLE_MIN_MATCH)
        if not (found := masker.found_in(line.decode())):
            return astuple(row)
        self._found |= found
        return [masker.mask(value) if isinstance(value, str) else value for value in astuple(row)]

    def _put(self, row: Row) -> None:
        table = self._names[type(row)]
        self._files[table].write(jsontext.encode(row) + b"\n")
        self.counts[table] += 1

    def _add_session(self, s: Summary, root_id: str, cost: float | None, scope: Scope) -> None:
        steps = Steps(s, self._learning(s, stored(s)))
        for row in Work(s.id, s.cwd, steps):
            if scope.has_time(round(row.time.timestamp() * 1000)):
                self._put(row)
        self._put(
            SessionRow(
                session_id=s.id,
                parent_id=s.parent,
                root_id=root_id,
                kind=s.kind,
                agent=steps.agent,
                format=s.format,
                title=s.title,
                cwd=s.cwd,
                model=s.model,
                status=s.status,
                created_at=s.created_at,
                updated_at=s.updated_at,
                turns=s.turns,
                steps=s.steps,
                tool_calls=s.tool_calls,
                tool_errors=s.tool_errors,
                cost_usd=None if cost is None else round(cost, 10),
                damaged=bool(s.damage),
                log=s.path,
            )
        )

    def _learning(
        self, summary: Summary, records: Iterable[v.Event | Damage]
    ) -> Iterator[v.Event | Damage]:
        """Pass the records on, and learn their secrets."""
        if self._masker is None:
            yield from records
            return
        self._folders.update(filter(None, (summary.cwd, summary.repository)))
        texts, size = [summary.cwd or ""], 0
        for record in records:
            yield record
            if isinstance(record, v.Event):
                texts.append(record.line.decode(errors="replace"))
                if (size := size + len(record.line)) >= _LEARNING_BYTES:
                    self._masker.learn_each(texts)
                    texts, size = [], 0
        self._masker.learn_each(texts)


def _root_of(summary: Summary, known: Mapping[str, Summary]) -> str:
    below = {summary.id}
    while (parent := known.get(summary.parent or "")) and parent.id not in below:
        below.add((summary := parent).id)
    return summary.id

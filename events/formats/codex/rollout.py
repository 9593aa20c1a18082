"""Recognises a rollout, and reads it after the rollouts that it continues."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from wakeline.events import lines
from wakeline.events import vocabulary as v
from wakeline.events.formats import converter
from wakeline.events.formats.codex import files, items
from wakeline.events.formats.codex.conversion import Codex
from wakeline.events.formats.codex.copies import Prefix
from wakeline.events.formats.converter import Row
from wakeline.events.formats.transcript import Format, Transcript, first_time, home
from wakeline.events.frames import Damage

_ROWS_TO_RECOGNISE = 10
_CWD = re.compile(r"<cwd>(.+)</cwd>|Current working directory: (.+)")
_NO_BASE = "[This conversation starts in a rollout that was not found.]"

_Record = v.Event | Damage


class Rollout(Transcript):
    def __init__(self, path: Path, codex: Codex, earlier: list[str]) -> None:
        super().__init__(path, codex)
        self._codex, self._earlier = codex, earlier
        self._has_begun = self._is_named = False

    def read(self, file: BinaryIO, live: bool) -> Iterator[_Record]:
        if not self._has_begun:
            self._has_begun = True
            yield from self._read_earlier()
        if files.is_compressed(file):
            yield from self._read_compressed(file, live)
        else:
            yield from super().read(file, live)
        # The name comes last, so that naming a thread does not change the seqs of its events.
        if not (live or self._is_named):
            self._is_named = True
            if name := files.name_of_thread(self._path, self._codex.header.id):
                yield from self._codex.name(name)

    def can_pause(self) -> bool:
        stands_alone = not (self._earlier or self._codex.header.is_seeded)
        return stands_alone and self._path.suffix != ".zst"

    def _read_earlier(self) -> Iterator[_Record]:
        first = self._earlier[0] if self._earlier else str(self._path)
        thread, rollout = files.ids_in(first) or ("", "")
        if thread != rollout:
            message = "the thread was reverted, and the rollout with its start was not found"
            yield Damage("missing-rollout", message, 0)
        for row in _inherited(first):
            yield from self._codex.feed(row, 0)
        self._codex.bad_counts.clear()  # They are reported for the rollout that has them.
        for path in self._earlier:
            for found in files.rows_in(path):
                for record in [found] if isinstance(found, Damage) else self._convert(found, 0):
                    if isinstance(record, Damage):
                        yield Damage(record.code, f"in {Path(path).name}: {record.message}", 0)
                    else:
                        yield record

    def _read_compressed(self, file: BinaryIO, live: bool) -> Iterator[_Record]:
        """Codex compresses only a finished rollout, so it is read once."""
        if self.cursor:
            return
        for batch in lines.compressed(file, 0):
            for row in files.rows_of_batch(batch):
                yield from [row] if isinstance(row, Damage) else self._convert(row, batch.offset)
        self.cursor = file.seek(0, 2)
        yield from self._codex.finish(may_grow=live)

    def _convert(self, row: Row, offset: int) -> Iterator[_Record]:
        """Convert a row that has no line number in this file."""
        yield from self._codex.feed(row, offset)
        while self._codex.bad_counts:
            yield Damage("bad-count", self._codex.bad_counts.pop(0), offset)


def _inherited(path: str) -> Iterator[Row]:
    """Yield the rows that a fork has by reference. Its base may have a base of its own."""
    bases: dict[str, int] = {}
    meta = files.meta_in(path)
    while meta.base and meta.base_end is not None:
        base = files.find(path, meta.base)
        if base is None or base in bases:
            note = {"type": "agent_message", "content": _NO_BASE}
            yield {"type": "response_item", "ordinal": -1, "payload": note}
            break
        bases[base] = min([meta.base_end, *bases.values()])
        meta = files.meta_in(base)
    for base, end in reversed(bases.items()):
        for row in files.sound_rows(base):
            if type(row.get("ordinal")) is not int or row["ordinal"] >= end:
                break
            yield row


def _homes() -> list[Path]:
    return [home("CODEX_HOME", "~/.codex") / name for name in files.FOLDERS]


def _recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    earlier = files.earlier_parts(path)
    first = Path(earlier[0]) if earlier else path
    found = islice(files.rows_in(first), _ROWS_TO_RECOGNISE)
    rows = [row for row in found if isinstance(row, dict)]
    named = ids[0] if (ids := files.ids_in(path)) else path.name.partition(".jsonl")[0][-36:]
    for row in rows:
        began, payload = converter.milliseconds(row.get("timestamp")), row.get("payload")
        is_item = row.get("type") in ("session_meta", "response_item")
        if not began and (is_item or _is_bare_header(row, path)):
            began = first_time(first, chain([payload], files.sound_rows(first)))
        if row.get("type") == "session_meta" and isinstance(payload, dict):
            return Rollout(path, _converter(first, payload, named, began), earlier)
        if row.get("type") == "response_item" and isinstance(payload, dict):
            # The first line of the file is lost.
            return Rollout(path, Codex(converter.header(named, began, None)), earlier)
        if row is rows[0] and _is_bare_header(row, path):
            return Rollout(path, Codex(converter.header(row["id"], began, _cwd_in(rows))), earlier)
    return None


def _converter(path: Path, payload: Row, named: str, began: int) -> Codex:
    meta = files.meta_of(payload)
    header = converter.header(meta.id or named, began, payload.get("cwd"), meta.parent)
    # The versions that have a `history_mode` name the source of every copy.
    may_copy = meta.parent and "history_mode" not in payload
    if not (meta.forked_from or meta.own_start or may_copy):
        return Codex(header)
    created = converter.milliseconds(payload.get("timestamp")) or began
    return Codex(replace(header, is_seeded=True), Prefix(path, meta, min(created, began)))


def _is_bare_header(row: Row, path: Path) -> bool:
    """Whether the row starts a rollout in the layout of 2025."""
    is_header = "type" not in row and "timestamp" in row and isinstance(row.get("id"), str)
    return is_header and ("instructions" in row or path.name.startswith("rollout-"))


def _cwd_in(rows: list[Row]) -> str | None:
    for row in rows:
        with suppress(*converter.MALFORMED):
            is_context = row.get("role") == "user" and not items.is_typed(row)
            if is_context and (found := _CWD.search(items.text(row))):
                return (found[1] or found[2]).strip()
    return None


FORMAT = Format(Codex.FORMAT, "Codex", _homes, _recognise)

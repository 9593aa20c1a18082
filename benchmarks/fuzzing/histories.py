"""Checks the readers of every history format: the whole one, the fast ones, and blame's."""

import io
import json
import math
import shutil
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import zstandard

from benchmarks.fuzzing import logs, mutations
from wakeline.events import jsontext
from wakeline.events.formats.transcript import Purpose
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.index import reading, requests
from wakeline.replay.blame import edits, inference

_FIXTURES = Path(__file__).parents[2] / "fixtures"
_FORMATS = (
    ("field/*/home/.claude/**/*.jsonl", "samples/transcripts/claude/**/*.jsonl"),
    ("field/*/home/.codex/**/*.jsonl", "samples/transcripts/codex/*.jsonl"),
    ("field/*/home/.local/**/*.db", "samples/transcripts/opencode/*.json"),
    ("field/*/home/.gemini/**/session-*",),
    ("field/*/home/.pi/**/*.jsonl",),
    ("field/*/home/.copilot/**/*.jsonl",),
    ("field/*/home/.dsh/**/*.jsonl", "samples/dsh/0.1.*/**/*.zstd"),
)
_PATCH_WORDS = ("\n", "@@", "*** Move to: b\n", "*** Add File: \n", "*** End Patch", "9" * 5000)


class _AnyName:
    def __contains__(self, _: object) -> bool:
        return True


def case(random: Random, folder: Path) -> bool:
    seed = random.choice(_seeds(random.choice(_FORMATS)))
    path = folder / "store" / seed.parent.parent.name / seed.parent.name / seed.name
    path.parent.mkdir(parents=True)
    if seed.suffix == ".db":
        _mutate_database(random, shutil.copyfile(seed, path))
    elif seed.suffix == ".json":
        text = seed.read_text()
        path.write_bytes(mutations.reshaped(random, json.loads(text[text.index("{") :])))
    else:
        path = _mutate_lines(random, seed, path)
    found = list(Store(folder / "store").logs()) if seed.suffix == ".db" else [path]
    was_read = [_check(log) for log in found]
    if random.random() < 0.04:
        logs.through_commands(path, folder, False)
        logs.command("import", path)
        for copy in json.loads(logs.command("ls", "--json")[1]):
            logs.assert_whole(copy["path"])
    return any(was_read)


def _mutate_lines(random: Random, seed: Path, path: Path) -> Path:
    data = seed.read_bytes()
    if seed.suffix == ".zstd":
        unpacker = zstandard.ZstdDecompressor()
        data = unpacker.stream_reader(io.BytesIO(data), read_across_frames=True).read()
    originals = [row for row in data.splitlines() if jsontext.as_object(row)]
    rows = mutations.rows(random, originals)
    if random.random() < 0.3:
        rows = [_with_odd_patch(random, row) if b"Begin Patch" in row else row for row in rows]
    path = path.with_name(path.name.removesuffix(".zstd"))
    path.write_bytes(b"".join(row + b"\n" for row in rows))
    if any(row.strip() and jsontext.as_object(row.decode("latin-1")) is None for row in rows):
        named = any(isinstance(record, Damage) for record in Reader(path))
        assert named, "a line that is not JSON was passed over"
    return path


def _with_odd_patch(random: Random, row: bytes) -> bytes:
    start = row.index(b"Begin Patch") + len(b"Begin Patch")
    at = random.randint(start, max(start, row.find(b"End Patch")))
    return row[:at] + json.dumps(random.choice(_PATCH_WORDS))[1:-1].encode() + row[at:]


def _mutate_database(random: Random, path: Path) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        table = random.choice(("session", "message", "part"))
        rows = database.execute(f"SELECT rowid, * FROM {table}")
        names, row = [column[0] for column in rows.description], random.choice(rows.fetchall())
        value: Any = random.choice(("", "x", -1, 2**62, 1e308, b"\xff", "{", "[]", row[1]))
        column = random.choice(names[2:])
        if table != "session" and random.random() < 0.7:
            column, value = "data", mutations.reshaped(random, json.loads(row[-1])).decode()
        database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (value, row[0]))


def _check(path: Path) -> bool:
    (whole, spent), (fast, spent_fast) = _spending(path, None), _spending(path, "usage")
    # The fast path skips most fields, so it can read a row whose number is too long for Python.
    if not (whole.damage and path.is_file() and b"9" * 5000 in path.read_bytes()):
        assert spent_fast == spent, f"the fast path counts {spent_fast}, and the other {spent}"
        assert bool(fast.damage) == bool(whole.damage), "the paths disagree about damage"
    list(Reader(path, purpose="search"))
    list(Reader(path, purpose="summary"))
    summary = catalog.summary_of(path)
    jsontext.encode(summary)
    inference.authors(edits.edits_of(summary, _AnyName()), ["a", "b"], [math.inf] * 2)
    return summary.turns > 0


def _spending(path: Path, purpose: Purpose | None) -> tuple[reading.Ending, list[int]]:
    *_, ending = reading.read(path, requests._LedgerFold, None, purpose)
    paid = ending.rest.unpacked().requests if ending.rest else []
    usages = [request.usage for request in paid if request.usage]
    return ending, [sum(u.prompt_tokens for u in usages), sum(u.output_tokens for u in usages)]


@cache
def _seeds(patterns: tuple[str, ...]) -> list[Path]:
    return sorted(path for pattern in patterns for path in _FIXTURES.glob(pattern))

"""Checks that every command survives a mutated log, and reports unread lines as damage."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.cli.app import dispatch
from wakeline.events import frames
from wakeline.events.reader import Reader


def case(random: Random, folder: Path) -> None:
    rows = mutations.rows(random, random.choice(_seeds()))
    if random.random() < 0.15:
        rows[0] = rows[0].replace(b'"version":4', b'"version":%d' % random.randrange(4))
    path = folder / "store/_no-cwd/fuzzed/session.v4.jsonl"
    lines = [row + b"\n" for row in rows]
    if random.random() < 0.5:
        path, lines = (
            path.with_suffix(".jsonl.zstd"),
            list(map(frames.compressor().compress, lines)),
        )
    path.parent.mkdir(parents=True)
    path.write_bytes(b"".join(lines))
    records = list(Reader(path))
    named = any(isinstance(record, frames.Damage) for record in records)
    assert named or len(records) == sum(map(bool, rows)) - 1, "a line was passed over"
    through_commands(path, folder, named)


def through_commands(path: Path, folder: Path, is_damaged: bool) -> None:
    before = path.read_bytes()
    for reading in (["show"], ["replay", "--full"], ["tail", "-n", "999"]):
        assert command(*reading, path)[0] or not is_damaged, f"{reading[0]} hid the damage"
    findings = json.loads(command("audit", path, "--json")[1])["findings"]
    assert any(f["severity"] != "note" for f in findings) or not is_damaged, "audit hid the damage"
    for format_ in ("markdown", "html", "jsonl", "otlp", "atif"):
        command("export", path, "--format", format_)
    for query in (["search", "the"], ["usage"], ["ls"]):
        command(*query, "--root", folder / "store")
    if forked := command("fork", path, "--cwd", folder, "--json")[1]:
        assert_whole(json.loads(forked)["path"])
    assert path.read_bytes() == before, "reading changed it"


def assert_whole(path: str) -> None:
    findings = json.loads(command("audit", path, "--json")[1])["findings"]
    errors = [finding["message"] for finding in findings if finding["severity"] == "error"]
    assert not errors, f"the copy does not audit clean: {errors[0]}"


def command(*arguments: object) -> tuple[int, str]:
    out = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with redirect_stdout(out), redirect_stderr(io.StringIO()):
        code = dispatch(list(map(str, arguments)))
    out.seek(0)
    text = out.read()
    assert "\x1b" not in text, f"{arguments[0]} let an escape through"
    return code, text


@cache
def _seeds() -> list[list[bytes]]:
    """Return the stored logs, which contain every type of event that wakeline defines."""
    seeds = []
    for path in sorted(Path(__file__).parents[2].glob("fixtures/0.?.0/sessions/**/*.zstd")):
        parts = frames.walk(io.BytesIO(path.read_bytes()))
        seeds.append(b"".join(p.data for p in parts if isinstance(p, frames.Frame)).splitlines())
    return seeds

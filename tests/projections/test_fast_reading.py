"""Skipping fields and going on from a bookmark give just what the ordinary reader gives."""

import json
import os
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from benchmarks.claude_history import write_history
from wakeline.events import jsontext
from wakeline.events.formats.converter import TranscriptConverter
from wakeline.projections import catalog
from wakeline.projections.index import bookmarks, reading
from wakeline.projections.index.requests import RequestIndex, _LedgerFold
from wakeline.projections.index.text import TextIndex, _Chunker

FIXTURES = Path(__file__).parents[2] / "fixtures"
LOGS = sorted(p for p in FIXTURES.rglob("*.jsonl*") if p.suffix in (".jsonl", ".zstd", ".zst"))
CLAUDE = [p for p in LOGS if {".claude", "claude"} & set(p.parts)]
SAMPLE = FIXTURES / "samples/transcripts/claude/edit-and-resume.jsonl"


def counted(ending):
    """The time of a log's last row stands in for that of its last event."""
    ledger = ending.rest.unpacked() if ending.rest else None
    requests = sorted(map(jsontext.encode, ledger.requests)) if ledger else []
    return replace(ending.about, updated=0), ending.damage, requests, ledger and ledger.stated


def ordinary(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bookmarks, "MIN_BYTES", 2**60)
        return counted(*reading.read(path, _LedgerFold, None))


def fast(path):
    return counted(*RequestIndex._read(path, None))


def assert_alike(path):
    assert fast(path) == ordinary(path), path
    assert list(catalog._read_quickly(str(path))) == [catalog.read_entry(path)], path
    *_, quick = TextIndex._read(path, None)
    *_, whole = reading.read(path, _Chunker, None)
    assert comparable(quick) == comparable(whole), path


@pytest.fixture
def converted(monkeypatch):
    """The rows that any converter was given."""
    rows, feed = [], TranscriptConverter.feed
    monkeypatch.setattr(TranscriptConverter, "feed", lambda *a: rows.append(a[1]) or feed(*a))
    return rows


@pytest.fixture
def bookmarked(monkeypatch):
    monkeypatch.setattr(bookmarks, "MIN_BYTES", 0)


def test_on_every_fixture():
    assert len(CLAUDE) > 10
    for path in CLAUDE:
        assert_alike(path)


@pytest.mark.slow
def test_on_a_generated_history_few_rows_are_converted(tmp_path, converted):
    write_history(tmp_path, 1)
    paths = list(tmp_path.rglob("*.jsonl"))
    found = [fast(path) for path in paths]
    assert len(converted) <= 2 * len(paths)
    assert found == [ordinary(path) for path in paths]


def in_results(data, text):
    """Put text into a field that the fast reader skips."""
    return data.replace(b'"tool_result",', b'"tool_result","note":"%b",' % text)


SPOILT = {
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "blank lines": lambda data: data.replace(b"\n", b"\n\n"),
    "no last newline": bytes.rstrip,
    "torn": lambda data: data[:-40],
    "zeros": lambda data: data[:20_000] + bytes(500) + data[20_500:],
    "twice": lambda data: data * 2,
    "not an object": lambda data: data + b"[1]\n",
    "not UTF-8": lambda data: in_results(data, b"\xff"),
    "half a pair": lambda data: in_results(data, rb"\ud83d"),
    "half a pair in an id": lambda data: (
        data.replace(b'"id":"msg', rb'"id":"\ud83d_long_enough_to_be_unique') + b"[1]\n"
    ),
    "bad escape": lambda data: in_results(data, rb"\q"),
    "control character": lambda data: in_results(data, b"\x01"),
    "loose count": lambda data: data.replace(b'"output_tokens":20', b'"output_tokens":"20"'),
    "bad count": lambda data: data.replace(b'"output_tokens":20', b'"output_tokens":-1'),
    "no usage": lambda data: data.replace(b'"usage"', b'"other"'),
    "no uuid": lambda data: data.replace(b'"uuid"', b'"other"'),
    "no id": lambda data: data.replace(b'"id":"msg', b'"other":"msg'),
    "no time": lambda data: data.replace(b'"timestamp"', b'"other"'),
}


@pytest.mark.parametrize("name", SPOILT)
def test_on_damaged_and_unusual_files(tmp_path, name):
    path = tmp_path / SAMPLE.name
    path.write_bytes(SPOILT[name](SAMPLE.read_bytes()))
    assert path.read_bytes() != SAMPLE.read_bytes()
    assert_alike(path)


@pytest.mark.slow
def test_with_a_value_of_the_wrong_type_anywhere(tmp_path):
    seeded, path = random.Random(2), tmp_path / "spoilt.jsonl"
    small = [source for source in CLAUDE if source.stat().st_size < 8000]
    for _ in range(int(os.environ.get("WAKELINE_FUZZ", "200"))):
        rows = [json.loads(line) for line in seeded.choice(small).read_bytes().splitlines()]
        holder, key = seeded.choice(list(places_in(rows)))
        holder[key] = wrong = seeded.choice([None, 7, "", "x", "\ud83d", [], [1], {}, {"a": 1}])
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        if key in ("id", "name", "uuid"):  # The converter may then not take the reply as a step.
            assert without_steps(fast(path)) == without_steps(ordinary(path)), (key, wrong)
            continue
        assert_alike(path)


def without_steps(found):
    about, damage, requests, stated = found
    return about, damage, [json.loads(request)[:-1] for request in requests], stated


def places_in(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        yield from places_in(inner) if isinstance(inner, dict | list) else ()


def cuts_of(data, seeded):
    """Each line is cut at its end, before its newline and somewhere inside."""
    ends = [place + 1 for place, byte in enumerate(data) if byte == 10]
    inside = [end - seeded.randrange(2, 30) for end in ends]
    return sorted(cut for cut in {*ends, *(end - 1 for end in ends), *inside} if cut > 0)


@pytest.mark.slow
def test_for_every_cut_of_a_growing_file(tmp_path, bookmarked):
    seeded, resumed = random.Random(1), 0
    for source in CLAUDE:
        data, path, bookmark = source.read_bytes(), tmp_path / source.name, None
        for cut in cuts_of(data, seeded):
            path.write_bytes(data[:cut])
            resumed += bookmark is not None
            (ending,) = RequestIndex._read(path, bookmark)
            assert counted(ending) == ordinary(path), (source, cut)
            bookmark = ending.bookmark
    assert resumed > 300


@pytest.mark.slow
@pytest.mark.parametrize("index", [RequestIndex, TextIndex])
def test_a_log_of_any_format_goes_on_from_its_bookmark(tmp_path, monkeypatch, index):
    resumed = 0
    for source in LOGS:
        data, path, bookmark = source.read_bytes(), tmp_path / source.name, None
        for cut in (len(data) // 3, len(data) * 2 // 3, len(data)):
            path.write_bytes(data[:cut])
            monkeypatch.setattr(bookmarks, "MIN_BYTES", 2**60)
            *_, whole = index._read(path, None)
            monkeypatch.setattr(bookmarks, "MIN_BYTES", 0)
            stamp = bookmarks.stamp_if_worthwhile(path)
            is_usable = bookmarks.state_at(path, stamp, bookmark) is not None
            assert is_usable == (bookmark is not None), source
            resumed += is_usable
            *_, ending = index._read(path, bookmark)
            assert comparable(ending) == comparable(whole), (source, cut)
            bookmark = ending.bookmark
    assert resumed > 50


def comparable(ending):
    """The keys of a log's chunks are digests of all their text."""
    rest = ending.rest[1] if isinstance(ending.rest, tuple) else ending.rest
    return ending.about, ending.damage, rest


def test_only_the_new_end_is_decoded_unless_the_file_was_rewritten(harness, bookmarked, converted):
    path, data = harness.root / "history" / SAMPLE.name, SAMPLE.read_bytes()
    path.parent.mkdir()

    def hits(text):
        return len(harness.cli("search", text, "--root", path.parent, "--json").json)

    def output():
        return harness.cli("usage", "--root", path.parent, "--json").json["total"]["usage"][
            "output"
        ]

    def prompt(text):
        return json.dumps({"type": "user", "uuid": text, "message": {"content": text}}) + "\n"

    harness.configure(prices={"anthropic/*": {"input": 1, "output": 1}})
    path.write_bytes(data)
    assert (output(), hits("Reading the files")) == (100, 1)
    with path.open("a") as file:
        file.write(prompt("appended"))
    converted.clear()
    assert (hits("appended"), hits("Reading the files")) == (1, 1)
    assert not [row for row in converted if row["type"] == "assistant"]

    same_length = path.read_bytes().replace(b"Reading the files", b"Reading the filez")
    same_length = same_length.replace(b'"output_tokens":20', b'"output_tokens":30')
    path.write_bytes(same_length + prompt("again").encode())
    assert (output(), hits("Reading the files"), hits("Reading the filez")) == (150, 0, 1)

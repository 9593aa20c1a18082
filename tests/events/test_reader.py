import os
import tracemalloc

import pytest
import zstandard

from support.logs import HEADER, frame, numbered, opening, row, save, user
from wakeline.events import vocabulary as v
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader

ROWS = numbered(opening())
FRAMES = [frame(HEADER), *map(frame, ROWS)]


def read(tmp_path, *parts):
    records = Reader(save(tmp_path, *parts))
    return [r.code if isinstance(r, Damage) else r.seq for r in records]


def test_reads_every_frame(tmp_path):
    assert read(tmp_path, *FRAMES) == [0, 1, 2, 3]


def test_reads_frames_without_checksum_or_size_and_a_line_that_spans_two(tmp_path):
    bare = zstandard.ZstdCompressor(write_content_size=False).compress
    line = b'{"type":"turn/start","seq":0,"time":1,"data":{"turn":1}}\n'
    assert read(tmp_path, FRAMES[0], bare(line[:9]), bare(b""), bare(line[9:])) == [0]


def test_a_last_frame_cut_at_any_byte_is_torn_and_nothing_before_it_is_lost(tmp_path):
    last = FRAMES[-1]
    for size in range(1, len(last)):
        found = read(tmp_path, *FRAMES[:-1], last[:size])
        only_checksum_cut = size >= len(last) - 4
        assert found == [0, 1, 2, *[3] * only_checksum_cut, "torn-tail"]


def test_a_flipped_bit_anywhere_in_a_frame_never_costs_another_frame(tmp_path):
    for index in range(len(FRAMES[2])):
        for bit in (0x01, 0x80):
            bad = bytearray(FRAMES[2])
            bad[index] ^= bit
            found = read(tmp_path, *FRAMES[:2], bad, *FRAMES[3:])
            assert found[0] == 0
            assert found[-2:] == [2, 3]
            assert "torn-tail" not in found


@pytest.mark.parametrize(
    ("junk", "code"),
    [(b"\0" * 50, "zero-fill"), (b"junk" * 9, "not-a-frame"), (b"P*M\x18\0\0\0\0", "not-a-frame")],
)
def test_bytes_between_frames_are_named_with_their_offset(tmp_path, junk, code):
    records = list(Reader(save(tmp_path, *FRAMES[:2], junk, *FRAMES[2:], junk)))
    assert [r.seq for r in records if isinstance(r, v.Event)] == [0, 1, 2, 3]
    offsets = [len(b"".join(FRAMES[:2])), len(b"".join(FRAMES)) + len(junk)]
    assert [(r.code, r.offset) for r in records if isinstance(r, Damage)] == [
        (code, offset) for offset in offsets
    ]


@pytest.mark.parametrize("line", [b"{", b"[]", b'{"type":"x"}', b"\xff", b"[" * 100_000])
def test_a_line_that_is_no_event_costs_only_itself(tmp_path, line):
    assert read(tmp_path, FRAMES[0], frame(ROWS[0], line, ROWS[1])) == [0, "bad-line", 1]


def test_line_separators_and_lone_surrogates_stay_within_their_event(tmp_path):
    rows = numbered([user("a\ud83db"), user("SEPARATORS")])
    raw = frame(
        rows[0], str(rows[1]).replace("'", '"').replace("SEPARATORS", "\u2028\x85").encode()
    )
    first, second = Reader(save(tmp_path, FRAMES[0], raw))
    assert (first.data.text, first.flaw) == ("a\ufffdb", None)
    assert second.data.text == "\u2028\x85"


def test_unknown_types_and_later_versions_of_ours_are_opaque(tmp_path):
    rows = [row("new/thing", {"a": 1}), row(v.Seal.TYPE, {"version": 2, "hash": "x"})]
    events = list(Reader(save(tmp_path, FRAMES[0], frame(*numbered(rows)))))
    assert [event.data for event in events] == [v.Opaque(entry["data"]) for entry in rows]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "not-a-log"),
        (b"\x01\x02\x03 random", "not-a-log"),
        (frame({"hello": 1}), "not-a-log"),
        (frame(HEADER | {"version": 10}), "unsupported-version"),
    ],
)
def test_what_is_not_a_log_is_named(tmp_path, content, code):
    assert read(tmp_path, content) == [code]


@pytest.mark.slow
def test_memory_does_not_grow_with_many_frames_or_a_large_one(tmp_path):
    tiny = frame(row("x", seq=0))
    large = frame(*[row("x", {"pad": os.urandom(500).hex() * 10}, seq=0)] * 4000)
    path = save(tmp_path, FRAMES[0], tiny * 120_000, large)
    tracemalloc.start()
    try:
        assert sum(isinstance(record, v.Event) for record in Reader(path)) == 124_000
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()

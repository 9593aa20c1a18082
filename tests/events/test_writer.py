"""The tests that take `writer` are the contract of a storage, and run on each one."""

import hashlib
import json
import os
import resource
import signal
import stat
from contextlib import ExitStack, closing, contextmanager

import pytest
import zstandard

from support.harness import Log
from support.logs import HEADER, frame, numbered, opening, row, save
from wakeline.events import disk, frames
from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError, SessionBusy, UsageError, WakelineError
from wakeline.events.lock import is_locked
from wakeline.events.writer import InvalidEvent, Writer

only_in_a_file = pytest.mark.parametrize("writer", ["file"], indirect=True)


@pytest.fixture(params=["file", pytest.param("postgres", marks=pytest.mark.interop)])
def writer(request, tmp_path):
    header, root = v.Header(4, "s1", 1, False, 0, "/app"), tmp_path
    with ExitStack() as stack:
        if request.param == "postgres":
            from wakeline.events.postgres import Database

            url = request.getfixturevalue("database_url")
            database = stack.enter_context(Database(url, tmp_path))
            stack.enter_context(database.take("s1"))
            root = database.store.root
        path = root / "a" / "s1" / "session.v4.jsonl.zstd"
        made = stack.enter_context(closing(Writer.create(path, header)))
        yield made
        if request.param == "postgres":  # What the test found in the file is in the database.
            rows = database.query("SELECT data FROM wakeline.frames ORDER BY end_offset")
            assert b"".join(data for (data,) in rows) == path.read_bytes()


def todo(text):
    return v.TodoWrite((v.Todo(text, "pending"),))


def contents(path):
    with path.open("rb") as file:
        return [part.data for part in frames.walk(file)]


def reopen(path):
    return closing(Writer.reopen(path, lambda _: None))


@contextmanager
def disk_full_at(size):
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@only_in_a_file
def test_a_commit_syncs_all_that_it_wrote(writer, monkeypatch):
    synced, sync = [], disk.sync_data
    monkeypatch.setattr(disk, "sync_data", lambda fd: (sync(fd), synced.append(os.fstat(fd))))
    writer.append(todo("a"))
    writer.commit()
    on_disk = writer.path.stat()
    assert [(seen.st_ino, seen.st_size) for seen in synced] == [(on_disk.st_ino, on_disk.st_size)]


def test_a_batch_is_one_checksummed_frame_after_a_lone_header(writer):
    start = writer.path.stat().st_size
    writer.append(todo("a"))
    writer.append(todo("b"))
    assert writer.path.stat().st_size == start
    writer.commit()
    assert [data.count(b"\n") for data in contents(writer.path)] == [1, 2]
    assert zstandard.get_frame_parameters(writer.path.read_bytes()[start:]).has_checksum


def test_files_and_folders_are_private(writer):
    folder = writer.path.parent
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, folder.parent)} == {0o700}


def test_an_event_that_breaks_a_rule_is_refused_and_leaves_no_trace(writer):
    with pytest.raises(InvalidEvent, match="cannot follow"):
        writer.append(v.StepStart(1, 1))
    assert writer.append(v.TurnStart(1)).seq == 0


@only_in_a_file
def test_a_disk_that_fills_17_bytes_into_a_frame_is_rolled_back(writer):
    before = writer.path.read_bytes()
    writer.append(todo("a"))
    with disk_full_at(len(before) + 17), pytest.raises(LogWriteError, match="File too large"):
        writer.commit()
    assert writer.path.read_bytes() == before
    writer.append(todo("b"))
    writer.commit()
    log = Log(writer.path)
    log.assert_clean_audit()
    assert [data["todos"][0]["content"] for data in log.data("todo/write")] == ["a", "b"]


def test_a_seal_starts_a_frame_and_hashes_all_before_it_also_after_reopening(writer):
    writer.append(todo("a"))
    writer.seal()
    writer.commit()
    writer.close()
    with reopen(writer.path) as again:
        again.append(todo("b"))
        again.seal()
        again.commit()
    parts = contents(writer.path)
    for index in (2, 4):
        seal = json.loads(parts[index])
        assert seal["ignorable"] is True
        expected = hashlib.sha256(b"".join(parts[:index])).hexdigest()
        assert seal["data"] == {"hash": expected, "version": 1}


def test_text_that_utf8_cannot_hold_is_logged_as_the_projections_see_it(writer):
    event = writer.append(todo("caf\udce9 \ud83d \ud83d\ude00"))
    assert event.data.todos[0].content == "caf\ufffd \ufffd \U0001f600"
    event.line.decode()


def test_a_second_writer_is_refused_until_the_first_closes(writer):
    assert is_locked(writer.path.parent)
    with pytest.raises(SessionBusy):
        Writer.reopen(writer.path, lambda _: None, patience=0.05)
    writer.close()
    assert not is_locked(writer.path.parent)


def test_a_log_is_created_once_and_reopens_with_only_what_was_committed(writer):
    writer.append(todo("a"))
    writer.seal()
    writer.commit()
    mark, stored = writer.mark(), writer.path.read_bytes()
    assert (mark.length, mark.digest) == (len(stored), hashlib.sha256(stored).digest())
    writer.close()
    with pytest.raises(UsageError, match="exists already"):
        Writer.create(writer.path, writer.header)
    with reopen(writer.path) as again:
        again.commit()
        again.append(todo("dropped"))
    assert writer.path.read_bytes() == stored
    with closing(Writer.reopen(writer.path, pytest.fail, after=mark)) as again:
        assert again.append(todo("b")).offset == len(stored)
        again.commit()
    log = Log(writer.path)
    log.assert_clean_audit()
    assert [data["todos"][0]["content"] for data in log.data("todo/write")] == ["a", "b"]


@pytest.mark.parametrize(("cut", "kept"), [(2, 4), (20, 2)])
def test_a_torn_tail_keeps_its_whole_lines_and_its_bytes_are_set_aside(tmp_path, cut, kept):
    rows = numbered(opening())
    torn = frame(*rows[2:])[:-cut]
    path = save(tmp_path, frame(HEADER), frame(*rows[:2]), torn)
    with reopen(path) as writer:
        writer.commit()
    Log(path).assert_clean_audit()
    assert Log(path).events() == rows[:kept]
    assert [aside.read_bytes() for aside in tmp_path.glob("torn-*")] == [torn]


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (b"\0" * 64, "zero bytes"),
        (frame(row("todo/write", {"todos": []}, seq=5)), "seq 5"),
        (frame(row("new/thing", seq=0)), "not marked ignorable"),
        (frame(row("plugin:wakeline/new", {"version": 1}, seq=0, ignorable=True)), "upgrade"),
    ],
)
def test_a_log_that_cannot_be_trusted_is_refused_and_left_alone(tmp_path, tail, cause):
    path = save(tmp_path, frame(HEADER), tail)
    with pytest.raises(WakelineError, match=cause):
        reopen(path)
    assert path.read_bytes() == frame(HEADER) + tail
    assert not is_locked(tmp_path)

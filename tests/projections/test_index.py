"""The index follows the disk, and survives whatever happens to its own file."""

import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pexpect
import pytest

from support.harness import COMMAND
from support.logs import frame, opening, stored, user
from wakeline.events.store import Store
from wakeline.projections import cache
from wakeline.replay.search import search


def found(harness, text, **options):
    stores = [Store(harness.home / "sessions")]
    return [(h.session, h.seq) for h in search(stores, text, home=harness.home, **options).hits]


def index_of(harness):
    (path,) = harness.home.glob("cache/search/*.sqlite")
    return path


def rows(harness, query):
    with closing(sqlite3.connect(index_of(harness))) as database:
        return database.execute(query).fetchall()


@pytest.fixture
def settled(monkeypatch):
    monkeypatch.setattr(cache, "is_settled", lambda *_: True)


def test_only_what_changed_is_read_again(harness, settled):
    long = stored(harness, [user("first " * 6000), user("second")], "long")
    other = stored(harness, [user("second too")], "other")
    assert sorted(found(harness, "second")) == [("long", 1), ("other", 0)]
    full_chunk = "SELECT id FROM bodies ORDER BY length(body) DESC LIMIT 1"
    before, totals = rows(harness, full_chunk), []

    def note(done, total):
        totals.append(total)

    assert found(harness, "third", progress=note) == totals == []
    with long.open("ab") as file:
        file.write(frame(user("third") | {"seq": 2}))
    assert found(harness, "third", progress=note) == [("long", 2)]
    assert totals == [1]
    assert before[0] in rows(harness, "SELECT id FROM bodies")
    assert rows(harness, "SELECT count(*) FROM bodies") == [(3,)]

    shutil.rmtree(other.parent)
    stored(harness, [user("rewritten")], "long")
    assert (found(harness, "second"), found(harness, "rewritten")) == ([], [("long", 0)])
    assert rows(harness, "SELECT rowid FROM trigrams WHERE trigrams MATCH 'sec'") == []


def test_a_fresh_log_is_not_trusted_to_have_stopped_changing(harness, monkeypatch):
    log, totals = stored(harness, [user("needle")]), []
    monkeypatch.setattr(time, "time_ns", lambda: log.stat().st_ctime_ns)
    for _ in range(2):
        found(harness, "needle", progress=lambda _, total: totals.append(total))
    assert totals == [1, 1]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda harness: index_of(harness).write_bytes(b"not a database" * 100),
        lambda harness: os.truncate(index_of(harness), 5000),
        "UPDATE bodies SET body = x'00'",
        "UPDATE logs SET about = x'7b'",
        "DELETE FROM chunks; PRAGMA user_version = 7",
    ],
)
def test_a_spoilt_index_is_built_again(harness, settled, spoil):
    stored(harness, [user("needle")])
    found(harness, "needle")
    if callable(spoil):
        spoil(harness)
    else:
        with closing(sqlite3.connect(index_of(harness))) as database:
            database.executescript(spoil)
    assert found(harness, "needle") == [("s1", 0)]
    assert rows(harness, "SELECT count(*) FROM chunks") == [(1,)]
    assert index_of(harness).stat().st_mode & 0o777 == 0o600


def test_without_a_place_for_it(harness):
    stored(harness, [user("needle")])
    (harness.home / "cache").write_text("in the way")
    assert found(harness, "needle") == [("s1", 0)]


def test_several_processes_at_once(harness):
    for number in range(40):
        stored(harness, [user(f"needle {number}")], f"s{number}")
    command = [COMMAND, "search", "needle"]
    started = [subprocess.Popen(command, env=harness.env, stdout=subprocess.PIPE) for _ in "abc"]
    assert [process.communicate()[0].count(b"\n") for process in started] == [40] * 3
    assert rows(harness, "SELECT count(*) FROM logs") == [(40,)]


@pytest.mark.parametrize("command", [("search", "hi"), ("usage",)])
def test_damage_is_named_every_time(harness, command):
    torn = stored(harness, opening(), "torn", tail=frame(user("lost"))[:12])
    assert f"warning: {torn}" in harness.cli(*command).stderr
    bad = stored(harness, opening(), "bad", tail=frame(b"{nonsense"))
    time.sleep(0.03)  # so that it is remembered, and not read again
    for _ in range(2):
        assert f"error: {bad}" in harness.cli(*command, expect=1).stderr
    assert str(bad) not in harness.cli(*command, "--dir", "/elsewhere").stderr


def test_progress_shows_only_on_a_terminal(harness):
    stored(harness, [user("needle")])
    assert b"indexing [" in pexpect.run(f"{COMMAND} search needle", env=harness.env)
    index_of(harness).unlink()
    assert harness.cli("search", "needle").stderr == ""


def test_any_piece_of_a_text_is_found_whatever_parts_its_words(harness):
    text = 'Straße(a.b_c) ->  İx\t≠ 1→é\0K;"q" 日本語'
    stored(harness, [user(text)])
    for start in range(len(text)):
        for length in (1, 3, 7):
            assert found(harness, text[start : start + length]) == [("s1", 0)], (start, length)

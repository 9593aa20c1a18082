"""opencode's database: it is read while in use, is never changed, and each session stands alone."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support.field import files_in, install
from support.histories import conversation, shown, spent
from wakeline.events.follower import Follower
from wakeline.events.store import Store
from wakeline.projections.cache import stamp_of

pytestmark = pytest.mark.slow

NOTES, GREETING = "ses_7c5826b83898ae9610404dab21", "ses_6d4f82a6ae8982c154b86a76f9"
LATER = 1773060000000
# SQLite's locks are between processes, so opencode's stand-in must be one of its own.
WRITER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA journal_mode = WAL")
for line in sys.stdin:
    database.executescript(line)
    print(flush=True)
"""


@pytest.fixture
def database(harness):
    install(harness, "opencode-db")
    path = Path(harness.env["HOME"], ".local/share/opencode/opencode.db")
    run(path, "PRAGMA journal_mode = WAL")
    return path


def run(database, *statements):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(";".join(statements))


@contextmanager
def running(database):
    command, pipe = [sys.executable, "-Ic", WRITER, database], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

        def write(*statements):
            print(";".join(statements), file=process.stdin, flush=True)
            assert process.stdout.readline()

        yield write


def message(number, info, *parts):
    """Return SQL that adds a message to the greeting's session, or writes it again."""
    id_, time = f"msg_{number}", LATER + number
    times = f"{time}, {time + len(parts)}"
    rows = [f"message VALUES ('{id_}', '{GREETING}', {times}, '{json.dumps(info)}')"]
    for n, part in enumerate(parts):
        data = json.dumps({"type": "text", "text": part} if isinstance(part, str) else part)
        rows.append(f"part VALUES ('prt_{number}_{n}', '{id_}', '{GREETING}', {times}, '{data}')")
    return ";".join(f"REPLACE INTO {row}" for row in rows)


def exchange(number, answer, **more):
    info = {"role": "assistant", "tokens": {"input": 5, "output": 1}} | more
    return f"{message(number, {'role': 'user'}, f'{answer}?')};{message(number + 1, info, answer)}"


def test_rows_in_the_wal_are_read_and_no_file_changes(harness, database):
    with running(database) as write:
        write(exchange(1, "Hi again."), "BEGIN", exchange(3, "Not committed."))
        before = files_in(harness)
        assert Path(f"{database}-wal") in before and Path(f"{database}-shm") in before
        assert shown(harness, GREETING)["answer"] == "Hi again."
        assert spent(harness) == (6, 2805, 1301)
        assert files_in(harness) == before


@pytest.mark.parametrize("left", [("-wal", "-shm"), ("-wal",)])
def test_what_a_crash_or_a_backup_leaves_is_read_in_place(harness, database, left):
    copy = database.parents[1] / "a #copy?" / "saved.db"
    copy.parent.mkdir()
    with running(database) as write:
        write(exchange(1, "Hi again."))
        for suffix in ("", *left):
            shutil.copyfile(f"{database}{suffix}", f"{copy}{suffix}")
    before = files_in(harness)
    for root in (copy, copy.parent):
        assert harness.cli("show", "last", "--root", root, "--json").json["answer"] == "Hi again."
    assert files_in(harness) == before


def test_a_write_changes_the_stamp_of_its_session_alone(database):
    def stamps():
        return {Path(log).name: stamp_of(log) for log in Store(database).names()}

    title = f"UPDATE session SET title = 'New' WHERE id = '{GREETING}'"
    streamed = "UPDATE part SET time_updated = time_updated + 1 WHERE id = 'prt_1_0'"
    with running(database) as write:
        for change in (exchange(1, "A"), streamed, title, "DELETE FROM part WHERE id = 'prt_1_0'"):
            before = stamps()
            write(change)
            assert [id_ for id_, stamp in stamps().items() if stamp != before[id_]] == [GREETING]


def test_a_follower_gets_a_streamed_reply_once_it_is_complete(database):
    follower, time = Follower(database / GREETING), {"created": LATER + 2}
    with running(database) as write:
        assert list(follower.poll())
        write(exchange(1, "Half", time=time))
        assert [event.type for event in follower.poll()] == ["turn/start", "user/message"]
        info = {"role": "assistant", "finish": "stop", "time": time | {"completed": LATER + 9}}
        write(message(2, info, "Half", "and the rest"))
        events = list(follower.poll())
    assert events[-1].type == "turn/end" and any(b"the rest" in event.line for event in events)


def test_a_sparse_message_keeps_its_text_calls_and_tokens(harness, database):
    state = {"status": "completed", "input": {"filePath": "a.py"}}
    patched = {"status": "completed", "metadata": {"files": [{"filePath": "b.py", "diff": "+x"}]}}
    calls = [
        {"type": "tool", "tool": "write", "callID": "c", "state": state},
        {"type": "tool", "tool": "apply_patch", "callID": "d", "state": patched},
    ]
    info = {"role": "assistant", "tokens": {"output": "7"}}
    run(database, message(1, {"role": "user"}), message(2, info, *calls), message(3, info, "Done."))
    found = shown(harness, GREETING)
    assert (found["status"], found["answer"]) == ("completed", "Done.")
    assert (found["files_changed"], spent(harness)) == (["a.py", "b.py"], (7, 2800, 1314))


def test_a_compaction_and_a_revert_change_the_conversation_but_not_the_cost(harness, database):
    asked = message(3, {"role": "user"}, {"type": "compaction", "tail_start_id": "msg_1"})
    summary = message(4, {"role": "assistant", "summary": True, "tokens": {"input": 5}}, "So far")
    revert = f"""UPDATE session SET revert = '{{"messageID": "msg_5"}}' WHERE id = '{GREETING}'"""
    run(database, exchange(1, "Kept"), asked, summary, exchange(5, "Undone"), revert)
    assert conversation(harness, database / GREETING) == ["So far", "Kept?", "Kept"]
    assert spent(harness) == (8, 2815, 1302)


def test_columns_may_be_missing_or_new(harness, database):
    dropped = [f"ALTER TABLE session DROP COLUMN {name}" for name in ("revert", "time_updated")]
    run(database, *dropped, "ALTER TABLE session ADD COLUMN cost REAL DEFAULT 9")
    assert shown(harness, NOTES)["tree_cost_usd"] == pytest.approx(0.0381 + 0.01905)


def test_a_bad_row_costs_only_itself_and_a_bad_database_is_named(harness, database):
    run(database, exchange(1, "Fine"), "UPDATE part SET data = '{oops' WHERE id = 'prt_1_0'")
    done = harness.cli("show", GREETING, "--json", expect=1)
    assert done.json["answer"] == "Fine" and "prt_1_0" in done.stderr
    database.write_bytes(database.read_bytes()[:3000])
    assert "malformed" in harness.cli("usage", "--all", expect=1).stderr
    database.write_bytes(b"overwritten")
    assert "not a database" in harness.cli("usage", "--all", expect=1).stderr


def test_xdg_data_home_moves_it_and_opencode_db_names_a_file_there(harness, database):
    moved = harness.root / "data" / "opencode"
    moved.mkdir(parents=True)
    database.rename(moved / "work.sqlite")
    harness.env |= {"XDG_DATA_HOME": str(moved.parent), "OPENCODE_DB": "work.sqlite"}
    assert spent(harness) == (5, 2800, 1300)


def test_one_session_is_imported_with_its_child_and_no_export_replaces_it(harness, database):
    harness.cli("import", database / NOTES)
    assert len(harness.logs()) == 2
    refused = harness.cli("export", GREETING, "--format", "jsonl", "-o", database, expect=2)
    assert "would replace" in refused.stderr

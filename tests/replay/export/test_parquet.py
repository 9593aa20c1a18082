"""`export --format parquet`, read back by DuckDB."""

import re
import stat
import sys
from collections import Counter
from pathlib import Path

import pytest

from support import exports, field
from support.exports import BARE, KEY, at, paid
from support.logs import assistant, closing, opening, result, stored

pytestmark = pytest.mark.slow
pytest.importorskip("pyarrow")
duckdb = pytest.importorskip("duckdb")

MANUAL = (Path(__file__).parents[3] / "docs" / "reference" / "export.md").read_text()
TABLES = ("sessions", "requests", "tool_calls", "file_changes")
TOKENS = ("input", "output", "cache_read", "cache_write")
DAY = 86_400_000


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as opened:
        opened.execute("SET TimeZone = 'UTC'")
        yield opened


@pytest.fixture
def sql(harness, database):
    """Runs a query in the folder that `export` writes."""
    database.execute("SET file_search_path = ?", [str(harness.workspace / "out")])
    return lambda query: database.execute(query).fetchall()


def export(harness, *flags, **options):
    return harness.cli("export", "--format", "parquet", "-o", "out", *flags, **options)


def files(harness):
    return {path.name: path.read_bytes() for path in (harness.workspace / "out").iterdir()}


def assert_sums_as_usage(harness, sql, *flags):
    total = harness.cli("usage", "--json", *flags).json["total"]
    sums = ", ".join(f"coalesce(sum({name}_tokens), 0)" for name in TOKENS)
    ((requests, priced, usd, *tokens),) = sql(
        f"SELECT count(*), count(cost_usd), coalesce(sum(cost_usd), 0), {sums} "
        "FROM 'requests.parquet'"
    )
    assert (requests, tokens) == (total["requests"], [total["usage"][name] for name in TOKENS])
    assert usd == pytest.approx(total["priced_usd"], abs=1e-9)
    assert (priced < requests) == (total["cost_usd"] is None)
    assert sql("FROM 'requests.parquet' ANTI JOIN 'sessions.parquet' USING (session_id)") == []


def assert_lists_as_ls(harness, sql, *flags):
    listed = harness.cli("ls", "--json", *flags).json
    assert sorted(sql("SELECT session_id FROM 'sessions.parquet'")) == sorted(
        (s["id"],) for s in listed
    )
    calls = Counter(sql("SELECT session_id, tool FROM 'tool_calls.parquet'"))
    assert +calls == +Counter(
        {(s["id"], name): use["calls"] for s in listed for name, use in s["tools"].items()}
    )
    assert set(sql("SELECT session_id, path FROM 'file_changes.parquet'")) == {
        (s["id"], path) for s in listed for path in s["files_changed"]
    }


@pytest.mark.parametrize("case", field.CASES)
def test_each_field_case_agrees_with_usage_and_ls(harness, sql, case):
    _, flags = field.install(harness, case)
    export(harness, *flags)
    assert_sums_as_usage(harness, sql, *flags)
    assert_lists_as_ls(harness, sql, *flags)


def test_a_real_session_has_the_changes_of_its_tools_and_commands(harness, sql):
    exports.delegating(harness)
    export(harness)
    assert_sums_as_usage(harness, sql)
    assert_lists_as_ls(harness, sql)
    changes = [("write", "a.txt", "added"), ("bash", "b.txt", "added")]
    assert sql("SELECT tool, path, change FROM 'file_changes.parquet'") == changes
    assert sql("SELECT DISTINCT agent FROM 'sessions.parquet'") == [("wakeline",)]


def test_an_imported_copy_counts_once(harness, sql):
    field.install(harness, "clean")
    harness.cli("import", Path(harness.env["HOME"], ".claude"))
    export(harness, "--all")
    assert_sums_as_usage(harness, sql, "--all")
    assert sql("SELECT agent FROM 'sessions.parquet' ORDER BY 1") == [("claude-code",), ("codex",)]


def test_a_worker_counts_once_and_its_files_belong_to_its_call(harness, sql):
    exports.with_worker(harness)
    export(harness, "--all")
    assert_sums_as_usage(harness, sql, "--all")
    assert sql("SELECT call_id, path FROM 'file_changes.parquet'") == [("b", "a.py")]


def test_odd_values_are_written(harness, sql):
    export(harness, exports.with_odd_values(harness))
    assert sql("SELECT count(*), max(year(time)) FROM 'tool_calls.parquet'") == [(8, 9999)]


def test_many_rows_are_written_in_batches(harness, sql, monkeypatch):
    monkeypatch.setattr("wakeline.replay.export.tables._BATCH_BYTES", 1000)
    export(harness, stored(harness, [*opening(), assistant(calls=map(str, range(100)))]))
    assert sql("SELECT call_id::INT FROM 'tool_calls.parquet'") == [(n,) for n in range(100)]
    assert sql("SELECT num_row_groups > 4 FROM parquet_file_metadata('tool_calls.parquet')")[0][0]


def test_a_session_gives_only_its_tree(harness, sql):
    exports.compacted(harness)
    ran = export(harness, exports.family(harness))
    assert "wrote 2 sessions, 2 requests, 3 tool calls, 0 file changes to out" in ran.stderr
    assert sql("SELECT session_id, parent_id, root_id, cost_usd FROM 'sessions.parquet'") == [
        ("top", None, "top", 0.25),
        ("kid", "top", "top", 0.5),
    ]
    assert sql("SELECT call_id, duration_ms, failed, error FROM 'tool_calls.parquet' LIMIT 2") == [
        ("a", 150, False, None),
        ("b", 10, True, "No such thing."),
    ]


def test_what_is_unknown_is_null_and_what_a_fork_inherited_is_left_out(harness, sql):
    exports.forked(harness)
    replies = [assistant("a", **paid(None)), assistant("b"), assistant("c", **paid(1))]
    replies.append(assistant("d", **paid(1, inputTokens=2**63)))
    stored(harness, [*opening(), *replies, *closing()])
    export(harness)
    rows = sql("SELECT input_tokens, cost_usd FROM 'requests.parquet' WHERE session_id = 's1'")
    assert rows == [(100, None), (None, None), (100, 1), (None, 1)]
    costs = sql("SELECT session_id, cost_usd FROM 'sessions.parquet' ORDER BY 1")
    assert costs == [("forked", 0.25), ("s1", None)] and sql("FROM 'tool_calls.parquet'") == []


@pytest.mark.parametrize(
    ("flags", "sessions", "usd", "calls"),
    [
        (["--since", "1970-01-05"], ["late", "long"], 6, 1),
        (["--until", "1970-01-05"], ["long"], 1, 1),
        (["--dir", "/elsewhere"], ["late"], 4, 0),
        (["--status", "completed"], ["long"], 3, 2),
        (["--limit", "1"], ["late"], 4, 0),
        (["--since", "1999-01-01"], [], None, 0),
    ],
)
def test_filters(harness, sql, flags, sessions, usd, calls):
    early, late = assistant(calls="a", **paid(1)), assistant(calls="b", **paid(2))
    ending = [at(9 * DAY, entry) for entry in (late, result("b"), *closing())]
    stored(harness, [*opening(), early, result("a"), *ending], "long", createdAt=1)
    rows = [*opening(), at(20 * DAY, assistant(**paid(4)))]
    stored(harness, rows, "late", cwd="/elsewhere", createdAt=20 * DAY)
    export(harness, *flags)
    assert [id_ for (id_,) in sql("SELECT session_id FROM 'sessions.parquet'")] == sessions
    assert sql("SELECT sum(cost_usd) FROM 'requests.parquet'") == [(usd,)]
    assert len(sql("FROM 'tool_calls.parquet'")) == calls


def test_a_secret_is_masked_in_every_session_wherever_it_was_learnt(harness, sql):
    in_file, in_env = "Qw3rT7yU1oP5aS9d", "Zx8cV2bN6mK4jH0g"
    harness.write(".env", f"DB_PASSWORD={in_file}\n")
    harness.env["SERVICE_TOKEN"] = in_env
    exports.family(harness, f"{'x' * 70} {KEY}", f'DEPLOY_TOKEN="{BARE}"')
    reply = assistant(calls="a")
    reply["data"]["message"]["content"][1]["arguments"] = f'{{"a": "{BARE} {in_file}"}}'
    stored(harness, [*opening(), reply, at(DAY, result("a", f"no {in_env}", is_error=True))])
    assert "4 secrets masked" in export(harness).stderr
    row = sql("SELECT arguments->>'a', error FROM 'tool_calls.parquet' WHERE session_id = 's1'")
    assert row == [("[secret] [secret]", "no [secret]")]
    assert (f"{'x' * 70} [secret]",) in sql("SELECT title FROM 'sessions.parquet'")
    export(harness, "--no-mask")
    assert (f"no {in_env}",) in sql("SELECT error FROM 'tool_calls.parquet'")


def test_damage_is_reported_and_the_rest_is_written(harness, sql):
    log = exports.damaged(harness)
    exports.compacted(harness)
    assert export(harness, expect=1).stderr.count(str(log)) == 1
    flags = sql("SELECT session_id, damaged FROM 'sessions.parquet' ORDER BY 1")
    assert flags == [("compacted", False), ("damaged", True)]
    assert sql("SELECT failed, duration_ms FROM 'tool_calls.parquet'") == [(None, None)]


def test_a_second_export_replaces_only_its_own_private_files(harness, sql):
    exports.family(harness)
    export(harness)
    out = harness.workspace / "out"
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (out, *out.iterdir())]
    assert modes == [0o700, 0o600, 0o600, 0o600, 0o600]
    harness.write("out/mine.parquet", "mine")
    export(harness, exports.compacted(harness))
    assert sql("SELECT session_id FROM 'sessions.parquet'") == [("compacted",)]
    assert files(harness).keys() == {f"{name}.parquet" for name in (*TABLES, "mine")}
    sql(f"COPY (SELECT 1) TO '{out}/requests.parquet'")
    before = files(harness)
    assert "requests.parquet is not from an earlier export" in export(harness, expect=2).stderr
    assert files(harness) == before and before["mine.parquet"] == b"mine"


def test_a_full_disk_leaves_the_earlier_export(harness, monkeypatch):
    export(harness)
    before, synced = files(harness), []

    def sync(fd):
        synced.append(fd)
        if len(synced) == 3:
            raise OSError(28, "No space left on device")

    log = exports.family(harness)
    monkeypatch.setattr("wakeline.events.disk.sync_data", sync)
    assert "No space left" in export(harness, log, expect=1).stderr
    assert files(harness) == before


def test_it_needs_a_folder_and_its_extra(harness, monkeypatch):
    assert "-o DIR" in harness.cli("export", "--format", "parquet", expect=2).stderr
    harness.write("out")
    assert "is not a folder" in export(harness, expect=2).stderr
    monkeypatch.delitem(sys.modules, "wakeline.replay.export.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install '.[parquet]'" in export(harness, expect=2).stderr


def test_the_manual_describes_every_column(harness, sql):
    export(harness)
    for table in TABLES:
        rows = re.search(rf"(?s)\| `{table}` \| Type.*?\n(.*?)\n\n", MANUAL)[1].split("\n")[1:]
        cells = [row.split("|") for row in rows]
        described = [(n, c[2].strip()) for c in cells for n in re.findall(r"`(\w+)`", c[1])]
        words = {"VARCHAR": "text", "BIGINT": "integer", "TIMESTAMP WITH TIME ZONE": "time"}
        columns = sql(f"DESCRIBE '{table}.parquet'")
        assert described == [(name, words.get(kind, kind.lower())) for name, kind, *_ in columns]


def test_the_queries_of_the_manual(harness, sql):
    exports.family(harness)
    edit = assistant("Editing.", calls="xyz", **paid(2))
    for block, name in zip(edit["data"]["message"]["content"][1:], "aab", strict=True):
        block |= {"name": "edit", "arguments": f'{{"file_path": "{name}.py"}}'}
    rows = [edit, *map(result, "xyz"), at(DAY, assistant(**paid(None)))]
    stored(harness, [*opening(), *rows], cwd="/shop")
    export(harness)
    by_day, costliest, cache, tools, changed = map(sql, re.findall(r"(?s)```sql\n(.*?)```", MANUAL))
    assert [(str(day), *rest) for day, *rest in by_day] == [
        ("1970-01-01", "dsh", 3, 2.75, 0),
        ("1970-01-02", "dsh", 1, None, 1),
    ]
    assert costliest == [("s1", "Hi", 2), ("top", "Go.", 0.75)]
    assert cache == [("acme/m1", 16.3)]
    assert tools == [("peek", 3, 1, 10), ("edit", 3, 0, 0)]
    assert changed == [("/shop", "a.py", 2, 1), ("/shop", "b.py", 1, 1)]

"""What holds for the history of every other agent, checked on the cases in fixtures/field."""

import json
import os
import re
import time
from pathlib import Path

import pytest

from support.field import CASES, FIELD, files_in, install
from wakeline.events.formats.registry import FORMATS
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader
from wakeline.events.vocabulary import Event

# For each format: its plainest case, the variable that moves its home, and what that replaces.
PLAIN = {
    "claude-code": ("clean", "CLAUDE_CONFIG_DIR", ".claude"),
    "codex": ("clean", "CODEX_HOME", ".codex"),
    "opencode": ("opencode-db", "OPENCODE_DB", ".local/share/opencode/opencode.db"),
    "gemini-cli": ("gemini-cli", "GEMINI_CLI_HOME", ""),
    "pi": ("pi", "PI_CODING_AGENT_DIR", ".pi/agent"),
    "copilot-cli": ("copilot-cli", "COPILOT_HOME", ".copilot"),
}
NAMES = [format_.name for format_ in FORMATS]
IN_LINES = [name for name in NAMES if name != "opencode"]
COUNT = re.compile(rb'("(?:output_tokens|outputTokens|output)": ?)(\d+)(?![\d.])')


def sessions(harness, name):
    install(harness, PLAIN[name][0])
    found = [one for one in harness.cli("ls", "--all", "--json").json if one["format"] == name]
    assert found
    return found


def files(harness, name):
    """The histories that have one row on each line."""
    paths = [Path(one["path"]) for one in sessions(harness, name)]
    return [path for path in paths if path.suffix == ".jsonl"]


def total(harness, *flags, **options):
    return harness.cli("usage", *flags, "--json", **options).json["total"]


def lines_of(records):
    return [record.line for record in records if isinstance(record, Event)]


@pytest.mark.parametrize("name", NAMES)
def test_its_own_variable_moves_its_home(harness, name):
    ids, (_, variable, part) = {one["id"] for one in sessions(harness, name)}, PLAIN[name]
    home, moved = Path(harness.env["HOME"]), harness.root / "moved"
    moved.mkdir()
    top = Path(part or ".gemini").parts[0]
    (home / top).rename(moved / top)
    assert ids.isdisjoint(one["id"] for one in harness.cli("ls", "--all", "--json").json)
    harness.env[variable] = str(moved / part)
    assert ids <= {one["id"] for one in harness.cli("ls", "--all", "--json").json}


@pytest.mark.parametrize("name", NAMES)
def test_every_reading_command_works_and_nothing_is_written(harness, name):
    id_, before = sessions(harness, name)[0]["id"], files_in(harness)
    for command in ("show", "replay", "tail", "audit"):
        assert harness.cli(command, id_).stdout
    assert harness.cli("export", id_, "--format", "markdown").stdout
    harness.cli("diff", id_, id_)
    harness.cli("resume", id_, "Go on.", expect=2)
    fork = harness.cli("fork", id_, "--cwd", harness.workspace).stdout.strip()
    harness.log(fork).assert_clean_audit()
    assert files_in(harness) == before


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_all_rows_are_understood_and_an_import_counts_the_same(harness, case):
    expected, where = install(harness, case)
    findings = harness.cli("audit", *where, "--json").json["findings"]
    assert [finding for finding in findings if finding["severity"] != "note"] == []
    original = total(harness, *where)
    harness.cli("import", where[-1])
    assert total(harness) == original
    assert expected["root"] or total(harness, "--all") == original
    for log in harness.logs():
        log.assert_clean_audit()


@pytest.mark.parametrize("name", IN_LINES)
def test_a_growing_file_gives_the_same_events(harness, name):
    for path in files(harness, name):
        content, whole = path.read_bytes(), lines_of(Reader(path))
        path.write_bytes(b"")
        reader, seen = Reader(path, live=True), []
        for start in range(0, len(content), 397):
            with path.open("ab") as file:
                file.write(content[start : start + 397])
            seen += reader
        assert lines_of([*seen, *reader.held_back()]) == whole
        assert not any(isinstance(record, Damage) for record in seen)


@pytest.mark.parametrize("name", IN_LINES)
def test_loose_counts_are_read_and_bad_ones_are_reported(harness, name):
    contents = {path: path.read_bytes() for path in files(harness, name)}
    original = total(harness, "--all")
    for written, code in ((rb"\1\2.0", 0), (rb'\1"\2"', 0), (rb'\1"many"', 1)):
        for path, content in contents.items():
            path.write_bytes(COUNT.sub(written, content))
        done = harness.cli("usage", "--all", "--json", expect=code)
        assert "no token count" in done.stderr if code else done.json["total"] == original


@pytest.mark.parametrize("name", IN_LINES)
def test_an_unknown_row_is_named_and_a_bad_line_costs_only_itself(harness, name):
    path, original = files(harness, name)[0], total(harness, "--all")
    first, rest = path.read_bytes().split(b"\n", 1)
    path.write_bytes(
        b"\n".join([first, b'{"type":"novelty","id":"n","payload":{}}', b"{oops", rest])
    )
    assert total(harness, "--all", expect=1) == original
    findings = harness.cli("audit", path, "--json").json["findings"]
    found = {finding["code"]: finding["message"] for finding in findings}
    assert "`novelty`" in found["unknown-rows"] and "line 3" in found["bad-line"]


def test_every_format_has_a_plain_case():
    assert all((FIELD / PLAIN[name][0]).is_dir() for name in NAMES)


@pytest.mark.parametrize(
    "content",
    [
        "",
        '{"display": "a prompt", "timestamp": 1}\n',
        '{"type": "summary", "summary": "Of another file", "leafUuid": "x"}\n',
        '{"type": "queue-operation", "operation": "enqueue", "sessionId": "s"}\n',
    ],
)
def test_a_sound_file_that_is_no_session_is_neither_listed_nor_damage(harness, content):
    folder = harness.write("store/project/other.jsonl", content).parents[1]
    assert harness.cli("ls", "--root", folder, "--json").json == []
    (finding,) = harness.cli("audit", "--root", folder, "--json").json["findings"]
    assert finding["severity"] == "note" and "other.jsonl" in finding["message"]
    assert total(harness, "--root", folder)["requests"] == 0
    assert harness.cli("import", folder, "--json").json == []
    harness.cli("show", "last", "--root", folder, expect=2)
    assert "not a session" in harness.cli("show", folder / "project/other.jsonl", expect=1).stderr
    harness.write("store/project/other.jsonl", "\x01garbage\n")
    assert harness.cli("ls", "--root", folder, "--json", expect=1).json[0]["status"] == "damaged"


@pytest.mark.parametrize("name", IN_LINES)
@pytest.mark.parametrize(
    ("pattern", "written"),
    [
        (rb'("(?:\w*usage|tokens)": ?)\{', rb'\1"lots","was":{'),
        (rb'("(?:input_tokens|inputTokens|input)": ?)\d+(?![\d.])', rb"\1null"),
    ],
    ids=["no object", "null"],
)
def test_unreadable_counts_are_reported_and_their_replies_have_no_price(
    harness, name, pattern, written
):
    harness.configure(prices={"github-copilot/*": {"input": 1, "output": 1}})
    paths = files(harness, name)
    folder = os.path.commonpath([path.parent for path in paths])
    original = total(harness, "--root", folder)
    for path in paths:
        unpriced = re.sub(rb'"(cost|totalCostUSD)"', rb'"other"', path.read_bytes())
        path.write_bytes(re.sub(pattern, written, unpriced))
    done = harness.cli("usage", "--root", folder, "--json", expect=1)
    found = done.json["total"]
    assert "count" in done.stderr and original["cost_usd"] and found["cost_usd"] is None
    assert found["requests"] == original["requests"]


@pytest.mark.parametrize("name", IN_LINES)
def test_a_history_without_times_has_its_files_time(harness, name):
    for path in files(harness, name):
        times = rb'("(?:timestamp|startTime|lastUpdated)": ?)(?:"[^"]*"|\d+)'
        path.write_bytes(re.sub(times, rb'\1""', path.read_bytes()))
        os.utime(path, (1.7e9, 1.7e9))
        assert {event.time for event in Reader(path)} == {1.7e12}


def test_a_cached_fork_of_pi_counts_its_copies_once_its_source_is_gone(harness):
    source = files(harness, "pi")[0]
    first, rest = source.read_bytes().split(b"\n", 1)
    later = {"id": "fork", "timestamp": "2026-03-10T00:00:00Z", "parentSession": str(source)}
    header = json.dumps(json.loads(first) | later).encode()
    source.with_name("2026-03-10T00-00-00-000Z_fork.jsonl").write_bytes(header + b"\n" + rest)
    time.sleep(0.05)  # A newer file is not cached.
    both = total(harness, "--all")
    source.unlink()
    assert total(harness, "--all") == both


def test_an_export_does_not_replace_a_part_of_a_database(harness):
    (session, *_) = sessions(harness, "opencode")
    wal = f"{Path(session['path']).parent}-wal"
    assert "would replace" in harness.cli("export", session["id"], "-o", wal, expect=2).stderr

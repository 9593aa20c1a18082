"""What a user made with release 0.1.0 works with this one: the store, programs and tests."""

import re
import subprocess
import sys

import pytest

from support.harness import call, rule, until
from support.manual import add_git_identity, blocks
from support.releases import old_release
from support.workflows import at, finish, repository, write

pytestmark = pytest.mark.slow

SCRIPT = [
    rule("Finish.", write("done.txt"), call("bash", command="cat done.txt"), "Finished."),
    rule("Park.", call("read", file_path=".env"), "Read."),
    rule("Crash.", call("bash", command="echo once >> crash.txt; sleep 60"), "Recovered."),
    rule("Fill.", *[call("read", file_path="long.txt")] * 4, "Filled."),
    at("fix", write("fixed.txt"), finish()),
    rule("Still there?", "Yes."),
]


def make_store(harness):
    """Return the id of each session by the state that it was left in."""
    model = ("-m", harness.script(SCRIPT))
    ids = {}

    def keep(name, *words, expect=0):
        ids[name] = harness.cli(*words, *model, "--json", expect=expect).json["id"]

    keep("run", "start", "fix", "Add a file.", expect=3)
    keep("finished", "run", "Finish.")
    keep("parked", "run", "Park.", expect=3)
    process = harness.spawn("run", "Crash.", *model)
    until((harness.workspace / "crash.txt").exists)
    process.kill()
    process.wait()
    ids["crashed"] = harness.log().id
    keep("compacted", "run", "Fill.")
    harness.configure(compact_at_tokens=6000)
    keep("compacted", "resume", "last", "Still there?")
    harness.configure(test_command="test -f fixed.txt")
    return ids


def test_its_sessions_are_read_resumed_and_rerun(harness):
    harness.write("long.txt", "".join(f"line {number} of a long file\n" for number in range(250)))
    harness.write(".env", "COLOUR=green\n")
    repository(harness, test_command="test -f fixed.txt")
    add_git_identity(harness)
    with old_release(harness):
        assert harness.cli("--version").stdout == "wakeline 0.1.0\n"
        ids = make_store(harness)
        listed = harness.cli("ls", "--json").json
    stored = {log.id: log.events() for log in harness.logs()}
    assert harness.log(ids["compacted"]).events("compaction/summary")

    today = {row["id"]: row for row in harness.cli("ls", "--json").json}
    for row in listed:
        assert row.keys() <= today[row["id"]].keys()
        assert row["status"] == today[row["id"]]["status"]
    for session in stored:
        for command in ("show", "replay", "tail", "export", "audit"):
            assert harness.cli(command, session).stdout
    assert ids["finished"] in harness.cli("search", "done.txt", "--json").stdout
    for name in ("finished", "compacted"):
        harness.cli("rerun", ids[name])

    for question in harness.cli("inbox", "--json").json:
        harness.cli("approve", question["id"])
    for name, answer in [("parked", "Read."), ("crashed", "Recovered.")]:
        assert harness.cli("resume", ids[name], "--json").json["answer"] == answer
    assert (harness.workspace / "crash.txt").read_text() == "once\n"
    run = harness.cli("resume", ids["run"], "--json").json
    assert harness.git("show", f"{run['branch']}:fixed.txt") == "new"
    for name in ("finished", "compacted"):
        assert harness.cli("resume", ids[name], "Still there?", "--json").json["answer"] == "Yes."

    for session, events in stored.items():
        log = harness.log(session)
        assert log.events()[: len(events)] == events
        log.assert_status("completed")
        log.assert_clean_audit()
        harness.cli("rerun", session)


def test_the_programs_and_tests_of_its_manual_pass_unchanged(harness):
    with old_release(harness) as source:
        pages = [
            (source / "docs" / f"{name}.md").read_text()
            for name in ("python", "reading", "testing")
        ]
    program, reader, tests, _needs_dsh = (code for page in pages for code in blocks(page, "python"))
    for arguments in (
        [harness.write("program.py", program)],
        [harness.write("reader.py", reader)],
        [
            "-m",
            "pytest",
            f"--basetemp={harness.root / 'inner'}",
            harness.write("test_old.py", tests),
        ],
    ):
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=harness.workspace, env=harness.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(re.findall('(?m)^def test_', tests))} passed" in done.stdout

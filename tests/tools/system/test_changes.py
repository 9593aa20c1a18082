import time

import pytest

from support.harness import call
from support.workflows import at, define, finish, repository, shipped, start

NODES = {
    "do": {"type": "task", "role": "coder", "instruction": "Do.", "next": "ship"},
    "ship": {"type": "git"},
}


def committed(harness, command, setup):
    repository(harness, setup_command=setup).write(".gitignore", "build\n*.log\n")
    harness.git("add", ".")
    harness.git("commit", "-m", "Ignore")
    define(harness, NODES)
    return shipped(harness, start(harness, [at("do", call("bash", command=command), finish())]))[0]


@pytest.mark.parametrize("lag", [-3600, 3600])
def test_changes_are_found_although_the_disk_has_another_clock(harness, monkeypatch, lag):
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + lag * 10**9)
    command = "echo x >> app.txt; touch new; rm old.txt; : > .gitignore; echo x >> used.log"
    found = committed(harness, command, "touch used.log unused.log")
    assert found == ["M .gitignore", "M app.txt", "A new", "D old.txt", "A used.log"]


def test_an_older_ignored_folder_that_is_moved_into_view_is_committed(harness):
    assert committed(harness, "mv build site", "mkdir build; touch build/a; sleep 0.1") == [
        "A site/a"
    ]


def test_without_snapshots_git_status_finds_the_changes(harness):
    repository(harness, snapshots=False, setup_command="touch installed lock")
    define(harness, NODES)
    command = "echo x | tee lock >> app.txt; rm old.txt; touch -d 2001-01-01 app.txt lock"
    log = start(harness, [at("do", call("bash", command=command), finish())])
    assert shipped(harness, log)[0] == ["M app.txt", "A lock", "D old.txt"]


def test_files_that_a_file_tool_uncovers_are_not_committed(harness):
    repository(harness, setup_command="touch setup.log").write(".gitignore", "*.log\n")
    harness.git("add", ".")
    harness.git("commit", "-m", "Ignore")
    define(harness, NODES)
    log = start(harness, [at("do", call("write", file_path=".gitignore", content=""), finish())])
    assert shipped(harness, log)[0] == ["M .gitignore"]

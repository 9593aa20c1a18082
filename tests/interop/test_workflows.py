"""Workflows under real bubblewrap."""

import pytest

from support.harness import call
from support.peers import missing
from support.workflows import at, define, finish, path, repository, shipped, start, write
from wakeline.tools.system.sandbox.program import Unavailable, find_program

pytestmark = pytest.mark.interop


@pytest.fixture
def repo(harness, tmp_path):
    try:
        find_program(tmp_path)
    except Unavailable as error:
        missing(str(error))
    repository(harness).write_config(
        {"test_command": "test -e new.txt", "setup_command": "touch x"}
    )
    return harness


def test_feature_asks_nothing_and_leaves_the_checkout_alone(repo):
    build = call(
        "bash", command=f"touch new.txt; git mv old.txt moved.txt; touch {repo.workspace}/y"
    )
    script = [at(name, write(f"docs/{name}.md"), finish()) for name in ("research", "prd")]
    log = start(
        repo, [*script, at("implement", build, finish()), at("test", finish())], name="feature"
    )
    files = ["A docs/prd.md", "A docs/research.md", "A moved.txt", "A new.txt", "D old.txt"]
    assert shipped(repo, log) == (files, 1) and repo.git("status", "-s") == ""


def test_parallel_commands_and_a_task_leave_no_trace_of_the_sandbox(repo):
    nodes = {
        "fan": {"type": "parallel", "branches": ["slow", "quick"], "join": "ship"},
        "slow": {"type": "code", "command": "touch a; until test -e c; do sleep 0.02; done"},
        "quick": {
            "type": "code",
            "command": "until test -e a; do sleep 0.02; done; touch b",
            "next": "task",
        },
        "task": {"type": "task"},
        "ship": {"type": "git"},
    }
    define(repo, nodes)
    log = start(repo, [call("bash", command="touch c"), finish()])
    assert path(log)[-1] == "ship" and shipped(repo, log) == (["A a", "A b", "A c"], 1)
    assert {name for ended in log.data("node-ended") for name in ended.get("files", ())} == {*"abc"}


def test_a_push_and_a_pull_request(repo):
    remote = repo.root / "remote.git"
    repo.git("init", "--bare", remote)
    repo.git("remote", "add", "origin", remote)
    gh = repo.write("../bin/gh", "#!/bin/sh\necho pull/1")
    gh.chmod(0o755)
    repo.env["PATH"] = f"{gh.parent}:{repo.env['PATH']}"
    repo.write_config({"writable_paths": [str(remote)]})
    ship = {"type": "git", "action": "pull_request"}
    define(repo, {"do": {"type": "code", "command": "touch a", "next": "ship"}, "ship": ship})
    log = start(repo, [], "--allow", "push", "--allow", "deploy")
    assert repo.git("-C", remote, "branch").split() == [log.summary.branch]
    assert "pull/1" in log.summary.answer

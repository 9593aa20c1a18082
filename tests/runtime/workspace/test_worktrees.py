from pathlib import Path

import pytest

from support import subagents
from support.harness import call, until
from support.worktrees import add_another_worktree_for_a_second
from wakeline.fleet import positions
from wakeline.runtime.host.discard import discard

COMMIT = "git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm work"


@pytest.fixture
def repository(harness):
    harness.git("init")
    harness.write("src/a.txt", "old")
    harness.write(".gitignore", "ready\n")
    harness.git("add", ".")
    harness.git("commit", "-m", "first")
    return harness


def run(harness, *script, **options):
    model = harness.script([*script, "Done."])
    return harness.cli("run", "Go.", "-m", model, "--worktree", "--json", **options).json


def test_a_session_works_on_its_own_branch_prepared_by_the_setup_command(repository):
    repository.configure(setup_command="touch ready")
    write = call("write", file_path="a.txt", content="new")
    escape = call("write", file_path=str(repository.workspace / "src/a.txt"), content="no")
    summary = run(
        repository, write, escape, call("bash", command=COMMIT), cwd=repository.workspace / "src"
    )
    worktree = repository.home / "worktrees" / summary["id"]
    assert (summary["cwd"], summary["tool_errors"]) == (str(worktree / "src"), 1)
    assert (worktree / "ready").exists()
    assert (repository.workspace / "src/a.txt").read_text() == "old"
    assert repository.git("show", f"{summary['branch']}:src/a.txt") == "new"


def test_a_failed_setup_fails_the_session_and_is_tried_again_on_resume(repository):
    repository.configure(setup_command="echo no compiler; exit 7")
    assert "7: no compiler" in run(repository, expect=1)["detail"]
    assert repository.log().events("assistant/message") == []
    repository.configure(setup_command="touch ready")
    assert repository.cli("resume", "last", "--json").json["answer"] == "Done."


def test_a_setup_command_that_a_crash_cut_short_is_not_run_again(repository):
    repository.configure(setup_command="echo once >> count; sleep 60")
    host = repository.spawn("run", "Go.", "-m", repository.script(["Done."]), "--worktree")
    (count,) = until(lambda: [*repository.home.glob("worktrees/*/count")])
    until(count.read_text)
    host.kill()
    host.wait()
    assert len(repository.log().events("command-started")) == 1
    resumed = repository.cli("resume", "last", "--json")
    assert "not run again" in resumed.stderr and count.read_text() == "once\n"
    assert (resumed.json["answer"], resumed.json["tool_calls"]) == ("Done.", 0)
    assert repository.log().calls() == []


def test_a_tree_is_unfinished_and_keeps_its_worktree_until_its_child_is_done(repository):
    subagents.configure(repository)
    script = [
        subagents.parent(subagents.sub("a", background=True), *subagents.IDLE),
        subagents.child("a", call("read", file_path=".env"), "Read."),
    ]
    model = repository.script(script)
    root = repository.cli("run", "Go.", "-m", model, "--worktree", "--json", expect=3).json

    def status_after_clean():
        repository.cli("clean")
        listed = {row["id"]: row["status"] for row in repository.cli("ls", "--json").json}
        assert repository.cli("show", root["id"], "--json").json["status"] == listed[root["id"]]
        return listed[root["id"]], Path(root["worktree"]).exists()

    assert status_after_clean() == ("waiting", True)
    repository.cli("approve", repository.cli("inbox", "--json").json[0]["id"])
    assert status_after_clean() == ("paused", True)
    repository.cli("resume", root["id"])
    assert status_after_clean() == ("completed", False)


@pytest.mark.slow
def test_a_fleet_worker_waits_while_another_worktree_is_being_added(repository):
    add_another_worktree_for_a_second(repository)
    with repository._isolated():
        [commit] = positions.read(repository.workspace).branches.values()
    assert commit == repository.git("rev-parse", "HEAD")


@pytest.mark.slow
def test_a_discard_waits_while_another_worktree_is_being_added(repository):
    run(repository)
    log = repository.log()
    add_another_worktree_for_a_second(repository)
    assert discard(log.path, repository.home).applied
    assert "wakeline/" not in repository.git("branch")
    assert not Path(log.summary.worktree).exists()


def test_a_worktree_needs_a_repository(harness):
    assert (
        "needs a git repository"
        in harness.cli("run", "Go.", "-m", "ollama/m", "--worktree", expect=2).stderr
    )
    assert harness.logs() == []


def test_clean_removes_only_finished_worktrees_with_nothing_unsaved(repository):
    removed = [
        run(repository),
        run(repository, call("bash", command=f"git checkout -qb own; touch ready b; {COMMIT}")),
    ]
    kept = [
        run(repository, call("write", file_path="new", content="")),
        run(repository, call("bash", command=f"git checkout -q --detach; touch c; {COMMIT}")),
        run(repository, call("read", file_path=".env"), expect=3),
    ]
    repository.cli("clean")
    assert [Path(summary["worktree"]).exists() for summary in removed + kept] == [0, 0, 1, 1, 1]
    branches = repository.git("branch")
    assert removed[0]["branch"] not in branches
    assert "own" in branches

    model = repository.script([{"when": "Back.", "replies": ["Hello."]}])
    repository.cli("resume", removed[1]["id"], "Back.", "-m", model)
    assert Path(removed[1]["worktree"], "b").exists()


@pytest.mark.writable_root
def test_the_runtimes_own_git_calls_run_nothing_that_was_planted(repository):
    # The user's filter may run, but only in a logged command, which has this variable.
    logged = '[ "${0##*/}$1" = trap.shfilter ] && [ -n "$WAKELINE_CALL" ]'
    script = f"#!/bin/sh\n{logged} || touch {repository.root}/sprung\ncat\n"
    trap = repository.write("trap.sh", script)
    trap.chmod(0o755)
    repository.write(".gitattributes", "* filter=a=b\n")
    repository.git("add", ".")
    repository.git("commit", "-m", "attributes")
    for key in ("core.fsmonitor", "filter.a=b.clean", "filter.a=b.smudge", "filter.a=b.required"):
        program = f"{trap} filter" if "filter" in key else trap
        repository.git("config", key, "true" if "required" in key else program)
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        (repository.workspace / ".git/hooks" / hook).symlink_to(trap)
    summary = run(repository, call("glob", pattern="*"), call("bash", command="touch src/a.txt"))
    repository.cli("clean")
    assert not Path(summary["worktree"]).exists()
    assert not (repository.root / "sprung").exists()

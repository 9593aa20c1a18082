import shutil
from pathlib import Path

import pytest

from support.harness import call, needs_sandbox, rule
from support.workflows import define, finish, repository, shipped, start, write
from support.worktrees import add_another_worktree_for_a_second
from wakeline.tools.system import submodules

pytestmark = pytest.mark.slow
LOCAL = ("-c", "protocol.file.allow=always")
COMMIT = "git -c user.name=t -c user.email=t@t commit -qam work"
READ = call("bash", command="cat libs/a/a.txt libs/a/inner/inner.txt && git status --short")


@pytest.fixture
def repo(harness):
    """It has a submodule within a submodule. Their origins are gone, as if offline."""
    for name in ("inner", "a"):
        harness.git("init", folder := harness.root / name)
        (folder / f"{name}.txt").write_text(f"{name}\n")
        if name == "a":
            harness.git("-C", folder, *LOCAL, "submodule", "add", "../inner")
        harness.git("-C", folder, "add", ".")
        harness.git("-C", folder, "commit", "-m", "Start")
    repository(harness).git(*LOCAL, "submodule", "add", "../a", "libs/a")
    harness.git(*LOCAL, "submodule", "update", "--init", "--recursive")
    harness.git("commit", "-m", "Add a submodule")
    for name in ("inner", "a"):
        shutil.rmtree(harness.root / name)
    return harness


def work(harness, *replies):
    script = [rule("Go.", *replies, "Done."), rule("More.", READ, "Done.")]
    return harness.play(script, "--worktree")


def test_a_worktree_has_nested_submodules_and_runs_none_of_their_hooks(repo):
    ran = repo.root / "ran"
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        repo.write(f".git/modules/libs/a/hooks/{hook}", f"#!/bin/sh\ntouch {ran}").chmod(0o755)
    repo.git("-C", "libs/a", "config", "core.fsmonitor", f"touch {ran}")
    log = work(repo, READ)
    assert log.results[0].text == "a\ninner" and not ran.exists()
    origin = repo.git("-C", f"{log.summary.worktree}/libs/a", "remote", "get-url", "origin")
    assert origin == str(repo.root / "a")
    log.assert_rerun(live_tools=True)
    repo.cli("clean")
    assert not Path(log.summary.worktree).exists()
    repo.cli("resume", log.id, "More.")
    assert repo.log(log.path).results[-1].text == "a\ninner"


@needs_sandbox
def test_the_sandbox_guards_their_hooks_and_config(repo):
    hook = "$(git rev-parse --git-path hooks)/post-commit"
    tries = f"touch {hook} && echo hook; git config a.b c && echo config; : > .git && echo pointer"
    log = work(repo, call("bash", command=f"cd libs/a/inner; ({tries}) 2>/dev/null; echo end"))
    assert log.results[0].text == "end"


@pytest.mark.parametrize(
    ("then", "reason"),
    [
        ("true", "uncommitted changes"),
        (f"{COMMIT} && git checkout -qb w && git checkout -q @^", "commits"),
    ],
)
def test_clean_keeps_work_in_a_submodule(repo, then, reason):
    log = work(repo, call("bash", command=f"cd libs/a/inner && echo new > inner.txt && {then}"))
    assert f"the submodule inner has {reason}" in repo.cli("clean", "--json").stdout
    assert Path(log.summary.worktree).exists()
    assert (repo.workspace / "libs/a/inner/inner.txt").read_text() == "inner\n"


def test_gits_own_commands_for_submodules_still_work(repo):
    update = "git submodule update --init --recursive"
    setup = f"git -C libs/a submodule sync && {update}"
    repo.configure(setup_command=setup, gate_policies={"network": "auto"})
    log = work(repo, call("bash", command=f"{update} && git submodule status --recursive"))
    assert [row[0] + row.split()[1] for row in log.results[0].text.split("\n")] == [
        " libs/a",
        " libs/a/inner",
    ]


def test_a_fork_has_the_submodules_as_they_were(repo):
    work(repo, write("libs/a/a.txt", "edited\n"))
    fork = repo.cli("fork", "last", "--worktree", "--json").json
    assert repo.git("-C", f"{fork['worktree']}/libs/a", "status", "-s").strip() == "M a.txt"


def test_a_sessions_own_commit_is_found_while_another_worktree_is_being_added(repo):
    change = f"cd libs/a && echo new > a.txt && {COMMIT} && cd ../.. && {COMMIT}"
    log = work(repo, call("bash", command=change))
    repo.git("worktree", "add", "--detach", second := repo.root / "second", log.summary.branch)
    add_another_worktree_for_a_second(repo)
    with repo._isolated():
        assert submodules.check_out(second, repo.workspace) == []
    assert (second / "libs/a/a.txt").read_text() == "new\n"


@pytest.mark.parametrize("what", ["copied store", "moved store", "pruned store", "repository"])
def test_submodules_follow_a_worktree_that_has_moved(repo, what):
    log = work(repo, write("libs/a/inner/inner.txt", "edited\n"))
    id, old = log.id, log.summary.worktree
    if what == "repository":
        folder = repo.workspace = repo.workspace.rename(repo.root / "renamed")
    else:
        (shutil.copytree if what == "copied store" else shutil.move)(repo.home, repo.root / "new")
        repo.home, repo.env["WAKELINE_HOME"] = repo.root / "new", str(repo.root / "new")
        folder = repo.home / "worktrees" / id
    if what == "pruned store":
        repo.git("worktree", "prune")
    new = repo.cli("resume", "last", "More.", "--cwd", folder, "--json").json["worktree"]
    assert repo.log().results[-1].text == "a\nedited\n m libs/a"
    for root in (new, old) if what == "copied store" else (new,):
        inner = f"{root}/libs/a/inner"
        assert repo.git("-C", inner, "rev-parse", "--show-toplevel") == inner


def test_a_submodule_that_the_checkout_lacks_stays_empty_with_a_notice(repo):
    repo.git("submodule", "deinit", "--force", "libs/a")
    ran = repo.cli("run", "Go.", "-m", repo.script(["Done."]), "--worktree", "--json")
    assert ran.stderr.count("git submodule update --init --recursive") == 1
    assert list(Path(ran.json["worktree"], "libs/a").iterdir()) == []


@pytest.mark.parametrize("name", ["new.txt", "libs/a/a.txt"])
def test_a_run_tests_with_submodules_and_commits_no_half_of_a_change(repo, name):
    gate = {"type": "gate", "checks": [{"file": "libs/a/inner/inner.txt"}], "on_pass": "ship"}
    define(repo, {"do": {"type": "task", "next": "gate"}, "gate": gate, "ship": {"type": "git"}})
    log = start(repo, [write("other.txt"), write(name), finish()], expect=int("/" in name))
    if "/" in name:
        assert "a.txt in the submodule libs/a" in log.summary.detail
    else:
        assert shipped(repo, log) == (["A new.txt", "A other.txt"], 1)

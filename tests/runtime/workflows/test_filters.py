import shutil
import zlib
from pathlib import Path

import pytest

from support.harness import call, needs_sandbox, rule, until
from support.peers import missing
from support.workflows import at, define, finish, repository, shipped, start, write
from wakeline.tools.system import gitfilters

ROT13 = "tr a-z n-za-m"
NODES = {
    "do": {"type": "task", "role": "coder", "instruction": "Do.", "next": "ship"},
    "ship": {"type": "git", "next": "check"},
    "check": {"type": "gate", "checks": ["committed"]},
}
APPEND = call("bash", command="echo more >> old.secret")
EDITS = [write("new.secret", "hello\n"), write("plain"), APPEND]
GIT = "git -c user.name=t -c user.email=t@t"
COMMIT = call("bash", command=f"git add -A && {GIT} commit -qm work")

pytestmark = pytest.mark.slow


def prepare(harness, name="rot", nodes=NODES, scope="--local", **driver):
    define(repository(harness), nodes)
    for key, value in driver.items():
        harness.git("config", scope, f"filter.{name}.{key}", value)
    harness.write(".gitattributes", f"*.secret filter={name}\n")
    harness.write("old.secret", "old\n")
    harness.write("same.secret", "same\n")
    harness.git("add", ".")
    harness.git("commit", "-m", "Filter")


def stored(harness, log, name):
    return harness.git("cat-file", "blob", f"{log.summary.branch}:{name}")


def test_a_filter_that_was_configured_before_the_run_is_applied(harness):
    prepare(harness, clean=ROT13, smudge=ROT13)
    log = start(harness, [at("do", *EDITS, finish())])
    assert shipped(harness, log) == (["A new.secret", "M old.secret", "A plain"], 1)
    found = [stored(harness, log, name) for name in ("new.secret", "old.secret", "plain")]
    assert found == ["uryyb", "byq\nzber", "new"]


@pytest.mark.no_sandbox("the task changes git's config")
@pytest.mark.parametrize(
    ("driver", "mishap", "cause"),
    [
        ({}, "true", "is not configured"),
        ({"clean": "false"}, "true", "failed"),
        ({}, "git config filter.rot.clean cat", "when the run began"),
        ({"clean": ROT13}, "git config filter.rot.clean cat", "when the run began"),
        ({"clean": ROT13}, ": > .gitattributes", "no longer applies"),
        ({"clean": "sh ./rot.sh"}, "echo cat > rot.sh", "which the run has changed"),
    ],
)
def test_a_file_is_never_committed_without_its_filter(harness, driver, mishap, cause):
    prepare(harness, **driver)
    log = start(harness, [at("do", *EDITS, call("bash", command=mishap), finish())], expect=1)
    assert cause in log.summary.detail and "filter `rot`" in log.summary.detail
    assert shipped(harness, log)[1] == 0


def unless_locked(harness):
    """Return a filter that fails while the workspace has the file `.git/locked`."""
    return f"test ! -e {harness.workspace}/.git/locked && {ROT13}"


def test_a_session_sees_the_files_as_the_user_does_each_time_its_worktree_is_made(harness):
    prepare(harness, clean=ROT13, smudge=ROT13)
    harness.configure(setup_command="grep old old.secret")
    script = [rule("Go.", APPEND, COMMIT, "Done."), rule("More.", APPEND, COMMIT, "Again.")]
    log = harness.play(script, "--worktree", prompt="Go.")
    assert stored(harness, log, "old.secret") == "byq\nzber"
    harness.git("-C", log.summary.worktree, "worktree", "remove", "--force", ".")
    harness.cli("resume", "last", "More.")
    assert stored(harness, log, "old.secret") == "byq\nzber\nzber"
    assert [data["gitFilter"] for data in harness.log().data("worktree-setup")] == ["rot", None] * 2


def test_a_run_smudges_the_worktree_that_clean_has_removed(harness):
    go = harness.workspace / ".git/go"
    wait = {"type": "code", "command": f"test -e {go}", "next": "do"}
    prepare(harness, nodes={"wait": wait, **NODES}, clean=ROT13, smudge=ROT13)
    log = start(harness, [at("do", APPEND, COMMIT, finish())], expect=1)
    harness.cli("clean")
    assert not Path(log.summary.worktree).exists()
    go.touch()
    harness.cli("resume", "last")
    assert stored(harness, log, "old.secret") == "byq\nzber"


def test_a_file_that_was_not_smudged_is_never_filtered_twice(harness):
    prepare(harness, clean=ROT13, smudge="false")
    other = call("bash", command=f"touch same.secret plain; git add -A; {GIT} commit -qm plain")
    log = start(harness, [at("do", other, APPEND, COMMIT, finish())], expect=1)
    assert "could not be applied" in log.summary.detail
    assert shipped(harness, log) == (["A plain"], 1)
    assert "would overwrite" in harness.cli("resume", "last", expect=1).stderr
    assert Path(log.summary.worktree, "old.secret").read_text() == "byq\nmore\n"


def test_a_smudge_that_failed_is_tried_again_on_resume(harness):
    prepare(harness, clean=ROT13, smudge=unless_locked(harness))
    lock = harness.write(".git/locked")
    model = harness.script(["Done.", APPEND, COMMIT, "Again."])
    assert "as git stores them" in harness.cli("run", "Go.", "-m", model, "--worktree").stderr
    lock.unlink()
    harness.cli("resume", "last", "More.")
    assert stored(harness, harness.log(), "old.secret") == "byq\nzber"


def test_a_smudge_that_a_crash_cut_short_is_finished_on_resume(harness):
    wait = f"test ! -e {harness.workspace}/.git/locked || {{ touch begun; sleep 60; }}"
    prepare(harness, clean=ROT13, smudge=f"{wait}; {ROT13}")
    lock = harness.write(".git/locked")
    host = harness.spawn("run", "Go.", "-m", harness.script(["Done."]), "--worktree")
    (begun,) = until(lambda: [*harness.home.glob("worktrees/*/begun")])
    host.kill()
    host.wait()
    lock.unlink()
    assert "setup_command" not in harness.cli("resume", "last").stderr
    assert begun.with_name("old.secret").read_text() == "old\n"


@needs_sandbox
def test_the_smudge_is_sandboxed_for_a_role_that_runs_no_programs(harness):
    prepare(harness, clean=ROT13, smudge=f"touch {harness.workspace}/outside; {ROT13}")
    harness.role("reader", extends="coder", tools=["read"])
    log = harness.play(["Done."], "--worktree", "--role", "reader")
    assert Path(log.summary.worktree, "old.secret").read_text() == "old\n"
    assert not (harness.workspace / "outside").exists()


def test_no_worktree_is_made_if_a_global_filter_fails(harness):
    prepare(harness, scope="--global", clean=ROT13, smudge="false")
    ran = harness.cli("run", "Go.", "-m", harness.script(["Done."]), "--worktree", expect=None)
    assert ran.code and "smudge filter rot failed" in ran.stderr


def test_a_task_cannot_commit_a_file_whose_filter_fails(harness):
    prepare(harness, clean=unless_locked(harness))
    harness.write(".git/locked")
    log = start(harness, [at("do", write("new.secret"), COMMIT, finish())], expect=1)
    assert shipped(harness, log)[1] == 0


@pytest.mark.parametrize(
    ("driver", "then"),
    [
        ({}, "true"),
        ({"clean": ROT13, "smudge": ROT13}, "true"),
        (
            {"clean": "sed s/^/x/", "smudge": "sed s/^x//"},
            f"git rm -qf new.secret && {GIT} commit -qm gone",
        ),
    ],
)
def test_a_branch_with_an_unfiltered_file_in_any_commit_is_not_pushed(harness, driver, then):
    ship = NODES["ship"] | {"action": "pull_request"}
    prepare(harness, nodes=NODES | {"ship": ship}, **driver)
    harness.git("init", "--bare", remote := harness.workspace / ".git/remote.git")
    harness.git("remote", "add", "origin", remote)
    line = f"git -c filter.rot.clean=cat add new.secret && {GIT} commit -qm work && {then}"
    older = call("bash", command="touch -t 202001010000 new.secret")
    script = [at("do", write("new.secret"), older, call("bash", command=line), finish())]
    log = start(harness, script, "--allow", "push", expect=1)
    assert "new.secret" in log.summary.detail and "git filter" in log.summary.detail
    assert harness.git("-C", remote, "for-each-ref") == ""


@pytest.mark.parametrize(("scope", "code"), [("--global", 0), ("--local", 1)])
def test_a_run_with_no_record_of_its_filters_uses_the_global_ones(
    harness, monkeypatch, scope, code
):
    monkeypatch.setattr(gitfilters, "digests", lambda _: None)  # as in a log of 0.1.0
    prepare(harness, scope=scope, clean=ROT13, smudge=ROT13)
    log = start(harness, [at("do", APPEND, finish())], expect=code)
    assert stored(harness, log, "old.secret") == ("byq" if code else "byq\nzber")
    assert not code or "has no record" in log.summary.detail


@pytest.mark.interop
@pytest.mark.parametrize(
    ("name", "setup", "begins"),
    [
        ("git-crypt", ["crypt", "init"], b"\0GITCRYPT"),
        ("lfs", ["lfs", "install", "--local"], b"version "),
    ],
)
def test_real_filters(harness, name, setup, begins):
    if not shutil.which(f"git-{setup[0]}"):
        missing(f"git-{setup[0]} is not installed")
    harness.git("init", "-b", "main")
    harness.git(*setup)
    prepare(harness, name)
    own = harness.play([APPEND, COMMIT, "Done."], "--worktree")
    assert harness.git("cat-file", "--filters", f"{own.summary.branch}:old.secret") == "old\nmore"
    start(harness, [at("do", *EDITS, COMMIT, finish())])
    log = start(harness, [at("do", *EDITS, finish())])
    assert shipped(harness, log) == (["A new.secret", "M old.secret", "A plain"], 1)
    blob = harness.git("rev-parse", f"{log.summary.branch}:new.secret")
    loose = harness.workspace / ".git/objects" / blob[:2] / blob[2:]
    assert zlib.decompress(loose.read_bytes()).partition(b"\0")[2].startswith(begins)
    harness.git("merge", log.summary.branch)
    assert (harness.workspace / "old.secret").read_text() == "old\nmore\n"

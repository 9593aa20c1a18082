import shutil
import subprocess
from pathlib import Path

import pytest

from support import subagents
from support.harness import call, needs_sandbox, rule
from support.workflows import at, define, finish, repository, shipped, write

pytestmark = pytest.mark.slow

COMMIT = call("bash", command="git add -A && git -c user.name=t -c user.email=t@t commit -qm w")
SCRIPT = [rule("Go.", write("one"), "Done."), rule("More.", write("two"), COMMIT, "Again.")]
unsandboxed = pytest.mark.no_sandbox


def begin(harness, *flags, script=SCRIPT):
    return harness.cli("run", "Go.", "-m", harness.script(script), "--json", *flags).json


def go_on(harness, *flags, **options):
    return harness.cli("resume", "last", "More.", "--json", *flags, **options)


def git(folder, *words):
    return subprocess.check_output(["git", *words], cwd=folder, text=True).split()


def change_home(harness, how):
    how(harness.home, new := harness.root / "new home")
    harness.home, harness.env["WAKELINE_HOME"] = new, str(new)


def rename_workspace(harness):
    harness.workspace = harness.workspace.rename(harness.root / "renamed")


def test_a_copied_store_leaves_the_original_worktree_and_branch_alone(harness):
    first = begin(repository(harness), "--worktree")
    change_home(harness, shutil.copytree)
    copy = harness.home / "worktrees" / first["id"]
    assert f"resume {first['id']} --cwd '{copy}'" in go_on(harness, expect=2).stderr
    assert "another store" in go_on(harness, "--cwd", first["worktree"], expect=2).stderr

    second = go_on(harness, "--cwd", copy).json
    assert (second["cwd"], second["worktree"], second["tool_errors"]) == (str(copy), str(copy), 0)
    assert harness.git("diff", "--name-only", "main", second["branch"]).split() == ["one", "two"]
    assert harness.git("rev-parse", first["branch"]) == harness.git("rev-parse", "main")
    assert git(first["worktree"], "status", "--short") == ["??", "one"]
    harness.log().assert_clean_audit()


@needs_sandbox
def test_a_copy_gets_the_sessions_stash_and_is_told_which_branches_stay_behind(harness):
    stash = "echo $n > app.txt; git -c user.name=t -c user.email=t@t stash -qm $n"
    work = call("bash", command=f"git branch own; for n in one two; do {stash}; done")
    pop = call("bash", command="git stash pop -q; cat app.txt; git stash list --format=%s")
    script = [rule("Go.", work, "Done."), rule("More.", pop, "Again.")]
    first = begin(repository(harness), "--worktree", script=script)
    change_home(harness, shutil.copytree)
    told = go_on(harness, "--cwd", harness.home / "worktrees" / first["id"]).stderr
    assert harness.log().results[-1].text == f"two\nOn {first['branch']}: one"
    assert f"keeps own, {first['branch']}" in told
    assert git(first["worktree"], "show", "refs/worktree/stash:app.txt") == ["two"]


def test_the_copy_is_refused_through_root_too_and_the_original_is_not(harness):
    begin(repository(harness), "--worktree")
    shutil.copytree(harness.home, harness.root / "copy")
    assert "copied" in go_on(harness, "--root", harness.root / "copy/sessions", expect=2).stderr
    assert go_on(harness).json["answer"] == "Again."


@pytest.mark.parametrize("what", ["store", "pruned store", "repository", "both"])
def test_a_worktree_follows_what_has_moved_with_its_uncommitted_files(harness, what):
    first = begin(repository(harness), "--worktree")
    if what != "repository":
        change_home(harness, shutil.move)
    if what == "pruned store":
        harness.git("worktree", "prune")
    folder = harness.home / "worktrees" / first["id"]
    if what in ("repository", "both"):
        rename_workspace(harness)
        folder = harness.workspace
    assert "--cwd" in go_on(harness, expect=2).stderr
    second = (resumed := go_on(harness, "--cwd", folder)).json
    assert ("the session's stash" in resumed.stderr) == (what == "pruned store")
    assert (second["branch"], second["repository"]) == (first["branch"], str(harness.workspace))
    assert shipped(harness, harness.log()) == (["A one", "A two"], 1)
    assert Path(first["worktree"]).exists() == (what == "repository")


def test_a_renamed_folder_is_not_made_again_and_the_session_follows_it(harness):
    old = harness.workspace
    begin(harness, script=[SCRIPT[0], rule("More.", write("two"), "Again.")])
    rename_workspace(harness)
    assert f"{old} is gone" in go_on(harness, expect=2).stderr
    assert "is not a folder" in go_on(harness, "--cwd", "nowhere", expect=2).stderr
    harness.cli("resume", "last", "--cwd", ".")
    assert harness.cli("resume", "here", "More.", "--json").json["cwd"] == str(harness.workspace)
    assert (harness.workspace / "two").exists() and not old.exists()
    assert str(harness.workspace) in str(
        harness.log().events("user/message") + harness.log().events("system/message")
    )
    assert harness.cli("fork", "here", "--json").json["cwd"] == str(harness.workspace)
    assert len(harness.cli("ls", "--dir", ".", "--json").json) == 2


@unsandboxed
@pytest.mark.parametrize("then", [write("deep/two"), call("bash", command="touch two")])
def test_a_folder_that_is_renamed_under_a_session_fails_it(harness, then):
    log = harness.play([call("bash", command='mv "$PWD" ../renamed'), then, "Done."], expect=1)
    assert "was moved or deleted" in log.summary.detail and not harness.workspace.exists()
    assert "never started" in log.results[-1].text


def test_children_move_with_their_root(harness):
    subagents.configure(repository(harness))
    again = call("message_subagent", name="a", message="Write.")
    script = [
        subagents.parent(subagents.sub("a"), "Done."),
        subagents.child("a", "Seen."),
        rule("Write.", write("two"), "Wrote."),
        rule("More.", again, *subagents.IDLE),
        rule('"a" finished', *subagents.IDLE),
    ]
    first = begin(harness, "--worktree", script=script)
    child = first["children"][0]["id"]
    change_home(harness, shutil.copytree)
    copy = harness.home / "worktrees" / first["id"]
    assert f"resume {first['id']} --cwd" in harness.cli("resume", child, "Write.", expect=2).stderr
    assert "parent" in harness.cli("resume", child, "--cwd", copy, expect=2).stderr
    go_on(harness, "--cwd", copy)
    assert (copy / "two").exists() and not Path(first["worktree"], "two").exists()


@unsandboxed
def test_a_run_goes_on_with_its_task_after_its_repository_was_renamed(harness):
    repository(harness)
    task = {"type": "task", "role": "coder", "instruction": "Do.", "next": "ship"}
    define(harness, {"do": task, "ship": {"type": "git"}})
    rename = call("bash", command=f"mv {harness.workspace} {harness.root}/renamed")
    model = harness.script([at("do", write("one"), rename, write("lost"), write("two"), finish())])
    assert "was moved" in harness.cli("start", "flow", "Add.", "-m", model, expect=1).stderr
    harness.workspace = harness.root / "renamed"
    assert "own branch" in harness.cli("resume", "last", "--cwd", "/", expect=2).stderr
    harness.cli("resume", "last", "--cwd", ".")
    assert shipped(harness, harness.log()) == (["A one", "A two"], 1)
    assert len(harness.log().children()) == 1
    harness.log().assert_clean_audit()


def test_clean_removes_a_worktree_that_its_session_has_left(harness):
    script = [rule("Go.", call("bash", command="git checkout -qb own; touch one"), "Done.")]
    worktree = Path(begin(repository(harness), "--worktree", script=script)["worktree"])
    harness.cli("resume", "last", "--cwd", ".")
    assert "uncommitted changes" in harness.cli("clean").stdout
    (worktree / "one").unlink()
    harness.cli("clean")
    assert not worktree.exists() and harness.log().summary.worktree is None
    harness.cli("clean", "--logs", "--older-than", "0m")
    assert harness.logs() == []

import os
import random
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support import workflows
from support.harness import call, until
from support.snapshots import (
    bash,
    changed,
    contents,
    edit,
    numbered,
    project,
    read,
    replace,
    turn,
    write,
)
from wakeline import tool
from wakeline.events import disk
from wakeline.runtime.snapshots import restore


def text(harness, name="app.txt"):
    return (harness.workspace / name).read_text()


def test_a_destructive_command_is_undone_and_the_model_is_told(harness):
    project(harness).write("notes.md", "my notes")
    replace(harness, "app.txt", "line 3\n", "mine\n")
    start = contents(harness.workspace)
    turn(harness, bash("git checkout -- . && git clean -fd"))
    assert (
        harness.cli("undo", "--dry-run").stdout
        == "would change app.txt *\nwould create notes.md *\n"
    )
    assert not (harness.workspace / "notes.md").exists()
    assert "commit" not in harness.cli("undo").stderr
    assert contents(harness.workspace) == start
    log = turn(harness, prompt="Well?")
    log.assert_message("files-restored", "notes.md (added)")
    assert log.messages("files-changed") == []
    assert len(turn(harness, prompt="And?").messages("files-restored")) == 1
    log.assert_clean_audit()
    log.assert_rerun()


def test_undo_goes_back_turn_by_turn_and_redo_forward(harness):
    states = [contents(project(harness).workspace)]
    for number in "123":
        turn(harness, bash(f"echo {number} >> app.txt; touch f{number}"), prompt=f"Do {number}.")
        states.append(contents(harness.workspace))
    turn(harness, write("temporary"), bash("rm temporary"), prompt="Nothing.")
    for number in (2, 1, 0):
        assert harness.cli("undo", "--json").json["turns"] == [number + 1]
        assert contents(harness.workspace) == states[number]
    assert "no changes" in harness.cli("undo", expect=1).stderr
    assert changed(harness) == {} and "f2" in changed(harness, "--turn", 2)
    for number in (1, 2, 3):
        harness.cli("redo")
        assert contents(harness.workspace) == states[number]
    assert "no undo" in harness.cli("redo", expect=1).stderr


def test_undo_to_a_seq_stops_within_a_turn(harness):
    log = turn(harness, write("a"), write("b"))
    turn(harness, write("c"), prompt="More.")
    assert "there is no seq" in harness.cli("undo", "--to", 999, expect=2).stderr
    harness.cli("undo", "--to", log.events("tool/call")[1]["seq"])
    assert list(contents(harness.workspace)) == ["a"]
    harness.cli("undo")
    assert contents(harness.workspace) == {}


def test_the_users_edits_are_kept_even_in_the_same_file(harness):
    project(harness)
    turn(harness, edit("app.txt", "line 2\n", "agent 2\n"))
    replace(harness, "app.txt", "line 15\n", "user 15\n")
    turn(harness, bash("sed -i 's/line 28/agent 28/' app.txt"), prompt="More.")
    replace(harness, "app.txt", "line 8\n", "user 8\n")
    (harness.workspace / "app.txt").chmod(0o750)
    found = harness.cli("changes", "--json").json
    assert [(f["added"], f["removed"]) for f in found["files"]] == [(2, 2)]
    assert "+user" not in found["diff"]
    harness.cli("undo", "--to", 0)
    assert text(harness) == numbered().replace("line 8", "user 8").replace("line 15", "user 15")
    assert (harness.workspace / "app.txt").stat().st_mode & 0o777 == 0o750


CONFLICTS = {
    "the same line": ("sed -i 's/line 2$/agent/' app.txt", "sed -i s/agent/user/ app.txt"),
    "a new file": ("echo agent > app.new", "echo user >> app.new"),
    "a deleted file": ("rm app.txt", "echo user > app.txt"),
    "a folder in the way": ("rm app.txt", "mkdir app.txt; echo user > app.txt/kept.log"),
    "a link in the way": ("rm -r app.d", "mkdir ../outside; ln -s ../outside app.d"),
}


@pytest.mark.parametrize(("agent", "user"), CONFLICTS.values(), ids=CONFLICTS)
def test_a_conflict_changes_nothing_and_force_is_reversible(harness, agent, user):
    start = contents(project(harness, {"app.d/x": "x"}).workspace)
    turn(harness, bash(f"{agent}; touch other"))
    subprocess.run(user, shell=True, cwd=harness.workspace, check=True)
    edited = contents(harness.workspace)
    assert "conflicts in app." in harness.cli("undo", expect=1).stderr
    assert contents(harness.workspace) == edited
    harness.cli("undo", "--force")
    assert contents(harness.workspace) == start and contents(harness.root / "outside") == {}
    harness.cli("redo")
    assert contents(harness.workspace) == edited


def test_a_forced_redo_is_reversible_too(harness):
    project(harness)
    turn(harness, edit("app.txt", "line 2\n", "agent\n"))
    harness.cli("undo")
    replace(harness, "app.txt", "line 2\n", "user\n")
    harness.cli("redo", expect=1)
    harness.cli("redo", "--force")
    assert "agent" in text(harness)
    turn(harness, write("later"), prompt="More.")
    for command in ("undo", "undo", "redo", "undo"):
        harness.cli(command)
    assert "user" in text(harness) and changed(harness) == {}


def test_undo_leaves_the_branch_and_says_that_there_are_commits(harness):
    project(harness)
    commit = "git -c user.name=a -c user.email=a@example.invalid commit -qam 'By the agent'"
    turn(harness, bash(f"echo x >> app.txt; {commit}"))
    head = harness.git("rev-parse", "HEAD")
    assert "By the agent" in harness.cli("undo").stderr
    assert (text(harness), harness.git("rev-parse", "HEAD")) == (numbered(), head)


@pytest.mark.parametrize("then", ["undo", "prompt", "resume", "redo"])
def test_an_undo_that_stopped_halfway_is_finished(harness, monkeypatch, then):
    start = contents(project(harness, {"b": "b", "c": "c"}).workspace)
    turn(harness, write("earlier"))
    log = turn(harness, bash("rm app.txt b c"), prompt="More.")
    after, write_file = contents(harness.workspace), restore._write

    def full_disk(root, name, *more):
        if name == "b":
            raise OSError(28, "No space left on device", name)
        write_file(root, name, *more)

    with monkeypatch.context() as patch:
        patch.setattr(restore, "_write", full_disk)
        assert "again to finish" in harness.cli("undo", expect=1).stderr
    assert "open-restore" in harness.cli("audit", log.id).stdout
    turn(harness, prompt="Well?") if then == "prompt" else harness.cli(then, log.id)
    whole = after if then == "redo" else start | {"earlier": (b"new\n", False)}
    assert contents(harness.workspace) == whole


@pytest.mark.parametrize("snapshots", [True, False])
def test_a_resume_removes_the_temporary_file_of_a_killed_write(harness, monkeypatch, snapshots):
    harness.configure(snapshots=snapshots)
    at_the_kill = {}

    def sync(fd):
        if written := list(harness.workspace.glob("folder/.*")):
            at_the_kill.update({path: path.read_bytes() for path in [*written, harness.log().path]})

    monkeypatch.setattr(disk, "sync_data", sync)
    turn(harness, write("folder/a"))
    monkeypatch.undo()
    (harness.workspace / "folder/a").unlink()
    for path, content in at_the_kill.items():
        path.write_bytes(content)
    assert len(contents(harness.workspace)) == 1
    harness.cli("resume", "last")
    assert contents(harness.workspace) == {}


def test_an_interrupted_undo_whose_snapshots_are_gone_does_not_block_the_session(
    harness, monkeypatch
):
    turn(harness, write("a"))
    with monkeypatch.context() as patch:
        patch.setattr(restore, "write", lambda *_: open("/"))  # noqa: SIM115
        harness.cli("undo", expect=1)
    harness.cli("clean", "--older-than", "0m")
    assert turn(harness, prompt="Well?").ends == ["completed"] * 2
    assert "cannot be finished" in harness.ran.stderr


def test_it_refuses_while_another_session_is_at_work_there(harness):
    first = turn(harness, write("a"))
    harness.spawn("run", "Go.", "-m", harness.script([bash("touch up; sleep 60")]))
    until((harness.workspace / "up").exists)
    assert "is running in" in harness.cli("undo", first.id, expect=2).stderr
    assert changed(harness, first.id) == {"a": "added"}


def test_undo_follows_a_workspace_that_was_renamed(harness):
    project(harness)
    log = turn(harness, bash("rm app.txt"))
    harness.workspace = harness.workspace.rename(harness.root / "renamed")
    assert "--cwd" in harness.cli("undo", log.id, expect=2).stderr
    turn(harness, prompt="Here.", flags=["--cwd", harness.workspace])
    harness.cli("undo")
    assert text(harness) == numbered() and not (harness.root / "work").exists()


def test_a_fork_gets_the_files_as_they_were(harness):
    project(harness).write("untracked", "mine")
    states = [contents(harness.workspace)]
    turn(harness, bash("sed -i 1d app.txt; rm untracked; ln -s app.txt link"))
    states.append(contents(harness.workspace))
    log = turn(harness, write("later"), prompt="More.")
    now = contents(harness.workspace)
    for seq, state in zip((0, log.events("tool/call")[1]["seq"]), states, strict=True):
        fork = harness.cli("fork", log.id, "--at", seq, "--worktree", "--json").json
        assert contents(fork["worktree"]) == state
    retry = turn(harness, write("instead"), prompt="Again.")
    assert retry.id == fork["id"] and retry.messages("files-changed") == []
    assert changed(harness, retry.id) == {"instead": "added"}
    assert contents(harness.workspace) == now
    retry.assert_clean_audit()


def test_a_fork_with_files_needs_git_and_snapshots(harness):
    turn(harness, write("a"))
    assert "undo --to" in harness.cli("fork", "here", "--worktree", expect=2).stderr
    assert len(harness.logs()) == 1


@pytest.mark.writable_root
@pytest.mark.parametrize("snapshots", [True, False])
def test_merge_keeps_uncommitted_edits_or_changes_nothing(harness, snapshots):
    project(harness, {"old": "x"}).configure(snapshots=snapshots)
    commit = "git -c user.name=a -c user.email=a@example.invalid commit -qam Work"
    steps = [bash(f"sed -i 's/line 2$/agent/' app.txt; rm old; {commit}"), write("new")]
    log = turn(harness, *steps, flags=["--worktree"])
    assert f"wakeline merge {log.id}" in harness.ran.stderr
    replace(harness, "app.txt", "line 2\n", "clash\n")
    before = contents(harness.workspace)
    assert "app.txt" in harness.cli("merge", expect=1).stderr
    assert contents(harness.workspace) == before
    harness.write("app.txt", numbered().replace("line 20", "user"))
    before = contents(harness.workspace)
    harness.cli("merge")
    assert text(harness) == numbered().replace("line 20", "user").replace("line 2\n", "agent\n")
    assert harness.git("status", "--short") == "M app.txt\n D old\n?? new"
    harness.cli("undo")
    assert contents(harness.workspace) == before


@pytest.mark.writable_root
def test_merge_takes_hand_edits_and_later_work_but_not_what_setup_made(harness):
    project(harness).configure(setup_command="touch installed")
    log = turn(harness, write("a", "1\n"), flags=["--worktree"])
    Path(log.summary.worktree, "by-hand").touch()
    harness.cli("merge")
    turn(harness, write("a", "2\n"), prompt="More.")
    harness.cli("merge")
    assert harness.git("status", "--short") == "?? a\n?? by-hand" and text(harness, "a") == "2\n"


@pytest.mark.writable_root
def test_a_run_is_merged_even_after_its_worktree_was_cleaned(harness):
    workflows.repository(harness)
    nodes = {"do": {"type": "task", "next": "ship"}, "ship": {"type": "git"}}
    workflows.define(harness, nodes)
    log = workflows.start(harness, [workflows.at("do", bash("rm old.txt"), workflows.finish())])
    assert log.events("baseline") == [] and changed(harness) == {"old.txt": "deleted"}
    harness.cli("clean")
    assert not os.path.exists(log.summary.worktree)
    harness.cli("merge")
    assert harness.git("status", "--short") == "D old.txt"


@pytest.mark.writable_root
def test_merge_has_the_work_from_before_snapshots_were_switched_on(harness):
    project(harness).configure(snapshots=False)
    turn(harness, write("first"), write("second"), flags=["--worktree", "--max-steps", 1], expect=4)
    harness.configure()
    harness.cli("resume", "last", "--max-steps", 9)
    harness.cli("merge")
    assert harness.git("status", "--short") == "?? first\n?? second"


def test_a_fork_merges_onto_the_work_of_its_source(harness):
    turn(project(harness), write("a", numbered()))
    harness.cli("fork", "here", "--worktree")
    turn(harness, edit("a", "line 2\n", "fork\n"), prompt="More.")
    harness.cli("merge")
    assert text(harness, "a") == numbered().replace("line 2\n", "fork\n")


@pytest.mark.writable_root
def test_the_run_of_a_session_is_merged_again_after_an_undo(harness):
    workflows.repository(harness).role("boss", capabilities=["orchestrate"])
    workflows.define(harness, {"do": {"type": "code", "command": "touch made"}})
    begin = call("start_workflow", workflow="flow", request="Make it.")
    turn(harness, begin, "Started.", flags=["--role", "boss"])
    for command in ("merge", "undo", "merge"):
        harness.cli(command)
    assert harness.git("status", "--short") == "?? made"
    assert "nothing new" in harness.cli("merge").stderr


def test_a_session_without_a_worktree_has_nothing_to_merge(harness):
    turn(harness, write("a"))
    assert "no worktree" in harness.cli("merge", expect=2).stderr


class RandomEdits:
    """Edits of every kind. The user has files of their own, and the end of a shared one."""

    NAMES = ("a", "b", "d", "d/a", "d/e/f", "sp ace", "caf\u00e9", "-x")

    def __init__(self, seed):
        self.random = random.Random(seed)

    def agent(self):
        pick, word = self.random.choice, f"w{self.random.randrange(10**6)}"
        one, two = (shlex.quote(f"./{pick(self.NAMES)}") for _ in range(2))
        commands = [
            f"mkdir -p $(dirname {one}); echo {word} >> {one}",
            f"printf '\\0\\377\\r\\n{word}' > {one}",
            f"rm -rf {one}",
            f"mv {one} {two}",
            f"rm -rf {one}; mkdir -p {one}; echo {word} > {one}/a",
            f"rm -rf {one}; ln -s {word} {one}",
            f"[ -f {one} ] && chmod $([ -x {one} ] && echo 644 || echo 755) {one}",
            f"sed -i '{self.random.randint(1, 8)}s/.*/{word}/' app.txt",
        ]
        tools = [
            write(pick([*self.NAMES, "x.log"]), word),
            edit("app.txt", "top\n", f"top\n{word}\n"),
        ]
        return pick([*map(bash, commands), *tools, *tools])

    def user(self, folder):
        word = f"u{self.random.randrange(10**6)}\n"
        with open(folder / self.random.choice(["app.txt", "mine-1", "mine-2"]), "a") as file:
            file.write(word)


@pytest.mark.no_sandbox
@pytest.mark.parametrize("seed", range(int(os.environ.get("WAKELINE_FUZZ", 3))))
@pytest.mark.slow
def test_undo_and_redo_restore_every_byte_of_random_edits(harness, seed):
    edits, folder = RandomEdits(seed), harness.workspace
    files = {"app.txt": f"{numbered(9)}top\n{numbered()}end\n", "a": "a\r\n", "d/e/f": "f"}
    project(harness, files).write("x.log", "ignored")
    if seed % 3 == 0:
        shutil.rmtree(folder / ".git")

    @tool(effect="read")
    def meanwhile() -> str:
        edits.user(folder)
        return "The user has typed."

    def parts():
        """What the agent has changed, and what the user has."""
        found = contents(folder)
        head, _, tail = found.pop("app.txt")[0].partition(b"\nend\n")
        theirs = {name: found.pop(name) for name in ("mine-1", "mine-2") if name in found}
        return (found, head), (theirs, tail)

    states, session = [parts()[0]], None
    for number in range(4):
        steps = [[edits.agent() for _ in range(edits.random.randint(1, 3))] for _ in range(3)]
        steps[1:1] = [call("meanwhile"), read("app.txt")]
        script = [{"when": f"Turn {number}.", "replies": [*steps, "Done."]}]
        session = harness.run(f"Turn {number}.", script, session=session, tools=[meanwhile]).id
        edits.user(folder)
        if parts()[0] != states[-1]:
            states.append(parts()[0])
    assert len(states) > 2
    for command, state in [
        *(("undo", s) for s in states[-2::-1]),
        *(("redo", s) for s in states[1:]),
    ]:
        edits.user(folder)
        users = parts()[1]
        harness.cli(command)
        assert parts() == (state, users)

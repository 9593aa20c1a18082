import os
import shutil
import signal
from datetime import datetime

import pytest

from support import subagents
from support.harness import call, until
from support.snapshots import (
    bash,
    changed,
    contents,
    edit,
    numbered,
    project,
    read,
    recorded,
    turn,
    write,
)
from wakeline.tools.system.snapshots import entries, scanner
from wakeline.tools.system.snapshots.repository import EMPTY_TREE, Repository


def test_only_a_difference_is_logged_and_it_names_who_made_it(harness):
    project(harness)
    log = turn(harness, read("app.txt"), bash("python3 -c pass"), bash("cat app.txt | wc -l"))
    assert log.data("snapshot") == []
    harness.write("mine.txt")
    log = turn(harness, [write("a"), bash("sed -i 1d app.txt; touch b.log")], prompt="More.")
    assert recorded(log) == [("outside", ["mine.txt"]), ("call", ["a"]), ("call", ["app.txt"])]
    assert [data["certain"] for data in log.data("snapshot")] == [True, True, False]
    assert log.summary.files_changed == ["a", "app.txt"]
    log.assert_clean_audit()


def test_steps_that_only_read_add_no_git_process(harness):
    project(harness)
    counter = harness.root / "git-calls"
    spy = harness.write(
        "../bin/git", f'#!/bin/sh\necho >> {counter}\nexec {shutil.which("git")} "$@"'
    )
    spy.chmod(0o755)
    harness.env["PATH"] = f"{spy.parent}:{harness.env['PATH']}"

    def calls(*steps):
        counter.write_text("")
        turn(harness, *steps, new=True)
        return len(counter.read_text())

    calls(bash("true"))
    once = calls(bash("ls"))
    assert calls(bash("ls"), read("app.txt"), bash("grep -c 1 app.txt | head")) == once
    assert calls(bash("ls"), bash("touch x")) > once


def test_the_users_repository_is_not_touched_and_runs_nothing(harness):
    project(harness, {"crlf.txt": "a\r\nb\r\n", "secret.rot": "abc\n"})
    ran = harness.root / "ran"
    harness.write(".gitattributes", "*.rot filter=rot\n* text=auto\n")
    rot = f"touch {ran}; tr a-z n-za-m"
    harness.git("config", "--global", "filter.rot.clean", rot)
    harness.git("config", "--global", "core.autocrlf", "true")
    harness.git("add", "--renormalize", ".")
    harness.git("commit", "-m", "Filter")
    harness.git("gc")
    start = contents(harness.workspace)
    log = turn(harness, read("app.txt"))
    ran.unlink()

    def stamps():
        return {
            p: (p.stat().st_mtime_ns, p.stat().st_nlink)
            for p in harness.workspace.glob(".git/**/*")
        }

    before = stamps()
    turn(harness, edit("secret.rot", "abc", "abd"), write("crlf.txt"), prompt="More.")
    harness.cli("undo", log.id)
    assert (contents(harness.workspace), stamps(), ran.exists()) == (start, before, False)


def test_snapshots_outlive_the_users_repository(harness):
    project(harness)
    start = contents(harness.workspace)
    turn(harness, bash("rm app.txt"))
    shutil.rmtree(harness.workspace / ".git")
    harness.cli("undo")
    assert contents(harness.workspace) == start


@pytest.mark.parametrize("is_repository", [True, False])
def test_every_kind_of_file_comes_back(harness, is_repository):
    if is_repository:
        project(harness, {"tracked.log": "tracked although it is ignored"})
    for name in ("a b", "-x", ":(top)*", 'q"\\', "new\nline", "caf\u00e9", os.fsdecode(b"caf\xe9")):
        harness.write(f"odd/{name}", os.fsencode(name))
    harness.write("image.bin", bytes(range(256)))
    harness.write("empty")
    harness.write("tool.sh", "#!/bin/sh").chmod(0o755)
    harness.write("private.txt", "mine").chmod(0o600)
    (harness.workspace / "link").symlink_to("odd")
    (harness.workspace / "dangling").symlink_to("/nowhere")
    start = contents(harness.workspace)
    turn(harness, bash("rm -r -- *; touch odd; mkdir link; touch link/x"))
    after = contents(harness.workspace)
    harness.cli("undo")
    assert contents(harness.workspace) == start
    assert (harness.workspace / "private.txt").stat().st_mode & 0o777 == 0o600
    harness.cli("redo")
    assert contents(harness.workspace) == after


def test_files_in_submodules_and_nested_repositories_are_covered(harness):
    project(harness)
    harness.git("clone", ".", "../library")
    harness.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "sub")
    harness.git("commit", "-m", "Add a submodule")
    harness.git("clone", ".", "nested")
    harness.write("sub/untracked")
    start = contents(harness.workspace)
    turn(harness, bash("echo x >> sub/app.txt; rm sub/untracked nested/app.txt; touch sub/new"))
    assert list(changed(harness)) == ["nested/app.txt", "sub/app.txt", "sub/new", "sub/untracked"]
    harness.cli("undo")
    assert contents(harness.workspace) == start


def test_an_ignored_file_is_covered_once_a_file_tool_writes_it(harness):
    project(harness).write("old.log", "kept\n")
    harness.write("other.log", "a\n")
    start = contents(harness.workspace)
    turn(harness, [write("old.log"), write("new.log")], bash("echo b >> old.log"))
    assert changed(harness) == {"new.log": "added", "old.log": "modified"}
    harness.cli("undo")
    assert contents(harness.workspace) == start
    turn(harness, bash("echo c | tee -a old.log other.log > seen"), new=True)
    assert changed(harness) == {"seen": "added"}


def test_the_users_own_ignore_rules_hold(harness):
    project(harness).write(".git/info/exclude", "local\n")
    harness.write("../home/rules", "\ufeffglobal\r\n")
    harness.git("config", "--global", "core.excludesFile", "~/rules")
    turn(harness, bash("touch local global seen"))
    assert changed(harness) == {"seen": "added"}


def test_undo_never_deletes_a_file_that_only_stopped_being_ignored(harness):
    project(harness).write("idle.log", "precious")
    harness.write("used.log", "precious\n")
    turn(harness, bash(": > .gitignore; echo more >> used.log; touch new"))
    assert changed(harness) == {".gitignore": "modified", "new": "added", "used.log": "modified"}
    assert harness.cli("undo", "--json").json["not_restored"] == ["used.log"]
    assert sorted(contents(harness.workspace)) == [".gitignore", "app.txt", "idle.log", "used.log"]


@pytest.mark.parametrize(
    "step",
    [
        [write(".gitignore", ""), bash("touch new")],
        bash("rm cache/.gitignore"),
        bash("mv app server"),
    ],
    ids=["by a file tool", "a folder that ignored itself", "a moved folder"],
)
def test_undo_never_deletes_an_ignored_file_however_it_came_into_view(harness, step):
    project(harness, {".gitignore": "/app/data/\n", "app/code": "x"})
    harness.write("cache/.gitignore", "*")
    for name in ("app/data/db", "cache/db"):
        harness.write(name, "precious")
    turn(harness, step)
    harness.cli("undo", expect=int("rm cache" in str(step)))  # There, nothing can be restored.
    found = contents(harness.workspace)
    assert list(found.values()).count((b"precious", False)) == 2
    assert "app/code" in found and not {"new", "server/code"} & found.keys()


def test_an_ignored_file_that_was_renamed_is_moved_back(harness):
    project(harness).write("x.log", "precious")
    start = contents(harness.workspace)
    turn(harness, bash("mv x.log x.txt"))
    harness.cli("undo")
    assert contents(harness.workspace) == start


@pytest.mark.slow
def test_a_killed_command_is_not_charged_with_a_later_sessions_work(harness):
    process = harness.spawn("run", "Go.", "-m", harness.script([bash("touch half; sleep 60")]))
    until((harness.workspace / "half").exists)
    process.kill()
    process.wait()
    killed = harness.log()
    turn(harness, bash("touch second"), new=True)
    assert "was killed during a call" in harness.cli("undo", killed.id).stderr
    assert list(contents(harness.workspace)) == ["second"]


def test_a_file_that_grew_over_the_limit_is_restored_and_its_content_kept(harness):
    turn(project(harness), bash(f"truncate -s {entries.FILE_LIMIT + 1} app.txt"))
    (aside,) = harness.cli("undo", "--json").json["moved_aside"]
    assert (harness.workspace / "app.txt").read_text() == numbered()
    assert os.path.getsize(aside) > entries.FILE_LIMIT


def test_undo_does_not_pass_over_changes_that_were_not_recorded(harness, monkeypatch):
    turn(harness, write("good"))
    monkeypatch.setattr(scanner, "MOST_FILES", 5)
    turn(harness, bash("touch 1 2 3 4 5 6"), prompt="More.")
    assert "snapshots stopped" in harness.cli("undo", expect=1).stderr
    assert (harness.workspace / "good").exists()


def test_undo_names_a_file_over_the_limit_and_restores_the_rest(harness):
    project(harness)
    for name in ("gone.bin", "moved.bin"):
        os.truncate(harness.write(name), entries.FILE_LIMIT + 1)
    turn(harness, bash("rm gone.bin app.txt; mv moved.bin there.bin"))
    assert "gone.bin was deleted; it was too large" in harness.cli("changes").stdout
    assert "cannot restore gone.bin" in harness.cli("undo").stderr
    assert sorted(os.listdir(harness.workspace)) == [".git", ".gitignore", "app.txt", "there.bin"]


@pytest.mark.parametrize("why", ["home", "many"])
def test_a_folder_that_is_too_large_gets_one_notice(harness, monkeypatch, why):
    if why == "home":
        harness.workspace = harness.home.parent
    else:
        monkeypatch.setattr(scanner, "MOST_FILES", 2)
        for name in "abc":
            harness.write(name)
    turn(harness, write("x"), write("y"))
    assert harness.ran.stderr.count("too large for snapshots") == 1
    log = turn(harness, write("z"), prompt="More.")
    assert "snapshots" not in harness.ran.stderr and log.data("snapshot") == []
    assert "too large" in harness.cli("undo", expect=1).stderr
    assert (harness.workspace / "z").exists()


def test_they_can_be_switched_off(harness):
    harness.configure(snapshots=False)
    log = turn(harness, write("a"))
    assert not (harness.home / "snapshots").exists() and log.events("snapshot*") == []
    assert "no snapshots" in harness.cli("changes", expect=1).stderr
    assert "+new" in harness.cli("replay", "here").stdout


def test_a_failure_is_said_and_the_next_turn_tries_again(harness):
    blocker = harness.write("../home/.wakeline/snapshots")
    turn(harness, write("a"))
    assert "cannot be undone" in harness.ran.stderr
    blocker.unlink()
    turn(harness, write("b"), prompt="More.")
    ran = harness.cli("changes", "--json", expect=1)
    assert [file["path"] for file in ran.json["files"]] == ["b"] and "missing" in ran.stderr


def test_a_store_inside_the_workspace_is_left_out(harness):
    harness.env["WAKELINE_HOME"] = str(home := harness.workspace / "st[o]re")
    harness.home = shutil.copytree(harness.home, home)
    turn(harness, bash("touch a"), bash("touch b"))
    assert changed(harness) == {"a": "added", "b": "added"}


def test_a_write_is_recorded_although_the_index_was_updated_just_before_it(harness, monkeypatch):
    monkeypatch.setattr(scanner, "_MOST_UNINDEXED", 0)
    turn(project(harness), write("a"), write("b.log"))
    assert changed(harness) == {"a": "added", "b.log": "added"}


def test_many_changes_keep_the_index_and_the_packs_in_order(harness, monkeypatch):
    monkeypatch.setattr("wakeline.tools.system.snapshots.repository._MOST_PACKS", 3)
    start = contents(project(harness).workspace)
    many = bash("for n in $(seq 150); do echo $n > f$n; done")
    turn(harness, many, bash("echo 9 > f1; rm f2"), *(write(f"w{n}") for n in range(5)))
    assert len(changed(harness)) == 154 and len(list(harness.home.glob("snapshots/**/*.pack"))) < 5
    harness.cli("undo")
    assert contents(harness.workspace) == start


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.slow
def test_an_interrupted_command_can_be_undone(harness, ending, resumes):
    project(harness).write("notes.txt", "uncommitted")
    start = contents(harness.workspace)
    script = [bash("rm notes.txt; touch up; sleep 60"), "Done."]
    process = harness.spawn("run", "Go.", "-m", harness.script(script))
    until((harness.workspace / "up").exists)
    assert "busy" in harness.cli("undo", expect=2).stderr
    process.send_signal(ending)
    process.wait()
    later = harness.write("days-later.txt")
    os.utime(later, (later.stat().st_mtime + 86400,) * 2)
    if resumes:
        harness.cli("resume", "last")
    assert changed(harness) == {"notes.txt": "deleted", "up": "added"}
    harness.cli("undo")
    assert contents(harness.workspace) == start | {"days-later.txt": (b"", False)}
    harness.log().assert_clean_audit()


def test_each_change_of_a_tree_of_sessions_is_logged_once(harness):
    start = contents(project(harness).workspace)
    subagents.configure(harness)
    waits = bash("touch kid; until [ -e mine ]; do sleep 0.01; done")
    parent = [subagents.sub("k", True), subagents.after("kid"), write("mine"), *subagents.IDLE]
    log = harness.play([subagents.parent(*parent), subagents.child("k", waits, write("x"), "Ok.")])
    both = recorded(log) + recorded(log.children()[0])
    assert sorted(name for _, names in both for name in names) == ["kid", "mine", "x"]
    assert ("call", ["mine"]) in recorded(log)
    assert list(changed(harness)) == sorted(log.summary.files_changed) == ["kid", "mine", "x"]
    harness.cli("undo")
    assert contents(harness.workspace) == start


def test_a_python_tool_that_writes_is_recorded(harness):
    from wakeline import tool

    @tool(effect="workspace")
    def generate() -> str:
        return str(harness.write("made.txt", "x"))

    assert recorded(harness.run("Go.", [call("generate"), "Done."], tools=[generate])) == [
        ("call", ["made.txt"])
    ]


def test_clean_prunes_only_old_snapshots_and_their_sessions_still_read(harness):
    project(harness).write("only-old.bin", os.urandom(200_000))
    old = turn(harness, bash("rm only-old.bin"))
    start = contents(harness.workspace)
    harness.cli("clean", "--caches")
    assert changed(harness) == {"only-old.bin": "deleted"}
    moment = datetime.now().isoformat()
    turn(harness, bash("rm app.txt"), new=True)
    rows = harness.cli("clean", "--older-than", moment, "--json").json
    assert sum(r["bytes"] for r in rows if r["kind"] == "snapshots" and not r["kept_because"]) > 2e5
    assert sum(path.stat().st_size for path in harness.home.glob("snapshots/**/*.pack")) < 10_000
    assert "only-old.bin was deleted" in harness.cli("replay", old.id).stdout
    assert "snapshots are gone" in harness.cli("undo", old.id, expect=1).stderr
    harness.cli("undo")
    assert contents(harness.workspace) == start
    harness.cli("resume", old.id, "Go.")
    ran = harness.cli("changes", old.id, "--json", expect=1)
    assert [f["path"] for f in ran.json["files"]] == ["app.txt"] and "turn 1" in ran.stderr
    old.assert_clean_audit()


def test_a_change_is_stored_while_another_git_holds_a_pack_of_the_same_change(tmp_path):
    empty = entries.Entry("100644", "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391")
    change = [("new.txt", entries.Version(empty, b""))]
    first, second = Repository(tmp_path / "first"), Repository(tmp_path / "second")
    with first.writing(), second.writing():
        tree = first.edit(EMPTY_TREE, change)
        (pack,) = first.objects.glob("pack/*.pack")
        (second.objects / "pack" / f"{pack.stem}.keep").touch()  # Git makes this first.
        assert second.edit(EMPTY_TREE, change) == tree

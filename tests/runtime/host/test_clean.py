import fcntl
import os
import shutil
import time
from pathlib import Path

import pytest

from support import logs, subagents
from support.harness import call, needs_sandbox, until
from wakeline.events.lock import Lock
from wakeline.projections import catalog

pytestmark = pytest.mark.filterwarnings("ignore:.*/damaged/session")  # The damage is deliberate.

ALL = ("--caches", "--logs", "--older-than", "0m")
MB = 1_000_000


def fill(folder, size=10):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "file").write_bytes(os.urandom(size))
    return folder


def stored(harness, id, ending="completed", days=0, **header):
    """Return the folder of a session that has a temp folder. With no ending, it has crashed."""
    rows = [*logs.opening(), *([logs.assistant(), *logs.closing(ending)] if ending else [])]
    log = logs.stored(harness, rows, id, **header)
    os.utime(log, (then := time.time() - days * 86400 - 1, then))
    fill(log.parent / "scratch" / "tmp")
    return log.parent


def child_of(harness, parent, **options):
    return stored(harness, "child", origin="subagent", parentSession=parent.name, **options)


def waiting(harness, *flags):
    folder = harness.play([call("read", file_path=".env"), "Done."], *flags, expect=3).path.parent
    fill(folder / "scratch" / "tmp")
    return folder


def in_worktree(harness, *script):
    if not (harness.workspace / ".git").exists():
        harness.git("init")
        harness.write(".gitignore", "ignored\n")
        harness.git("add", ".")
        harness.git("commit", "-m", "first")
    log = harness.play([*script, "Done."], "--worktree")
    return log.path.parent, Path(log.summary.worktree)


def clean(harness, *flags):
    return harness.cli("clean", "--json", *flags).json


def have_temp(*folders):
    return [any(folder.glob("scratch*")) for folder in folders]


def snapshot(root):
    found = {path: path.lstat() for path in root.rglob("*")}
    return {path: (s.st_mode, s.st_size, s.st_ctime_ns) for path, s in found.items()}


def as_ordinary_user(harness):
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root cannot be denied a file without setpriv")
        harness.command[:0] = ["setpriv", "--bounding-set=-all"]


def test_the_temp_folder_of_every_idle_session_is_freed_and_nothing_else(harness):
    paused = stored(harness, "paused", "paused")
    idle = [paused, child_of(harness, paused), stored(harness, "crashed", None)]
    idle.append(stored(harness, "damaged", tail=b"not a frame" * 9))
    kept = [
        fill(paused / "output"),
        fill(paused / "undone"),
        fill(harness.home / "cache/packages/a"),
    ]
    rows = clean(harness)
    assert have_temp(*idle) == [False] * 4
    assert all((folder / "file").exists() for folder in kept) and len(harness.logs()) == 4
    assert {row["session"] for row in rows} == {folder.name for folder in idle}
    for row in rows:
        assert row.keys() == {"session", "path", "kept_because", "kind", "bytes"}
        assert (row["kind"], row["kept_because"], row["bytes"] > 0) == ("tmp", None, True)
    assert clean(harness) == []


@needs_sandbox
def test_a_running_session_keeps_everything_and_can_resume_after_a_later_clean(harness):
    command = "echo mine > /tmp/a; touch begun; until [ -e go ]; do sleep 0.01; done; cat /tmp/a"
    script = [call("bash", command=command), call("bash", command="ls -A /tmp; echo > /tmp/b")]
    host = harness.spawn("run", "Go.", "-m", harness.script([*script, "Done."]), "--max-steps", 1)
    until((harness.workspace / "begun").exists)
    kept = {row["kind"] for row in clean(harness, *ALL) if "running" in (row["kept_because"] or "")}
    assert kept == {"tmp", "log", "snapshots", "packages"}
    harness.write("go")
    assert host.wait(20) == 4
    clean(harness, "--caches")
    harness.cli("resume", "last", "--max-steps", 9)
    first, second = harness.log().results
    assert (first.text, second.value["exit_code"], "a" in second.text.split()) == ("mine", 0, False)


def test_a_pending_call_keeps_its_temp_folder_unless_an_age_is_given(harness):
    folder = waiting(harness)
    assert "--older-than" in clean(harness)[0]["kept_because"]
    harness.cli("approve", harness.cli("inbox", "--json").json[0]["id"])
    clean(harness)
    clean(harness, "--older-than", "1h")
    assert have_temp(folder) == [True]
    clean(harness, "--older-than", "0m")
    assert have_temp(folder) == [False]


def test_whatever_commands_left_is_removed_and_no_link_is_followed(harness):
    folder, worktree = in_worktree(harness)
    outside = fill(harness.root / "outside")
    temp = fill(folder / "scratch" / "tmp")
    (temp / "link").symlink_to(outside)
    (temp / "broken").symlink_to("nowhere")
    os.mkfifo(temp / "pipe")
    for path in (fill(temp / "a" / "b"), temp / "a", fill(worktree / "ignored"), outside):
        path.chmod(0 if path.name == "a" else 0o500)
    deep = os.open(fill(folder / "scratch.left"), os.O_RDONLY)
    for _ in range(1100):  # This is deeper than Python's stack, and than the longest path.
        os.mkdir("deeper", dir_fd=deep)
        above, deep = deep, os.open("deeper", os.O_RDONLY, dir_fd=deep)
        os.close(above)
    os.close(deep)
    (linked := stored(harness, "linked") / "scratch").rename(harness.root / "moved")
    linked.symlink_to(outside)
    as_ordinary_user(harness)
    assert [row["kept_because"] for row in clean(harness)] == [None] * 4
    assert have_temp(folder, linked.parent) == [False, False] and not worktree.exists()
    assert (outside / "file").exists() and outside.stat().st_mode & 0o777 == 0o500


def test_a_dry_run_changes_nothing_and_tells_what_a_real_one_does(harness):
    in_worktree(harness)
    fill(stored(harness, "old", days=9) / "output")
    fill(harness.home / "cache/packages/a")
    time.sleep(0.03)  # Only then may a log's summary be cached.
    before = snapshot(harness.root)
    planned = clean(harness, *ALL, "--dry-run")
    assert "would remove" in harness.cli("clean", *ALL, "--dry-run").stdout
    assert snapshot(harness.root) == before
    assert {row["kind"] for row in planned} == {
        "tmp",
        "worktree",
        "output",
        "log",
        "snapshots",
        "packages",
    }
    assert [row for row in clean(harness, *ALL) if row["kind"] != "index"] == planned
    assert not any(os.path.exists(row["path"]) for row in planned)
    assert "wakeline/" not in harness.git("branch")


def test_sizes_are_shown_by_kind_with_the_largest_first(harness):
    folder = stored(harness, "s1")
    os.link(fill(folder / "scratch", MB) / "file", folder / "scratch" / "same")
    fill(folder / "output", 2 * MB)
    cache = fill(harness.home / "cache/packages/a", 3 * MB)
    lines = [" ".join(line.split()) for line in harness.cli("clean").stdout.splitlines()]
    assert f"removed {folder / 'scratch'}" in lines
    assert "sessions' /tmp 1.0 MB 1.0 MB 0" in lines and "clipped output 2.0 MB 0 2.0 MB" in lines
    first = lines[lines.index("LARGEST") + 1]
    assert first.startswith(f"3.0 MB packages {cache}") and "--caches" in first


def test_logs_go_by_whole_trees_that_are_old_throughout(harness):
    old, recent = stored(harness, "old", None, days=9), stored(harness, "recent", days=1)
    parent = stored(harness, "parent", days=9)
    child = child_of(harness, parent, days=5)
    clean(harness, "--logs", "--older-than", "1w")
    assert not old.exists() and have_temp(recent, parent, child) == [True] * 3
    lock = Lock(child)
    clean(harness, "--logs", "--older-than", "3d")
    assert parent.exists() and have_temp(child) == [True]
    lock.release()
    clean(harness, "--logs", "--older-than", "3d")
    assert [row["id"] for row in harness.cli("ls", "--json").json] == ["recent"]


def test_logs_that_still_matter_are_kept(harness):
    unsaved, worktree = in_worktree(harness, call("write", file_path="new", content="work"))
    subagents.configure(harness)
    asks = subagents.child("a", call("read", file_path=".env"), "Read.")
    script = [subagents.parent(subagents.sub("a", background=True), *subagents.IDLE), asks]
    harness.cli("run", "Go.", "-m", harness.script(script), expect=3)
    stored(harness, "damaged", tail=b"not a frame" * 9)
    elsewhere = stored(harness, "linked").rename(harness.root / "elsewhere")
    (unsaved.parent / "linked").symlink_to(elsewhere)
    shutil.copy(elsewhere / "session.v4.jsonl.zstd", harness.home / "sessions/loose.jsonl.zstd")
    orphan = fill(harness.home / "worktrees" / "orphan")
    before = [log.path for log in harness.logs()]
    printed = harness.cli("clean", *ALL).stdout
    assert [log.path for log in harness.logs()] == before and len(before) == 6
    assert (worktree / "new").exists() and (orphan / "file").exists()
    for reason in ("uncommitted changes", "is waiting", "is damaged", "is linked", "has no log"):
        assert reason in printed


def test_a_session_that_is_used_while_clean_runs_is_kept(harness, monkeypatch):
    folder, summaries = stored(harness, "s1", days=9), catalog.summaries

    def then_used(*arguments):
        listed = summaries(*arguments)
        with (folder / "session.v4.jsonl.zstd").open("ab") as log:
            log.write(logs.frame({"seq": 7} | logs.row("turn/start", {"turn": 2})))
        return listed

    monkeypatch.setattr(catalog, "summaries", then_used)
    clean(harness, "--logs", "--older-than", "2999-01-01")
    assert have_temp(folder) == [True]


def test_caches_go_by_age_and_an_index_is_built_again(harness):
    stored(harness, "s1")
    hits = harness.cli("search", "Hello", "--json").json
    old, new = (fill(harness.home / "cache" / "packages" / name) for name in ("old", "new"))
    for path in (old / "file", old):
        os.utime(path, (0, 0))
    clean(harness, "--caches", "--older-than", "1d")
    assert (old.exists(), new.exists()) == (False, True)
    (index,) = harness.home.glob("cache/search/*.sqlite")
    with index.with_suffix(".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        clean(harness, "--caches")
        assert (index.exists(), new.exists()) == (True, False)
    clean(harness, "--caches")
    assert not index.exists() and harness.cli("search", "Hello", "--json").json == hits


@pytest.mark.parametrize(
    "flags", [["--logs"], ["--older-than", "30"], ["--logs", "--older-than", ""]], ids=str
)
def test_a_missing_or_bad_age_is_an_error_and_nothing_is_removed(harness, flags):
    folder = stored(harness, "s1", days=99)
    error = harness.cli("clean", *flags, expect=2).stderr
    assert "--older-than" in error and "an age" in error
    assert have_temp(folder) == [True]

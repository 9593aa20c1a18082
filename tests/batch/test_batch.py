"""`wakeline batch` on one machine."""

import json
import resource
import shutil
import signal
from pathlib import Path

import pytest

from support.harness import call, rule, until
from support.terminals import Terminal
from support.workflows import at, define, finish, repository, write

pytestmark = pytest.mark.slow

ASK = call("read", file_path=".env")


def tasks(harness, *rows):
    (path := harness.root / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


def named(*prompts):
    return [{"id": prompt, "prompt": f"Do {prompt}."} for prompt in prompts]


def statuses(summaries):
    return {summary["task"]: summary["status"] for summary in summaries}


def by_task(harness):
    return {log.summary.task: log for log in harness.logs() if not log.summary.parent}


def test_all_faults_are_named_before_anything_starts(harness):
    repository(harness)
    (harness.root / "plain").mkdir()
    (harness.root / "other" / ".wakeline").mkdir(parents=True)
    (harness.root / "other/.wakeline/config.yaml").write_text("test_command: make\n")
    harness.git("clone", "-q", ".", "../clone")
    (harness.root / "clone/.git").rename(harness.root / "other/.git")
    wrong = {
        "not a folder": {"project": "nowhere"},
        "URL only with --fleet": {"project": "file:///project.git"},
        "needs a git repository": {"project": "plain"},
        "wakeline trust": {"project": "other"},
        "no branch, tag or commit `--all`": {"ref": "--all"},
        "unknown workflow": {"workflow": "fixx"},
        "test_command": {"workflow": "fix"},
        "ANTHROPIC_API_KEY": {"model": "anthropic/claude"},
        "gone.yaml": {"model": "script/gone.yaml"},
        "unknown role": {"role": "codr"},
        "unknown column": {"branch": "main"},
    }
    path = tasks(harness, {"prompt": "Fine."}, *({"prompt": "Go."} | row for row in wrong.values()))
    ran = harness.cli("batch", path, "-m", harness.script(["Done."]), expect=2)
    for line, (said, cause) in enumerate(zip(ran.stderr.splitlines()[:-1], wrong, strict=True), 2):
        assert f"line {line}: " in said
        assert cause in said
    assert harness.logs() == []


def test_tasks_start_at_their_refs_and_the_same_command_goes_on(harness):
    repository(harness, snapshots=True)
    harness.git("switch", "-c", "next")
    harness.write("sub/next.txt")
    harness.git("add", ".")
    harness.git("commit", "-m", "Next")
    harness.git("switch", "main")
    nodes = {"code": {"type": "task", "role": "coder", "next": "ask"}}
    define(harness, nodes | {"ask": {"type": "human", "question": "Ship?"}})
    refused = {"error": {"status": 400, "times": 1}, "text": "Done."}
    mock = harness.mock(
        [
            rule("Do write.", write("new.txt"), "Done."),
            rule("Do fail.", refused),
            rule("Do ask.", ASK, "Done."),
            rule("Do drop.", ASK),
            rule("Say it.", "Said."),
            at("code", finish()),
        ]
    )
    rows = named("write", "fail", "ask", "drop")
    rows[0] |= {"ref": "next", "project": "work"}
    rows += [{"id": "run", "prompt": "Add.", "workflow": "flow", "ref": "next"}]
    command = ("batch", tasks(harness, *rows), "-m", "openai/mock", "-j", 2)
    first = harness.cli(*command, "--json", expect=3).json
    assert [s["status"] for s in first] == ["completed", "failed", "waiting", "waiting", "waiting"]
    has_next = [Path(s["worktree"], "sub/next.txt").exists() for s in first]
    assert has_next == [True, False, False, False, True]
    logs = by_task(harness)
    logs["run"].assert_event("run-started", base_branch="next")
    logs["write"].assert_rerun()
    harness.cli("merge", logs["write"].id)
    assert (harness.workspace / "new.txt").read_text() == "new\n"

    harness.git("branch", "-D", "next")  # The tasks that started there no longer need it.
    harness.cli("approve", first[2]["questions"][0]["id"])
    harness.cli("cancel", first[3]["id"])
    harness.cli("deny", first[4]["questions"][0]["id"])
    tasks(harness, {"prompt": "Say it."}, *reversed(rows), {"prompt": "Say it."})
    second = harness.cli(*command, "--json", expect=1).json
    assert [s["id"] for s in second[1:-1]] == [s["id"] for s in reversed(first)]
    assert statuses(second) == dict.fromkeys(("1", "ask", "fail", "write", "7"), "completed") | {
        "run": "failed",
        "drop": "cancelled",
    }
    stored, asked = {log.path: log.path.read_bytes() for log in harness.logs()}, len(mock.requests)
    table = harness.cli(*command, expect=1).stdout
    (below := harness.workspace / "below").mkdir()
    assert "give --fresh" in harness.cli(*command, expect=2, cwd=below).stderr
    assert {log.path: log.path.read_bytes() for log in harness.logs()} == stored
    assert len(mock.requests) == asked
    assert next(row for row in table.splitlines() if row.startswith("write")).endswith("new.txt")

    assert "has no branch" in harness.cli(*command, "--fresh", expect=2).stderr
    tasks(harness, rows[0] | {"ref": "main"}, {"prompt": "Say it."})
    fresh, other = harness.cli(*command, "--fresh", "--json").json
    assert fresh["path"] not in map(str, stored)
    assert harness.cli(*command, "--json").json == [fresh, other]
    harness.cli("audit")

    shutil.rmtree(Path(fresh["path"]).parent)  # A new session must not find the old one's files.
    assert "its log is gone" in harness.cli(*command, expect=1).stdout
    shutil.rmtree(fresh["worktree"])
    assert harness.cli(*command, "--json").json[0]["files_changed"] == ["new.txt"]


def test_the_budget_counts_children_earlier_runs_and_rows_that_are_gone(harness):
    repository(harness, prices={"openai/mock": {"input": 1, "output": 0}})
    define(harness, {"code": {"type": "task", "role": "coder"}})
    dollar = {"usage": {"input": 10**6}}
    harness.mock([at("code", {"calls": [finish()]} | dollar), rule("Do ", {"text": "."} | dollar)])
    rows = named("a", "b", "c", "d")
    path = tasks(harness, rows[0] | {"workflow": "flow"}, *rows[1:])
    command = ("batch", path, "-m", "openai/mock", "-j", 1, "--json", "--budget")
    first = harness.cli(*command, 2, expect=4).json
    assert [s["status"] for s in first] == ["completed", "completed", "queued", "queued"]
    assert "budget" in first[3]["detail"]
    tasks(harness, *rows[1:])
    second = harness.cli(*command, 3, expect=4).json
    assert statuses(second) == {"b": "completed", "c": "completed", "d": "queued"}
    unpriced = harness.cli("batch", path, "-m", "openai/other", "--budget", 9, expect=2)
    assert "line 3: a budget needs a price" in unpriced.stderr


def test_running_tasks_share_the_budget(harness):
    repository(harness, prices={"openai/mock": {"input": 1, "output": 0}})
    step = {"calls": [call("read", file_path="app.txt")], "usage": {"input": 10**6}}
    harness.mock([step] * 20, strict=False)
    path = tasks(harness, *named("a", "b", "c"))
    ran = harness.cli("batch", path, "-m", "openai/mock", "--budget", 6, "--json", expect=4)
    assert 6 <= sum(summary["tree_cost_usd"] for summary in ran.json) <= 8


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_answer_counts_at_once_and_a_stopped_batch_goes_on(harness, number):
    repository(harness)
    harness.mock([rule("Do ask.", ASK, "Done."), rule("Do slow.", {"hang": True})], strict=False)
    command = ("batch", tasks(harness, *named("ask", "slow")), "-m", "openai/mock", "--json")
    process = harness.spawn(*command, "-j", 2)
    (question,) = until(lambda: harness.cli("inbox", "--json").json)
    harness.cli("approve", question["id"])
    until(lambda: by_task(harness)["ask"].status == "completed")
    until(lambda: "slow" in by_task(harness))
    by_task(harness)["slow"].wait_for("step/start")
    if number == signal.SIGINT:
        assert "another process" in harness.cli(*command, "--fresh", expect=2).stderr
    process.send_signal(number)
    out, _ = process.communicate(timeout=20)
    if number == signal.SIGINT:
        assert process.returncode == 130
        assert statuses(json.loads(out)) == {"ask": "completed", "slow": "paused"}
    mock = harness.mock([rule("Do slow.", "Done.")])
    harness.cli(*command)
    assert (len(mock.requests), len(harness.logs())) == (1, 2)
    harness.cli("audit")


@pytest.mark.parametrize("is_earlier", [False, True])
def test_a_worktree_that_a_kill_left_half_made_is_made_again(harness, is_earlier):
    repository(harness)
    # The user's filter kills the batch and its git in the middle of the checkout, once.
    harness.write(".git/info/attributes", "old.txt filter=kill\n")
    harness.git("config", "--global", "filter.kill.smudge", "kill -9 0")
    command = ("batch", tasks(harness, *named("a")), "-m", harness.script(["Done."]), "--json")
    harness.cli(*command, expect=-signal.SIGKILL, launch=True, start_new_session=True)
    harness.git("config", "--global", "filter.kill.smudge", "cat")
    if is_earlier:  # A kill a moment earlier leaves a lock, or a file that git has only opened.
        (record,) = harness.workspace.glob(".git/worktrees/*")
        (branch,) = harness.workspace.glob(".git/refs/heads/wakeline/*")
        pointer = harness.home / "worktrees" / record.name / ".git"
        for file in (record / "commondir", pointer, branch.with_suffix(".lock")):
            file.write_text("")
    (summary,) = harness.cli(*command).json
    assert Path(summary["worktree"], "old.txt").read_text() == "old.txt\n"
    assert harness.git("-C", summary["worktree"], "status", "--porcelain") == ""


def test_a_429_slows_down_other_processes_and_costs_one_task_a_retry(harness):
    repository(harness)
    error = {"status": 429, "retry_after": 1.5, "times": 3}
    limited = {"text": "Done.", "delay": 0.7, "error": error}
    harness.mock([rule("Do ", limited), rule("Later.", "Done.")])
    (later := harness.root / "later.csv").write_text("id,prompt\nlater,Later.\n")
    process = harness.spawn("batch", tasks(harness, *named("a", "b", "c")), "-m", "openai/mock")
    retry, *_ = until(lambda: [e for log in harness.logs() for e in log.events("llm/retry")])
    harness.cli("batch", later, "-m", "openai/mock")
    assert process.wait(20) == 0
    (reply,) = by_task(harness)["later"].events("assistant/message")
    assert reply["time"] - retry["time"] >= 1400
    assert sum(len(log.events("assistant/attempt")) for log in harness.logs()) == 3
    assert sum(len(log.events("llm/retry")) for log in harness.logs()) < 3
    harness.cli("audit")


def test_a_terminal_shows_the_totals_while_tasks_run_and_then_the_table(harness):
    repository(harness)
    harness.mock([rule("Do ask.", ASK), rule("Do a.", "Done.")], strict=False)
    command = ("batch", tasks(harness, *named("ask", "a")), "-m", "openai/mock")
    terminal = Terminal(harness, *command, "--wait-for-approval")
    terminal.until(lambda: terminal.cursor_row.startswith("2 tasks: 1 completed, 1 waiting"))
    harness.cli("cancel", by_task(harness)["ask"].id)
    terminal.see(r"^TASK .*\nask +\w{8} +cancelled(.*\n)+a +\w{8} +completed.*\n2 tasks: 1 comp")
    assert "1 waiting" not in terminal.text


def test_the_limit_on_open_files_is_raised_or_named(harness):
    repository(harness)
    script = harness.script([{"text": "Done.", "delay": 0.5}])
    command = ("batch", tasks(harness, *named(*"abcdef")), "-m", script, "-j", 6)

    def limited(soft, hard):
        return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}

    assert "lower -j" in harness.cli(*command, expect=2, **limited(32, 32)).stderr
    harness.cli(*command, **limited(32, 256))

"""Runs at awkward points."""

import json

import pytest

from support.harness import call, until
from support.workflows import at, define, finish, path, repository, shipped, start, write
from wakeline.runtime.config import workflows

TASK = {"type": "task"}


@pytest.fixture
def repo(harness):
    return repository(harness)


def code(command, **more):
    return {"type": "code", "command": command, "timeout_sec": 20} | more


def wait_for(name):
    return f"until test -e {name}; do sleep 0.02; done"


@pytest.mark.writable_root
def test_a_note_to_a_task_that_is_out_of_budget_waits_for_the_resume(repo):
    dear = {"calls": [call("bash", command=wait_for(repo.root / "go"))], "usage": {"output": 10**6}}
    model = repo.script([at("do", dear), {"when": "Again.", "replies": [finish("Fresh.")]}])
    repo.configure(prices={model: {"input": 0, "output": 1}})
    define(repo, {"do": TASK})
    host = repo.spawn("start", "flow", "Go.", "-m", model, "--budget", 0.5)
    repo.log(timeout=20)
    until(lambda: any(child.events("tool/call") for child in repo.log().children()))
    repo.cli("steer", "last", "Again.")
    repo.write("../go")
    assert host.wait(10) == 4
    assert repo.cli("resume", "last", "--budget", 5, "--json").json["answer"] == "Fresh."
    assert len(repo.log().children()[0].messages("steering")) == 1


GATE = {"type": "gate", "checks": ["tests"]}
FAN = {"type": "parallel", "branches": ["a", "b"]}


@pytest.mark.parametrize(
    ("nodes", "last"),
    [
        ({"g": GATE | {"on_pass": "z", "on_fail": "a"}, "a": TASK | {"next": "g"}, "z": TASK}, "z"),
        (
            {"z": TASK | {"next": "g"}, "g": GATE | {"on_fail": "a"}, "a": TASK | {"next": "g"}},
            "az",
        ),
        ({"f": FAN | {"join": "z"}, "a": TASK | {"next": "end"}, "b": TASK, "z": TASK}, "z"),
        (
            {
                "f": FAN | {"join": "z"},
                "a": TASK | {"next": "g"},
                "g": GATE | {"on_fail": "a"},
                "b": TASK,
                "z": TASK,
            },
            "z",
        ),
        ({"f": FAN | {"join": "g"}, "a": TASK, "b": TASK, "g": GATE | {"on_fail": "f"}}, "ab"),
        (
            {
                "o": {"type": "parallel", "branches": ["f", "c"], "join": "z"},
                "f": FAN,
                **dict.fromkeys("abcz", TASK),
            },
            "z",
        ),
        (
            {
                "a": TASK | {"next": "z"},
                "z": TASK | {"next": "d"},
                "d": {"type": "decide", "options": {"again": "a", "done": "end"}},
            },
            "z",
        ),
    ],
)
def test_which_tasks_are_last(nodes, last):
    document = {"workflow": "w", "start": next(iter(nodes)), "nodes": nodes}
    assert workflows.parse(json.dumps(document).encode(), "w.yaml").last_tasks() == set(last)


@pytest.mark.writable_root
def test_a_branch_that_ends_first_does_not_take_anothers_change(repo):
    gate = {"type": "gate", "checks": [{"changes": "b"}]}
    nodes = {
        "fan": FAN | {"join": "gate"},
        "a": code(wait_for("made"), next="tell"),
        "tell": code(f"touch {repo.root}/go"),
        "b": code(f"sleep 0.3; touch made; {wait_for(repo.root / 'go')}"),
        "gate": gate,
    }
    define(repo, nodes)
    assert path(start(repo, []))[-1] == "gate"


def test_odd_paths_are_shipped_and_one_that_came_and_went_is_not(repo):
    command = (
        "touch gone && git add gone && rm gone; git rm -q app.txt; rm old.txt; mkdir old.txt; "
        "touch -- old.txt/in -x ':(top)y' \"$(printf 'caf\\351')\" $'a\\nb'; ln -s nowhere link; "
        "mv lib src; ln -s src lib"
    )
    repo.write("lib/a")
    repo.git("add", ".")
    repo.git("commit", "-m", "A folder")
    define(repo, {"do": code(command, next="ship"), "ship": {"type": "git"}})
    log = start(repo, [])
    added = ["-x", ":(top)y", '"a\\nb"', '"caf\\351"', "link", "old.txt/in", "lib", "src/a"]
    assert sorted(shipped(repo, log)[0]) == sorted(
        ["D app.txt", "D old.txt", "D lib/a", *(f"A {name}" for name in added)]
    )
    assert repo.git("-C", log.summary.worktree, "status", "-s") == ""


def test_a_task_that_cannot_be_opened_again_keeps_its_session(repo):
    repo.role("mine", tools=["write"], max_steps=1)
    define(repo, {"do": TASK | {"role": "mine", "next": "ship"}, "ship": {"type": "git"}})
    start(repo, [write("early"), write("late"), finish()], expect=4)
    (repo.home / "workflows/flow.yaml").unlink()
    (repo.home / "roles/mine.yaml").unlink()
    assert "unknown role `mine`" in repo.cli("resume", "last", expect=4).stderr
    repo.role("mine", tools=["write"])
    repo.cli("resume", "last")
    assert shipped(repo, repo.log()) == (["A early", "A late"], 1)
    assert len(repo.log().children()) == 1


def test_a_chats_run_keeps_each_roles_tier_where_only_tiers_are_set(repo):
    begin = call("start_workflow", workflow="flow", request="The job.")
    cheap = repo.script(
        [
            {"when": "Please", "replies": [begin, "Started."]},
            at("do", "Cheap."),
            {"when": "answer: ", "replies": ["Over."]},
        ]
    )
    strong = repo.write("../strong.yaml", json.dumps([finish("Strong.")]))
    repo.configure(tiers={"cheap": cheap, "strong": f"script/{strong}"})
    repo.role("thinker", model_tier="strong")
    nodes = {"think": TASK | {"role": "thinker", "next": "do"}, "do": TASK}
    define(repo, nodes)
    repo.cli("chat", input=b"Please do it.\n")
    (run,) = repo.log().children()
    assert [ended["output"] for ended in run.data("node-ended")] == ["Strong.", "Cheap."]


@pytest.mark.writable_root
def test_a_gate_that_was_cut_short_runs_all_its_checks_again(repo):
    flag, inside = repo.write("../flag"), repo.root / "inside"
    block = f"test -e {inside} || {{ touch {inside}; sleep 60; }}"
    checks = [{"command": f"test -e {flag}"}, {"command": block}]
    define(repo, {"gate": {"type": "gate", "checks": checks}})
    host = repo.spawn("start", "flow", "Go.")
    until(inside.exists)
    host.kill()
    host.wait()
    flag.unlink()
    repo.cli("resume", "last", expect=1)
    assert path(repo.log()) == ["gate!"]

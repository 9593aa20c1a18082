"""The fleet's promise, while workers and servers fail in the middle of a batch.

Each command notes its name in `~/effects/noted`, outside the workspace, because a restored
workspace would hide a repeat. A command that is to be interrupted waits for `~/effects/go`.
"""

import fcntl
import json
import re
from collections import Counter
from contextlib import contextmanager
from glob import glob

import pytest
from msgspec.structs import replace

from support.fleet import ending
from support.harness import call, rule, until
from support.subagents import child, sub
from support.workflows import at, define, finish
from wakeline.fleet.clones import name_of

pytestmark = pytest.mark.interop

PATIENCE = 90  # seconds
UNKNOWN = "its outcome is unknown"
TEMPLATE = {"id": "t", "name": "T", "description": "Tries.", "provider": "openai", "model": "mock"}


def note(name):
    return f"echo {name} >> ~/effects/noted"


def waiting(name, sign="go"):
    return f"{note(name)}; until [ -e ~/effects/{sign} ]; do sleep 0.1; done; {note(f'{name}-end')}"


def step(name):
    return call("bash", command=f"{note(name)}; echo {name} >> {name}")


def held(name, sign="go", **more):
    return call("bash", command=f"echo {name} >> {name}; {waiting(name, sign)}", **more)


def around(task, *middle):
    return rule(f"Do {task}.", step(f"{task}-before"), *middle, step(f"{task}-after"), "Done.")


class Machine:
    """A worker with a model server and a folder of effects of its own."""

    def __init__(self, fleet, script, /, holds, **config):
        self.model = fleet.mock(script)
        self.worker = fleet.worker(writable_paths=["~/effects"], templates=[TEMPLATE], **config)
        self.home = self.worker.harness.home
        self._folder = self.home.parent / "effects"
        self._folder.mkdir()
        (self._folder / "noted").touch()
        if not holds:
            self.let_go()

    @property
    def effects(self):
        return (self._folder / "noted").read_text().split()

    def wait_for(self, *names):
        until(lambda: {*names} <= {*self.effects}, PATIENCE)

    def wait_until_it_says(self, text, times=1):
        until(lambda: self.worker.output.count(text) >= times, PATIENCE)

    def let_go(self, sign="go"):
        (self._folder / sign).touch()

    @contextmanager
    def unable_to_clone(self, url):
        """Hold the lock that the worker needs after it has taken a session of this project."""
        [mirror] = self.home.glob("fleet/*")
        (mirror / "clones").mkdir(exist_ok=True)
        with (mirror / "clones" / f"{name_of(url)}.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def was_asked(self, *texts):
        bodies = [request.body.decode() for request in self.model.requests]
        return any(all(text in body for text in texts) for body in bodies)

    def leftovers(self):
        """The folders of its sessions and their checkouts."""
        return [
            *glob(f"{self.home}/fleet/*/sessions/*"),
            *glob(f"{self.home}/fleet/*/worktrees/*/*"),
        ]


def start_batch(fleet, *tasks, **fields):
    rows = ({"id": task, "prompt": f"Do {task}."} | fields.get(task, {}) for task in tasks)
    (file := fleet.client.root / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return fleet.client.spawn("batch", file, "--fleet", "--json")


def store_without_workflow(fleet, like, session, prompt):
    """Leave what a client leaves when it dies just before it tells Temporal of a task."""
    from wakeline.fleet.submissions import (  # Most test processes need no psycopg.
        Submission,
        Submissions,
    )

    submissions = Submissions(fleet.database)
    task = replace(submissions.submission_of(like).task, session=session, prompt=prompt, batch=None)
    submissions.add(Submission(task), fleet.settings["queue"])


def outcome(fleet, batch, machines, *, repeats=(), **statuses):
    """Check what must hold after any failure, and return each task's log.

    A busy machine may miss a heartbeat and move a session once more, so the log says which calls
    had to take effect.
    """
    tasks = {summary["task"]: summary for summary in ending(batch)[1]}
    found = {task: summary["status"] for task, summary in tasks.items()}
    assert found == dict.fromkeys(tasks, "completed") | statuses, tasks
    effects = Counter(name for machine in machines for name in machine.effects)
    assert {name for name, times in effects.items() if times > 1} == {*repeats}
    fleet.cli("audit")
    logs = {log.id: log for log in fleet.logs()}
    for task, summary in tasks.items():
        ids = [summary["id"], *(one["id"] for one in summary["children"])]
        calls = [one for id_ in ids for one in logs[id_].calls() if one.name == "bash"]
        named = {re.search(r"echo (\S+)", one.arguments["command"])[1]: one for one in calls}
        done = {name for name, one in named.items() if not one.is_error}
        assert done <= effects.keys() and all(one.text is not None for one in calls)
        changes = fleet.cli("changes", summary["id"], "--json").json
        files = {file["path"] for file in changes["files"]}
        assert done - {"job", "gate"} <= files <= named.keys(), task
        assert sorted(re.findall(r"(?m)^\+(\w.*)", changes["diff"])) == sorted(files)
    return {task: logs[summary["id"]] for task, summary in tasks.items()}


def unknown_calls(log):
    return [one.arguments["command"].split()[1] for one in log.results if UNKNOWN in one.text]


def test_a_killed_workers_sessions_go_on_from_wherever_they_were(fleet):
    fleet.push({"slow-setup": ""})
    fleet.client.git("push", "-q", "origin", "main:slow")
    fleet.client.git("rm", "-q", "slow-setup")
    fleet.push({})
    script = [
        around("command", held("command")),
        around("parent", sub("helper")),
        child("helper", step("child-before"), held("child"), step("child-after"), "Helped."),
        around("job", held("job", run_in_background=True), held("beside-job")),
        around("setup"),
        at("build", step("built"), finish()),
    ]
    config = {
        "setup_command": f"if [ -e slow-setup ]; then {waiting('setup')}; fi",
        "test_command": waiting("gate"),
    }
    old = Machine(fleet, [*script, around("model", {"hang": True})], True, **config)
    new = Machine(fleet, [*script, around("model")], False, **config)
    check = {"type": "gate", "checks": ["tests"]}
    for machine in (old, new):
        define(machine.worker.harness, {"build": {"type": "task", "next": "check"}, "check": check})
    old.worker.start(jobs=6, wait=False)
    tasks = ("command", "parent", "job", "model", "setup", "gate")
    batch = start_batch(fleet, *tasks, setup={"ref": "slow"}, gate={"workflow": "flow"})
    old.wait_until_it_says(": taken", len(tasks))
    new.worker.start(jobs=6, wait=False)
    old.wait_for("command", "child", "job", "beside-job", "setup", "gate")
    until(lambda: old.was_asked("model-before"), PATIENCE)
    old.worker.kill()
    new.wait_until_it_says(": taken")
    old.let_go()

    # These two are the user's own commands, and the new workspace needs them.
    logs = outcome(fleet, batch, (old, new), repeats=("setup", "gate"))
    assert not [name for name in old.effects if name.endswith("-end")]
    assert unknown_calls(logs["command"]) == ["command"] and unknown_calls(logs["model"]) == []
    assert unknown_calls(fleet.log(logs["parent"].summary.children[0].id)) == ["child"]
    assert new.was_asked("Do command.", UNKNOWN) and new.was_asked("child-before", UNKNOWN)
    assert new.was_asked("Do parent.", "Helped.") and "setup-end" in new.effects
    assert [job["status"] for job in logs["job"].data("job/settled")] == ["killed"]
    fleet.cli("merge", logs["parent"].id)
    merged = fleet.client.git("ls-files", "--others").split()
    assert merged == ["child-after", "child-before", "parent-after", "parent-before"]

    assert old.leftovers()
    old.worker.start()
    until(lambda: not (old.leftovers() or new.leftovers()))


def test_a_frozen_worker_that_thaws_appends_nothing_and_starts_no_call(fleet):
    script = [around("one", held("one")), around("two", [held("two"), step("two-next")])]
    fleet.client.git("clone", "-q", "--bare", ".", other := str(fleet.client.root / "other.git"))
    allowed = {"allowed_urls": [str(fleet.repository), other]}
    old, new = (Machine(fleet, script, True, fleet=allowed) for _ in range(2))
    old.worker.start(jobs=2, wait=False)
    batch = start_batch(fleet, "one", "two", two={"project": other})
    old.wait_until_it_says(": taken", 2)
    new.worker.start(jobs=2, wait=False)
    old.wait_for("one", "two")
    new.worker.wait_until_ready()
    frames = "SELECT session, end_offset FROM wakeline.frames WHERE epoch = 1 ORDER BY 1, 2"
    # The second log is taken but not yet extended at the thaw, so only the epoch protects it.
    with new.unable_to_clone(other):
        old.worker.freeze()
        old.let_go()  # Its commands end, so it has results to append when it thaws.
        old.wait_for("one-end", "two-end")
        new.wait_for("one-after")
        until(lambda: fleet.database.query("SELECT min(epoch) FROM wakeline.trees")[0][0] > 1)
        asked, effects, stored = len(old.model.requests), old.effects, fleet.database.query(frames)
        old.worker.thaw()
        until(lambda: not old.leftovers(), PATIENCE)
        assert fleet.database.query(frames) == stored
        old.wait_until_it_says("the worker lost the session", 2)

    logs = outcome(fleet, batch, (old, new))
    assert (len(old.model.requests), old.effects) == (asked, effects)
    assert unknown_calls(logs["one"]) == ["one"] and new.was_asked("Do one.", UNKNOWN)
    assert unknown_calls(logs["two"]) == ["two"] and "two-next" not in new.effects


def test_sessions_wait_for_a_crashed_database_and_outlast_a_crashed_temporal(fleet, postgres):
    script = [around("one", held("one")), around("two", held("two"), held("second", "on"))]
    script.append(around("orphan"))
    machines = [Machine(fleet, script, True), Machine(fleet, script, True)]

    def effects():
        return {name for machine in machines for name in machine.effects}

    for machine in machines:
        machine.worker.start(jobs=1, wait=False)
    batch = start_batch(fleet, "one", "two")
    until(lambda: {"one", "two"} <= effects(), PATIENCE)
    store_without_workflow(fleet, fleet.logs()[0].id, "session-orphan", "Do orphan.")

    postgres.stop("immediate")
    asked = [len(machine.model.requests) for machine in machines]
    for machine in machines:
        machine.let_go()
        machine.wait_until_it_says("sessions wait until it answers")
    until(lambda: {"one-end", "two-end"} <= effects())
    during = effects()
    fleet.temporal.stop()
    fleet.temporal.start()  # This takes seconds, in which nothing may start.
    assert (effects(), [len(machine.model.requests) for machine in machines]) == (during, asked)
    postgres.start()
    until(lambda: {"second", "two-after"} & effects(), PATIENCE)

    fleet.temporal.stop()
    for machine in machines:
        machine.let_go("on")
    fleet.temporal.start()
    until(lambda: (log := fleet.log("session-orphan")) and log.status == "completed", PATIENCE)
    outcome(fleet, batch, machines)
    assert {"one-after", "two-after"} <= effects()


def test_a_stopped_worker_hands_its_sessions_over_and_they_can_be_cancelled(fleet):
    fleet.settings["heartbeat_timeout_sec"] = 10 * PATIENCE  # So no time-out can move a session.
    fleet.client.configure(fleet=fleet.settings)
    script = [around("moved", held("moved"))]
    script += [around(task, held(task), held(f"{task}-again")) for task in ("client", "temporal")]
    old, new = Machine(fleet, script, True), Machine(fleet, script, True)
    old.worker.start(jobs=3, wait=False)
    batch = start_batch(fleet, "moved", "client", "temporal")
    old.wait_until_it_says(": taken", 3)
    new.worker.start(jobs=4, wait=False)
    old.wait_for("moved", "client", "temporal")
    old.worker.process.terminate()
    assert old.worker.process.wait(PATIENCE) == 0, old.worker.output
    assert not old.leftovers()

    new.wait_for("moved-after", "client-again", "temporal-again")
    sessions = {log.summary.task: log.id for log in fleet.logs()}
    assert fleet.cli("cancel", sessions["client"], "--json").json["status"] == "cancelled"
    fleet.temporal.cli("workflow", "cancel", "--workflow-id", sessions["temporal"])

    logs = outcome(fleet, batch, (old, new), client="cancelled", temporal="cancelled")
    assert "moved" in logs["moved"].summary.files_changed  # Unlike a kill, this loses no file.
    assert logs["moved"].ends == ["suspended", "completed"]
    assert new.was_asked("Do moved.", "it may have taken effect in part", "may or may not be there")
    until(lambda: not new.leftovers())
    old.let_go()
    new.let_go()
    until(lambda: fleet.workflow(sessions["temporal"])[0] == "CANCELED")
    assert not [name for name in old.effects + new.effects if name.endswith("-end")]

"""A served session that waits for a person has no host, and gets one when it has work."""

import os
import random
import threading
import time
from pathlib import Path

import pytest

from support import subagents
from support.harness import call, rule, until
from support.server import Server
from support.workflows import at, define, finish, repository, write
from wakeline.events import changes
from wakeline.events.lock import is_locked
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.parking import reasons_to_wake
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.runtime.host import control, parked
from wakeline.runtime.host.parked import ParkedTrees

slow = pytest.mark.slow
ASKS = rule("Go.", write("made"), "Done.")
YES = Answer(True, person("cli"))
BRANCHES = {
    "fan": {"type": "parallel", "branches": ["do", "ask"], "join": "end"},
    "do": {"type": "task", "next": "end"},
    "ask": {"type": "human", "question": "Well?", "next": "end"},
    "end": {"type": "human", "question": "All right?"},
}


def serve(harness, *script):
    harness.configure(gate_policies={"write": "ask"})
    return Server(harness, "-m", harness.script(list(script)))


def until_parked(harness, server, count=1):
    """Return the open questions, once no log is locked."""
    until(lambda: len(server.get("/inbox")) == count)
    folders = list((harness.home / "sessions").glob("*/*/"))
    until(lambda: not any(map(is_locked, folders)))
    return [question["id"] for question in server.get("/inbox")]


def with_a_parked_child(harness):
    subagents.configure(harness, gate_policies={"write": "ask"})
    script = [
        subagents.parent(subagents.sub("a", background=True), "Started."),
        subagents.child("a", write("made"), "Made."),
        rule("Hello", "Hi."),
        rule("Made.", "It is made."),
    ]
    server = Server(harness, "-m", harness.script(script))
    thread = server.post("/runs", input="Go.")["id"]
    return server, thread, *until_parked(harness, server)


@slow
@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="It counts in /proc.")
def test_parked_sessions_hold_no_thread_descriptor_or_process(harness):
    server = serve(harness, ASKS)
    proc = Path(f"/proc/{server.process.pid}")

    def held():
        children = "".join(file.read_text() for file in proc.glob("task/*/children"))
        return len(os.listdir(proc / "task")), len(os.listdir(proc / "fd")), len(children.split())

    server.post("/runs", input="Go.")
    until_parked(harness, server)
    threads, descriptors, _ = held()
    for _ in range(8):
        server.post("/runs", input="Go.")
    until_parked(harness, server, 9)
    until(lambda: len(os.listdir(proc / "task")) <= threads + 2)  # The pool may have grown.
    assert held()[1] <= descriptors and held()[2] == 0


@slow
def test_answers_from_another_process_go_on_in_the_server_also_after_a_kill(harness):
    server = serve(harness, ASKS)
    ids = [server.post("/runs", input="Go.")["id"] for _ in range(4)]
    until_parked(harness, server, 4)
    plain, resumed, meanwhile, later = (server.get(f"/runs/{i}")["questions"][0]["id"] for i in ids)
    assert "wakeline resume" not in harness.cli("approve", plain).stderr
    assert "Done." not in harness.cli("approve", resumed, "--resume").stdout
    for id in ids[:2]:
        server.wait(id, status="completed", answer="Done.")
    server.process.kill()
    server.process.wait()
    assert "wakeline resume" in harness.cli("approve", meanwhile).stderr
    server = Server(harness)
    server.wait(ids[2], status="completed", answer="Done.")
    harness.cli("deny", later)
    server.wait(ids[3], status="completed", answer="Done.")
    for log in harness.logs():
        assert log.ends == ["completed"]
        log.assert_clean_audit()


@slow
def test_no_answer_is_lost_while_its_session_parks(harness):
    server = serve(harness, rule("Go.", *[write(f"made{n}") for n in range(12)], "Done."))
    id, store = server.post("/runs", input="Go.")["id"], Store(harness.home / "sessions")
    log, seeded, asked = store.log_of(id), random.Random(0), set()
    while len(asked) < 12:
        (question,) = until(lambda: catalog.summary_of(log).questions)
        asked.add(question.id)
        time.sleep(seeded.random() / 200)
        control.answer(store, question.id, YES, among=[(log, question)])
    server.wait(id, status="completed", answer="Done.")
    assert len(list(harness.workspace.glob("made*"))) == 12
    harness.log().assert_clean_audit()


@slow
def test_a_conversation_with_a_parked_child_talks_and_hears_the_result(harness):
    server, thread, question = with_a_parked_child(harness)
    assert server.post("/runs", input="Hello", thread=thread)["warnings"] == []
    server.wait(thread, turns=2, answer="Hi.", status="waiting")
    until_parked(harness, server)
    harness.cli("message", thread, "Hello again")
    until(lambda: harness.log(thread).ends == ["completed"] * 3)
    until_parked(harness, server)
    harness.cli("approve", question)
    server.wait(thread, answer="It is made.", status="completed")
    harness.log(thread).assert_clean_audit()


@slow
def test_a_conversation_hears_of_a_cancelled_run_unless_it_was_cancelled_too(harness):
    define(repository(harness), {"ask": {"type": "human", "question": "Well?"}})
    begin = call("start_workflow", workflow="flow", request="Job.")
    server = serve(harness, rule("Please", begin, "Started."), rule("cancel", "A pity."))
    whole, in_part = (server.post("/runs", input="Please.")["id"] for _ in range(2))
    until_parked(harness, server, 2)
    harness.cli("cancel", whole)
    harness.cli("cancel", harness.log(in_part).children()[0].id)
    server.wait(in_part, answer="A pity.", status="completed")
    summary = server.get(f"/runs/{whole}")
    assert [s["status"] for s in (summary, *summary["children"])] == ["cancelled"] * 2
    assert not reasons_to_wake(catalog.tree_of(Path(summary["path"])))
    assert harness.log(whole).ends == ["completed", "aborted"]


@slow
def test_a_parent_goes_on_when_the_child_that_it_awaits_is_cancelled(harness):
    subagents.configure(harness, gate_policies={"write": "ask"})
    script = [subagents.parent(subagents.sub("a"), "Alone."), subagents.child("a", write("made"))]
    server = Server(harness, "-m", harness.script(script))
    thread = server.post("/runs", input="Go.")["id"]
    until_parked(harness, server)
    assert not reasons_to_wake(catalog.tree_of(Path(harness.log(thread).summary.path)))
    harness.cli("cancel", harness.log(thread).children()[0].id)
    server.wait(thread, answer="Alone.", status="completed")


@slow
def test_a_job_outlives_a_question_and_the_session_parks_when_it_ends(harness):
    command = "until [ -e stop ]; do sleep 0.02; done"
    job = call("bash", command=command, run_in_background=True)
    harness.configure(gate_policies={"write": "ask", "bash": "auto", "execute": "auto"})
    server = Server(harness, "-m", harness.script([job, write("made"), "Done.", "Seen."]))
    id = server.post("/runs", input="Go.")["id"]
    server.wait(id, status="waiting")
    harness.write("stop")
    (question,) = until_parked(harness, server)
    assert [job["status"] for job in harness.log().data("job/settled")] == ["completed"]
    assert server.post(f"/inbox/{question}", decision="approve")
    server.wait(id, status="completed")


@slow
def test_a_parked_run_is_steered_and_each_branch_goes_on_at_its_own_answer(harness):
    define(repository(harness), BRANCHES)
    server = serve(harness, at("do", write("made")), rule("Hurry.", finish()))
    run = server.post("/runs", workflow="flow", input="Go.")["id"]
    until_parked(harness, server, 2)
    log = Path(server.get(f"/runs/{run}")["path"])
    assert not reasons_to_wake(catalog.tree_of(log))
    server.post(f"/runs/{run}/steer", note="Hurry.")
    (of_task,) = (q["id"] for q in server.get("/inbox") if q["lineage"])
    harness.cli("approve", of_task)
    until(lambda: [e["node"] for e in harness.log(run).data("node-ended")] == ["do"])
    harness.cli("approve", *until_parked(harness, server))
    until(lambda: server.get(f"/runs/{run}")["nodes"][-1]["waits_for"])
    harness.log(run).assert_clean_audit()


@slow
def test_a_run_that_was_killed_beside_its_question_does_not_only_wait(harness):
    define(repository(harness), BRANCHES)
    server = serve(harness, at("do", {"hang": True}))
    run = server.post("/runs", workflow="flow", input="Go.")["id"]
    server.wait(run, status="waiting")
    until(lambda: any(task.events("step/start") for task in harness.log(run).children()))
    server.process.kill()
    server.process.wait()
    serve(harness, at("do", finish()))
    until(lambda: [e["node"] for e in harness.log(run).data("node-ended")] == ["do"])
    assert harness.log(run).status == "waiting"


class Waker:
    """`ParkedTrees` alone, as a process without HTTP would use it."""

    def __init__(self, harness):
        self.store, self.woken = Store(harness.home / "sessions"), []
        self.trees = ParkedTrees(self.store, self.woken.append, lambda _: False)
        harness.stack.callback(self.trees.close)
        adopted = threading.Event()

        def stored():
            yield from map(catalog.tree_of, self.store.logs())
            adopted.set()

        self.trees.start(stored)
        assert adopted.wait(10)


@slow
@pytest.mark.parametrize("trouble", ["none", "deleted", "garbled", "unannounced"])
def test_only_an_answered_tree_is_woken_whatever_becomes_of_the_hints(
    harness, monkeypatch, trouble
):
    harness.configure(gate_policies={"write": "ask"})
    for _ in range(2):
        harness.play([ASKS], expect=3)
    monkeypatch.setattr(parked, "_SWEEP", 0.05 if trouble == "unannounced" else 3600)
    waker = Waker(harness)
    assert waker.woken == []
    if trouble in ("deleted", "garbled", "unannounced"):
        monkeypatch.setattr(changes, "announce", lambda *_, **__: None)
    log, _ = control.answer(waker.store, harness.log().summary.questions[0].id, YES)
    if trouble == "deleted":
        (waker.store.root / changes.NAME).unlink()
    elif trouble == "garbled":
        (waker.store.root / changes.NAME).write_bytes(b"\xff\0 no line of ours\n")
    until(lambda: waker.woken)
    waker.trees.host_left(log, may_be_parked=True)  # A host that got nowhere is not sent again.
    until(lambda: not waker.trees._left)
    waker.trees.close()
    assert waker.woken == [log] and not changes.is_watched(waker.store.root)


@slow
def test_a_session_that_cannot_be_woken_says_why_and_is_tried_again(harness):
    server = serve(harness, ASKS)
    server.post("/runs", input="Go.")
    (question,) = until_parked(harness, server)
    untrusted = harness.write(".wakeline/config.yaml", "test_command: true-ish\n")
    (warning,) = server.post(f"/inbox/{question}", decision="approve")["warnings"]
    assert "wakeline trust" in warning
    time.sleep(0.5)  # The server's own attempt fails too.
    untrusted.unlink()
    until((harness.workspace / "made").exists, 45)

import json
import os
import socket
from itertools import islice, takewhile

import httpx2
import pytest

from support.harness import call, rule, until
from support.server import Server
from support.workflows import at, define, finish, path, repository, shipped, write

pytestmark = pytest.mark.slow

TASK = {"type": "task"}


def serve(harness, *script):
    return Server(harness, "-m", harness.script(list(script)))


def events(server, id, **headers):
    with server.http.sse(f"/runs/{id}/events", headers=headers) as source:
        yield from source


def test_turns_of_a_thread_and_a_compaction(harness):
    harness.configure(compact_at_tokens=4000)
    server = serve(harness, rule("[assistant]", "So far."), rule("Question", "Words. " * 300))
    first = server.post(
        "/runs", workflow="chat", input="Question 0", project=str(harness.workspace)
    )
    thread = first["thread"]
    assert first["id"] == thread and [m["content"] for m in first["messages"]] == ["Question 0"]
    answers = []
    for turn in range(1, 8):
        server.wait(thread, turns=turn, status="completed")
        answers.append(server.post("/runs", input=f"Question {turn}", thread=thread))
    compacted = next(answer for answer in answers if "conversation compacted" in answer["warnings"])
    assert [m["summary"] for m in compacted["messages"]][:2] == [True, False]
    assert answers[0]["warnings"] == [] and answers[-1]["messages"][-1]["content"] == "Question 7"
    server.wait(thread, turns=8, status="completed")
    assert [s["id"] for s in server.get("/runs", thread=thread, status="completed")] == [thread]
    assert server.get("/runs", status="failed") == []
    harness.log().assert_clean_audit()


def test_messages_sent_at_once_all_arrive_once(harness):
    server = serve(harness, rule("Question", {"text": "Yes.", "delay": 0.03}))
    thread = server.post("/runs", input="Question 0")["thread"]
    for number in range(1, 15):
        server.post("/runs", input=f"Question {number}", thread=thread)
    until(lambda: len(harness.log().messages("user")) == 15)
    server.wait(thread, status="completed")
    assert [m["content"][0]["text"] for m in harness.log().messages("user")] == [
        f"Question {n}" for n in range(15)
    ]


def test_a_run_is_steered_asks_and_answers_by_its_schema(harness):
    define(
        repository(harness),
        {"do": TASK | {"next": "ask"}, "ask": {"type": "human", "question": "Well?"}},
    )
    server = serve(
        harness, at("do", {"hang": True}), rule("the operator (via api)", finish({"n": 1}))
    )
    run = server.post("/runs", workflow="flow", input="Go.", output_schema={"type": "object"})["id"]
    until(
        lambda: server.http.post(f"/runs/{run}/steer", json={"note": "Hurry."}).status_code == 200
    )
    assert server.wait(run, status="waiting")["nodes"][1]["waits_for"]
    assert server.post(f"/runs/{run}/steer", 409, note="More.")["error"]["code"] == "conflict"
    server.post(f"/runs/{run}/resume", 409)
    assert server.post(f"/runs/{run}/cancel")["status"] == "cancelled"
    server.post(f"/runs/{run}/cancel", 409)
    until(lambda: server.http.post(f"/runs/{run}/resume").status_code == 200)
    (question,) = until(lambda: server.get("/inbox"))
    server.post(f"/inbox/{question['id']}", decision="approve")
    server.post(f"/inbox/{question['id']}", 409, decision="approve")
    server.post("/inbox/q-none", 404, decision="deny")
    assert server.wait(run, status="completed")["answer"] == {"n": 1}
    *logged, end = events(server, run)
    assert [json.loads(e.data) for e in logged] == harness.log(run).events() and end.event == "end"


def test_events_resume_with_no_gap_or_repeat_also_of_another_process(harness):
    harness.spawn(
        "run",
        "Go.",
        "-m",
        harness.script([{"calls": [call("glob", pattern="*")], "delay": 0.1}] * 5 + ["Done."]),
    )
    server, id, seen = Server(harness), harness.log(timeout=20).id, []
    while not seen or json.loads(seen[-1].data)["type"] != "plugin:wakeline/seal":
        headers = {"Last-Event-ID": seen[-1].id} if seen else {}
        seen += islice(events(server, id, **headers), 1)
    assert [int(event.id) for event in seen] == [event["seq"] for event in harness.log().events()]


def test_text_streams_before_it_is_logged(harness):
    mock = harness.mock(
        [{"text": "One two three four five six seven eight nine ten.", "pace": 0.2}]
    )
    server, typed = Server(harness, "-m", "openai/mock"), []
    for event in events(server, server.post("/runs", input="Count.")["id"]):
        if event.event == "delta":
            typed.append(json.loads(event.data)["text"])
        elif json.loads(event.data)["type"] == "assistant/message":
            break
    assert len(typed) > 1 and mock.script.rules[0].replies[0].text.startswith("".join(typed))


@pytest.mark.parametrize("how", ["kill", "terminate"])
@pytest.mark.writable_root
def test_a_restart_picks_everything_up(harness, how):
    tally, inside = harness.root / "tally", harness.root / "inside"
    define(repository(harness), {"do": TASK | {"next": "ship"}, "ship": {"type": "git"}})
    slow = call("bash", command=f"echo >> {tally}; touch {inside}; sleep 60")
    script = [
        rule("Please", call("start_workflow", workflow="flow", request="Job."), "Started."),
        at("do", write("made"), slow, finish()),
        rule("finished.", "It is done."),
    ]
    server = serve(harness, *script)
    thread = server.post("/runs", input="Please.")["thread"]
    until(inside.exists)
    getattr(server.process, how)()
    assert server.process.wait(20) == (0 if how == "terminate" else -9)
    assert harness.log(thread).children()[0].status == (
        "paused" if how == "terminate" else "crashed"
    )
    Server(harness).wait(thread, answer="It is done.", status="completed")
    log = harness.log(thread)
    (run,) = log.children()
    assert path(run) == ["do", "ship"] and shipped(harness, run) == (["A made"], 1)
    assert tally.read_text() == "\n" and len(log.messages("subagent-settled")) == 1
    log.assert_clean_audit()


@pytest.mark.no_sandbox(reason="The command kills its host, which the sandbox would hide.")
def test_a_restart_leaves_alone_what_it_did_not_host_or_what_failed(harness):
    harness.play([call("bash", command="kill -9 $PPID"), "Went on."], expect=-9)
    server = serve(harness, rule("Fail", {"error": {"status": 400}}), rule("Fine", "Yes."))
    server.wait(server.post("/runs", input="Fail.")["id"], status="failed")
    server.process.terminate()
    server.process.wait()
    server = serve(harness, rule("Fine", "Yes."))
    server.wait(server.post("/runs", input="Fine.")["id"], status="completed")
    assert [(log.status, log.summary.turns) for log in harness.logs()] == [
        ("crashed", 1),
        ("failed", 1),
        ("completed", 1),
    ]


def test_only_the_user_gets_in(harness):
    harness.env["WAKELINE_TOKEN"] = "chosen-token"
    harness.role("assistant", tools=["bash"])
    server = serve(harness, call("bash", command="env"), "Seen.")
    with httpx2.Client(base_url=server.url, trust_env=False) as stranger:
        assert stranger.get("/health").json()["status"] == "ok"
        for route in (
            "/",
            "/runs",
            "/inbox",
            "/nowhere",
            "/?token=wrong",
            "/runs?token=chosen-token",
        ):
            assert stranger.get(route).json()["error"]["code"] == "unauthorized"
        assert "HttpOnly" in stranger.get("/?token=chosen-token").headers["set-cookie"]
        assert stranger.get("/runs").json() == []
        for headers in (
            {"origin": "http://127.0.0.1:1"},
            {"origin": "null"},
            {"host": "example.org"},
        ):
            assert stranger.post("/runs", json={"input": "Hi."}, headers=headers).status_code == 403
    server.wait(server.post("/runs", input="Hi.")["id"], status="completed")
    assert "PATH=" in harness.log().results[0].text and "chosen-token" not in str(
        harness.log().events()
    )


def test_bad_requests_name_their_cause_and_leave_nothing(harness):
    server = serve(harness, "Hi.")
    for body, status, words in [
        ({}, 400, "input"),
        ({"input": " "}, 400, "input"),
        ({"input": "x", "colour": 1}, 400, "colour"),
        ({"input": "x", "workflow": "fx"}, 400, "`fix`"),
        ({"input": "x", "project": "here\0"}, 400, "absolute"),
        ({"input": "x", "budget_usd": -1}, 400, "budget_usd"),
        ({"input": "x", "thread": "../.."}, 404, "no session"),
        ({"input": "x", "workflow": "fix", "output_schema": {"type": 1}}, 400, "schema"),
        ({"input": "x" * 1_000_001}, 413, "1 MB"),
    ]:
        assert words in server.post("/runs", status, **body)["error"]["message"]
    assert server.http.post("/runs", content=iter([b" " * 600_000] * 2)).status_code == 413
    assert server.http.post("/runs", content=b"\xff{").status_code == 400
    assert server.http.delete("/runs").json()["error"]["code"] == "method_not_allowed"
    assert server.http.get("/runs?status=odd").status_code == 400 and harness.logs() == []
    assert (
        "--port" in harness.cli("serve", "--port", server.url.rpartition(":")[2], expect=2).stderr
    )


def test_a_slow_disk_or_client_stalls_no_other_session(harness):
    harness.write("big.txt", "A line of text.\n" * 2000)
    server = serve(
        harness,
        rule("Big", *[call("read", file_path="big.txt")] * 3, "Read."),
        rule("Hi", "Hello."),
    )
    big = server.post("/runs", input="Big")["id"]
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as deaf:
        head = f"GET /runs/{big}/events HTTP/1.1\r\nHost: localhost"
        deaf.sendall(f"{head}\r\nAuthorization: Bearer {server.token}\r\n\r\n".encode())
        server.wait(big, turns=1)
        stuck = harness.root / "stuck"  # looking at this repository blocks its host
        (stuck / ".git").mkdir(parents=True)
        os.mkfifo(stuck / ".git/HEAD")
        with pytest.raises(httpx2.TimeoutException):
            server.http.post("/runs", json={"input": "Hi", "project": str(stuck)}, timeout=0.5)
        server.wait(server.post("/runs", input="Hi")["id"], answer="Hello.")
        release = os.open(
            stuck / ".git/HEAD", os.O_WRONLY | os.O_NONBLOCK
        )  # raises if nothing waits
        (stuck / ".git/HEAD").unlink()
        os.close(release)


def test_another_store_is_only_shown(harness, samples):
    server = Server(harness, "--root", samples("transcripts")[0])
    found = server.get("/runs")
    assert len(found) == 9 and server.get(f"/runs/{found[0]['id']}")["format"] == "opencode"
    for route, body in (("/runs", {"input": "Hi."}), (f"/runs/{found[0]['id']}/cancel", {})):
        server.post(route, 403, **body)


def with_a_run(harness, reply, *script):
    """A conversation, and the run that it has started, whose task waits for a note."""
    define(repository(harness), {"do": TASK})
    please = rule("Please", call("start_workflow", workflow="flow", request="Job."), reply)
    server = serve(harness, please, at("do", {"hang": True}), rule("(via api)", finish()), *script)
    thread = server.post("/runs", input="Please.")["thread"]
    until(lambda: len(logs := harness.logs()) == 3 and logs[2].events("request/header"))
    return server, thread, harness.logs()[1].id


def test_a_resumed_run_is_running_at_once(harness):
    server, _, run = with_a_run(harness, "Started.")
    server.post(f"/runs/{run}/cancel")
    assert server.post(f"/runs/{run}/resume")["status"] == "running"
    assert len(harness.log(run).events("turn/start")) == 2


def test_the_conversation_hears_of_a_run_that_was_resumed_alone(harness):
    server, thread, run = with_a_run(
        harness, "Started.", rule("cancel", "A pity."), rule('" finished.', "It is done.")
    )
    server.post(f"/runs/{run}/cancel")
    server.wait(thread, answer="A pity.", status="completed")
    server.post(f"/runs/{run}/resume")
    until(lambda: server.http.post(f"/runs/{run}/steer", json={"note": "Go."}).is_success)
    server.wait(thread, answer="It is done.", status="completed")
    harness.log(thread).assert_clean_audit()


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_restart_picks_up_the_run_of_a_turn_that_failed(harness, how):
    server, thread, run = with_a_run(
        harness, {"error": {"status": 400}}, rule('" finished.', "It is done.")
    )
    server.wait(thread, status="failed")
    getattr(server.process, how)()
    server.process.wait(20)
    server = Server(harness)
    until(lambda: server.http.post(f"/runs/{run}/steer", json={"note": "Go."}).is_success)
    server.wait(thread, answer="It is done.", status="completed")
    assert harness.log(thread).ends == ["error", "completed"]


def test_a_cancel_holds_although_a_message_is_queued(harness):
    server = serve(harness, rule("Hang", {"hang": True}), rule("Next", "Yes."))
    thread = server.post("/runs", input="Hang")["id"]
    server.post("/runs", input="Next 1", thread=thread)
    assert server.post(f"/runs/{thread}/cancel")["status"] == "cancelled"
    server.post(f"/runs/{thread}/cancel", 409)
    assert harness.log().ends == ["aborted"]
    accepted = server.post("/runs", input="Next 2", thread=thread)
    assert accepted["warnings"] == ["the message is queued"]
    until(lambda: len(harness.log().messages("user")) == 3)
    server.wait(thread, answer="Yes.", status="completed")


def test_only_its_whole_id_answers_a_question(harness):
    harness.configure(gate_policies={"glob": "ask"})
    server = serve(harness, call("glob", pattern="*"), "Seen.")
    server.post("/runs", input="Look.")
    (question,) = until(lambda: server.get("/inbox"))
    server.post("/inbox/q", 404, decision="approve")
    assert server.get("/inbox") == [question]


def test_nothing_in_a_request_is_silently_ignored(harness):
    harness.spawn("start", "chat", "Hi.", "-m", harness.script([{"hang": True}]))
    server, thread = Server(harness), harness.log(timeout=20).id
    server.wait(thread, status="running")
    refused = server.post("/runs", 400, input="x", thread=thread, project=str(harness.root))
    assert str(harness.workspace) in refused["error"]["message"]
    turn = {"input": "x", "thread": thread, "project": str(harness.workspace)}
    assert (
        "`budget_usd` cannot be changed"
        in server.post("/runs", budget_usd=1, **turn)["warnings"][0]
    )
    assert "`state`" in server.http.get("/runs?state=failed").json()["error"]["message"]
    assert len(server.get("/runs", status=["running", "failed"])) == 1


def test_a_wrong_route_is_named_and_a_dropped_upload_is_no_failure(harness, capfd):
    server = Server(harness)
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as client:
        head = "POST /runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9"
        client.sendall(f"{head}\r\nAuthorization: Bearer {server.token}\r\n\r\n{{".encode())
    assert "GET /run" in server.http.get("/run").json()["error"]["message"]
    assert set(server.http.put("/runs").headers["allow"].split(", ")) == {"GET", "HEAD", "POST"}
    server.process.terminate()
    assert server.process.wait(20) == 0 and capfd.readouterr().err == ""


def test_damage_that_a_client_has_passed_is_not_told_again(harness):
    log = harness.play([call("glob", pattern="*"), "Done."])
    id, last, data = log.id, log.events()[-1]["seq"], bytearray(log.path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    log.path.write_bytes(data)
    server = Server(harness)
    told = takewhile(lambda event: event.id != str(last), events(server, id))
    assert "damage" in [event.event for event in told]
    assert next(events(server, id, **{"Last-Event-ID": str(last - 1)})).event == "message"


def test_a_model_that_cannot_work_is_named_at_the_start(harness, capfd):
    assert Server(harness, "-m", "nope/x").get("/health")["status"] == "ok"
    assert "unknown provider" in capfd.readouterr().err

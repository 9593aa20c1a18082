"""Each stopped state names its cause, and its form makes it go on when it is sent as it is."""

import re
from html import unescape

import pytest

from support import logs
from support.harness import call, rule, until
from support.pages import panels, words
from support.server import Server
from support.workflows import at, define, finish, repository

pytestmark = pytest.mark.slow

LOOK = call("glob", pattern="*")
COSTLY = {"calls": [LOOK], "usage": {"input": 1_000_000, "output": 0}}
PRICES = {"openai/*": {"input": 1, "output": 0}}
REFUSAL = {"error": {"status": 401, "message": "Bad key."}}


def notice(server, id):
    return re.search(r'(?s)<section class="stop.*?</section>', panels(server, id))[0]


def press(server, id, **typed):
    """Send the form as a browser would, and wait for the session to stop again."""
    shown = notice(server, id)
    fields = re.findall(r'<input name="(\w+)" value="([^"]*)"', shown)
    assert typed.keys() <= dict(fields).keys()
    body = {name: float(value) if "." in value else int(value) for name, value in fields if value}
    server.post(unescape(re.search(r'data-post="([^"]+)"', shown)[1]), **body | typed)
    return until(lambda: (s := server.get(f"/runs/{id}"))["status"] != "running" and s)


def test_each_limit_of_a_session_is_raised_from_its_page(harness):
    harness.configure(prices=PRICES)
    harness.role("capped", tools=["read"], budget_usd=1)
    harness.mock([COSTLY, COSTLY, "Done."])
    server = Server(harness)
    for flags, cause, flag, typed in (
        (["--budget", 0.5], "of a $0.5 budget", "--budget 2.00", {"budget_usd": 9}),
        (["--role", "capped"], "its role's $1 budget", "--role-budget USD", {"role_budget_usd": 9}),
        (["--max-steps", 1], "step limit of 1", "--max-steps N", {"max_steps": 9}),
    ):
        ran = harness.cli("run", "Go.", "-m", "openai/m", "--json", *flags, expect=4)
        id = ran.json["id"]
        assert flag in ran.stderr and flag in harness.cli("show", id).stdout
        shown = words(panels(server, id) + server.http.get(f"/ui/transcript?id={id}").text)
        assert cause in shown and not re.search("--[bm]", shown)
        assert press(server, id, **typed)["status"] == "completed"


@pytest.mark.parametrize(
    ("budget", "node", "advice"),
    [
        (0.9, {}, "Raise the budget"),
        (4, {"budget_share": 0.2}, "20% of the run's budget"),
        (50, {"role": "capped"}, "cap of the task's role"),
    ],
)
def test_a_run_offers_the_limit_that_paused_its_task(harness, budget, node, advice):
    repository(harness, prices=PRICES)
    harness.role("capped", tools=["read"], budget_usd=0.5)
    define(harness, {"work": {"type": "task"} | node})
    harness.mock([at("work", COSTLY, finish())])
    flags = ["-m", "openai/m", "--budget", budget, "--json"]
    run = harness.cli("start", "flow", "Go.", *flags, expect=4).json
    server = Server(harness)
    assert advice in words(notice(server, run["id"]))
    task = notice(server, run["children"][0]["id"])
    assert f'?id={run["id"]}">Open its run' in task and "data-post" not in task
    assert press(server, run["id"])["status"] == "completed"


def test_a_child_leads_to_the_budget_that_paused_it(harness):
    repository(harness, prices=PRICES)
    define(harness, {"work": {"type": "task"}})
    run = call("start_workflow", workflow="flow", request="Work.")
    harness.mock([at("work", COSTLY, finish()), rule("", run, *["Fine."] * 5)])
    harness.cli("chat", "-m", "openai/m", "--budget", 0.5, input=b"Please.\n", expect=4)
    server = Server(harness)
    (chat,) = (s for s in server.get("/runs") if s["parent"] is None)
    child = chat["children"][0]["id"]
    assert f'?id={chat["id"]}">Open that session' in notice(server, child)
    assert press(server, chat["id"])["status"] == "completed"
    assert press(server, child)["status"] == "completed"


def test_a_provider_error_says_what_to_do_and_takes_another_model(harness):
    harness.mock([REFUSAL])
    failed = harness.cli("run", "Go.", "-m", "openai/m", "--json", expect=1)
    assert "refused the key" in failed.stderr and "-m PROVIDER/MODEL" in failed.stderr
    server, id = Server(harness), failed.json["id"]
    assert "OPENAI_API_KEY The provider refused the key" in words(notice(server, id))
    refused = server.post(f"/runs/{id}/resume", 400, model="nobody/m")
    assert "nobody" in refused["error"]["message"]
    assert press(server, id, model=harness.script(["Better."]))["answer"] == "Better."


def test_a_run_keeps_its_new_model_for_later_hosts(harness):
    repository(harness)
    ask = {"type": "human", "question": "More?", "next": "two"}
    define(harness, {"one": {"type": "task", "next": "ask"}, "ask": ask, "two": {"type": "task"}})
    harness.mock([REFUSAL])
    id = harness.cli("start", "flow", "Go.", "-m", "openai/m", "--json", expect=1).json["id"]
    server = Server(harness)
    assert "refused the key" in words(notice(server, id))
    server.post(f"/runs/{id}/resume", 400, model="nobody/m")
    other = harness.script([at("two", finish("Second.")), at("one", finish())])
    (question,) = press(server, id, model=other)["questions"]
    server.process.terminate()
    server.process.wait()
    harness.cli("approve", question["id"], "--resume")
    assert harness.cli("show", id, "--json").json["answer"] == "Second."


def test_a_declined_run_offers_to_ask_again(harness):
    repository(harness)
    define(harness, {"ask": {"type": "human", "question": "Ship?"}})
    run = harness.cli("start", "flow", "Go.", "--json", expect=3).json
    harness.cli("deny", run["questions"][0]["id"], "--resume", expect=1)
    server = Server(harness)
    assert "Ask again" in notice(server, run["id"])
    assert press(server, run["id"])["status"] == "waiting"


def test_states_without_a_logged_cause_are_explained_and_go_on(harness):
    harness.configure(model=harness.script([rule("", "Done.", "Done.")]))
    said = [*logs.opening(), logs.assistant()]
    logs.stored(harness, logs.opening(), "crashed")
    logs.stored(harness, logs.opening() + logs.closing("aborted"), "cancelled")
    logs.stored(harness, said + logs.closing("max-tokens"), "cut")
    logs.stored(harness, said + logs.closing("blocked"), "blocked")
    logs.stored(harness, [], "queued")
    logs.stored(harness, logs.opening(), "moved", cwd=str(harness.root / "gone"))
    server = Server(harness)
    for id, cause, typed in (
        ("crashed", "Crashed: its host ended", {}),
        ("cancelled", "Cancelled: it was stopped", {}),
        ("cut", "Failed: the model's output was cut off", {}),
        ("blocked", "Failed: its turn ended as blocked", {"input": "Again."}),
        ("queued", "Queued: it has no prompt", {"input": "Go."}),
        ("moved", "gone is gone", {"project": str(harness.workspace)}),
    ):
        assert cause in words(notice(server, id))
        assert press(server, id, **typed)["answer"] == "Done.", id
    viewer = Server(harness, "--root", harness.home / "sessions")
    logs.stored(harness, logs.opening(), "seen")
    assert "its host ended" in (seen := notice(viewer, "seen")) and "<form" not in seen


def test_a_damaged_log_is_repaired_and_its_original_is_kept(harness):
    log = logs.stored(harness, [*logs.opening(), logs.assistant(), *logs.closing()])
    first, *others = logs.frames_of(log)
    log.write_bytes(broken := b"".join([first, *others[:4], b"no frame at all", *others[4:]]))
    server = Server(harness)
    assert "Damaged:" in words(notice(server, "s1"))
    assert press(server, "s1")["status"] == "completed"
    assert [kept.read_bytes() for kept in log.parent.glob("*.original")] == [broken]
    server.post("/runs/s1/repair", 409)

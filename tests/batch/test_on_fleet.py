"""`wakeline batch --fleet`, with real workers, Temporal and PostgreSQL."""

import json
import signal

import pytest

from support.harness import call, rule

pytestmark = pytest.mark.interop


def statuses(summaries):
    return {summary["task"]: summary["status"] for summary in summaries}


def queued(client, *command, says=b""):
    """Submit a batch while there is no worker, and stop following it."""
    process = client.spawn(*command)
    assert any(says in line for line in process.stderr)
    assert any(b"has no worker yet" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=30)
    assert (process.returncode, b"the work continues in the fleet" in err) == (130, True)
    return {summary["task"]: summary["id"] for summary in json.loads(out)}


def test_a_batch_goes_on_from_the_queue_and_two_workers_share_its_budget(fleet):
    client, path = fleet.client, fleet.client.root / "tasks.csv"
    dollar = {"usage": {"input": 10**6}}
    read = {"calls": [call("read", file_path="README.md")], "delay": 0.1} | dollar
    write = call("write", file_path="new.txt", content="new\n")
    mock = fleet.mock(
        [
            rule("Write.", write, "Done."),
            rule("Ask.", call("read", file_path=".env"), "Done."),
            rule("Spend.", *[read] * 6, "Done."),
        ]
    )
    command = ("batch", path, "--fleet", "--json")
    path.write_text("id,prompt\nold,Never.\n")
    client.git("commit", "--allow-empty", "-qm", "Not pushed")
    assert "line 2: main in " in client.cli(*command, expect=2).stderr
    client.git("push", "-q")
    old = queued(client, *command)

    # An edited row's first task is withdrawn, and it is queued again if the edit is taken back.
    path.write_text("id,prompt\nold,Typo.\n")
    typo = queued(client, *command)
    assert fleet.cli("show", old["old"], "--json").json["status"] == "cancelled"
    path.write_text("id,prompt\nold,Never.\n")
    assert queued(client, *command, says=b"were edited or removed: old") == old
    listed = [(one["id"], one["status"]) for one in fleet.cli("ls", "--json").json]
    assert listed == [(old["old"], "queued"), (typo["old"], "cancelled")]
    assert "it is queued" in fleet.cli("changes", "last", expect=2).stderr
    assert old["old"] in fleet.cli("cancel", "last").stderr
    assert statuses(client.cli(*command, expect=130).json) == {"old": "cancelled"}

    # A generation that has no log yet is found again, and its tasks keep the commit they had.
    by_url = f"url,Write.,file://{fleet.repository}"
    path.write_text(f"id,prompt,project\nold,Never.\nask,Ask.\n{by_url}\n")
    fresh = queued(client, *command, "--fresh")
    assert fresh["old"] != old["old"]
    fleet.cli("cancel", fresh["old"])
    client.git("commit", "--allow-empty", "-qm", "Not pushed either")
    allowed = {"allowed_urls": [str(fleet.repository), f"file://{fleet.repository}"]}
    prices = {"openai/mock": {"input": 1, "output": 0}}
    workers = [fleet.worker(allowed, prices=prices).start(jobs=1, wait=False) for _ in "ab"]
    first = client.cli(*command, expect=3).json
    assert [summary["id"] for summary in first] == list(fresh.values())
    assert statuses(first) == {"old": "cancelled", "ask": "waiting", "url": "completed"}
    assert first[2]["files_changed"] == ["new.txt"]
    assert f" · {fleet.repository} · " in fleet.cli("inbox").stdout
    assert fleet.cli("ls").stdout.count(" project.git ") == 5
    fleet.cli("approve", first[1]["questions"][0]["id"])
    assert statuses(client.cli(*command, expect=130).json)["ask"] == "completed"
    assert (len(mock.requests), len(fleet.logs())) == (4, 2)

    client.git("push", "-q")
    for worker in workers:
        worker.wait_until_ready()
    path.write_text("id,prompt\na,Spend.\nb,Spend.\nc,Spend.\n")
    paused = client.cli(*command, "--budget", 8, expect=4).json
    assert 8 <= sum(summary["tree_cost_usd"] for summary in paused) <= 9
    assert all(any(one["id"] in worker.output for one in paused) for worker in workers)
    alone = next(one["id"] for one in paused if one["status"] == "paused")
    client.cli("resume", alone, "--fleet", "--budget", 50)
    ended = client.cli(*command, "--budget", 19).json
    assert [summary["tree_cost_usd"] for summary in ended] == [6, 6, 6]
    fleet.cli("audit")

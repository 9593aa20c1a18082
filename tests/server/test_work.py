"""The routes for changes, reviews, undo, merge, discard and images."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.harness import rule, until
from support.images import picture
from support.server import Server
from support.workflows import at, define, finish, repository, write
from wakeline.server.dashboard import diffs


def refusal(server, path, status, **body):
    return server.post(path, expect=status, **body)["error"]["message"]


@pytest.mark.slow
def test_a_run_is_reviewed_merged_and_discarded(harness):
    repository(harness, test_command="touch report.xml")
    server = Server(harness, "-m", harness.script([at("fix", write("app.txt"), finish())]))
    id = server.post("/runs", input="Fix it.", workflow="fix")["id"]
    run, route = server.wait(id, status="waiting"), f"/runs/{id}"
    asked = f"/inbox/{run['questions'][0]['id']}"
    review = server.get(f"{asked}/review")
    assert "\n+new\n" in review["diff"] and review["checks"][0]["ok"] and review["can_revise"]
    assert "waiting" in refusal(server, f"{route}/discard", 409)
    server.post(asked, decision="approve")
    server.wait(id, status="completed")
    assert server.http.get(f"{asked}/review").status_code == 404
    assert "app.txt" in [file["path"] for file in server.get(f"{route}/changes")["files"]]
    assert "no undo" in refusal(server, f"{route}/redo", 409)

    viewer = Server(harness, "--root", harness.home / "sessions")
    for action in ("undo", "redo", "merge", "discard"):
        assert "--root" in refusal(viewer, f"{route}/{action}", 403)
    with viewer.http.sse("/ui/stream", params={"id": id}) as source:
        panels = next(event.data for event in source if "gauges" in event.data)
    assert "data-work" not in panels and "/ui/changes" not in panels

    assert server.post(f"{route}/merge")["applied"]
    assert harness.git("status", "--short").split() == ["M", "app.txt"]
    harness.git("checkout", "--ignore-other-worktrees", "--force", run["branch"])
    assert "checked out" in refusal(server, f"{route}/discard", 409)
    harness.git("checkout", "main")
    planned = server.post(f"{route}/discard", dry_run=True)
    assert planned["commits"] == 1 and Path(run["worktree"]).is_dir()
    assert server.post(f"{route}/discard") == planned | {"applied": True}
    assert harness.git("branch") == "* main" and not Path(run["worktree"]).exists()
    assert harness.git("show", f"{planned['tip']}:app.txt") == "new"
    assert "gone already" in refusal(server, f"{route}/discard", 409)


@pytest.mark.slow
def test_what_a_message_may_carry(harness):
    server = Server(repository(harness), "-m", harness.script([rule("", "Seen.")]))
    upload = lambda data: server.http.post("/images?name=a.png", content=data)  # noqa: E731
    image = upload(picture("red", (30, 8)) + bytes(2_000_000)).raise_for_status().json()
    assert upload(b"text").status_code == 400
    assert upload(bytes(21 << 20)).status_code == 413
    for words, body in {
        "empty": {"input": " "},
        "attach it again": {"images": [{"id": "sha256:" + "0" * 64}]},
        "only a conversation": {"workflow": "fix", "images": [image]},
        "nobody": {"role": "nobody"},
        "PROVIDER/MODEL": {"model": "big"},
    }.items():
        assert words in refusal(server, "/runs", 400, **{"input": "Go."} | body)
    assert harness.logs() == []

    def send(_):
        return server.post("/runs", input="", images=[image], idempotency_key="k")["id"]

    with ThreadPoolExecutor() as pool:
        (id,) = set(pool.map(send, range(4)))
    ((block,),) = (message["content"] for message in harness.log(id).messages("user"))
    assert block["attachment"]["name"] == "a.png"
    assert "new conversation" in refusal(server, "/runs", 400, input="Go.", thread=id, role="coder")


@pytest.mark.slow
def test_a_steering_note_with_a_key_is_taken_once(harness):
    define(repository(harness), {"do": {"type": "task"}})
    script = [at("do", {"hang": True}), rule("Hurry.", {"hang": True}, {"hang": True})]
    server = Server(harness, "-m", harness.script(script))
    id = server.post("/runs", input="Go.", workflow="flow")["id"]
    until(lambda: len(logs := harness.logs()) == 2 and logs[1].events("request/header"))
    for key in "aab":
        server.post(f"/runs/{id}/steer", note="Hurry.", idempotency_key=key)
    assert len(harness.log(id).data("steered")) == 2


def test_a_diff_is_split_into_files_and_numbered_lines(harness):
    repository(harness)
    names = ['a "é" b/c.sql', "plain name.txt"]
    for name in names:
        harness.write(name, "keep\r\n-- x\n" + "same\n" * 9 + "last")
    harness.git("add", ".")
    for name in names:
        harness.write(name, "keep\r\n++ \x1b[8m\n" + "same\n" * 9 + "diff --git a/x b/x\n")
    found = diffs.split(harness.git("diff"), [])
    assert [file.path for file in found] == names
    for file in found:
        assert [line for line in file.lines if line.kind in ("added", "removed")] == [
            ("removed", "-- x", 2, None),
            ("added", "++ \\x1b[8m", None, 2),
            ("removed", "last", 12, None),
            ("added", "diff --git a/x b/x", None, 12),
        ]
        assert file.lines[1] == ("kept", "keep", 1, 1)

"""Reviews, Merge, Discard, Changes and Undo, in headless Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import DESKTOP, PHONE, press
from support.harness import call, rule
from support.server import Server
from support.workflows import at, finish, repository, write

pytestmark = pytest.mark.interop

CODE = 'def add(a, b):\n    return a + b  # <img src=x onerror="window.ran=1"> good\n'
REVISED = CODE.replace(":\n", ':\n    """Add."""\n')


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def reviewed(harness, *script):
    repository(harness, test_command="grep -q good app.txt")
    server = Server(harness, "-m", harness.script(list(script)))
    id = server.post("/runs", input="Fix it.", workflow="fix")["id"]
    return server, server.wait(id, status="waiting")


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_review_is_denied_with_comments_revised_approved_and_merged(harness, visit, device):
    revision = rule("docstring", write("app.txt", REVISED), finish("Documented."))
    server, run = reviewed(harness, at("fix", write("app.txt", CODE), finish()), revision)
    page = visit(server, **device)
    page.goto("/ui/inbox")
    expect(page.locator(".check.good")).to_be_visible()
    expect(page.locator(".review .preview")).to_contain_text("Fix it")
    expect(page.locator(".line.added")).to_have_text(CODE.splitlines())
    press(page, "Request changes")
    expect(page.get_by_role("alert")).to_contain_text("Say what should change")
    if device is PHONE:
        page.locator(".line.removed").tap()
        page.keyboard.type("Keep this.")
        page.locator(".line.added").first.tap()
    else:
        page.locator(".file > summary").focus()
        for key in ("Tab", "Enter", *"Keep this.", "Escape", "ArrowDown", "Enter"):
            page.keyboard.press(key)
    page.keyboard.type("Add a docstring.")
    page.get_by_label("Note", exact=True).fill("Nearly.")

    page.goto(f"/ui/session?id={run['id']}")
    expect(page.get_by_label("Comment on app.txt:1", exact=True)).to_have_value("Add a docstring.")
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]
    press(page, "Request changes")
    expect(page.locator(".line.added")).to_have_text(REVISED.splitlines())
    expect(page.get_by_text("Commit this fix?", exact=True).last).to_be_in_viewport()
    expect(page.locator(".comment")).to_have_count(0)
    assert harness.log(run["id"]).data("approval/decided")[0]["note"] == (
        "Nearly.\n\napp.txt:1 (removed)\n> app.txt\nKeep this.\n\n"
        "app.txt:1\n> def add(a, b):\nAdd a docstring."
    )
    press(page, "Approve")

    app = harness.workspace / "app.txt"
    app.write_text("mine\n")
    press(page, "Merge")
    expect(page.get_by_role("dialog")).to_contain_text("conflict")
    confirm(page, "Close")
    app.write_text("app.txt\n")
    press(page, "Merge")
    expect(page.get_by_role("dialog")).to_contain_text("change app.txt")
    assert app.read_text() == "app.txt\n"
    confirm(page, "Merge")
    expect(page.locator(".work")).to_contain_text("Merged into your checkout")
    assert app.read_text() == REVISED == harness.git("show", f"{run['branch']}:app.txt") + "\n"
    assert page.evaluate("window.ran") is None


def test_a_long_review_is_commented_on_declined_and_discarded(harness, visit):
    making = call("bash", command="echo good > app.txt; seq 20000 > long.txt")
    server, run = reviewed(harness, at("fix", making, finish()))
    page = visit(server, **PHONE)
    page.goto(f"/ui/session?id={run['id']}")
    expect(page.locator(".line.added")).to_have_count(20_001)
    expect(page.locator(".asked")).to_be_in_viewport()
    page.locator(".line[data-new='15000']").tap()
    page.keyboard.type("Why?")
    expect(page.locator(".file summary", has_text="long.txt")).to_be_in_viewport()
    page.keyboard.press("Escape")
    press(page, "Decline")
    expect(page.get_by_role("dialog")).to_contain_text("not sent")
    confirm(page, "Decline")
    press(page, "Discard")
    assert "declined" in server.get(f"/runs/{run['id']}")["detail"]
    expect(page.get_by_role("dialog")).to_contain_text("uncommitted changes")
    confirm(page, "Cancel")
    assert Path(run["worktree"]).is_dir()
    press(page, "Discard")
    confirm(page, "Discard")
    expect(page.locator(".work")).to_contain_text("are gone")
    assert not Path(run["worktree"]).exists() and harness.git("branch") == "* main"


def test_a_session_offers_changes_undo_and_redo(harness, visit):
    log = repository(harness).play([write("app.txt"), "Done."], launch=True)
    page, app = visit(Server(harness)), harness.workspace / "app.txt"
    page.goto(f"/ui/session?id={log.id}")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".line:not(.info)")).to_have_text(["app.txt", "new"])
    page.go_back()
    press(page, "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("turn 1")
    app.write_text("mine\n")  # The dialog is now out of date.
    confirm(page, "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("would be lost")
    assert app.read_text() == "mine\n"
    confirm(page, "Overwrite and undo")
    press(page, "Redo")
    assert app.read_text() == "app.txt\n"
    confirm(page, "Redo")
    expect(page.get_by_role("alert")).to_contain_text("Redid")
    assert app.read_text() == "mine\n"


def test_unsent_comments_go_into_the_note_of_a_review_that_replaces_theirs(harness, visit):
    server, run = reviewed(harness, at("fix", write("app.txt", "good\n"), finish()))
    page = visit(server, **DESKTOP)
    page.goto(f"/ui/session?id={run['id']}")
    page.locator(".line.added").click()
    page.keyboard.type("Why?")
    page.get_by_label("Note", exact=True).fill("Nearly.")
    Path(run["worktree"], "app.txt").write_text("very good\n")
    server.post(f"/inbox/{run['questions'][0]['id']}", decision="approve")
    expect(page.locator(".line.added")).to_have_text("very good")
    expect(page.get_by_label("Note", exact=True)).to_have_value(
        "Nearly.\n\napp.txt:1\n> good\nWhy?"
    )

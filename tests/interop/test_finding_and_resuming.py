"""Search hits, signing in, steering and stopped sessions, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from support.browser import PHONE, press
from support.harness import call, until
from support.server import Server
from support.workflows import at, define, finish, repository

pytestmark = pytest.mark.interop


def test_each_hit_opens_its_own_row(harness, visit):
    calls = [call("glob", pattern="walrus-one*"), call("glob", pattern="walrus-two*")]
    script = [{"text": "A walrus first.", "calls": calls}, "The last walrus."]
    harness.play(script, prompt="Find the walrus.", launch=True)
    page = visit(Server(harness))
    rows = ["Find the walrus.", "A walrus first.", "walrus-one", "walrus-two", "The last walrus."]
    for text in rows:
        page.goto("/?q=walrus")
        page.locator(".hit > span", has_text=text).first.click()
        expect(page.locator(".found")).to_contain_text(text)


def test_a_refused_browser_gets_a_page_that_signs_it_in(harness, visit):
    server = Server(harness)
    page = visit(server, **PHONE)
    page.context.clear_cookies()
    assert page.goto("/ui/spend").status == 401
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not the token")
    page.get_by_label("Token").fill(f" {server.token} ")
    press(page, "Sign in")
    expect(page.get_by_role("heading", name="Sessions", exact=True)).to_be_visible()
    headers = {"authorization": "", "accept": "text/html"}
    assert server.http.get("/runs", headers=headers).json()["error"]["code"] == "unauthorized"


def test_steer_is_offered_only_to_a_task_and_its_note_is_found(harness, visit):
    repository(harness, gate_policies={"bash": "auto"})
    wait = "until test -e {}; do sleep 0.05; done".format
    check = {"type": "code", "command": wait("checked")}
    define(harness, {"work": {"type": "task", "next": "check"}, "check": check})
    model = harness.script([at("work", call("bash", command=wait("go")), finish())])
    server = Server(harness, "-m", model)
    id = server.post("/runs", input="Go.", workflow="flow")["id"]
    page = visit(server)
    page.goto(f"/ui/session?id={id}")
    note = page.get_by_label("Note for the task")
    note.fill("Mind the walrus.")
    press(page, "Steer")
    expect(note).to_have_value("")
    note.fill("Too late")
    worktree = harness.home / "worktrees" / id
    until(worktree.is_dir)
    (worktree / "go").touch()
    expect(page.locator("#nodes .running")).to_contain_text("check")
    expect(page.get_by_role("button", name="Steer")).to_be_disabled()
    expect(note).to_have_value("Too late")
    note.fill("")
    page.reload()
    expect(page.locator("#nodes .running")).to_contain_text("check")
    expect(note).to_be_hidden()
    (worktree / "checked").touch()
    server.wait(id, status="completed")
    page.goto("/?q=walrus")
    page.locator(f'.hit[href*="{id}"]').click()
    expect(page.locator(".found")).to_contain_text("steered via api: Mind the walrus.")


def test_a_conversation_goes_on_with_a_higher_cap_and_another_model(harness, visit):
    harness.configure(prices={"openai/*": {"input": 1, "output": 0}})
    costly = {"calls": [call("glob", pattern="*")], "usage": {"input": 1_000_000, "output": 0}}
    harness.mock([costly, costly, {"error": {"status": 402, "message": "No credit."}}])
    harness.role("assistant", tools=["read"], budget_usd=0.5)
    server = Server(harness, "-m", "openai/m")
    id = server.post("/runs", input="Go.")["id"]
    page = visit(server, **PHONE)
    page.goto(f"/ui/session?id={id}")
    page.get_by_label("The role's cap").fill("5")
    press(page, "Resume")
    expect(page.locator("#stop")).to_contain_text("out of credit")
    page.get_by_label("Another model").fill(harness.script(["Better."] * 3))
    press(page, "Try again")
    expect(page.locator("#rows .answer")).to_have_text("Better.")
    expect(page.locator("#stop")).to_have_count(0)

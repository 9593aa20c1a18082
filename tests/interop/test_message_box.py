"""The message box, the question cards and the New page, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from support.asking import propose
from support.browser import PHONE, press
from support.harness import call, rule
from support.images import picture
from support.server import Server
from support.workflows import repository, write

pytestmark = pytest.mark.interop


def test_a_card_keeps_its_note_names_its_file_and_stands_for_its_call(harness, visit):
    repository(harness, gate_policies={"write": "ask", "read": "ask"})
    reads = {"calls": [call("read", file_path=name) for name in ("app.txt", "old.txt")]}
    path = "src/a_rather_long_name_of_a_folder/and_another_one/name.py"
    log = harness.play([reads, write(path, "x\n" * 90), "Done."], expect=3, launch=True)
    page = visit(Server(harness), **PHONE)
    page.goto(f"/ui/session?id={log.id}")
    for count in (2, 1):
        expect(page.locator(".question", has_text=".txt")).to_have_count(count)
        expect(page.locator(".row.tool", has_text="old.txt")).to_have_count(0)
        page.get_by_role("button", name="Approve").first.click()
    name = page.locator(".question h2", has_text=path)
    expect(name).to_be_in_viewport(ratio=1)
    expect(page.locator(".row.tool")).to_have_count(2)

    note = page.get_by_label("Note")
    note.press_sequentially("Not ")
    expect(name).to_be_in_viewport(ratio=1)
    harness.write(path, "mine\n")
    expect(page.locator(".question")).to_contain_text("-mine")
    page.keyboard.type("there.")
    expect(note).to_have_value("Not there.")
    page.reload()
    expect(note).to_have_value("Not there.")
    press(page, "Deny")
    expect(page.locator("#rows .answer")).to_have_text("Done.")
    expect(page.locator(".row.tool")).to_have_count(3)
    harness.log().assert_event("approval/decided", note="Not there.")


def test_a_draft_outlives_a_reload_and_is_taken_once_if_its_answer_is_lost(harness, visit):
    server = Server(harness, "-m", harness.script([rule("One", "First."), rule("Two", "Second.")]))
    page = visit(server)
    page.goto("/ui/new")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    for text, button in (("One", "Start"), ("Two", "Send")):
        page.get_by_label("Message").fill(text)
        page.route("**/runs", lose_the_answer, times=1)
        press(page, button)
        expect(page.get_by_role("alert")).to_contain_text("out of reach")
        page.reload()
        expect(page.get_by_label("Message")).to_have_value(text)
        press(page, button)
        expect(page.get_by_role("alert")).to_contain_text("arrived already")
        page.reload()
        expect(page.get_by_label("Message")).to_have_value("")
    expect(page.locator("#rows .answer")).to_have_text(["First.", "Second."])
    (log,) = harness.logs()
    assert len(log.messages("user")) == 2


def test_a_new_conversation_with_a_role_a_model_a_plan_an_image_and_a_job(harness, visit):
    job = call("bash", command="sleep 60", run_in_background=True)
    model = harness.script([propose(), job, {"hang": True}])
    page = visit(Server(repository(harness, gate_policies={"bash": "auto"})))
    page.goto("/ui/new")
    page.get_by_label("Model").fill(model)
    page.get_by_label("Role").select_option("coder")
    page.get_by_label("Plan first").check()
    for name, data in (("notes.png", b"text"), ("shot.png", picture("red", (300, 80)))):
        with page.expect_file_chooser() as chooser:
            press(page, "Attach an image")
        chooser.value.set_files({"name": name, "mimeType": "image/png", "buffer": data})
    expect(page.get_by_role("alert")).to_contain_text("notes.png is not a readable")
    expect(page.locator(".attached img")).to_have_count(1)
    page.reload()
    press(page, "Start")
    expect(page.locator("#rows img")).to_have_js_property("naturalWidth", 300)
    expect(page.locator("#gauges")).to_contain_text("plan mode")
    press(page, "Approve")
    expect(page.locator("#gauges")).to_contain_text("1 job running")
    expect(page.locator(".approved h1")).to_have_text("Add a file")
    expect(page.locator(".jobs li")).to_have_text("sleep 60 running")
    expect(page.locator("#rows")).to_contain_text("role coder")
    press(page, "Cancel")
    expect(page.locator(".jobs .running")).to_have_count(0)
    assert harness.log().summary.model.endswith(model.partition("/")[2])

"""The dashboard in headless Chromium, under the server's own content security policy."""

import json
import re

import pytest
from playwright.sync_api import expect

from support import logs
from support.asking import FIELDS, FORMAT, PLAN, WHEN, ask, offering_a_prefix, propose
from support.browser import PHONE, press
from support.harness import call, rule, until
from support.images import picture
from support.server import Server
from support.workers import dispatch, install_stubs
from support.workflows import at, define, finish, repository

pytestmark = pytest.mark.interop

HOSTILE = (
    "\"'></pre></textarea></title><script>window.ran=1</script>"
    '<img src=x onerror="window.ran=1"><svg onload=window.ran=1> [a](javascript:window.ran=1)'
)


def set_hidden(page, hidden):
    """A headless browser has no tabs to switch between."""
    page.evaluate(
        """hidden => {
            Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def test_a_message_streams_and_an_approved_worker_gives_two_feed_lines(harness, visit):
    install_stubs(harness)
    repository(harness, workers={"enabled": True})
    task = "wait_for('go'); finish('All is well.')"
    counting = {"text": "One " + "and on " * 12 + "to the end.", "pace": 0.25}
    harness.mock(
        [rule("Hello", "Hi."), rule("Count", counting), rule("Hand", dispatch(task), "Back.")]
    )
    page = visit(Server(harness, "-m", "openai/mock"))
    page.get_by_role("link", name="New session").click()
    page.get_by_label("Message").fill("Hello")
    press(page, "Start")
    expect(page.locator("#rows .answer")).to_have_text("Hi.")
    expect(page.locator("#gauges")).to_have_text(re.compile(r"openai/mock\s+\d+% of \d+k\s*cost"))

    page.get_by_label("Message").fill("Count")
    page.keyboard.press("Enter")
    expect(page.locator("#tail .answer")).to_contain_text("One")
    assert len(harness.log().events("assistant/message")) == 1  # it is shown before it is logged
    expect(page.locator("#rows .answer")).to_have_text(["Hi.", counting["text"]])
    expect(page.locator("#tail .answer")).to_have_count(0)

    page.get_by_label("Message").fill("Hand it over")
    press(page, "Send")
    expect(page.locator(".question .preview")).to_contain_text(task)
    expect(page.locator("#waiting")).to_have_text("1")
    press(page, "Approve")
    started, ended = re.compile(r"claude implement in .*wait_for"), re.compile("COMPLETED, exit 0")
    expect(page.locator("#rows .note", has_text=started)).to_be_visible()
    feed = page.context.new_page()
    feed.goto("/ui/workers")
    expect(feed.locator(".worker p")).to_have_text([started])
    harness.write("go", "")
    expect(feed.locator(".worker p")).to_have_text([started, ended])
    expect(page.locator("#rows .note", has_text=ended)).to_be_visible()
    expect(page.locator("#name .status")).to_have_text("completed")
    harness.log().assert_clean_audit()


def test_questions_have_option_controls_and_a_plan_is_rendered(harness, visit):
    odd = {"id": HOSTILE + "\r\n\x1b", "question": HOSTILE, "options": [{"label": HOSTILE + "\r"}]}
    script = [
        ask(FORMAT, FIELDS, WHEN, odd),
        propose(f"{PLAN}\n\n{HOSTILE}"),
        propose("# B"),
        "Ok.",
    ]
    model = harness.script(script)
    harness.cli("chat", "--plan", "-m", model, input=b"Go.\n", expect=3, launch=True)
    page = visit(Server(harness), bypass_csp=True)
    page.goto("/ui/inbox")
    press(page, "Answer")
    expect(page.locator("#toast")).to_contain_text("needs an answer")
    page.get_by_role("radio", name="CSV").check()
    page.get_by_label("Your own answer: Which format?").fill("Parquet")
    page.get_by_role("checkbox", name="name").check()
    page.get_by_role("checkbox", name="city").check()
    page.get_by_role("radio", name="window.ran").check()
    press(page, "Answer")
    expect(page.locator(".plan li strong")).to_have_text("care")
    assert json.loads(harness.log().results[0].text)["answers"] == [
        {"id": "format", "selected": [], "custom": "Parquet"},
        {"id": "fields", "selected": ["name", "city"]},
        {"id": "when", "selected": []},
        {"id": odd["id"], "selected": [HOSTILE + "\r"]},
    ]
    page.get_by_label("Note").fill("Shorter.")
    press(page, "Keep planning")
    expect(page.locator(".plan h1")).to_have_text("B")
    press(page, "Approve")
    until(lambda: harness.log().status == "completed")
    assert "Shorter." in harness.log().results[1].text
    assert harness.log().data("plan/mode")[-1] == {"active": False}
    assert page.evaluate("window.ran") is None


def test_a_button_allows_a_prefix_in_the_project(harness, visit):
    offering_a_prefix(harness, launch=True)
    page = visit(Server(harness))
    page.goto("/ui/inbox")
    press(page, "Always for `npm test` in this project")
    assert until(lambda: harness.log().data("approval/decided"))[0]["forProject"]


@pytest.mark.parametrize("bypass_csp", [False, True], ids=["policy", "escaping alone"])
def test_hostile_html_runs_no_script_on_any_page(harness, visit, bypass_csp):
    install_stubs(harness)
    policies = {"dispatch_worker": "auto", "write": "ask"}
    repository(harness, workers={"enabled": True}, gate_policies=policies)
    folder = harness.workspace / "<img src=x onerror=window.ran=1>"
    harness.write(f"{folder.name}/AGENTS.md", HOSTILE)
    define(harness, {"ask": {"type": "human", "question": HOSTILE}}, description=HOSTILE)
    calls = [call("read", file_path="AGENTS.md"), dispatch(f"finish({HOSTILE!r})")]
    said = {"text": HOSTILE, "reasoning": HOSTILE, "calls": [*calls, call(HOSTILE, **{HOSTILE: 1})]}
    script = [said, call("write", file_path=folder.name, content=HOSTILE)]
    server = Server(harness, "-m", harness.script(script))
    talk = server.post("/runs", input=HOSTILE, project=str(folder))["id"]
    run = server.post("/runs", input=HOSTILE, workflow="flow")["id"]
    logs.stored(harness, [*logs.opening(), logs.assistant(HOSTILE)], "odd", cwd=f"/{HOSTILE}")
    until(lambda: len(server.get("/inbox")) == 2)

    page = visit(server, bypass_csp=bypass_csp)
    for path, place in {
        "/": "#sessions",
        "/?q=onerror": "#hits",
        f"/ui/session?id={talk}": "#questions",
        f"/ui/session?id={run}": "#questions",
        "/ui/session?id=odd": "#facts",
        f"/ui/session?id={HOSTILE}": ".empty",
        "/ui/inbox": "#questions",
        "/ui/workers": "#feed",
        "/ui/new": "#workflows",
        f"/ui/sightline?session={talk}": "table",
        "/ui/spend": ".spend >> nth=2",
    }.items():
        page.goto(path)
        expect(page.locator(place)).to_contain_text("<img src=x onerror=")
        planted = "main :is(script, img, [onload], [onerror], [href^='javascript'])"
        assert (page.locator(planted).count(), page.evaluate("window.ran")) == (0, None), path


def test_on_a_phone_a_run_is_started_steered_cancelled_resumed_and_denied(harness, visit):
    nodes = {"do": {"type": "task", "next": "ask"}, "ask": {"type": "human", "question": "Well?"}}
    define(repository(harness), nodes)
    script = [at("do", {"hang": True}), rule("Hurry.", finish("Hurried."))]
    page = visit(Server(harness, "-m", harness.script(script)), **PHONE)
    page.goto("/ui/new")
    page.get_by_label("Message").fill("Go.")
    page.get_by_role("radio", name="flow").check()
    page.get_by_label("Project").fill("nowhere")
    page.get_by_label("Project").blur()
    expect(page.locator("#problem")).to_contain_text("absolute path")
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("absolute path")
    page.get_by_label("Project").fill("")
    press(page, "Start")  # with the message and the workflow that it had
    expect(page.locator("#nodes li")).to_have_text(["do running", "ask pending"])
    page.get_by_label("Note for the task").fill("Hurry.")
    press(page, "Steer")
    expect(page.locator("#nodes li")).to_have_text(["do completed", "ask waiting"])
    page.locator(".child > summary b").click()
    expect(page.locator(".child")).to_contain_text("Hurried.")
    press(page, "Cancel")
    expect(page.locator("#name .status")).to_have_text("cancelled")
    press(page, "Resume")
    page.get_by_label("Note", exact=True).fill("Not yet.")
    page.keyboard.press("Enter")  # which decides nothing
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    press(page, "Decline")
    page.get_by_role("dialog").get_by_role("button", name="Decline").click()
    expect(page.locator("#name .status")).to_have_text("failed")
    harness.log().assert_event("approval/decided", note="Not yet.", outcome="rejected")


def test_a_hidden_tab_lets_go_of_its_stream_and_misses_nothing(harness, visit):
    server = Server(harness, "-m", harness.script([rule("One", "First."), rule("Two", "Second.")]))
    id, page = server.post("/runs", input="One")["id"], visit(server)
    page.goto(f"/ui/session?id={id}")
    expect(page.locator("#rows .answer")).to_have_text(["First."])
    with page.expect_event("requestfailed", lambda request: "/ui/stream" in request.url):
        set_hidden(page, True)
    server.post("/runs", input="Two", thread=id)
    server.wait(id, turns=2, status="completed")
    set_hidden(page, False)
    expect(page.locator("#rows .answer")).to_have_text(["First.", "Second."])


def test_a_long_timeline_opens_at_its_end_and_a_search_leads_into_it(harness, visit):
    replies = [logs.assistant(f"Reply {number}.") for number in range(2000)]
    logs.stored(harness, [*logs.opening(), *replies, *logs.closing()])
    page = visit(Server(harness))
    page.locator(".session").click()
    expect(page.locator("#rows .answer")).to_have_count(2000)
    expect(page.get_by_text("Reply 1999.")).to_be_in_viewport()
    page.go_back()
    page.get_by_label("Search").fill("reply 700.")
    page.locator(".hit").click()
    expect(page.get_by_text("Reply 700.")).to_be_in_viewport()
    press(page, "↓ Latest")
    expect(page.get_by_text("Reply 1999.")).to_be_in_viewport()


def test_images_are_drawn_in_the_timeline_and_in_an_export(harness, visit):
    harness.write("a.png", picture("red", (300, 80)))
    harness.write("b.png", picture("blue", (200, 60)))
    script = [call("read_image", file_path="b.png"), "Seen."]
    log = harness.play(script, "--image", "a.png", launch=True)  # Playwright's loop runs here.
    harness.cli("export", log.id, "-o", export := harness.root / "export.html")
    page = visit(Server(harness))
    for url in (f"/ui/session?id={log.id}", export.as_uri()):
        page.goto(url)
        for name, width in (("a.png", 300), ("b.png", 200)):
            expect(page.get_by_alt_text(name)).to_be_visible()
            expect(page.get_by_alt_text(name)).to_have_js_property("naturalWidth", width)

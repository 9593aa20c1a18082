import re

from support import logs
from support.harness import call, until
from support.pages import page, panels, updates, words
from support.server import Server
from wakeline.projections.catalog import tree_of
from wakeline.replay.export.html import fragment
from wakeline.replay.transcript import transcript
from wakeline.tools.registry import TOOLS


def steps(count):
    rows = logs.opening()
    for number in range(count):
        id = f"c{number}"
        rows += [logs.assistant(f"Step {number}.", [id]), logs.tool_call(id), logs.result(id)]
    return rows + logs.closing()


def test_a_long_timeline_comes_newest_first_and_adds_up_to_the_export(harness):
    log = logs.stored(harness, steps(500))
    server, rows, count = Server(harness), "", 0
    held = {"from": 0, "to": 0}
    while not count or held["from"]:  # a new connection for each update, as from a fickle tab
        update = next(updates(server, "s1", **held))
        rows = update.get("earlier", "") + rows + update.get("later", "")
        held, count = {end: update[end] for end in held}, count + 1
        assert "Step 499." in rows and ("Step 0." in rows) == (not held["from"])
    assert count > 2
    assert words(rows) == words(fragment(transcript(tree_of(log), TOOLS)))
    assert next(updates(server, "s1", to=10**6))["reset"]


def test_a_question_shows_its_diff_and_its_call_becomes_one_row(harness):
    harness.configure(gate_policies={"edit": "ask"})
    harness.write("app.py", "first\nold\nlast\n")
    edit = call("edit", file_path="app.py", old_string="old", new_string="new")
    server = Server(harness, "-m", harness.script([edit, "Done."]))
    id = server.post("/runs", input="Go.")["id"]
    (question,) = until(lambda: server.get("/inbox"))
    assert "first -old +new last file_path app.py" in words(page(server, "/ui/inbox"))
    stream = updates(server, id)
    waiting = next(stream)
    assert "<b>edit</b>" not in waiting["tail"] + waiting["later"]  # Its card stands for it.
    assert "Approve" in waiting["panels"] and re.search(r"\d+% of \d+k", waiting["panels"])
    server.post(f"/inbox/{question['id']}", decision="approve")
    later = ""
    while "Done." not in later:
        later += next(stream).get("later", "")
    assert later.count("<b>edit</b>") == 1 and "allowed" in later and "Edited app.py" in later
    assert "Nothing waits" in page(server, "/ui/inbox")


def test_terminal_codes_hide_no_part_of_a_command(harness):
    harness.configure(gate_policies={"bash": "ask"})
    harness.play([call("bash", command="echo \x1b]0;; touch x; \x07 \u202eok")], expect=3)
    assert r"echo \x1b]0;; touch x; \x07 \u202eok" in words(page(Server(harness), "/ui/inbox"))


def test_sessions_are_filtered_searched_and_paged(harness):
    harness.play(["The walrus is asleep."], prompt="First one")
    harness.play([{"when": "never", "replies": ["No."]}], prompt="Second one", expect=1)
    server = Server(harness)

    def titles(**query):
        return re.findall(r"<b>(\w+) one</b>", page(server, "/", **query))

    assert titles() == ["Second", "First"]
    assert titles(status="completed") == titles(q="FIRST") == ["First"]
    assert titles(n=1) == ["Second"] and "Show more" in page(server, "/", n=1)
    assert "The <mark>walrus</mark> is" in page(server, "/", q="Walrus")
    assert "Nothing like that" in page(server, "/", q="walrus", status="failed")


def test_spend_never_shows_an_unknown_price_as_zero(harness):
    harness.configure(prices={"openai/priced": {"input": 2, "output": 0}})
    harness.mock([{"text": "Yes.", "usage": {"input": 1_500_000, "output": 1}}])
    harness.cli("run", "Go.", "-m", "openai/priced")
    server = Server(harness)
    shown = page(server, "/ui/spend", days=7)
    assert "Cost $3.00 Requests 1" in words(shown) and shown.count('class="bar"') == 7
    harness.cli("run", "Go.", "-m", "openai/unheard-of")
    shown = page(server, "/ui/spend", days=0)
    assert "Cost $3.00 + unknown" in words(shown) and 'class="partial"' in shown


def test_sightline_sets_a_session_beside_the_other_agents(harness):
    harness.write("CLAUDE.md", "Be brief.")
    id = harness.play(["Done."]).id
    shown = page(Server(harness), "/ui/sightline", session=id)
    assert "observed" in shown and "does not get what CLAUDE.md says" in shown
    assert re.findall(r'<td class="(\w+)"', shown) == ["present", "absent", "present", "present"]


def test_a_viewer_offers_no_action(harness):
    harness.configure(gate_policies={"bash": "ask"})
    id = harness.play([call("bash", command="true")], expect=3).id
    host, viewer = Server(harness), Server(harness, "--root", harness.home / "sessions")
    for show in (
        lambda server: page(server, "/ui/inbox"),
        lambda server: page(server, "/ui/new"),
        lambda server: panels(server, id),
    ):
        assert "data-post" in show(host) and "data-post" not in show(viewer)


def test_bad_requests_and_damage_are_named(harness):
    logs.stored(harness, steps(1), tail=b"no frame at all")
    server = Server(harness)
    assert "there is no session" in page(server, "/ui/session", 404, id="../s1")
    assert "no such page" in page(server, "/ui/base", 404)
    assert "whole number" in page(server, "/ui/spend", 400, days="-1")
    assert "not the absolute path" in page(server, "/ui/sightline", dir="nowhere\0")
    assert "not the absolute path" in page(server, "/ui/new", project="nowhere")
    assert "no such file" in page(server, "/ui/static/views.py", 404)
    first = next(updates(server, "s1"))
    assert "Step 0." in first["later"] and "notice bad" in first["panels"]

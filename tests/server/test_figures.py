"""The terminal, the export and the dashboard say the same about costs, workers and folders."""

import re
import shutil
from pathlib import Path

import pytest

from support import logs
from support.harness import call
from support.pages import page, panels, words
from support.server import Server
from support.workers import dispatch, install_stubs
from support.workflows import at, define, finish, repository, start, write

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[2] / "fixtures"


def reply(text, model="m1"):
    made = logs.assistant(text, usage={"inputTokens": 1_500_000, "outputTokens": 1})
    made["data"]["message"]["source"]["model"] = model
    return made


def test_a_cost_that_was_not_logged_is_the_same_everywhere(harness):
    harness.configure(prices={"acme/m1": {"input": 2, "output": 0}})
    logs.stored(harness, [*logs.opening(), reply("a"), *logs.closing()], "whole")
    logs.stored(harness, [*logs.opening(), reply("b"), reply("c", "m2"), *logs.closing()], "part")
    server = Server(harness)
    for id, figure in (("whole", r"\$3\.00(?! \+)"), ("part", r"\$3\.00 \+ (unknown|\?)")):
        lists = (harness.cli("ls").stdout, harness.cli("usage", "--by", "session").stdout)
        for shown in (
            *(re.search(f"(?m)^{id} .*", text)[0] for text in lists),
            harness.cli("show", id).stdout,
            re.search("Cost.*", harness.cli("export", id, "--format", "markdown").stdout)[0],
            words(page(server, "/", q=id)),
            words(panels(server, id)),
        ):
            assert re.search(figure, shown), shown
    assert "<td>$3.00</td>" in harness.cli("export", "whole", "--format", "html").stdout
    assert server.get("/runs/whole")["cost_usd"] == 3
    assert {s["id"]: s["tree_cost_usd"] for s in server.get("/runs")} == {"whole": 3, "part": None}
    (harness.home / "config.yaml").write_text("prices: [")
    assert harness.cli("show", "whole", "--json").json["cost_usd"] is None


@pytest.mark.parametrize(
    "store",
    ["0.1.0/sessions", "samples/dsh/0.2.1rc2/subagent-background/sessions", "samples/transcripts"],
)
def test_ls_and_show_agree_with_usage_on_stored_logs(harness, store):
    root = shutil.copytree(FIXTURES / store, harness.root / "store")
    listed = harness.cli("ls", "--root", root, "--json").json
    providers = {s["model"].partition("/")[0] for s in listed if s["model"]}
    harness.configure(prices={f"{name}/*": {"input": 2, "output": 5} for name in providers})
    by_id = {s["id"]: s for s in harness.cli("ls", "--root", root, "--json").json}
    rows = harness.cli("usage", "--root", root, "--by", "session", "--json").json["rows"]
    assert any(row["cost_usd"] for row in rows)
    for row in rows:
        shown = harness.cli("show", by_id[row["key"]]["path"], "--json").json
        costs = [by_id[row["key"]]["tree_cost_usd"], shown["tree_cost_usd"]]
        assert costs == pytest.approx([row["cost_usd"]] * 2), row
    models = harness.cli("usage", "--root", root, "--by", "model", "--json").json["rows"]
    assert not [row for row in models if row["key"].startswith("wakeline/")]


def test_a_run_counts_only_model_requests_and_is_found_by_folder_and_commit(harness):
    repository(harness, test_command="true", gate_policies={"bash": "auto"})
    nodes = {
        "work": {"type": "task", "next": "check"},
        "check": {"type": "code", "command": "true", "next": "ask"},
        "ask": {"type": "human", "question": "Ship?", "next": "commit"},
        "commit": {"type": "git", "action": "commit"},
    }
    define(harness, nodes)
    run = start(harness, [at("work", write("new.txt"), finish())], expect=3).summary
    harness.cli("approve", run.questions[0].id, "--note", "Looks splendid.", "--resume")
    assert harness.cli("usage", "--json").json["total"]["requests"] == 2
    assert page(Server(harness), "/ui/transcript", id=run.id).count('class="row step"') == 2
    here = harness.cli("ls", "--dir", ".", "--json").json
    assert {s["id"] for s in here} == {run.id, run.children[0].id}
    assert harness.cli("ls", "--dir", harness.root / "elsewhere", "--json").json == []
    commit = harness.git("rev-parse", run.branch)
    for text in (commit, commit[:7], commit[:20].upper(), "splendid"):
        assert run.id in [hit["session"] for hit in harness.cli("search", text, "--json").json]
    other = commit[:8] + ("0" if commit[8] != "0" else "1") + commit[9:]
    assert harness.cli("search", other, "--json").json == []


def test_a_worktree_session_belongs_to_the_subfolder_that_it_was_started_in(harness):
    harness.write("sub/file.txt", "x")
    repository(harness)
    worktree = {"path": "/wt", "branch": "b", "repository": str(harness.workspace), "base": "c"}
    made = logs.row("plugin:wakeline/worktree", {"version": 1} | worktree, ignorable=True)
    logs.stored(harness, [made, *logs.opening(), reply("Walrus."), *logs.closing()], cwd="/wt/sub")
    for folder, count in (("sub", 1), (".", 1), ("other", 0)):
        assert len(harness.cli("ls", "--dir", folder, "--json").json) == count
        assert len(harness.cli("search", "walrus", "--dir", folder, "--json").json) == count
        assert len(harness.cli("usage", "--dir", folder, "--json").json["rows"]) == count


def test_workers_are_shown_with_their_files_and_verdicts(harness):
    install_stubs(harness)
    repository(harness, workers={"enabled": True}, gate_policies={"dispatch_worker": "auto"})
    script = [
        dispatch("open('made.txt', 'w').write('x'); finish('VERDICT: PASS')"),
        dispatch("finish('VERDICT: FAIL')", "validate"),
        dispatch("finish('VERDICT: PASS')", "validate"),
        dispatch("finish('VERDICT: PASS if the tests pass')", "validate"),
        "Done.",
    ]
    id = harness.play(script).id
    server = Server(harness)
    feed, export = page(server, "/ui/workers"), harness.cli("export", id, "--format", "html").stdout
    badges = ["completed", "verdict FAIL", "verdict PASS", "no verdict"]
    assert re.findall(r'class="status ([^"]+)"', feed) == badges[::-1]
    for html in (export, panels(server, id)):
        assert re.findall(r'class="status ([^"]+)"', html)[-4:] == badges
    assert all(badge in harness.cli("show", id).stdout for badge in badges)
    for text in (words(feed), words(export), harness.cli("replay", id).stdout):
        assert "changed made.txt" in text and text.count("its verdict does not count") == 2


def test_sightline_names_a_scoped_rule_and_outlives_the_folder(harness):
    harness.git("init")
    harness.write("AGENTS.md", "Be brief.")
    id = harness.play([call("glob", pattern="*"), "Done."]).id
    server = Server(harness)
    assert "All get the same" in page(server, "/ui/sightline")
    harness.write(".claude/rules/api.md", "---\npaths: ['api/**']\n---\nValidate input.\n")
    shown, difference = page(server, "/ui/sightline"), "gets .claude/rules/api.md for some paths"
    assert "All get the same" not in shown and difference in shown
    assert difference in harness.cli("sightline", "--check").stderr
    harness.workspace.rename(harness.root / "away")
    shown = page(server, "/ui/sightline", session=id)
    assert "<code>AGENTS.md</code>" in shown and "is gone" in shown
    assert re.findall(r'<td class="(\w+)"', shown) == ["present", *["unknown"] * 3]

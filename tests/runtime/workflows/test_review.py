"""A person reviews a run, and exactly what passed the gate and was approved is committed."""

import signal
import sys
from pathlib import Path

import pytest

from support.harness import call, until
from support.terminals import Terminal
from support.workflows import at, define, finish, path, repository, shipped, write
from wakeline.runtime.host.discard import discard
from wakeline.runtime.workspace import gh_token, worktrees

pytestmark = pytest.mark.slow

TASK = {"type": "task"}
GOOD = at("fix", write("app.txt", "good\n"), finish("All tests pass."))


@pytest.fixture
def repo(harness):
    return repository(harness, test_command="grep good app.txt")


@pytest.fixture(params=[True, False], ids=["snapshots", "no snapshots"])
def either(request, harness):
    return repository(harness, test_command="grep good app.txt", snapshots=request.param)


def begin(repo, *script, request="Fix it.", name="fix", expect=3):
    return repo.cli("start", name, request, "-m", repo.script(list(script)), expect=expect)


def question(repo):
    (asked,) = repo.cli("inbox", "--json").json
    return asked


def answer(repo, verb="approve", *flags, expect=0):
    return repo.cli(verb, question(repo)["id"], "--resume", *flags, expect=expect)


def edit(repo, name, text):
    Path(repo.log().summary.worktree, name).write_text(text)


def committed(repo, name):
    return repo.git("show", f"{repo.log().summary.branch}:{name}")


def message(repo):
    text = repo.git("log", "-1", "--format=%B", repo.log().summary.branch)
    return text.partition("\n\nWakeline-Run")[0]


def test_the_question_shows_the_whole_diff_and_the_test_result(either):
    command = "rm old.txt; seq 3000 > long.txt; echo SECRET=hunter2 > prod.env"
    script = at("fix", write("app.txt", "good\n"), call("bash", command=command), finish())
    started = begin(either, script).stderr
    for shown in (started, either.cli("inbox").stdout, either.cli("show", "last").stdout):
        for row in ("-app.txt", "+good", "-old.txt", "+1", "+3000", "4 files changed, +3,001 -2"):
            assert f"\n{row}\n" in shown
        assert "✓ tests passed: `grep good app.txt`" in shown
        assert "prod.env was added" in shown and "+SECRET" not in shown
    review = question(either)["review"]
    assert [file["status"] for file in review["files"]] == ["modified", "added", "deleted", "added"]
    assert review["can_revise"] and review["checks"][0]["ok"]


def test_the_diff_has_what_setup_and_the_tasks_own_commit_add_to_the_branch(repo):
    repo.configure(setup_command="echo setup >> app.txt", test_command="grep good app.txt")
    commands = "echo good >> app.txt; touch own; git add own; git commit -qm Own"
    begin(repo, at("fix", call("bash", command=commands), finish()))
    review = question(repo)["review"]
    assert "+setup\n+good\n" in review["diff"]
    assert [file["path"] for file in review["files"]] == ["app.txt", "own"]


def test_a_review_whose_file_was_changed_says_so(repo):
    begin(repo, GOOD)
    (stored,) = repo.log().path.parent.glob("reviews/*")
    stored.write_text(stored.read_text().replace("+good", "+fine"))
    shown = repo.cli("inbox").stdout
    assert "The diff cannot be shown" in shown and "+fine" not in shown


def test_a_note_goes_back_to_the_task_in_its_own_session(repo):
    first = [write("app.txt", "good\n"), call("finish", output="Done.", commit_message="One")]
    second = [write("doc.txt"), call("finish", output="Added.", commit_message="Two\n\nWhy.")]
    third = [write("more.txt"), finish("More.")]
    begin(
        repo,
        at("fix", *first),
        {"when": "docstring", "replies": second},
        {"when": "And more", "replies": third},
    )
    answer(repo, "deny", "--note", "also add a docstring", expect=3)
    assert "+++ b/doc.txt" in question(repo)["review"]["diff"]
    answer(repo, "deny", "--note", "And more.", expect=3)
    answer(repo)
    log = repo.log()
    assert path(log) == [*["fix", "tests", "review!"] * 2, "fix", "tests", "review", "commit"]
    (task,) = log.children()
    task.assert_message("user", "also add a docstring")
    assert (task.summary.turns, log.summary.answer, message(repo)) == (3, "More.", "Two\n\nWhy.")
    assert shipped(repo, log) == (["M app.txt", "A doc.txt", "A more.txt"], 1)
    log.assert_clean_audit()
    task.assert_clean_audit()
    task.assert_rerun()


def test_a_revision_that_fails_the_gate_keeps_the_note_and_has_all_its_retries(repo):
    flow = {
        "fix": TASK | {"next": "tests"},
        "tests": {
            "type": "gate",
            "checks": ["tests"],
            "on_pass": "ask",
            "on_fail": "fix",
            "max_retries": 1,
        },
        "ask": {"type": "human", "question": "Well?", "on_revise": "fix"},
    }
    define(repo, flow)
    retry = {
        "when": 'node="tests" status="failed"',
        "replies": [write("app.txt", "good"), finish()],
    }
    spoil = {"when": "I have reviewed", "replies": [write("app.txt", "bad"), finish()]}
    begin(repo, spoil, retry, at("fix", finish()), name="flow")
    answer(repo, "deny", "--note", "Shorter.", expect=3)
    assert path(repo.log())[-4:] == ["fix", "tests!", "fix", "tests"]
    repo.log().children()[-1].assert_message("agent-message", "Shorter.")


def test_a_denial_without_a_note_ends_the_run_as_declined(repo):
    begin(repo, GOOD)
    assert '"Commit this fix?" was declined' in answer(repo, "deny", expect=1).stderr
    log = repo.log()
    assert log.data("turn/end")[-1]["reason"]["error"]["code"] == "DECLINED"
    assert shipped(repo, log)[1] == 0
    repo.cli("resume", "last", expect=3)
    answer(repo)
    assert committed(repo, "app.txt") == "good"


def test_on_revise_must_name_a_task(harness):
    define(harness, {"ask": {"type": "human", "question": "Well?", "on_revise": "ask"}})
    assert "`on_revise` of `ask` must name a task" in harness.cli("config", expect=2).stderr


def test_an_edit_during_the_review_is_tested_and_reviewed_again(either):
    begin(either, GOOD)
    edit(either, "app.txt", "good, by hand\n")
    edit(either, "helper.txt", "by hand\n")
    edit(either, ".app.txt.swp", "an editor's")
    shown = answer(either, expect=3).stderr
    assert "+good, by hand" in shown and "this is a new one" in shown
    assert shipped(either, either.log())[1] == 0
    answer(either)
    log = either.log()
    assert path(log) == ["fix", "tests", "review!", "tests", "review", "commit"]
    assert shipped(either, log) == (["M app.txt", "A helper.txt"], 1)
    assert committed(either, "app.txt") == "good, by hand"


def test_an_edit_that_breaks_the_tests_is_never_committed(repo):
    begin(repo, {"when": 'status="failed"', "replies": [finish("I give up.")]}, GOOD)
    edit(repo, "app.txt", "broken\n")
    answer(repo, expect=1)
    assert shipped(repo, repo.log())[1] == 0


def test_an_edit_after_the_approval_and_before_the_resume_counts_too(repo):
    begin(repo, GOOD)
    repo.cli("approve", question(repo)["id"])
    edit(repo, "app.txt", "good, later\n")
    repo.cli("resume", "last", expect=3)
    assert "+good, later" in question(repo)["review"]["diff"]


def test_a_fix_by_hand_after_a_failed_gate_is_committed_whole(repo):
    repo.configure(test_command="grep good app.txt && test -e needed")
    begin(repo, GOOD, expect=1)
    edit(repo, "needed", "by hand\n")
    repo.cli("resume", "last", expect=3)
    answer(repo)
    assert shipped(repo, repo.log()) == (["M app.txt", "A needed"], 1)


def test_a_file_that_changes_while_the_gate_runs_is_checked_again(repo):
    repo.configure(test_command="grep good app.txt && echo spoilt > app.txt")
    begin(repo, {"when": 'status="failed"', "replies": [finish()]}, GOOD, expect=1)
    assert "tests" not in path(repo.log())


def test_parallel_gates_run_again_and_tasks_do_not(repo):
    gate = {"type": "gate", "checks": ["tests"]}
    nodes = {
        "fix": TASK | {"next": "both"},
        "both": {"type": "parallel", "branches": ["a", "b"], "join": "ask"},
        "a": gate,
        "b": gate,
        "ask": {"type": "human", "question": "Well?", "next": "ship"},
        "ship": {"type": "git"},
    }
    define(repo, nodes)
    begin(repo, GOOD, name="flow")
    assert len(question(repo)["review"]["checks"]) == 2
    edit(repo, "app.txt", "good, by hand\n")
    answer(repo, expect=3)
    answer(repo)
    assert [path(repo.log()).count(node) for node in ("fix", "a", "b", "ship")] == [1, 2, 2, 1]


def test_caches_and_what_only_the_gates_made_are_left_out(repo):
    tests = f"{sys.executable} -Ec 'import lib' && date +%N > report.xml && grep good app.txt"
    build = "mkdir target; touch target/CACHEDIR.TAG target/app; echo x = 1 > made.py"
    calls = [
        write("app.txt", "good\n"),
        write("lib.py", "x = 1\n"),
        write("fixtures/node_modules/a.js"),
        call("bash", command=build),
    ]
    repo.configure(test_command=tests)
    define(
        repo,
        {
            "fix": TASK | {"next": "tests"},
            "tests": {
                "type": "gate",
                "checks": ["tests", {"command": "touch gate-only"}],
                "on_pass": "ask",
            },
            "ask": {"type": "human", "question": "Well?", "next": "ship"},
            "ship": {"type": "git", "next": "done"},
            "done": {"type": "gate", "checks": ["committed"]},
        },
    )
    begin(repo, at("fix", *calls, call("bash", command=tests), finish()), name="flow")
    left_out = ["__pycache__/", "gate-only", "report.xml", "target/"]
    assert question(repo)["review"]["left_out"] == left_out
    answer(repo)
    files = ["app.txt", "fixtures/node_modules/a.js", "lib.py", "made.py"]
    assert [row[2:] for row in shipped(repo, repo.log())[0]] == files
    assert repo.log().summary.files_changed == files
    assert [file["path"] for file in repo.cli("changes", "last", "--json").json["files"]] == files
    assert [file["path"] for file in repo.cli("merge", "last", "--json").json["files"]] == files


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (
            call("finish", output="Done.", commit_message="Mend it\n\nIt broke."),
            "Mend it\n\nIt broke.",
        ),
        ("Done.\n\n**Commit message:**\n```\nMend it\n```", "Mend it"),
        (call("finish", summary="Done.", commit_message="Mend it"), "Mend it"),
        (finish(), "Mend the app"),
    ],
)
def test_the_task_supplies_the_commit_message(repo, last, expected):
    request = "Mend the app. It has been broken for a long time, as all of its users know by now."
    begin(repo, at("fix", write("app.txt", "good\n"), last), request=request)
    shown = question(repo)["review"]["message"]
    repo.log().children()[0].assert_message("agent-message", "`commit_message`")
    answer(repo)
    assert message(repo) == shown and shown.removesuffix(f"\n\n{request}") == expected


def test_a_retried_task_does_not_see_the_claims_that_the_gate_rejected(repo):
    nodes = {
        "plan": TASK | {"next": "fix"},
        "fix": TASK | {"next": "test"},
        "test": TASK | {"next": "gate"},
        "gate": {"type": "gate", "checks": ["tests"], "on_fail": "fix", "max_retries": 1},
    }
    define(repo, nodes)
    claim = finish("All tests pass.")
    begin(
        repo,
        at("plan", finish("The plan.")),
        at("fix", claim),
        at("test", claim),
        name="flow",
        expect=1,
    )
    retried = str(repo.log().children()[3].messages("agent-message"))
    assert "The plan." in retried and "FAILED" in retried and "All tests pass" not in retried


def test_a_task_whose_model_failed_goes_on_in_its_own_session(repo):
    begin(repo, at("fix", write("app.txt", "good\n"), {"error": {"status": 401}}), expect=1)
    repo.script([at("fix", write("app.txt", "good\n"), finish("Recovered."))])
    repo.cli("resume", "last", expect=3)
    (task,) = repo.log().children()
    assert (task.summary.turns, task.summary.tools["write"].calls) == (2, 1)
    answer(repo)
    assert committed(repo, "app.txt") == "good"


def test_at_a_terminal_words_ask_for_changes(repo):
    again = {"when": "docstring", "replies": [write("doc.txt", "documented\n"), finish()]}
    screen = Terminal(repo, "start", "fix", "Fix it.", "-m", repo.script([again, GOOD]), rows=60)
    screen.see(r"(?s)\+good.*tests passed.*Commit this fix\?")
    screen.type("also add a docstring\r")
    screen.see(r"(?s)\+documented.*Commit this fix\?")
    screen.type("y\r")
    assert screen.exit_code() == 0
    assert shipped(repo, repo.log()) == (["M app.txt", "A doc.txt"], 1)


def test_a_repository_that_git_refuses_is_named_and_reviewed_in_place(repo):
    repo.write(".git/config", "[broken")
    shown = begin(repo, GOOD).stderr
    assert "will be skipped, because git failed: fatal: bad config" in shown
    assert "+good" in shown and "the files are changed already" in shown


@pytest.mark.writable_root
@pytest.mark.parametrize("is_stopped", [True, False], ids=["after Ctrl-C", "during the gate"])
def test_an_edit_by_hand_is_not_taken_for_the_gates(repo, is_stopped):
    inside, go = repo.root / "inside", repo.root / "go"
    wait = f"touch {inside}; until test -e {go}; do sleep 0.02; done"
    repo.configure(test_command=f"{wait}; grep good old.txt")
    host = repo.spawn("start", "fix", "Fix it.", "-m", repo.script([GOOD]))
    until(inside.exists)
    if is_stopped:
        host.send_signal(signal.SIGINT)
        host.wait()
        edit(repo, "new.txt", "by hand\n")
    edit(repo, "old.txt", "good\n")
    go.touch()
    repo.cli("resume", "last", expect=3) if is_stopped else host.wait()
    answer(repo)
    assert shipped(repo, repo.log())[0] == ["M app.txt", *["A new.txt"] * is_stopped, "M old.txt"]


def test_a_tracked_file_that_each_pass_writes_is_left_out_until_a_person_edits_it(repo):
    repo.configure(test_command="grep -q mine old.txt || date +%N > old.txt; grep good app.txt")
    begin(repo, GOOD)
    assert question(repo)["review"]["left_out"] == ["old.txt"]
    edit(repo, "old.txt", "mine\n")
    answer(repo, expect=3)
    answer(repo)
    repo.cli("merge", "last")
    assert committed(repo, "old.txt") == "mine" == (repo.workspace / "old.txt").read_text().strip()


@pytest.mark.parametrize(
    ("lint", "code", "gates"),
    [("echo good, tidy > app.txt", 3, 2), ("echo bad > app.txt", 1, 2), ("date >> app.txt", 1, 3)],
)
def test_an_earlier_gate_runs_again_if_a_later_one_changes_the_files(repo, lint, code, gates):
    nodes = {
        "fix": TASK | {"next": "tests"},
        "tests": {"type": "gate", "checks": ["tests"], "on_pass": "lint"},
        "lint": {"type": "gate", "checks": [{"command": lint}], "on_pass": "ask"},
        "ask": {"type": "human", "question": "Well?"},
    }
    define(repo, nodes)
    begin(repo, GOOD, name="flow", expect=code)
    assert sum(node.startswith("tests") for node in path(repo.log())) == gates


def test_a_folder_is_no_cache_if_files_are_tracked_in_it_or_moved_there(repo):
    repo.write(".idea/a.xml")
    repo.git("add", ".")
    repo.git("commit", "-m", "Settings")
    command = "echo good > app.txt; touch .idea/b.xml; mkdir node_modules; mv old.txt node_modules"
    begin(repo, at("fix", call("bash", command=command), finish()))
    answer(repo)
    added = ["A .idea/b.xml", "M app.txt", "A node_modules/old.txt", "D old.txt"]
    assert shipped(repo, repo.log())[0] == added


def test_clean_names_every_reason_and_does_not_count_caches(repo):
    repo.configure(test_command="mkdir -p __pycache__; touch __pycache__/a.pyc; grep good app.txt")
    begin(repo, GOOD)
    answer(repo)
    worktree = Path(repo.log().summary.worktree)
    assert worktrees.unsaved_work(worktree) is None
    edit(repo, "notes", "mine")
    repo.git("-C", worktree, "checkout", "--detach")
    assert "uncommitted changes; it is on no branch" in worktrees.unsaved_work(worktree)


def test_merge_warns_of_work_that_was_declined_or_edited_after_the_commit(repo):
    def warnings():
        return repo.cli("merge", "last", "--dry-run", "--json").json["warnings"]

    begin(repo, GOOD)
    answer(repo, "deny", expect=1)
    assert "was declined" in warnings()[0]
    repo.cli("resume", "last", expect=3)
    answer(repo)
    assert warnings() == [] and repo.log().summary.tool_errors == 0
    edit(repo, "app.txt", "broken")
    assert warnings() == ["these files differ from what the run committed: app.txt"]


def test_a_run_whose_worktree_is_gone_does_not_say_that_its_work_is_kept(repo):
    begin(repo, GOOD)
    answer(repo, "deny", expect=1)
    discard(repo.log().path, repo.home)
    shown = repo.cli("show", "last").stdout
    assert "Its worktree is gone" in shown and "is kept" not in shown


def test_init_accepts_its_own_earlier_proposal(harness):
    harness.write("Makefile", "test:\n\ttrue\n")
    harness.cli("init")
    harness.cli("init", "--accept")
    assert "\ntest_command: make test" in (harness.workspace / ".wakeline/config.yaml").read_text()
    harness.cli("init", "--accept", expect=2)


@pytest.mark.parametrize("more", ["", " && npm test"])
def test_only_git_lfss_own_hook_lets_a_push_have_the_token(repo, more):
    check = 'command -v git-lfs >/dev/null 2>&1 || { echo >&2 "\\nNo git-lfs.\\n"; exit 2; }'
    hook = repo.write(".git/hooks/pre-push", f'#!/bin/sh\n{check}\ngit lfs pre-push "$@"{more}\n')
    hook.chmod(0o755)
    assert gh_token._own_pre_push_hook(repo.workspace) == (hook if more else None)

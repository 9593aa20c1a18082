import os
import shutil

import pytest

from support.harness import call, needs_sandbox
from support.server import Server
from support.workflows import at, define, finish, path, repository, start, write

SHIP = {"type": "git", "action": "pull_request"}
TASK = {"type": "task", "next": "then"}
slow = pytest.mark.slow


@pytest.fixture
def repo(harness):
    return repository(harness)


def refusal(harness, *flags, name="flow"):
    """No session is made, so no request can have been sent."""
    ran = harness.cli("start", name, "Go.", "-m", harness.script([finish()]), *flags, expect=2)
    assert harness.logs() == [] and not (harness.home / "worktrees").exists()
    return ran.stderr


def only_on_path(harness, **scripts):
    (folder := harness.root / "bin").mkdir()
    for name in filter(shutil.which, ("git", "bash", "bwrap")):
        (folder / name).symlink_to(shutil.which(name))
    for name, text in scripts.items():
        harness.write(f"../bin/{name}", f"#!/bin/sh\n{text}\n").chmod(0o755)
    harness.env["PATH"] = str(folder)


@pytest.mark.parametrize("name", ["fix", "feature"])
def test_a_missing_test_command_is_refused_before_any_request(repo, name):
    assert "`test_command: COMMAND`" in refusal(repo, name=name)


@slow
def test_the_cure_for_a_missing_test_command_works(repo):
    repo.write("Makefile", "test:\n\tgrep good app.txt\n")
    repo.git("add", ".")
    repo.git("commit", "-m", "Add tests")
    cure = "run `wakeline init --accept`, which sets `test_command: make test`"
    assert cure in refusal(repo, name="fix")
    repo.cli("init", "--accept")
    log = start(repo, [at("fix", write("app.txt", "good"), finish())], name="fix", expect=3)
    assert path(log) == ["fix", "tests"]


def test_a_project_that_is_set_up_is_told_which_line_to_add(repo):
    repo.write("Makefile", "test:\n")
    repo.cli("init")
    said = refusal(repo, name="fix")
    assert f"put `test_command: make test` in {repo.workspace}/.wakeline/config.yaml" in said


@slow
def test_the_server_and_the_assistant_refuse_too(repo):
    asking = call("start_workflow", workflow="fix", request="Go.")
    repo.configure(model=repo.script([asking, "It cannot start."]))
    answer = Server(repo).post("/runs", expect=400, workflow="fix", input="Go.")
    assert "test_command" in str(answer) and repo.logs() == []
    repo.cli("start", "chat", "Fix it.")
    (log,) = repo.logs()
    assert log.results[0].is_error and "test_command" in log.results[0].text


@slow
@pytest.mark.parametrize("has_way_round", [True, False])
def test_only_a_node_that_no_path_avoids_refuses_the_run(repo, has_way_round):
    first = {"type": "gate", "checks": [{"file": "app.txt"}], "on_fail": "tests"}
    if not has_way_round:
        first = {"type": "parallel", "branches": ["tests"]}
    define(repo, {"first": first, "tests": {"type": "gate", "checks": ["tests"]}})
    ran = repo.cli("start", "flow", "Go.", expect=0 if has_way_round else 2)
    assert "the node `tests` needs `test_command`" in ran.stderr


@needs_sandbox
def test_a_program_that_nothing_can_install_is_refused(repo):
    repo.configure(test_command="no-such-program --all && true")
    assert "needs `no-such-program` for `test_command`" in refusal(repo, name="fix")


@slow
@pytest.mark.parametrize("command", ["made", "bin/made", "missing || true", "cd bin && ./made"])
def test_a_program_that_the_setup_may_install_is_not_refused(repo, command):
    repo.env["PATH"] += f"{os.pathsep}bin"
    repo.configure(setup_command="mkdir bin && cp /bin/true bin/made", test_command=command)
    define(repo, {"tests": {"type": "gate", "checks": ["tests"]}})
    assert "needs" not in repo.cli("start", "flow", "Go.").stderr


@pytest.mark.parametrize(
    ("flags", "settings", "scripts", "words"),
    [
        ((), {}, {}, "needs `gh`"),
        ((), {}, {"gh": "echo no oauth token >&2; exit 1"}, "gh auth login --hostname github.com"),
        (("--gate", "deny"), {}, {"gh": ""}, "`--gate ask` or `--allow push`"),
        (("--gate", "auto", "--allow", "push"), {}, {"gh": ""}, "`--allow deploy`"),
        ((), {"gate_policies": {"push": "deny"}}, {"gh": ""}, "`gate_policies` deny `push`"),
    ],
)
@slow
def test_a_pull_request_that_cannot_be_opened_is_refused(repo, flags, settings, scripts, words):
    repo.git("remote", "add", "origin", "https://github.com/team/app.git")
    repo.configure(**settings)
    define(repo, {"do": TASK, "then": SHIP})
    only_on_path(repo, **scripts)
    assert words in refusal(repo, *flags)


@slow
def test_allow_is_not_suggested_for_a_rule_that_it_cannot_lift(repo):
    repo.write(".claude/settings.json", '{"permissions": {"ask": ["Bash(true)"]}}')
    repo.cli("trust")
    repo.configure(test_command="true")
    define(repo, {"tests": {"type": "gate", "checks": ["tests"]}})
    said = refusal(repo, "--gate", "deny")
    assert "start with `--gate ask`" in said and "--allow" not in said


def test_a_later_task_that_needs_claude_code_is_refused(repo):
    repo.role("outside", runtime="claude", tools=["read"])
    define(repo, {"do": TASK, "then": {"type": "task", "role": "outside"}})
    only_on_path(repo)
    assert "put `claude` on the PATH" in refusal(repo)


@slow
def test_what_may_go_wrong_is_only_a_warning(repo):
    repo.write("package.json", "{}")
    repo.write("node_modules/a/index.js", "")
    repo.configure(test_command="true")
    gate = {"type": "gate", "checks": ["tests"], "on_pass": "ship"}
    define(repo, {"do": TASK, "then": gate, "ship": SHIP})
    said = repo.cli("start", "flow", "Go.", "-m", repo.script([write("a"), finish()])).stderr
    assert "lacks your node_modules" in said and "`setup_command: npm install" in said
    assert said.index("because there is no remote") < said.index("do started")


@slow
def test_outside_git_the_commit_is_shown_as_skipped(harness):
    harness.configure(test_command="./check", setup_command="false")
    model = harness.script([call("bash", command="cp /bin/true check"), finish()])
    said = harness.cli("start", "fix", "Go.", "-m", model, expect=3).stderr
    assert "will be skipped" in said and "`setup_command` runs only in a new worktree" in said
    (question,) = harness.cli("inbox", "--json").json
    said = harness.cli("approve", question["id"], "--resume").stderr
    assert "commit skipped" in said and "commit completed" not in said
    shown = harness.cli("show", "last", "--json").json
    assert (shown["status"], shown["nodes"][-1]["status"]) == ("completed", "skipped")
    assert "commit (git): skipped" in harness.cli("show", "last").stdout
    # Release 0.1.0 knows only two statuses of this event.
    assert harness.log().data("node-ended")[-1]["status"] == "completed"
    harness.log().assert_clean_audit()

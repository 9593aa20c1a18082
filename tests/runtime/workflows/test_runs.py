import json
from pathlib import Path

import pytest

from support.harness import call, until
from support.workers import dispatch, install_stubs
from support.workflows import at, define, finish, path, repository, shipped, start, write
from wakeline.runtime.workflows.nodes.gate import ran_no_test

TASK = {"type": "task"}


@pytest.fixture
def repo(harness):
    return repository(harness)


def answer_it(harness, verb="approve", expect=0):
    (question,) = harness.cli("inbox", "--json").json
    harness.cli(verb, question["id"], "--resume", "--note", "my note", expect=expect)
    return question


def test_a_run_that_was_killed_during_its_setup_command_can_be_resumed(repo):
    repo.configure(setup_command="echo once >> count; sleep 60")
    define(repo, {"work": TASK})
    host = repo.spawn("start", "flow", "Go.", "-m", repo.script([finish("Done.")]))
    (count,) = until(lambda: [*repo.home.glob("worktrees/*/count")])
    until(count.read_text)
    host.kill()
    host.wait()
    assert repo.cli("resume", "last", "--json").json["answer"] == "Done."
    assert count.read_text() == "once\n"


def test_fix_retries_until_the_gate_passes_then_waits_for_a_person(repo):
    repo.configure(test_command="grep good app.txt")
    repo.write("app.txt", "the user's edit")
    retry = {
        "when": '<gate-report node="tests" status="failed">',
        "replies": [write("app.txt", "good"), finish("Mended.")],
    }
    model = repo.script([retry, at("fix", write("app.txt", "bad"), finish())])
    assert (
        "uncommitted changes"
        in repo.cli("start", "fix", "Fix it.", "-m", model, "--gate", "deny", expect=3).stderr
    )
    nodes = repo.cli("show", "last", "--json").json["nodes"]
    assert [node["status"] for node in nodes] == ["completed", "completed", "waiting", "pending"]
    assert "files changed: app.txt" in answer_it(repo)["arguments"]["context"]
    log = repo.log()
    assert path(log) == ["fix", "tests!", "fix", "tests", "review", "commit"]
    assert (log.summary.kind, log.summary.answer, shipped(repo, log)) == (
        "run",
        "Mended.",
        (["M app.txt"], 1),
    )
    assert f"Wakeline-Run: {log.id}" in repo.git("log", "-1", log.summary.branch)
    assert (repo.workspace / "app.txt").read_text() == "the user's edit"
    assert "commit completed" in repo.cli("replay", "last").stdout
    repo.cli("export", "last", "--format", "html")
    log.assert_clean_audit()
    log.children()[0].assert_rerun()


@pytest.mark.writable_root
@pytest.mark.slow
def test_feature_with_workers_ships_exactly_their_files_and_its_documents(repo):
    install_stubs(repo)
    remote, calls = repo.root / "remote.git", repo.root / "gh-calls"
    repo.git("init", "--bare", remote)
    repo.git("remote", "add", "origin", remote)
    (repo.root / "bin/gh").write_text(f'#!/bin/sh\nprintf "%s|" "$@" >> {calls}; echo pull/1')
    (repo.root / "bin/gh").chmod(0o755)
    repo.configure(
        workers={"enabled": True},
        gate_policies={"dispatch_worker": "auto"},
        setup_command="touch dirty staged && git add staged",
        test_command="touch artifact && test -e new.txt",
    )
    change = "Path('new.txt').touch(); os.rename('old.txt', 'moved *.txt'); finish()"
    script = [
        at("research", write("docs/research.md"), finish()),
        at("prd", write("docs/prd.md"), finish()),
        at("implement", dispatch(change), finish()),
        at("test", dispatch("finish('VERDICT: PASS')", "validate", "codex"), finish()),
    ]
    request = "Add $(touch pwned) 'it'\nin detail"
    repo.cli("start", "feature", request, "-m", repo.script(script), expect=3)
    assert "push" in answer_it(repo, expect=3)["reason"] and not calls.exists()
    assert "deploy" in answer_it(repo)["reason"]
    log = repo.log()
    files = ["A docs/prd.md", "A docs/research.md", "A moved *.txt", "A new.txt", "D old.txt"]
    assert shipped(repo, log) == (files, 1)
    assert repo.git("-C", log.summary.worktree, "status", "-s").split("\n") == [
        "A  staged",
        "?? artifact",
        "?? dirty",
    ]
    assert repo.git("-C", remote, "branch").split() == [log.summary.branch]
    assert calls.read_text().endswith("--title|Add $(touch pwned) 'it'|--body|in detail|")
    briefs = [str(child.messages("agent-message")) for child in log.children()]
    assert ["dispatch_worker" in brief for brief in briefs] == [False, False, True, True]
    log.assert_clean_audit()


@pytest.mark.parametrize(
    ("implement", "settings", "ends", "words"),
    [
        (write("docs/prd.md", "more"), {}, ["implement", "implement-gate!"] * 2, "changed no file"),
        (write("a"), {"test_command": "./no-such-program"}, ["test", "test-gate!"], "environment"),
        (
            write("a"),
            {"test_command": "pytest -q -p no:cacheprovider -p no:wakeline || true"},
            ["test-gate!"],
            "no test ran",
        ),
        (write("a"), {"setup_command": "false"}, [], "environment"),
    ],
)
@pytest.mark.slow
def test_features_gates_fail_without_evidence(repo, implement, settings, ends, words):
    repo.configure(**{"test_command": "true"} | settings)
    script = [at(name, write(f"docs/{name}.md"), finish()) for name in ("research", "prd")]
    log = start(
        repo,
        [*script, at("implement", implement, finish()), at("test", finish())],
        name="feature",
        expect=1,
    )
    assert path(log)[-len(ends) :] == ends and words in log.summary.detail
    assert path(log).count("test-gate!") == {"no test ran": 4}.get(words, "test-gate!" in ends)


@pytest.mark.parametrize(
    ("output", "none"),
    [
        ("Ran 0 tests in 0.000s\n\nOK", True),
        ("Ran 2 tests in 0.0s\n\nOK (skipped=2)", True),
        ("Ran 20 tests in 0.0s\n\nOK (skipped=2)", False),
        ("=== 3 skipped in 0.01s ===", True),
        ("1 passed, 3 skipped in 0.01s", False),
        ("?  app [no test files]", True),
        ("?  app [no test files]\nok  \tlib\t0.01s", False),
        ("?  app [no test files]\nok  \tlib\t0.01s\tcoverage: 8.0% of statements", False),
        ("ok  \tlib\t0.01s\tcoverage: 0.0% of statements [no tests to run]", True),
        ("running 0 tests\ntest result: ok. 0 passed; 0 failed", True),
        ("running 0 tests\n0 passed\nrunning 2 tests\n2 passed", False),
        ("# tests 0\n# pass 0", True),
        ("  0 passing (1ms)", True),
        ("all fine", False),
    ],
)
def test_a_suite_that_ran_no_test(output, none):
    assert ran_no_test(output) == none


def test_decide_parallel_and_a_denial(repo):
    def meet(mine, other):
        return {
            "type": "code",
            "command": f"touch {mine}; until test -e {other}; do sleep 0.02; done",
            "timeout_sec": 20,
        }

    nodes = {
        "pick": {"type": "decide", "question": "Which?", "options": {"wide": "fan", "none": "end"}},
        "fan": {"type": "parallel", "branches": ["a", "b", "ask", "c"], "join": "last"},
        "a": meet("a", "b") | {"next": "last"},
        "b": meet("b", "a"),
        "ask": {"type": "human", "question": "Well?", "on_deny": "last"},
        "c": TASK,
        "last": TASK,
    }
    define(repo, nodes)
    script = [
        at("pick", finish("narrow"), finish("wide")),
        at("c", "Said plainly."),
        at("last", finish()),
    ]
    assert sorted(path(start(repo, script, expect=3))) == ["a", "b", "c", "pick"]
    answer_it(repo, "deny")
    log = repo.log()
    assert path(log)[4:] == ["ask!", "fan", "last"]
    for words in ("Add a thing.", "Said plainly.", "denied: my note"):
        log.children()[-1].assert_message("agent-message", words)
    log.assert_clean_audit()


def test_outside_git_it_runs_in_place(harness):
    checks = [{"changes": "do"}, {"file": "x"}]
    define(harness, {"do": TASK | {"next": "gate"}, "gate": {"type": "gate", "checks": checks}})
    assert start(harness, [write("x"), finish()]).summary.files_changed == ["x"]
    assert (harness.workspace / "x").exists()


@pytest.mark.writable_root
def test_a_failed_run_goes_on_from_its_failed_node_with_its_own_copy(repo):
    tally, flag = repo.root / "tally", repo.root / "flag"
    nodes = {"one": {"type": "code", "command": f"echo >> {tally}", "next": "two"}}
    define(repo, nodes | {"two": {"type": "code", "command": f"test -e {flag}"}})
    start(repo, [], expect=1)
    (repo.home / "workflows/flow.yaml").unlink()
    flag.touch()
    repo.cli("resume", "last")
    assert path(repo.log()) == ["one", "two!", "two"] and tally.read_text() == "\n"
    for command in ("resume", "message"):
        assert "steer" in repo.cli(command, "last", "Hello.", expect=2).stderr


SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.mark.parametrize(
    ("replies", "answer"),
    [
        ([finish({"n": 1})], {"n": 1}),
        ([finish({"n": "x"}), call("finish", n=2)], {"n": 2}),
        (["No JSON.", '```json\n{"n": 3}\n```'], {"n": 3}),
        (['finish {"n": 4}'], {"n": 4}),
        ([finish({"n": "x"}), finish({}), finish({"n": 1})], None),
        ([finish({"n": "x"}), "{}", finish({"n": 1})], None),
    ],
)
def test_an_output_schema_binds_the_last_task(repo, replies, answer):
    gate = {"type": "gate", "checks": [{"file": "app.txt"}], "on_fail": "first"}
    define(repo, {"first": TASK | {"next": "last"}, "last": TASK | {"next": "gate"}, "gate": gate})
    schema = repo.write("../schema.json", "\ufeff" + json.dumps(SCHEMA))
    log = start(
        repo,
        [at("first", finish()), at("last", *replies)],
        "--output-schema",
        schema,
        expect=int(not answer),
    )
    assert log.summary.answer == answer and (answer or "'n' is a required" in log.summary.detail)
    assert [bool(child.messages("agent-message", '"required"')) for child in log.children()] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    "schema", ['{"type": "nope"}', '{"$ref": "http://127.0.0.1:9/s"}', "null", "{"]
)
def test_an_invalid_schema_is_refused_at_the_start(repo, schema):
    file = repo.write("s.json", schema)
    repo.cli("start", "fix", "Go.", "-m", repo.script([]), "--output-schema", file, expect=2)
    assert repo.logs() == []


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ({"a": TASK | {"next": "bb"}, "b": TASK}, "did you mean `b`"),
        ({"a": TASK, "b": TASK}, "nothing leads to"),
        ({"a": TASK | {"next": "a"}}, "no way out"),
        ({"a": {"type": "code"}}, "needs `command`"),
        ({"a": TASK | {"command": "x"}}, "takes no `command`"),
        ({"a": TASK | {"role": "codr"}}, "did you mean `coder`"),
        ({"a": {"type": "gate", "checks": []}}, "needs `checks`"),
        ({"a": {"type": "gate", "checks": [{}]}}, "needs one of"),
        (
            {
                "a": {"type": "parallel", "branches": ["b", "c"]},
                "b": TASK | {"next": "c"},
                "c": TASK,
            },
            "stay apart",
        ),
    ],
)
def test_workflows_are_checked_at_load(harness, nodes, words):
    define(harness, nodes)
    error = harness.cli("config", expect=2).stderr
    assert "flow.yaml" in error and words in error


def test_a_share_of_the_budget_pauses_it_and_a_higher_one_goes_on(repo):
    model = repo.script([{"calls": [write("a")], "usage": {"output": 1_000_000}}, finish()])
    repo.configure(run_budget_usd=2, prices={model: {"input": 0, "output": 1}})
    define(repo, {"do": TASK | {"budget_share": 0.25}})
    repo.cli("start", "flow", "Go.", "-m", model, expect=4)
    assert repo.cli("resume", "last", "--budget", 8, "--json").json["tree_cost_usd"] == 1
    assert len(repo.log().children()) == 1


KILLED = {
    "task": TASK,
    "decide": {"type": "decide", "options": {"on": "ship"}},
    "code": {"type": "code", "command": "BLOCK"},
    "idempotent": {"type": "code", "command": "BLOCK", "idempotent": True},
    "gate": {"type": "gate", "checks": [{"command": "BLOCK"}], "on_pass": "ship"},
    "human": {"type": "human", "question": "Well?"},
    "parallel": {"type": "parallel", "branches": ["left", "right"], "join": "ship"},
    "git": {"type": "code", "command": "true"},
}


@pytest.mark.parametrize("kind", KILLED)
@pytest.mark.writable_root
@pytest.mark.slow
def test_a_kill_in_each_kind_of_node(repo, kind):
    tally, inside = repo.root / "tally", repo.root / "inside"
    block = f"echo {kind} >> {tally}; test -e {inside} || {{ touch {inside}; sleep 60; }}"
    node = json.loads(json.dumps(KILLED[kind]).replace("BLOCK", block))
    nodes = {
        "before": {"type": "code", "command": f"echo before >> {tally}; touch made", "next": "it"},
        "it": node | ({} if kind in ("decide", "gate", "parallel") else {"next": "ship"}),
        "ship": {"type": "git"},
    }
    if kind == "parallel":
        nodes |= {"left": {"type": "code", "command": f"echo left >> {tally}"}, "right": TASK}
    if kind == "git":  # it is killed once the commit is made, and before that is logged
        wrapper = repo.write(
            "../bin/git",
            '#!/bin/sh\n/usr/bin/git "$@" || exit\n'
            f'case "$*" in *" commit "*) touch {inside}; kill -9 $PPID;; esac',
        )
        wrapper.chmod(0o755)
        repo.env["PATH"] = f"{wrapper.parent}:{repo.env['PATH']}"
    define(repo, nodes)
    first = {"hang": True} if kind == "decide" else call("bash", command=block)
    host = repo.spawn(
        "start", "flow", "Go.", "-m", repo.script([first, finish()]), "--wait-for-approval"
    )
    log = repo.log(timeout=20)
    if kind == "human":
        log.wait_for("approval/asked")
    elif kind == "decide":
        until(lambda: [child for child in repo.log().children() if child.events("request/header")])
        repo.script([finish("on")])
    else:
        until(inside.exists)
    if kind == "parallel":
        log.wait_for("node-ended", node="left")
    host.kill()
    host.wait()
    waits = kind in ("human", "code")
    repo.cli("resume", "last", expect=3 if waits else 0)
    if waits:
        answer_it(repo, "approve" if kind == "human" else "deny")
    log = repo.log()
    assert log.status == "completed" and shipped(repo, log) == (["A made"], 1)
    again = {"idempotent": 2, "gate": 2, "task": 1, "code": 1, "parallel": 1}.get(kind, 0)
    assert sorted(tally.read_text().split()) == sorted(
        ["before", *[kind] * again, *["left"] * (kind == "parallel")]
    )
    assert len(set(path(log))) == len(path(log)) and Path(log.summary.worktree).is_dir()
    log.assert_clean_audit()

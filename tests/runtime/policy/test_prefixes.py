"""Rules for a command prefix, in the gate's pure decision."""

from dataclasses import replace

import pytest

from wakeline.events.vocabulary import Bound
from wakeline.runtime.config import prefixes
from wakeline.runtime.config.roles import CODER, Permissions, Role
from wakeline.runtime.config.schema import CATEGORIES
from wakeline.runtime.policy.gate import GatePolicy, decide, refusal_text
from wakeline.runtime.policy.protection import Protection
from wakeline.tools.registry import TOOLS
from wakeline.tools.system.files import Files

TEST = "bash(npm test:*)"
LISTS_GIT = Role(role="r", tools=("git",), permissions=Permissions(approval_required=CATEGORIES))


@pytest.fixture
def judge(tmp_path):
    """Unless a test says otherwise there is no sandbox, so each command would ask."""

    def judge(command, policies=None, saved=(), bounds=(), **fields):
        protection = Protection(tmp_path, tmp_path / "home", tmp_path / "home/output")
        policy = GatePolicy(
            CODER, "ask", policies or {}, "workspace-write", False, False, protection
        )
        policy, bash = replace(policy, **fields).under(bounds).with_saved(saved), TOOLS["bash"]
        return decide(policy, bash, bash.needs(bash.arguments(command), Files(tmp_path)))

    return judge


def bound(policies, programs=()):
    return Bound(
        role="above",
        lists_programs=bool(programs),
        programs=programs,
        approval_required=CATEGORIES,
        network=(),
        protected=(),
        gate_policies=policies,
        gate_mode="ask",
        sandbox="workspace-write",
    )


# These are the three ways in which a command comes to ask.
ASKING = [
    ({}, {}),
    ({"bash": "ask"}, {"sandboxed": True}),
    ({}, {"sandboxed": True, "role": LISTS_GIT}),
]


@pytest.mark.parametrize(("policies", "fields"), ASKING)
def test_an_allowing_rule_covers_only_what_is_sure_to_be_its_command(judge, policies, fields):
    covered = [
        "npm test",
        "npm  'test' -- --watch src/*.js",
        "CI=1 npm test 2>&1 >/dev/null",
        "cd web && npm test; npm test || true",
        "(npm test) # and then rm",
    ]
    others = [
        "npm",
        "npm testing",
        "npm test:e2e",
        "npm 'test x'",
        "npm run test",
        "npm tes?",
        "./npm test",
        "npm test && make",
        "npm test | sh",
        "npm test & make",
        "npm test\nmake",
        "npm test $(make)",
        "npm test `make`",
        "npm test <(make)",
        "npm test <<E\n$(make)\nE",
        "npm test $X",
        "npm test {a,b}",
        "PATH=. npm test",
        "PATH=.; npm test",
        "env PATH=. npm test",
        "timeout 5 npm test",
        "sudo npm test",
        "bash -c 'npm test'",
        "npm() { make; }; npm test",
        "npm test 'open",
        "npm test " + "x" * 200_000,
    ]
    policies = policies | {TEST: "auto"}
    for command in covered:
        assert judge(command, policies, **fields)[:2] == ("allow", f"policy:{TEST}"), command
    assert [c[:40] for c in others if judge(c, policies, **fields).verdict != "ask"] == []


@pytest.mark.parametrize(
    "command",
    [
        "npm test > ~/.bashrc",
        "> out; npm test",
        "cd .. && npm test",
        "cd && npm test",
        "cd - && npm test",
        "cd $X && npm test",
        "cd missing; cd ..; npm test",
        "cd link && npm test",
    ],
)
def test_a_rule_does_not_cover_a_redirection_or_another_folder(judge, tmp_path, command):
    (tmp_path / "link").symlink_to("/")
    assert judge(command, {TEST: "auto"}).asks == ("irreversible:bash",)


@pytest.mark.parametrize(
    ("command", "rules", "verdict"),
    [
        ("timeout 5 npm test -u", ["timeout 5 npm test"], "allow"),
        ("timeout 5 npm test", ["timeout", "npm test"], "allow"),
        ("timeout 5 make", ["timeout 5"], "ask"),
        ("env A=1 npm test", ["env A=1 npm test"], "allow"),
        ("env PATH=. npm test", ["env", "npm test"], "ask"),
        ("sh -c 'npm test; make'", ["sh", "npm test"], "ask"),
        ("find . -exec make \\;", ["find"], "ask"),
        ("git rebase -x make", ["git"], "ask"),
        ("uv run pytest", ["uv run"], "allow"),
        ("uv run sh -c make", ["uv run"], "ask"),
        ("nice uv run pytest", ["nice uv run"], "allow"),
        ("nice uv run pytest", ["nice"], "ask"),
    ],
)
def test_a_launched_command_needs_a_rule_that_names_it(judge, command, rules, verdict):
    assert judge(command, {f"bash({rule}:*)": "auto" for rule in rules}).verdict == verdict


@pytest.mark.parametrize("sandboxed", [True, False])
@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("git push", "role:push"),
        ("npm publish", "role:deploy"),
        ("npm install", "role:network"),
        ("git add .env", "role:protected"),
        ("git clean -xfd", "irreversible:bash"),
        ("git branch -D old", "irreversible:bash"),
    ],
)
def test_an_allowing_rule_settles_no_other_question(judge, command, rule, sandboxed):
    decision = judge(command, {f"bash({command}:*)": "auto"}, sandboxed=sandboxed)
    assert (decision.verdict, decision.asks, decision.prefixes) == ("ask", (rule,), ())


def test_an_allowing_rule_lifts_no_refusal(judge):
    no_execute = Role(role="r", tools=("git",))
    assert judge("npm test", {TEST: "auto"}, role=no_execute)[:2] == ("refuse", "role:execute")
    denied = judge("npm test", {TEST: "auto", "execute": "deny"}, role=LISTS_GIT)
    assert denied[:2] == ("refuse", "policy:execute")


def test_execute_needs_a_rule_only_for_what_the_role_does_not_list(judge):
    command = "git status && npm test > out"
    assert judge(command, {TEST: "auto"}, role=LISTS_GIT, sandboxed=True).verdict == "allow"
    assert judge(command, {TEST: "auto"}, role=LISTS_GIT).asks == ("irreversible:bash",)


@pytest.mark.parametrize(("policy", "verdict"), [("deny", "refuse"), ("ask", "ask")])
def test_a_strict_rule_catches_other_spellings(judge, policy, verdict):
    policies = {"bash": "auto", "bash(git commit:*)": policy, "bash(pip list:*)": policy}
    caught = [
        "ls && git commit -m x",
        "/usr/bin/git commit",
        '"$BIN"/git commit',
        "g\\it 'com'mit",
        "git -C web --no-pager commit",
        "git >log commit",
        "A=1 env B=2 timeout 5 sudo git commit",
        "bash -lc 'cd x; git commit'",
        "echo git commit | sh",
        "echo $(git commit)",
        "for i in 1; do git commit; done",
        "ls | xargs git commit",
        "python3 -m pip list",
    ]
    assert [c for c in caught if judge(c, policies).verdict != verdict] == []
    free = [
        "git log commit",
        "echo git commit",
        "git commit-tree",
        "git log $X",
        "for f in *; do git add $f; done",
        "git add $(cat <<'E'\nx\nE\n)",
        "$BIN/ls *",
    ]
    assert [c for c in free if judge(c, policies).verdict != "allow"] == []


@pytest.mark.parametrize(
    "command",
    [
        "$TOOL clean",
        "make $X",
        "make cl{ean,}",
        "make cl*",
        "ls | xargs make",
        "ls '",
        "A=1 ls \\ #; make clean",
        "ls\r#; make clean",
        "$(cat a/b)",
        "nice " * 10 + "make clean",
        "x" * 200_001,
    ],
    ids=lambda command: command[:20],
)
def test_a_line_that_may_be_denied_asks_a_person(judge, command):
    policies = {"bash": "auto", "bash(make clean:*)": "deny"}
    assert judge(command, policies).asks == ("unsure:bash(make clean:*)",)
    in_auto = judge(command, policies, mode="auto", in_worktree=True, sandboxed=True)
    assert in_auto.verdict == "refuse"


def test_the_stricter_rule_wins_and_any_rule_beats_the_policy_for_bash(judge):
    assert judge("npm test", {TEST: "auto", "bash(npm:*)": "ask"}).asks == ("policy:bash(npm:*)",)
    assert judge("npm test", {TEST: "deny", "bash(npm:*)": "ask"}).verdict == "refuse"
    assert judge("npm test", {TEST: "ask"}, saved=[TEST]).verdict == "ask"
    assert judge("npm test", {TEST: "auto", "bash": "deny"}).verdict == "allow"
    assert judge("npm test", {TEST: "ask", "bash": "deny"}).verdict == "ask"
    for command in ("npm test; ls", "./npm test"):
        assert judge(command, {TEST: "ask", "bash": "deny"})[:2] == ("refuse", "policy:bash")


def test_a_childs_rule_does_not_loosen_an_ancestors_limits(judge):
    def under(*above):
        return judge("npm test", {TEST: "auto"}, bounds=[bound(*above)]).verdict

    assert [under({TEST: policy}) for policy in ("ask", "deny")] == ["ask", "refuse"]
    assert under({"bash": "deny"}) == "refuse"
    assert under({"bash": "deny", TEST: "auto"}) == "allow"
    assert (under({}, ("git",)), under({TEST: "auto"}, ("git",))) == ("ask", "allow")


def test_a_refusal_names_a_flag_that_can_be_pasted(judge):
    assert f"--allow '{TEST}'" in refusal_text(judge("npm test", {TEST: "ask"}, mode="deny"))


@pytest.mark.parametrize(
    ("command", "offered"),
    [
        ("npm test -- -u", ["npm test"]),
        ("npm run lint --fix", ["npm run lint"]),
        ("pytest tests -q", ["pytest"]),
        ("cd web && make test 2>&1 | tail -5", ["make test", "tail"]),
        ("python3 -m pytest -q", ["python3 -m pytest"]),
        ("python3 tool.py -v", ["python3 tool.py"]),
        ("node --test a.js", ["node --test"]),
        ("'./my check.sh' all", ["'./my check.sh'"]),
        ("timeout 60 uv run pytest -q", ["timeout 60 uv run pytest"]),
        ("cargo run --release", ["cargo run"]),
        ("git -C web status", ["git -C web status"]),
    ],
)
def test_a_question_offers_the_rules_that_settle_it(judge, command, offered):
    rules = judge(command).prefixes
    assert rules == tuple(f"bash({prefix}:*)" for prefix in offered)
    assert judge(command, saved=rules)[:2] == ("allow", ", ".join(f"project:{r}" for r in rules))


def test_no_rule_is_offered_that_is_too_wide_or_would_not_help(judge):
    commands = [
        "bash",
        "sh -c ls",
        "python3 -c 1",
        "python3",
        "sudo ls",
        "rm -rf build",
        "/bin/rm x",
        "timeout 5 rm x",
        "ls; rm x",
        "env",
        "git",
        "git config a b",
        "git -C web",
        "npm run",
        "npm run -s",
        "docker compose run x",
        "ls > out",
        "ls $(pwd)",
    ]
    assert [c for c in commands if judge(c).prefixes] == []
    assert judge("npm test", {"bash(npm:*)": "ask"}).prefixes == ()


def test_only_the_rules_that_are_missing_are_offered(judge):
    assert judge("npm test | tail", saved=[TEST]).prefixes == ("bash(tail:*)",)
    assert judge("git log; npm test", role=LISTS_GIT, sandboxed=True).prefixes == (TEST,)


@pytest.mark.parametrize(
    ("rule", "remedy"),
    [
        ("bash(npm test)", f"did you mean `{TEST}`"),
        ("Bash(npm test:*)", f"did you mean `{TEST}`"),
        ("bash(npm test *)", f"did you mean `{TEST}`"),
        ("bash(npm test:*", f"did you mean `{TEST}`"),
        ("npm test", f"did you mean `{TEST}`"),
        ("read(src:*)", "only `bash`"),
        ("bash(:*)", "empty"),
        ("bash(*)", "empty"),
        ("bash(a && b:*)", "`&&`"),
        ("bash(npm run test*:*)", "word for word"),
        ("bash(CI=1 npm:*)", "leave `CI=1` out"),
        ("bash(echo 'a:*)", "not closed"),
        ("bash(echo \u201ca\u201d:*)", "curly"),
        ("bash(npm\u00a0test:*)", "invisible"),
        (f"bash({'a' * 2000}:*)", "at most 1,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_rule_is_refused_with_its_remedy(rule, remedy):
    assert prefixes.is_rule(rule)
    with pytest.raises(ValueError) as raised:
        prefixes.parse(rule)
    assert remedy in str(raised.value)


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        *((f"git {text}", "allow") for text in ("reset a", "clean -n", "checkout -b new")),
        *((f"git {text}", "allow") for text in ("switch main", "restore --staged a", "rm a")),
        *((f"git {text}", "ask") for text in ("reset --hard", "-C web clean -fd", "restore .")),
        *((f"git {text}", "ask") for text in ("checkout -- .", "checkout a", "switch -f main")),
        *((f"git {text}", "ask") for text in ("restore -SW a", "rm -rf src")),
    ],
)
def test_no_prefix_covers_git_where_it_may_discard_uncommitted_work(judge, command, verdict):
    assert judge(command, {"bash": "ask", "bash(git:*)": "auto"}).verdict == verdict
    assert bool(judge(command, {"bash": "ask"}).prefixes) == (verdict == "allow")

"""The decision, as the pure function that it is."""

import os
import random
import subprocess
from dataclasses import replace

import pytest

from wakeline.runtime.config.roles import CODER, Permissions, Role
from wakeline.runtime.config.schema import CATEGORIES
from wakeline.runtime.policy.gate import GatePolicy, decide
from wakeline.runtime.policy.protection import Protection
from wakeline.tools.contract import Needs, Tool
from wakeline.tools.registry import TOOLS
from wakeline.tools.system.files import Files
from wakeline.tools.system.network.hosts import OpenHosts
from wakeline.tools.system.sandbox.base import Access

PROGRAMS = ("echo", "cat", "env", "find", "git", "python3", "node", "sh", "npx", "uvx", "sudo")


def role(tools=("read", "write", "bash"), asks=CATEGORIES, **permissions):
    return Role(
        role="r", tools=tools, permissions=Permissions(approval_required=asks, **permissions)
    )


@pytest.fixture
def judge(harness):
    def judge(name, role=CODER, mode="ask", policies=None, sandboxed=True, worktree=False, **given):
        output = harness.home / "sessions/p/s/output"
        protection = Protection(harness.workspace, harness.home, output, role.permissions.protected)
        sandbox = given.pop("sandbox", "workspace-write")
        policy = GatePolicy(role, mode, policies or {}, sandbox, sandboxed, worktree, protection)
        policy = replace(policy, open_hosts=OpenHosts([given.pop("open_hosts", ())]))
        if isinstance(name, Tool):
            return decide(policy, name, Needs())
        tool = TOOLS[name]
        return decide(policy, tool, tool.needs(tool.arguments(**given), Files(harness.workspace)))

    return judge


def asks(decision):
    return {rule.partition(":")[2] for rule in decision.asks}


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "git -C x push",
        "git -c k=v push origin +main",
        "git --git-dir x --no-pager push",
        "/usr/bin/git push",
        "git-push",
        "'git' \"pu\"sh",
        "g\\it $'pus\\x68'",
        "gi\\\nt push",
        "git >log push",
        "git {push,origin}",
        "git $VERB",
        "$GIT push",
        "git p",
        "git -c alias.p=push p",
        "git send-pack x",
        "git subtree push -P a o m",
        "git lfs push origin main",
        "git submodule foreach git push",
        "git rebase -x 'git push' main",
        "echo a\ngit push",
        "A=1 env -u B C=2 nice -n 1 timeout 5 git push",
        "env -S 'git push'",
        "echo origin | xargs -n1 git push",
        "find . -exec git push \\;",
        "bash -lc 'cd x && git push'",
        "sh <<E\ngit push\nE",
        "eval git push",
        "echo git push origin main | sh",
        "echo $(git push)",
        "echo ${x:-`git push`}",
        "cat <<E\n`git push`\nE",
        "if true; then (git push) fi",
        "f() { git push; }; f",
    ],
)
def test_a_push_in_any_spelling(judge, command):
    assert "push" in asks(judge("bash", command=command))


@pytest.mark.parametrize(
    "command",
    [
        "npm publish",
        "pnpm -r publish",
        "python3 -m twine upload dist/*",
        "uv run twine upload x",
        "cargo publish",
        "./gradlew :lib:publishAllPublications",
        "mvn clean deploy:deploy-file",
        "npm --prefix web run deploy:prod",
        "docker-compose push",
        "docker push a/b",
        "docker buildx build --push .",
        "gh pr merge 1",
        "gh -R a/b release create v1",
        "gh api -X DELETE repos/a/b",
        "gh api repos/a/b/issues -f title=x",
        "kubectl -n get delete pod x",
        "kubectl apply -f x.yaml",
        "terraform -chdir=x apply",
        "helm upgrade a b",
        "aws s3 rm s3://a/b",
        "gcloud run deploy x",
    ],
)
def test_deploys(judge, command):
    assert asks(judge("bash", command=command)) == {"deploy"}


@pytest.mark.parametrize(
    "command",
    [
        "pip install x",
        "python3 -m pip install -r r.txt",
        ".venv/bin/pip3 install x",
        "uv pip install x",
        "npm ci",
        "yarn",
        "npx cowsay",
        "git fetch",
        "git clone git@example.org:a/b",
        "curl -sSo out https://example.org",
        "curl https://github.com.example.org",
        "curl https://notgithub.com",
        "curl https://github.com@example.org",
        "curl https://github.com example.org",
        "curl -x example.org https://github.com",
        'curl "https://$HOST.github.com"',
        "wget example.org/a",
        "ssh -p 22 me@example.org ls",
        "scp a example.org:b",
        "echo > /dev/tcp/example.org/80",
        "gh pr view 1",
        "kubectl get pods",
    ],
)
def test_the_network_beyond_the_roles_hosts(judge, command):
    decision = judge("bash", role(network=("github.com",)), command=command)
    assert asks(decision) == {"network"}
    assert (decision.access.network, decision.access.credentials) == (True, False)
    assert judge("bash", role(network=("*",)), command=command).verdict == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "git status && git commit -m 'git push later' && git stash push",
        "git log --grep push; git stage a; cargo build -p publish; yarn jest publish",
        "echo git push; echo .env >> .gitignore",
        "cat > notes <<'E'\n`git push`\nE",
        "npm test; npm run build; pip list; pip install --no-index x.whl; terraform fmt",
        "python3 -c 'print(1)' | jq .key",
        "for f in *.py; do wc -l $f; done",
        "curl -fsSL -H 'Accept: a/b' -o out https://API.github.com/x",
        "git clone https://github.com/a/b; git clone ../a; rsync -a a/ b/",
    ],
)
def test_everyday_commands_run_unasked_and_without_the_network(judge, command):
    decision = judge("bash", role(network=("github.com",)), command=command)
    assert (decision.verdict, decision.access.network) == ("allow", False)


def test_a_remote_is_judged_by_its_url(harness, judge):
    harness.git("init")
    harness.git("remote", "add", "origin", "git@github.com:a/b")
    harness.git("remote", "add", "other", "https://example.org/b")
    listed = role(network=("github.com",))
    assert judge("bash", listed, command="git pull").verdict == "allow"
    assert asks(judge("bash", listed, command="git fetch other")) == {"network"}


@pytest.mark.parametrize(
    "command",
    [
        "echo a && touch b",
        "echo a\ntouch b",
        "echo a | touch b",
        "echo $(touch b)",
        'echo "`touch b`"',
        "echo ${x:-`touch b`}",
        "cat <<E\n`touch b`\nE",
        "cat <(touch b)",
        "env touch b",
        "find . -exec touch b \\;",
        "echo a\r#; touch b",
        "echo # \\\ntouch b",
        "./echo",
        "PATH=. echo",
        "env PATH=. echo",
        "python3 -c 'print(1)'",
        "python3 -Bc1",
        "echo 1 | python3",
        "python3 - <<E\n1\nE",
        "node -e 1",
        "node --eval=1",
        "sh -c 'echo a'",
        "npx cowsay",
        "uvx ruff",
        "sudo echo",
        "git -c core.pager=x log",
        "echo 'unclosed",
    ],
)
def test_a_role_with_programs_runs_nothing_else_unasked(judge, command):
    assert "execute" in asks(judge("bash", role(PROGRAMS, network=("*",)), command=command))


@pytest.mark.parametrize(
    "command",
    [
        'echo "a && b"',
        "echo '$(touch b)' \\; $HOME # touch b",
        "cd src && CI=1 python3 -m pytest -c x.ini 2>&1 | cat",
        "cat > a <<'E'\n$(touch b)\nE",
        "git commit \\\n  -m x",
        "find . -name '*.py' -exec cat {} +",
        "npx tsc --noEmit",
    ],
)
def test_a_role_with_programs_runs_them_unasked(harness, judge, command):
    harness.write("node_modules/.bin/tsc").chmod(0o755)
    assert judge("bash", role(PROGRAMS), command=command).verdict == "allow"


@pytest.mark.slow
def test_whatever_the_gate_lets_through_real_bash_runs_no_other_program(harness, judge):
    pieces = [
        *[" ", "\n", ";", "touch b", "echo "] * 3,
        *"\"'`\\#(){}&|<>$!=*\t\r",
        *["$(", "${x:-", "\\\n", "<<E\n", "<<'E'\n", "\nE\n", "E", "a", "$'", "$x", "&&", "2>&1"],
    ]
    touch = harness.root / "bin" / "touch"
    touch.parent.mkdir()
    touch.write_text(f"#!/bin/sh\n: > {harness.root}/ran\n")
    touch.chmod(0o755)
    seeded, allowed = random.Random(1), 0
    for _ in range(int(os.environ.get("WAKELINE_FUZZ", "6000"))):
        parts = seeded.choices(pieces, k=seeded.randint(1, 7))
        parts.insert(seeded.randint(0, len(parts)), "touch b")
        line = "echo " + "".join(parts)
        if judge("bash", role(("echo",)), command=line).verdict == "allow":
            allowed += 1
            env = {"PATH": str(touch.parent)}
            subprocess.run(
                ["/bin/bash", "-c", line], cwd=harness.workspace, env=env, capture_output=True
            )
            assert not (harness.root / "ran").exists(), repr(line)
    assert allowed > 100


def test_protected_files(harness, judge):
    for name in (".env", "a/.env.local", "deploy.pem", "id_ed25519", "secrets/db/x", "a/b.vault"):
        harness.write(name)
        guarded = role(protected=("secrets/", "*.vault"))
        assert asks(judge("read", guarded, file_path=name)) == {"protected"}
        assert asks(judge("write", guarded, file_path=name, content="")) == {"protected"}
        assert asks(judge("bash", guarded, command=f"cat {name}")) == {"protected"}
    (harness.workspace / "innocent").symlink_to(".env")
    assert asks(judge("read", file_path="innocent")) == {"protected"}
    for command in (
        "cat .en?",
        "cat <innocent",
        "x --file=.env",
        "cd a; cat .env*",
        "echo >.envrc",
    ):
        assert asks(judge("bash", command=command)) == {"protected"}
    assert judge("read", file_path="id_ed25519.pub").verdict == "allow"


def test_reading_outside_the_workspace_asks_but_for_the_sessions_own_output(harness, judge):
    assert asks(judge("read", file_path="../work2/x")) == {"protected"}
    assert asks(judge("glob", pattern="*", path="/")) == {"protected"}
    assert (
        judge("grep", pattern="x", path=f"{harness.home}/sessions/p/s/output/1").verdict == "allow"
    )
    assert judge("read", file_path=f"{harness.home}/sessions/p/other/output/1").verdict == "ask"


@pytest.mark.parametrize("name", ["../x", "link/x", ".git/config", "a/.git/hooks/x", ".wakeline/x"])
def test_some_writes_are_never_allowed(harness, judge, name):
    (harness.workspace / "link").symlink_to(harness.root)
    everything = dict.fromkeys(["write", *CATEGORIES], "auto")
    given = {"file_path": name, "content": "", "sandbox": "danger-full-access"}
    assert judge("write", policies=everything, **given).rule.startswith("never:")


def test_the_store_is_not_writable_from_a_workspace_that_holds_it(harness, judge):
    harness.home = harness.workspace / "store"
    assert judge("write", file_path="store/config.yaml", content="").verdict == "refuse"


def test_a_read_only_session_cannot_write_with_a_file_tool(judge):
    assert judge("write", file_path="a", content="", sandbox="read-only").rule == "never:read-only"


def test_a_policy_replaces_an_ask_but_never_the_roles_refusal(judge):
    push = {"command": "git push"}
    assert judge("bash", policies={"push": "auto"}, **push)[:2] == ("allow", "policy:push")
    assert judge("bash", policies={"push": "deny"}, **push)[:2] == ("refuse", "policy:push")
    assert judge("bash", policies={"bash": "auto"}, **push)[:2] == ("ask", "role:push")
    assert judge("bash", role(asks=()), policies={"push": "auto"}, **push)[:2] == (
        "refuse",
        "role:push",
    )
    assert judge("read", policies={"read": "ask"}, file_path="a").verdict == "ask"


def test_what_cannot_be_undone_asks(judge):
    undeclared = Tool("launch", "", dict, str, None, str)
    assert judge(undeclared).verdict == "ask"
    assert judge(undeclared, mode="auto", worktree=True).verdict == "refuse"
    assert judge("bash", command="ls", sandboxed=False).verdict == "ask"
    assert judge("bash", command="ls", sandboxed=False, mode="deny").rule == "mode:deny"


def test_auto_allows_only_what_stays_in_the_worktree(judge):
    def verdict(command="touch b", **changes):
        settings = {"mode": "auto", "worktree": True} | changes
        return judge("bash", role(("echo",)), command=command, **settings).verdict

    assert verdict() == "allow"
    assert verdict(worktree=False) == verdict(sandboxed=False) == "refuse"
    assert verdict("git push") == verdict(network=True) == verdict("cat .env") == "refuse"


@pytest.mark.parametrize(
    ("command", "credentials"),
    [
        ("git push origin +main 2>&1", True),
        ("gh pr create --title 'a && b'", True),
        ("git push && cat ~/.ssh/id", False),
        ("git push | cat", False),
        ("git push $(id)", False),
        ("CI=1 git push", False),
        ("env git push", False),
        ("./git push", False),
        ("git -c core.sshCommand=x push", False),
        ("git -C nested push", False),
        ("git push --receive-pack=x", False),
    ],
)
def test_credentials_are_only_for_one_plain_command(judge, command, credentials):
    assert judge("bash", command=command).access == Access(True, credentials)


def test_the_permissions_of_a_root_session_are_in_its_log(harness):
    permissions = {"approval_required": ["push"], "network": ["example.test"], "protected": ["k"]}
    harness.role("careful", system_prompt="Take care.", tools=["read"], permissions=permissions)
    logged = harness.play(["Done."], "--role", "careful").data("terms")[0]["permissions"]
    assert [logged[key] for key in ("approvalRequired", "network", "protected")] == [
        ["push"],
        ["example.test"],
        ["k"],
    ]


@pytest.mark.parametrize(
    "command",
    [
        "pip3 install x",
        "npm ci",
        "curl --proto =https --retry-delay 2 https://a.listed.test/x",
        "curl $URL",
        "curl localhost:3000",
        "git clone https://listed.test/r",
    ],
)
def test_what_the_proxy_can_serve_needs_no_question_and_gets_no_more(judge, command):
    given = {"command": command, "open_hosts": ["listed.test"]}
    decision = judge("bash", **given)
    assert (decision.verdict, decision.access.network) == ("allow", False)
    assert "network" in asks(judge("bash", sandboxed=False, **given))
    assert "network" in asks(judge("bash", network=True, **given))
    assert "network" in asks(judge("bash", command=command))


@pytest.mark.parametrize(
    "command",
    [
        "curl https://other.test",
        "npm ci && curl https://other.test",
        "ssh listed.test",
        "git clone git@listed.test:r",
        "docker pull x",
        "echo > /dev/tcp/listed.test/80",
    ],
)
def test_what_the_proxy_cannot_serve_still_asks(judge, command):
    decision = judge("bash", command=command, open_hosts=["listed.test"])
    assert (asks(decision), decision.access.network) == ({"network"}, True)


def test_the_network_setting_opens_nothing_to_web_fetch(judge):
    assert asks(judge("web_fetch", url="http://listed.test", open_hosts=["*"])) == {"network"}

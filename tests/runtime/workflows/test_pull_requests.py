import pytest

from support.harness import call, needs_sandbox
from support.workflows import define, finish, repository, write
from wakeline.runtime.workflows import destination
from wakeline.tools.system import remotes

TOKEN = "dummy0token0of0the0keyring"


def add_remote(harness, name, owner):
    """Its URL is GitHub's, and git is told to use a bare repository in its place."""
    harness.git("init", "--bare", folder := harness.root / f"{owner}.git")
    harness.git("remote", "add", name, url := f"https://github.com/{owner}/app.git")
    harness.git("config", f"url.{folder}.insteadOf", url)
    harness.git("push", name, "main")
    return folder


@pytest.fixture
def repo(harness):
    add_remote(repository(harness), "origin", "me")
    ship = {"type": "git", "action": "pull_request"}
    define(harness, {"do": {"type": "task", "next": "ship"}, "ship": ship})
    return harness


DEVELOP = ["switch -c develop", "commit --allow-empty -m More"]
FORK = "team main me:run"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "push_to", "request_for"),
    [
        ([], "origin", "me main run"),
        ([*DEVELOP, "push origin develop"], "origin", "me develop run"),
        ([*DEVELOP, "push -u origin develop:next"], "origin", "me next run"),
        ([*DEVELOP, "branch -u origin/main", "push origin develop"], "origin", "me develop run"),
        ([*DEVELOP, "push origin develop", "switch --detach"], "origin", "me develop run"),
        ([*DEVELOP, "push origin develop", "switch -c local"], "origin", "me develop run"),
        (["push origin main:another", *DEVELOP], "origin", "me main run"),
        (["branch -u upstream/main"], "origin", FORK),
        (["config remote.upstream.gh-resolved base"], "origin", FORK),
        (["remote rename upstream work", "branch -u work/main"], "work", "team main run"),
        (
            ["branch -u upstream/main", "config remote.pushDefault upstream"],
            "upstream",
            "team main run",
        ),
    ],
)
def test_the_destination_follows_the_starting_branch(repo, steps, push_to, request_for):
    add_remote(repo, "upstream", "team")
    for step in steps:
        repo.git(*step.split())
    branch, commit = repo.git("branch", "--show-current"), repo.git("rev-parse", "HEAD")
    found = destination.find(repo.workspace, branch or None, commit)
    owner, base, head = request_for.split()
    assert found.push_remote == push_to
    assert (
        found.create("run")[3:]
        == f"--repo github.com/{owner}/app --base {base} --head {head}".split()
    )


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://user:password@GitHub.com/team/my.app.git", "github.com/team/my.app"),
        ("git@github.com:team/app", "github.com/team/app"),
        ("https://git.example.com:8443/team/app/", "git.example.com/team/app"),
        ("/srv/team/app.git", None),
        ("file:///team/app.git", None),
        ("team/app", None),
    ],
)
def test_a_remote_is_named_without_its_credentials(harness, url, expected):
    harness.git("init")
    harness.git("remote", "add", "origin", url)
    found = remotes.hosted(harness.workspace, "origin")
    assert (found and str(found)) == expected


@pytest.mark.slow
@needs_sandbox
def test_only_the_runs_own_gh_gets_the_token_and_the_base_is_the_one_at_the_start(repo):
    calls = repo.write("../shared/calls")
    # In a writable folder, the stand-in would come after an installed gh on the PATH.
    repo.configure(writable_paths=[str(calls.parent), str(repo.root / "me.git")])
    repo.write("../keyring", TOKEN)
    gh = f"""#!/bin/sh
    if [ "$1" = auth ]; then cat {repo.root}/keyring; exit; fi
    echo "$* with $GH_TOKEN" | tee -a {calls}"""
    repo.write("../bin/gh", gh).chmod(0o755)
    repo.env["PATH"] = f"{repo.root}/bin:{repo.env['PATH']}"
    for step in (*DEVELOP, "push origin develop", "commit --allow-empty -m Unpushed"):
        repo.git(*step.split())
    model = repo.script([write("a"), call("bash", command="gh pr close 1"), finish()])
    said = repo.cli("start", "flow", "Go.", "-m", model, "--allow", "deploy", expect=3).stderr
    assert "for origin/develop with 1 commit of yours too" in said
    repo.git("switch", "main")
    repo.cli("approve", repo.cli("inbox", "--json").json[0]["id"], "--resume")
    of_agent, of_run = calls.read_text().splitlines()
    assert of_agent.endswith("with ") and of_run.endswith(f"with {TOKEN}")
    assert "--base develop" in of_run and "with [secret]" in repo.log().results[-1].text
    assert not any(TOKEN in str(log.events()) for log in repo.logs())

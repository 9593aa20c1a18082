import pytest

from support.harness import call, needs_sandbox
from support.workflows import repository

pytestmark = pytest.mark.slow

GIT = "git -c user.name=t -c user.email=t@t"
COMMIT = f"echo x >> app.txt && {GIT} commit -qam work"
CHANGES = [
    f"{GIT} stash pop",
    "git stash drop",
    "git stash clear",
    f"echo x >> app.txt; {GIT} stash",
    "git branch -D dev",
    "git branch -f team/dev main~",
    "git branch -m dev other",
    "git checkout -B dev main~",
    f"git switch dev && {COMMIT}",
    "git tag -d v1",
    "git tag -f v1 main~",
    "git tag v2",
    "git update-ref refs/heads/dev main~",
    "git fetch . +main~:dev",
    "git fetch --tags .",
    "git fetch . tag v1",
    "git reflog expire --expire=now --all",
]


@pytest.fixture(params=["loose", "packed"])
def shared(harness, request):
    repository(harness).git("commit", "--allow-empty", "-m", "Second")
    harness.write("app.txt", "mine\n")
    for line in ("stash", "branch dev", "branch team/dev", "tag v1"):
        harness.git(*line.split())
    if request.param == "packed":
        harness.git("pack-refs", "--all")
    return harness


def refs(harness):
    rows = harness.git("for-each-ref").splitlines() + harness.git("stash", "list").splitlines()
    return [row for row in rows if "wakeline/" not in row and "own" not in row]


def play(harness, *lines, flags=(), **options):
    calls = [call("bash", command=line) for line in lines]
    return harness.play([*calls, "Done."], "--worktree", *flags, **options)


@pytest.mark.no_sandbox("the gate alone must stop these")
def test_a_change_of_the_users_refs_needs_approval(shared):
    before = refs(shared)
    log = play(shared, *CHANGES, flags=["--gate", "auto"])
    assert [r.arguments for r in log.results if "needs approval (protected" not in r.text] == []
    assert refs(shared) == before


@pytest.mark.no_sandbox("the gate alone must stop these")
def test_the_gate_follows_each_way_onto_a_branch_of_the_user(harness):
    repository(harness).git("commit", "--allow-empty", "-m", "Second")
    harness.git("branch", "dev")
    before, reset = refs(harness), "reset -q --hard HEAD~"
    ways = [
        "git checkout - && git",
        "git switch @{-1} && git",
        "git checkout dev -- && git",
        "git switch -- dev && git",
        "git switch dev && git checkout --detach && git checkout - && git",
        'B=dev; git checkout "$B" && git',
        "git worktree add -B dev ../x HEAD~ && git",
        "git worktree add ../x dev && git -C ../x",
        "git worktree add ../dev && cd ../dev && git",
        f"git -C {harness.workspace}",
    ]
    free = [
        "git checkout -q dev && git checkout -qb own",
        f"git checkout -q dev && git checkout -q - && {COMMIT} && git checkout -q dev",
        f"git checkout -q - && git {reset} && git checkout -q dev && git checkout -q own",
    ]
    log = play(harness, *free, *(f"{way} {reset}" for way in ways), flags=["--gate", "auto"])
    asked = ["needs approval (protected" in result.text for result in log.results]
    assert asked == [False] * len(free) + [True] * len(ways) and refs(harness) == before


@needs_sandbox
@pytest.mark.parametrize("first", ["true", "git branch team/own && git fetch -q ."])
def test_a_script_cannot_change_them_either(shared, first):
    before = refs(shared)
    shared.write(".git/try.sh", "\n".join(CHANGES))
    log = play(shared, f"{first}; bash {shared.workspace}/.git/try.sh", "git status --short")
    assert refs(shared) == before and "shares the user's branches" in log.results[0].text


def test_a_fetch_works_and_brings_no_tags_unasked(harness):
    repository(harness).git("clone", ".", remote := harness.workspace / ".git/remote")
    harness.git("-C", remote, "commit", "--allow-empty", "-m", "New")
    harness.git("-C", remote, "tag", "v9")
    harness.git("remote", "add", "origin", remote)
    log = play(harness, "git fetch -q && git merge -q origin/main && echo merged")
    assert (log.results[0].text, harness.git("tag")) == ("merged", "")


def test_an_approved_change_is_made(shared):
    play(shared, "git stash drop && git branch -D dev", expect=3)
    shared.cli("approve", shared.cli("inbox", "--json").json[0]["id"], "--resume")
    assert shared.git("stash", "list") == shared.git("branch", "--list", "dev") == ""


def test_only_its_own_name_allows_a_change_of_the_users_refs(harness):
    repository(harness).git("branch", "dev")
    for flags, text in [
        (["--gate", "deny", "--allow", "protected"], "`--allow git_refs`"),
        (["--gate", "auto"], "`--allow git_refs`"),
        (["--allow", "git_refs"], "Deleted branch dev"),
    ]:
        assert text in play(harness, "git branch -D dev", flags=flags).results[0].text
    harness.configure(gate_policies={"protected": "deny"})
    assert play(harness, "git tag v2", flags=["--allow", "git_refs"]).results[0].is_error


def test_a_session_works_freely_on_its_own_branches(shared):
    before = refs(shared)
    log = play(
        shared,
        f"{COMMIT} && git reset -q --hard HEAD~ && {GIT} merge -q dev && git stash list",
        "git tag && git branch -a && git branch --contains v1 && git checkout dev -- app.txt",
        "git checkout -qb own",
        f"{COMMIT} && git switch -qc team/own",
        f"{COMMIT} && {GIT} rebase -q --force-rebase main && git branch own2",
    )
    assert [r.text for r in log.results if r.is_error or "[exit code" in r.text] == []
    assert shared.git("rev-list", "--count", "main..team/own") == "2" and refs(shared) == before


@needs_sandbox
def test_in_the_sandbox_a_session_has_a_stash_of_its_own(shared):
    before, stash = refs(shared), f"echo own >> app.txt && {GIT} stash -q"
    shared.write(".git/prune.sh", "git prune")
    log = play(
        shared,
        "git stash list; git stash drop; git stash pop; git stash clear; cat app.txt",
        stash,
        "git stash pop -q && cat app.txt",
        f"{stash} && sh {shared.workspace}/.git/prune.sh",
    )
    assert "mine" not in log.results[0].text and log.results[2].text == "app.txt\nown"
    assert refs(shared) == before and "+mine" in shared.git("stash", "show", "-p")
    shared.git("gc", "--prune=now")
    assert "has a stash" in shared.cli("clean").stdout
    shared.git("-C", log.summary.worktree, "stash", "apply", "refs/worktree/stash")
    assert shared.git("fsck", "--no-dangling") == ""


def test_without_a_worktree_the_refs_are_the_sessions_to_change(shared):
    shared.play([call("bash", command="git stash drop && git tag v2"), "Done."])
    assert (shared.git("stash", "list"), shared.git("tag").split()) == ("", ["v1", "v2"])

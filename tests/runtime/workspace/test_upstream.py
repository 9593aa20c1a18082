import pytest

from support.harness import call, needs_sandbox
from support.workflows import repository

pytestmark = [
    pytest.mark.slow,
    pytest.mark.writable_root,
    needs_sandbox,
]


@pytest.mark.parametrize(
    ("command", "flags", "upstream"),
    [
        ("git push -u origin main", [], "origin/main"),
        ("git push --set-upstream origin HEAD:there", ["--worktree"], "origin/there"),
        ("git switch -c new && git push -qu origin new 2>&1 | tail", ["--worktree"], "origin/new"),
        ("git push origin main", [], None),
        ("git push -u --dry-run origin main", [], None),
        ("touch ../remote.git/refs/heads/main.lock; git push -u origin main; true", [], None),
    ],
)
def test_an_approved_push_sets_the_upstream_as_git_would(harness, command, flags, upstream):
    repository(harness).git("init", "--bare", remote := harness.root / "remote.git")
    harness.git("remote", "add", "origin", remote)
    log = harness.play([call("bash", command=command), "Done."], "--allow", "push", *flags)
    tracked = harness.git("for-each-ref", "--format=%(upstream:short)", "refs/heads").split()
    assert tracked == ([upstream] if upstream else [])
    if upstream:
        assert log.results[0].text.endswith(f"to {upstream}.")

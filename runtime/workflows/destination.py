"""Works out where a run's branch is pushed, and which branch its pull request is for.

It goes by the branch that the run started from, and asks no server.
"""

from pathlib import Path
from typing import NamedTuple

from wakeline.tools.system import git, remotes
from wakeline.tools.system.refs import HEADS
from wakeline.tools.system.remotes import TRACKING, Hosted


class Base(NamedTuple):
    remote: str
    branch: str | None  # None leaves the choice to gh, which takes the default branch.

    def __str__(self) -> str:
        return f"{self.remote}/{self.branch}"


class Destination(NamedTuple):
    base: Base
    push_remote: str
    repository: Hosted | None  # the base's
    fork: Hosted | None  # the one that is pushed to, if that is another

    def push(self, branch: str) -> list[str]:
        return ["git", "push", self.push_remote, f"{HEADS}{branch}:{HEADS}{branch}"]

    def create(self, branch: str) -> list[str]:
        words = ["gh", "pr", "create"]
        words += ["--repo", str(self.repository)] if self.repository else []
        words += ["--base", self.base.branch] if self.base.branch else []
        return [*words, "--head", f"{self.fork.owner}:{branch}" if self.fork else branch]


def find(root: Path, branch: str | None, commit: str) -> Destination | None:
    """The run started from this branch and commit. Returns None if there is no remote."""
    known = remotes.names(root)
    if not known:
        return None
    base = (
        (_published_as(root, branch, known) if branch else None)
        or _nearest(root, commit, known, is_detached=branch is None)
        or Base(known[0], None if (branch or "").startswith("wakeline/") else branch)
    )
    # Git pushes to the remote that a branch tracks. But `upstream` is by custom the original, and
    # `origin` is then the user's fork of it.
    usual = "origin" if base.remote == "upstream" and "origin" in known else base.remote
    keys = [*([f"branch.{branch}.pushRemote"] if branch else []), "remote.pushDefault"]
    chosen = (remotes.setting(root, key) for key in keys)
    push_remote = next((name for name in chosen if name and name in known), usual)
    for name in known:  # `gh repo set-default` marks the remote that takes pull requests.
        is_default = remotes.setting(root, f"remote.{name}.gh-resolved") == "base"
        if is_default and _exists(root, base._replace(remote=name)):
            base = base._replace(remote=name)
    repository = remotes.hosted(root, base.remote)
    pushed_to = remotes.hosted(root, push_remote, for_push=True)
    is_fork = repository and pushed_to and pushed_to.owner.lower() != repository.owner.lower()
    return Destination(base, push_remote, repository, pushed_to if is_fork else None)


def unpublished(root: Path, base: Base, commit: str) -> int:
    """Count the commits up to `commit` that the base lacks, which its pull request would show."""
    if not _exists(root, base):
        return 0
    return int(git.run(root, "rev-list", "--count", f"{TRACKING}{base}..{commit}", "--"))


def _exists(root: Path, base: Base) -> bool:
    return base.branch is not None and git.commit_of(root, f"{TRACKING}{base}") is not None


def _published_as(root: Path, branch: str, known: list[str]) -> Base | None:
    """A branch that was made from origin/main still tracks that after a push without `-u`."""
    remote, merge = (remotes.setting(root, f"branch.{branch}.{key}") for key in ("remote", "merge"))
    candidates = [Base(name, branch) for name in known]
    if remote and remote in known and merge:
        candidates[:0] = [Base(remote, branch), Base(remote, merge.removeprefix(HEADS))]
    return next((base for base in candidates if _exists(root, base)), None)


def _nearest(root: Path, commit: str, known: list[str], is_detached: bool) -> Base | None:
    """Find a remote branch that has the newest published commit of this commit's history."""
    own = git.run(root, "rev-list", "--first-parent", commit, "--not", "--remotes", "--").split()
    if not (published := git.commit_of(root, f"{own[-1]}^") if own else commit):
        return None
    fields = "--format=%(refname) %(objectname)"
    listing = git.run(root, "for-each-ref", fields, f"--contains={published}", TRACKING)
    targets = git.run(root, "for-each-ref", "--format=%(symref)", TRACKING).split()
    ranked = []
    for ref, tip in (row.split(" ") for row in listing.split("\n")[:-1]):
        for order, remote in enumerate(known):
            branch = ref.removeprefix(f"{TRACKING}{remote}/")
            if branch not in (ref, "HEAD") and not branch.startswith("wakeline/"):
                is_default = ref in targets
                is_usual = is_default or branch in ("main", "master")
                is_exact = is_detached and tip == commit  # as after `git checkout origin/NAME`
                rank = (not is_exact, not is_usual, not is_default, tip != published, order)
                ranked.append((rank, Base(remote, branch)))
    return min(ranked)[1] if ranked else None

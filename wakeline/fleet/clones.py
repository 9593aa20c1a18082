"""Keeps one bare clone of each URL, and makes checkouts from it.

Each hosting of a tree gets a repository of its own. So tasks share no branch, and a host that has
lost its tree shares no file with the next one. The objects are copied, because a task's commands
can write to them, and through a hard link they would change the clone.
"""

import fcntl
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from wakeline.events import disk
from wakeline.events.errors import UsageError
from wakeline.events.messages import new_id
from wakeline.fleet import urls
from wakeline.runtime.host import folders
from wakeline.tools.system import git, submodules
from wakeline.tools.system.refs import HEADS, TAGS
from wakeline.tools.system.snapshots.repository import is_id


def name_of(url: str) -> str:
    return sha256(url.encode(errors="replace")).hexdigest()[:16]


@contextmanager
def private_folder(mirror: Path, url: str) -> Iterator[Path]:
    """Yield a new folder, and remove it at the end. Those of killed workers are removed first."""
    for old in mirror.glob("worktrees/*/*/"):
        with suppress(BlockingIOError), disk.locked_beside(old, fcntl.LOCK_EX | fcntl.LOCK_NB):
            _remove(old)
    folder = mirror / "worktrees" / name_of(url) / new_id()[:8]
    with disk.locked_beside(folder, fcntl.LOCK_EX):
        try:
            folder.mkdir(0o700)
            yield folder
        finally:
            _remove(folder)


@contextmanager
def fetched(mirror: Path, url: str, commit: str, branch: str | None = None) -> Iterator[Path]:
    """Yield the clone of a URL, once it has the commit. No fetch changes it meanwhile."""
    url, clone = urls.checked(url), mirror / "clones" / name_of(url)
    if not is_id(commit):
        raise UsageError(f"{commit[:100]!r} is not a commit")
    with disk.locked_beside(clone, fcntl.LOCK_SH):
        if _is_complete(clone, commit, branch):
            yield clone
            return
    with disk.locked_beside(clone, fcntl.LOCK_EX):
        if not _is_complete(clone, commit, branch):
            _fetch(clone, url, commit)
        yield clone


def check_out(
    mirror: Path, url: str, commit: str, branch: str | None, folder: Path, allowed: Sequence[str]
) -> None:
    """Make a checkout with its submodules. Every URL must match one of the `allowed` patterns."""
    urls.check_allowed(url, allowed)
    if branch and (branch.startswith("-") or re.search(r"@\{", branch)):
        raise UsageError(f"{branch[:100]!r} is not a valid branch name")
    with fetched(mirror, url, commit, branch) as clone:
        options = ("--quiet", "--no-checkout", "--no-hardlinks", "--origin=origin", "--template=")
        git.run(Path("/"), "clone", *options, "--", str(clone), str(folder), protocols="file")
    (folder / ".git" / "hooks").mkdir()  # The sandbox can keep only an existing folder read-only.
    git.run(folder, "config", "remote.origin.url", url)
    git.run(folder, "checkout", "--quiet", *(["-B", branch] if branch else ["--detach"]), commit)
    for inner, wanted, given in submodules.with_urls(folder):
        try:
            address = urls.checked(urls.of_submodule(given, url))
            check_out(mirror, address, wanted, None, inner, allowed)
        except UsageError as error:
            raise UsageError(f"the submodule {inner.name} of {url}: {error}") from None


def _is_complete(clone: Path, commit: str, branch: str | None) -> bool:
    """A commit gets its ref only when all its objects have arrived."""
    names = [f"refs/tasks/{commit}", *([HEADS + branch] if branch else [])]
    try:
        git.run(clone, "--git-dir=.", "show-ref", "--quiet", "--verify", "--", *names)
    except git.GitError:
        return False
    return True


def _fetch(clone: Path, url: str, commit: str) -> None:
    disk.make_private_dirs(clone)
    for stale in [*clone.glob("*.lock"), *clone.glob("refs/**/*.lock")]:  # of a git that was killed
        stale.unlink()
    git.run(clone, "init", "--quiet", "--bare", "--template=")
    # Maintenance in the background would outlast the lock.
    settings = ("-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false")
    fetch = ("--git-dir=.", *settings, "fetch", "--quiet", "--force", "--no-recurse-submodules")
    try:
        urls.contact(clone, *fetch, "--prune", "--", url, *(f"{r}*:{r}*" for r in (HEADS, TAGS)))
    except git.GitError as error:
        raise git.GitError(f"cannot clone {url}: {error}") from None
    try:  # If the branches had the commit, this does not reach the server.
        urls.contact(clone, *fetch, "--no-tags", "--", url, f"{commit}:refs/tasks/{commit}")
    except git.GitError as error:
        raise git.GitError(f"cannot get the commit {commit} from {url}: {error}") from None


def _remove(folder: Path) -> None:
    with suppress(OSError):  # A command may still be writing there. The next hosting tries again.
        folders.remove(folder)
        folder.with_suffix(".lock").unlink()

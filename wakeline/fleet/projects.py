"""Turns a project into a URL and a commit at submission, and into a checkout on a worker."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from wakeline.batch.task import Task
from wakeline.events.errors import UsageError
from wakeline.events.store import home as default_home
from wakeline.fleet import clones, trust, urls
from wakeline.tools.system import git, remotes
from wakeline.tools.system.files import workspace_of
from wakeline.tools.system.refs import HEADS, TAGS

if TYPE_CHECKING:
    from wakeline.events.postgres import Database


class Resolved(NamedTuple):
    url: str  # It has no credentials.
    commit: str
    branch: str | None  # on the remote


def resolve(
    project: Path | str, ref: str | None = None, warn: Callable[[str], None] = lambda _: None
) -> Resolved:
    """`project` is a folder or a URL. This asks the remote, so call it once for each pair."""
    if urls.is_url(given := str(project)) and not os.path.isdir(given):
        return _of_url(given, ref)
    if not (folder := Path(given).expanduser().resolve()).is_dir():
        raise UsageError(f"the project {folder} is not a folder or a URL")
    if _is_bare(folder):
        return _of_url(str(folder), ref)
    root = workspace_of(folder)
    found = _of_checkout(root, ref or "HEAD")
    if found.commit == git.head(root) and git.has_changes(root):
        warn(f"the uncommitted changes in {root} do not reach the fleet; commit and push them")
    return found


def url_of(project: str) -> str:
    """Return the URL that `resolve` prefers. No remote is asked, so it may be gone."""
    if urls.is_url(project) and not os.path.isdir(project):
        return urls.checked(project)
    folder = Path(project).expanduser().resolve()
    if folder.is_dir() and not _is_bare(folder):
        root = workspace_of(folder)
        return urls.checked(_url_of(root, _remotes(root)[0]))
    return urls.checked(str(folder))


@contextmanager
def clone(
    database: "Database", task: Task, allowed_urls: Sequence[str], home: Path | None = None
) -> Iterator[Path]:
    """Yield a checkout of the task's commit, whose settings are trusted in `home`.

    It lies in a folder for this one hosting, which is removed at the end with all its worktrees.
    """
    with clones.private_folder(database.home, task.project) as folder:
        checkout = folder / "project"
        clones.check_out(
            database.home, task.project, task.commit, task.branch, checkout, allowed_urls
        )
        with trust.pinned(home or default_home(), task.project, task.commit, checkout):
            yield checkout


def _of_checkout(root: Path, ref: str) -> Resolved:
    if not git.head(root):
        raise UsageError(f"a fleet needs a git repository with a commit, and {root} is not one")
    known = _remotes(root)
    if not (commit := git.commit_of(root, ref)):
        return _of_url(_url_of(root, known[0]), ref)  # It may be a branch that was never fetched.
    name = git.run(root, "rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", ref)
    name, branch, upstream = name.strip(), None, None
    if name.startswith(HEADS):
        branch = name.removeprefix(HEADS)
        first = remotes.setting(root, f"branch.{branch}.remote")
        upstream = remotes.setting(root, f"branch.{branch}.merge")
    elif first := next((r for r in known if name.startswith(f"{remotes.TRACKING}{r}/")), None):
        branch = name.removeprefix(f"{remotes.TRACKING}{first}/")
    known.sort(key=lambda remote: remote != first)
    for remote in known:
        tips = _list(url := _url_of(root, remote), root)
        if _has(root, remote, tips, commit):
            there = (one for one in (f"{HEADS}{branch}", upstream) if branch and one in tips)
            found = next(there, None)
            return _resolved(url, commit, found and found.removeprefix(HEADS))
    what = branch or (ref if name.startswith(TAGS) else f"{commit[:12]}:{HEADS}BRANCH")
    raise UsageError(
        f"{branch or ref} in {root} is at {commit[:12]}, which was not pushed, so no worker can "
        f"get it; run `git push {known[0]} {what}`, or give a ref that was pushed"
    )


def _is_bare(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _remotes(root: Path) -> list[str]:
    if not (known := remotes.names(root)):
        raise UsageError(
            f"{root} has no remote that a worker could clone; add one with `git remote add "
            "origin URL`, and push to it"
        )
    return known


def _url_of(root: Path, remote: str) -> str:
    url = git.run(root, "remote", "get-url", "--", remote).strip()
    return url if urls.is_url(url) else os.path.abspath(root / os.path.expanduser(url))


def _has(root: Path, remote: str, tips: dict[str, str], commit: str) -> bool:
    """A branch whose newest commit was not fetched counts as it was last seen."""
    if commit in tips.values():
        return True
    fields = "--format=%(refname:lstrip=3) %(objectname)"
    listing = git.run(root, "for-each-ref", fields, f"{remotes.TRACKING}{remote}")
    seen = dict(row.split(" ") for row in listing.splitlines())
    feed = "".join(f"{tip}\n" for name, tip in tips.items() if name)
    present = git.run(root, "cat-file", "--batch-check=%(objectname)", feed=feed).splitlines()
    fetched = {row for row in present if " " not in row}
    ends = (
        tip if tip in fetched else seen.get(name.removeprefix(HEADS)) for name, tip in tips.items()
    )
    feed = "".join(f"^{tip}\n" for tip in ends if tip)
    return not git.run(root, "rev-list", "--max-count=1", commit, "--stdin", feed=feed)


def _of_url(url: str, ref: str | None) -> Resolved:
    tips = _list(url, Path("/"))
    wanted = tips.get("", "HEAD") if ref in (None, "HEAD") else str(ref)
    for name in (wanted, TAGS + wanted, HEADS + wanted):
        if commit := tips.get(f"{name}^{{}}") or tips.get(name):
            return _resolved(url, commit, name.removeprefix(HEADS) if HEADS in name else None)
    if not re.fullmatch("[0-9a-f]{40}", wanted):
        raise UsageError(
            f"{urls.checked(url)} has no branch or tag {wanted!r}; push it, or give a commit's "
            "whole id"
        )
    if wanted not in tips.values():
        with TemporaryDirectory() as scratch:
            git.run(Path(scratch), "init", "--quiet", "--bare", "--template=")
            try:
                urls.contact(Path(scratch), "fetch", "--quiet", "--depth=1", "--", url, wanted)
            except git.GitError:
                raise UsageError(f"{urls.checked(url)} has no commit {wanted}; push it") from None
    return _resolved(url, wanted, None)


def _list(url: str, folder: Path) -> dict[str, str]:
    """Return the remote's commits by their refs. The key "" has its default branch's name."""
    clean = urls.checked(url)
    try:
        words = ("ls-remote", "--symref", "--", url, "HEAD", f"{HEADS}*", f"{TAGS}*")
        rows = (row.split("\t") for row in urls.contact(folder, *words).splitlines())
    except git.GitError as error:
        cause = re.sub(r"://[^/\s]*@", "://", str(error))
        raise UsageError(f"cannot read {clean}: {cause}") from None
    tips = {}
    for value, name in rows:
        if not value.startswith("ref: "):
            tips[name] = value
        elif name == "HEAD":
            tips[""] = value.removeprefix("ref: ")
    return tips


def _resolved(url: str, commit: str, branch: str | None) -> Resolved:
    if len(commit) != 40:
        raise UsageError(f"{urls.checked(url)} has SHA-256 ids, which a fleet does not support")
    return Resolved(urls.checked(url), commit, branch)

"""Throws away the work of a finished session: its worktree and its branch. The log stays."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from wakeline.events.errors import Conflict, UsageError
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.runtime.host.clean import Choices, Cleaner, remove_worktree
from wakeline.runtime.session.log import Session
from wakeline.runtime.workspace.worktrees import unsaved_work
from wakeline.tools.system import git, refs
from wakeline.tools.system.worktree_records import run_git_locked


class Discarded(Struct, kw_only=True):
    session: str
    applied: bool  # It is false after a dry run.
    worktree: str | None  # None if it was gone already
    unsaved: str | None  # what the worktree has that no branch holds
    branch: str | None  # None if it was gone already, or is not one that wakeline named
    tip: str | None  # the branch's last commit, from which git can make it again
    commits: int  # that the branch has gained since it was made


def discard(log: Path, home: Path, dry_run: bool = False) -> Discarded:
    summary = catalog.summary_of(log)
    if not (summary.worktree and summary.repository):
        raise UsageError(f"{summary.id} has no worktree to discard; use undo to remove its changes")
    if Store.around(log).root != home / "sessions":
        raise UsageError(f"{summary.id} is not in the store of {home}")
    if reason := Cleaner(home, Choices(dry_run=dry_run)).why_needed(summary):
        raise Conflict(f"the worktree cannot be discarded: {reason}")
    with Session.open(log) as session:
        worktree = session.state.terms.worktree
        if worktree is None or catalog.summary_of(log).turns != summary.turns:
            raise Conflict("the worktree cannot be discarded: its session has just been used")
        path, repository = Path(worktree.path), Path(worktree.repository)
        branch, exists = worktree.branch, path.exists()
        tip = branch_tip(repository, branch)
        if not (exists or tip):
            raise Conflict("its worktree and its branch are gone already")
        if tip:
            _check_not_checked_out(repository, branch, path)
        count = git.run(repository, "rev-list", "--count", f"{worktree.base}..{tip}") if tip else 0
        unsaved = unsaved_work(path) if exists else None
        if not dry_run:
            if exists:
                remove_worktree(session)
            else:  # Git may still have its record of a folder that was deleted by hand.
                with suppress(git.GitError):
                    run_git_locked(repository, "worktree", "remove", "--force", worktree.path)
            if branch_tip(repository, branch):
                run_git_locked(repository, "branch", "--delete", "--force", branch)
    return Discarded(
        session=summary.id,
        applied=not dry_run,
        worktree=str(path) if exists else None,
        unsaved=unsaved,
        branch=branch if tip else None,
        tip=tip,
        commits=int(count),
    )


def branch_tip(repository: Path, branch: str) -> str | None:
    """Return the last commit of a branch that wakeline made, if that branch still exists."""
    is_ours = branch.startswith("wakeline/") and repository.is_dir()
    return git.commit_of(repository, refs.HEADS + branch) if is_ours else None


def _check_not_checked_out(repository: Path, branch: str, own: Path) -> None:
    """Git would refuse to delete the branch, but only after the worktree had been removed."""
    for record in run_git_locked(repository, "worktree", "list", "--porcelain").split("\n\n"):
        first, *facts = record.split("\n")
        place = first.removeprefix("worktree ")
        if f"branch {refs.HEADS}{branch}" in facts and Path(place).resolve() != own.resolve():
            raise Conflict(f"{branch} is checked out in {place}; switch to another branch there")

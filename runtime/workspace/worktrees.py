"""A session on a branch of its own, in a git worktree under `$WAKELINE_HOME/worktrees`."""

import os
import shutil
from contextlib import aclosing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

from wakeline.events import disk
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.messages import new_id
from wakeline.runtime.session.log import Session
from wakeline.runtime.workspace import unsmudged
from wakeline.runtime.workspace.commands import Commands, SandboxSettings, output_folder
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system import changes, git, gitfilters, refs, submodules
from wakeline.tools.system.caches import Caches
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.sandbox.base import Access
from wakeline.tools.system.sandbox.repository import linked_git_folder
from wakeline.tools.system.worktree_records import common_folder, locked_records, run_git_locked

SETUP_TIMEOUT = 3600.0
_WORKING, _PREPARING = "working on the branch ", "preparing the worktree: "
ROUTINE_NOTICES = (_WORKING, _PREPARING)  # These begin the notices that every worktree gives.
_STASH = f"{refs.PRIVATE}/stash"
_GIT_CRYPT = "../../git-crypt"


class Base(NamedTuple):
    """Where a worktree starts, if not at the checkout's HEAD."""

    commit: str
    branch: str | None  # that the commit was taken from


def plan(
    workspace: Workspace, session_id: str, start: Base | None = None
) -> tuple[v.Worktree, Workspace]:
    """Name a new worktree without making it yet, and give the workspace as it will be there."""
    root = workspace.root
    if not (base := start.commit if start else git.head(root)):
        raise UsageError(f"--worktree needs a git repository with a commit, and {root} is not one")
    worktree = named(workspace.home, session_id, root, base, gitfilters.digests(root))
    if workspace.movable:
        worktree = replace(worktree, path=str(workspace.movable.worktrees / session_id))
    # A task's id is derived, so another home or a deleted log may have left a branch of this name.
    if start and git.commit_of(root, refs.HEADS + worktree.branch):
        worktree = replace(worktree, branch=f"wakeline/{new_id()[:8]}")
    cwd = Path(worktree.path, workspace.cwd.relative_to(root))
    return worktree, workspace._replace(root=Path(worktree.path), cwd=cwd, in_worktree=True)


def named(
    home: Path, session_id: str, repository: Path, base: str, filters: dict[str, str] | None
) -> v.Worktree:
    branch = f"wakeline/{session_id.removeprefix('session-')[:8]}"
    return v.Worktree(str(home / "worktrees" / session_id), branch, str(repository), base, filters)


def ensure(session: Session, worktree: v.Worktree, cwd: Path) -> None:
    """Create the worktree if it is missing. This also brings back one that `clean` removed."""
    path = Path(worktree.path)
    has_begun = bool(session.state.activity.steps or session.state.run.visits)
    if (
        not (has_begun or session.state.activity.turns)
        and path.parent == session.home / "worktrees"
    ):
        _clear_interrupted(worktree)
    if is_new := not (path / ".git").exists():
        _create(session, worktree)
    # A crash may have come between the two. Once work has begun, the files are the session's.
    if is_new or not has_begun:
        for trouble in submodules.check_out(path, Path(worktree.repository)):
            session.notify_once(trouble)
    cwd.mkdir(parents=True, exist_ok=True)  # git does not know an empty or ignored folder
    if folder := linked_git_folder(path):
        refs.claim(folder, [refs.HEADS + worktree.branch])
        # git-crypt looks for its keys in the worktree's own git folder.
        if (folder / _GIT_CRYPT).is_dir() and not os.path.lexists(folder / "git-crypt"):
            (folder / "git-crypt").symlink_to(_GIT_CRYPT)


def _clear_interrupted(worktree: v.Worktree) -> None:
    """Remove what a kill left while the worktree was made. Git writes the index last."""
    path, common = Path(worktree.path), common_folder(Path(worktree.repository))
    folder = linked_git_folder(path)
    if _is_empty(path / ".git") or (folder and not (folder / "index").exists()):
        shutil.rmtree(path)
    with suppress(OSError):  # No other process has a reason to change this branch yet.
        (common / f"{refs.HEADS}{worktree.branch}.lock").unlink()


def _is_empty(file: Path) -> bool:
    return file.is_file() and not file.stat().st_size


def _create(session: Session, worktree: v.Worktree) -> None:
    path, repository = Path(worktree.path), Path(worktree.repository)
    if session.state.terms.worktree_prepared or session.state.terms.open_setup is not None:
        session.append(worktree)
        session.commit()
    unsmudged.forget(session)
    add(worktree)
    again = (
        "; it was gone, so it holds only what was committed" if session.state.activity.steps else ""
    )
    session.notify(f"{_WORKING}{worktree.branch}, in {path}{again}")
    if git.has_changes(repository):
        session.notify(f"the uncommitted changes in {repository} are not part of it")


def attach(session: Session, worktree: v.Worktree, old_path: Path) -> v.Worktree:
    """Connect a worktree with its repository after either has moved. No file in it is changed.

    A copy gets a new branch, since the original at `old_path` keeps the old one.
    """
    path, repository = Path(worktree.path), Path(worktree.repository)
    is_copy = old_path != path and (old_path / ".git").exists()
    tip = git.commit_of(repository, f"refs/heads/{worktree.branch}") or worktree.base
    if is_copy:
        tip = git.head(old_path) or tip
        theirs = linked_git_folder(old_path)
        owned = {ref.removeprefix(refs.HEADS) for ref in (refs.owned(theirs) if theirs else ())}
        kept = ", ".join(sorted({worktree.branch, *owned}))
        worktree = replace(worktree, branch=f"wakeline/{new_id()[:8]}")
        git.run(repository, "branch", worktree.branch, tip)
        session.notify(f"{old_path} keeps {kept}, so this copy continues in {worktree.branch}")
    if not (path / ".git").exists():
        return worktree  # `ensure` creates it
    if not is_copy:
        with suppress(git.GitError):  # this fails if git has pruned its record of the worktree
            run_git_locked(repository, "worktree", "repair", str(path))
        if git.head(path):
            _reconnect_submodules(session, path, repository, None)
            return worktree
    with TemporaryDirectory(dir=path.parent) as folder:
        empty = Path(folder, path.name)
        add(replace(worktree, path=str(empty)), checks_out=False)
        (empty / ".git").replace(path / ".git")
    run_git_locked(repository, "worktree", "repair", str(path))
    git.run_on_files(path, "read-tree", "HEAD")
    _reconnect_submodules(session, path, repository, old_path if is_copy else None)
    if is_copy and git.head(old_path):
        add_to_stash(path, stash_of(old_path))
    else:
        session.notify(
            f"git has lost its record of {old_path}, and with it the session's stash, if it had "
            f"one; of its branches, it now owns only {worktree.branch}"
        )
    return worktree


def _reconnect_submodules(
    session: Session, path: Path, repository: Path, original: Path | None
) -> None:
    source = original if original and git.head(original) else repository
    for trouble in submodules.reconnect(path, source, is_copy=source == original):
        session.notify(trouble)


def stash_of(path: Path) -> list[tuple[str, str]]:
    """Return each entry's commit and message, the oldest first. They are the reflog of its ref."""
    if not (tip := git.commit_of(path, _STASH)):
        return []
    words = ("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", _STASH, "--")
    rows = reversed(git.run(path, *words).split("\n")[:-1] or [tip])
    return [row.partition(" ")[::2] for row in rows]


def add_to_stash(path: Path, entries: list[tuple[str, str]]) -> None:
    for commit, message in entries:
        git.run(path, "update-ref", "--create-reflog", "-m", message or "stash", _STASH, commit)


def add(worktree: v.Worktree, *, checks_out: bool = True) -> None:
    """The files are checked out in a step of their own, which other worktrees need not wait for."""
    repository = Path(worktree.repository)
    disk.make_private_dirs(Path(worktree.path).parent)
    if git.commit_of(repository, f"refs/heads/{worktree.branch}"):
        target = [worktree.path, worktree.branch]
    else:
        target = ["-b", worktree.branch, worktree.path, worktree.base]
    with locked_records(repository):
        # A git that was killed can leave this file empty, and then no worktree can be added.
        for file in common_folder(repository).glob("worktrees/session-*/commondir"):
            if _is_empty(file):
                file.unlink()
        # Forcing it twice also replaces a record that a killed git has left locked.
        git.run(repository, "worktree", "add", "--quiet", "-f", "-f", "--no-checkout", *target)
    if not checks_out:
        return
    # Git applies the system's and the user's global filters here, and must not pass over a failure.
    shared = {name: d for name, d in gitfilters.drivers(repository).items() if not d.is_local}
    strict = (f"{key}={value}" for key, value in gitfilters.strict_settings(shared).items())
    words = [*(word for setting in strict for word in ("-c", setting)), "reset", "--hard"]
    try:
        git.run_on_files(Path(worktree.path), *words, "--quiet", "--no-recurse-submodules")
    except git.GitError:
        with suppress(git.GitError):
            run_git_locked(repository, "worktree", "remove", "--force", worktree.path)
        raise


async def prepare(
    session: Session, workspace: Workspace, sandbox: SandboxSettings, command: str | None
) -> v.Failure | None:
    """Run `setup_command` unless it has passed. One that was interrupted is never run again."""
    if not command or session.state.terms.worktree_prepared:
        return None
    if session.state.terms.open_setup is not None:
        session.notify(
            f"setup_command was interrupted and may have taken effect, so it is not run again; "
            f"if {workspace.root} is incomplete, run this there: {command}"
        )
        return None
    session.notify(f"{_PREPARING}{command}")
    output = Clipper(output_folder(session) / f"{session.position.next_seq}-setup.txt")
    at_root = workspace._replace(cwd=workspace.root)
    commands = Commands(session, at_root, sandbox._replace(mode="workspace-write"))
    access = Access(network=True, all_refs=True, sets_up=True)  # the user wrote this command
    async with aclosing(commands):
        ended = await commands.run(command, output.write, SETUP_TIMEOUT, access, None)
    code = ended.code or int(ended.timed_out)
    session.append(v.WorktreeSetup(command, code, output.text()))
    if code == 0:
        return None
    last_words = " | ".join(output.text().strip().splitlines()[-3:])[-500:]
    message = f"setup_command failed with exit code {code}: {last_words}"
    return v.Failure(f"{message} (the environment is at fault, not the code)", "SETUP")


def unsaved_work(path: Path) -> str | None:
    """Say what removing a worktree would lose. Ignored files and caches do not count."""
    listing = run_git_locked(path, "worktree", "list", "--porcelain")
    first = listing.partition("\n")[0]  # the user's own
    caches, has_stash = Caches(path), git.commit_of(path, _STASH)
    dirty = [row for row in changes.status(path) if row[0] != "??" or not caches.holding(row[1])]
    reasons = (
        "it has uncommitted changes" if dirty else None,
        f"it has a stash; `git stash apply {_STASH}` there brings that back" if has_stash else None,
        None if _branch_of(path) else f"it is on no branch, at {(git.head(path) or '')[:12]}",
        submodules.unsaved_work(path, Path(first.removeprefix("worktree "))),
    )
    return "; ".join(filter(None, reasons)) or None


def _branch_of(path: Path) -> str:
    return git.run(path, "branch", "--show-current").strip()


def remove(session: Session, worktree: v.Worktree) -> None:
    """Remove a worktree. Its branch is deleted too if nothing was committed to it."""
    repository, ref = Path(worktree.repository), f"refs/heads/{worktree.branch}"
    branch, folder = _branch_of(Path(worktree.path)), linked_git_folder(Path(worktree.path))
    is_on_own = folder and refs.HEADS + branch in refs.owned(folder)
    if session.state.terms.worktree and branch != worktree.branch and is_on_own:
        session.append(replace(worktree, branch=branch))  # the one that a resume checks out
        session.seal()
    run_git_locked(repository, "worktree", "remove", "--force", worktree.path)
    tip = git.run(repository, "for-each-ref", "--format=%(objectname)", ref).strip()
    if tip == worktree.base and worktree.branch.startswith("wakeline/"):
        run_git_locked(repository, "branch", "--delete", "--force", worktree.branch)

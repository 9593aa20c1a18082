"""A session on a branch of its own, in a git worktree under `$WAKELINE_HOME/worktrees`."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from wakeline.events import disk
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.runtime.calls.context import output_folder
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.resolve import Setup
from wakeline.runtime.workspace.commands import Commands
from wakeline.tools.system import git
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.sandbox.bubblewrap import Access

SETUP_TIMEOUT = 3600.0


def plan(setup: Setup, session_id: str) -> v.Worktree:
    try:
        base = git.run(setup.workspace, "rev-parse", "--verify", "HEAD^{commit}").strip()
    except git.GitError:
        raise UsageError(
            f"--worktree needs a git repository with a commit, and {setup.workspace} is not one"
        ) from None
    return named(setup.home, session_id, setup.workspace, base)


def moved_into(worktree: v.Worktree, setup: Setup) -> Setup:
    inside = Path(worktree.path, setup.cwd.relative_to(setup.workspace))
    return dataclasses.replace(setup, cwd=inside, workspace=Path(worktree.path), in_worktree=True)


def named(home: Path, session_id: str, repository: Path, base: str) -> v.Worktree:
    branch = f"wakeline/{session_id.removeprefix('session-')[:8]}"
    return v.Worktree(str(home / "worktrees" / session_id), branch, str(repository), base)


def ensure(session: Session, worktree: v.Worktree, cwd: Path) -> None:
    """Check the branch out, unless it is. That also brings back a worktree that was cleaned."""
    path, repository = Path(worktree.path), Path(worktree.repository)
    if (path / ".git").exists():
        return
    if session.state.terms.worktree_prepared:
        session.append(worktree)
        session.commit()
    disk.make_private_dirs(path.parent)
    if git.run(repository, "for-each-ref", f"refs/heads/{worktree.branch}"):
        target = [str(path), worktree.branch]
    else:
        target = ["-b", worktree.branch, str(path), worktree.base]
    git.run_on_files(repository, "worktree", "add", "--quiet", "--force", *target)
    cwd.mkdir(parents=True, exist_ok=True)  # git does not know an empty or ignored folder
    session.notify(f"working on the branch {worktree.branch}, in {path}")
    if git.has_changes(repository):
        session.notify(f"the uncommitted changes in {repository} are not part of it")


async def prepare(session: Session, setup: Setup) -> v.Failure | None:
    """Set the session's worktree up, until that has passed once."""
    terms = session.state.terms
    return (
        await run_setup(session, setup) if terms.worktree and not terms.worktree_prepared else None
    )


async def run_setup(session: Session, setup: Setup) -> v.Failure | None:
    """`setup_command` is the user's own, so it has the network."""
    command = setup.config.setup_command
    if not command:
        return None
    session.notify(f"preparing the worktree: {command}")
    seq = session.position.next_seq
    output = Clipper(output_folder(session) / f"{seq}-setup.txt")
    config = replace(setup.config, sandbox="workspace-write")
    commands = Commands(session, dataclasses.replace(setup, cwd=setup.workspace, config=config))
    ended = await commands.run(
        command, output, timeout=SETUP_TIMEOUT, seq=seq, access=Access(network=True)
    )
    code = ended.code or int(ended.timed_out)
    session.append(v.WorktreeSetup(command, code, output.text()))
    if code == 0:
        return None
    last_words = " | ".join(output.text().strip().splitlines()[-3:])[-500:]
    message = f"setup_command failed with exit code {code}: {last_words}"
    return v.Failure(f"{message} (the environment is at fault, not the code)", "SETUP")


def unsaved_work(path: Path) -> str | None:
    """What removing a worktree would lose. Its branch stays; ignored files do not count."""
    if git.has_changes(path):
        return "it has uncommitted changes"
    if not _branch_of(path):
        return "it is on no branch"
    for entry in git.run(path, "ls-files", "--stage", "-z").split("\0"):
        if entry.startswith("160000") and (path / entry.partition("\t")[2] / ".git").exists():
            return "it holds another repository, which was not checked"
    return None


def _branch_of(path: Path) -> str:
    return git.run(path, "branch", "--show-current").strip()


def remove(session: Session, worktree: v.Worktree) -> None:
    """The branch goes too, if nothing was committed to it."""
    repository, ref = Path(worktree.repository), f"refs/heads/{worktree.branch}"
    if (branch := _branch_of(Path(worktree.path))) != worktree.branch:
        session.append(replace(worktree, branch=branch))  # the one that a resume checks out
        session.seal()
    git.run(repository, "worktree", "remove", "--force", worktree.path)
    tip = git.run(repository, "for-each-ref", "--format=%(objectname)", ref).strip()
    if tip == worktree.base and worktree.branch.startswith("wakeline/"):
        git.run(repository, "branch", "--delete", "--force", worktree.branch)

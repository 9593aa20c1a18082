"""Moves a tree's files between workers, through the database. A worker hosts a tree like this:

    with (
        database.take(root) as lease,
        projects.clone(database, task, allowed_urls) as checkout,
        transfer.attach(database, lease, root, checkout) as movable,
    ):
        stored = transfer.restore(database, root, checkout)  # None for a new task
        await open_session(stored or new, replace(options, movable=movable))

Every hosting starts from a new folder, so nothing is ever used that the log does not name.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wakeline.events.errors import UsageError
from wakeline.events.postgres import Database, Lease
from wakeline.fleet import positions
from wakeline.fleet.blobs import Project
from wakeline.fleet.downloads import Downloads, hosted_checkout, stored_trees
from wakeline.fleet.uploads import Uploads
from wakeline.projections import catalog
from wakeline.runtime.api import Resume
from wakeline.runtime.host import folders
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots import rewind
from wakeline.runtime.snapshots.history import History, read_member
from wakeline.runtime.workspace import relocation, worktrees
from wakeline.runtime.workspace.commands import SCRATCH
from wakeline.runtime.workspace.location import Movable
from wakeline.tools.system import git, remotes, submodules
from wakeline.tools.system.refs import HEADS
from wakeline.tools.system.snapshots.repository import Repository


@contextmanager
def attach(database: Database, lease: Lease, root: str, checkout: Path) -> Iterator[Movable]:
    """Store the tree's files with its events. Enter this in the thread that took the lease."""
    database.files = downloads = Downloads(database)
    commit, tree = git.run(checkout, "rev-parse", "HEAD", "HEAD^{tree}").split()
    project = Project(remotes.setting(checkout, "remote.origin.url") or "", commit, tree)
    outer = hosted_checkout.get()
    hosted_checkout.set(checkout)
    try:
        repository = Repository(downloads.snapshots_folder())
        uploads = Uploads(project, repository, checkout)
        with repository.writing():
            if log := database.store.log_of(root):
                history = History.read(log, database.home)
                uploads.position = downloads.position(log)
                uploads.trees |= stored_trees(history) | uploads.position.trees
                uploads.commits |= uploads.position.commits
                for member in history.members:
                    folders.remove(member.log.parent / SCRATCH)
                    uploads.sizes |= downloads.files_of(member.log)
            lease.before_append = uploads
            yield Movable(database.store.root, checkout.parent, checkout.parents[1])
    finally:
        hosted_checkout.set(outer)
        if (log := database.store.log_of(root)) and not lease.is_lost():
            for summary in catalog.tree_of(log).summaries():
                with suppress(OSError):
                    folders.remove(Path(summary.path).parent / SCRATCH)


def restore(database: Database, root: str, checkout: Path) -> Resume | None:
    """Log the move, and make each worktree as the log left it. Returns None if there is no log."""
    if (log := database.store.log_of(root)) is None:
        return None
    with Session.open(log) as session:
        relocation.move_to_host(session, checkout, checkout.parent)
    downloads, history = Downloads(database), History.read(log, database.home)
    position = downloads.position(log)
    owners = [(member, member.worktree) for member in history.members if member.worktree]
    # A child's worktree began at a commit that its parent may have amended since.
    bases = history.repository.present(own.base for _, own in owners[1:])
    downloads.copy_commits(log, position.commits | position.trees | bases, checkout)
    positions.restore_branches(checkout, position)
    for member, worktree in owners:
        worktrees.add(worktree)
        submodules.check_out(member.root, Path(worktree.repository))
        if head := position.heads.get(member.id):
            positions.restore_head(member.root, head)
        if event := rewind.to_last_snapshot(history, member.root):
            with Session.open(member.log) as session:
                session.append(event)
                session.seal()
    for member in history.members:
        member.cwd.mkdir(parents=True, exist_ok=True)
    return Resume(log)


def fetch_branch(database: Database, log: Path) -> tuple[str, str]:
    """Make a session's branch in the user's checkout. Returns its name and its commit."""
    downloads, member = Downloads(database), read_member(log)
    checkout, head = downloads.checkout(log), downloads.position(log).heads.get(member.id)
    if not (member.worktree and head and head.commit != member.worktree.base):
        raise UsageError(
            f"{member.id} has no commit of its own; use `wakeline merge` to get its changes"
        )
    downloads.copy_commits(log, {head.commit}, checkout)
    # The branch gets the name that wakeline gave it, so none of the user's is ever moved.
    branch = f"wakeline/{member.worktree.branch.rpartition('/')[2]}"
    tip = git.commit_of(checkout, HEADS + branch)
    if tip and git.run(checkout, "rev-list", "--max-count=1", tip, f"^{head.commit}"):
        raise UsageError(
            f"{branch} has local commits that the session's branch lacks; rename the local branch "
            "first"
        )
    if tip != head.commit:
        git.run(checkout, "branch", "--force", "--", branch, head.commit)
    return branch, head.commit

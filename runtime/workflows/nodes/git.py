"""A git node: commits what the run changed and nothing else, and may open a pull request."""

import asyncio
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from wakeline.events.errors import WakelineError
from wakeline.projections.runs import Visit
from wakeline.runtime.config.workflows import Node
from wakeline.runtime.workflows import checks, commit_message
from wakeline.runtime.workflows.changeset import Changeset, Changesets, version_now
from wakeline.runtime.workflows.filters import Filters
from wakeline.runtime.workflows.node_calls import NodeCalls, Outcome
from wakeline.runtime.workflows.nodes import pull_request
from wakeline.tools.system import changes, git, submodules
from wakeline.tools.system.files import spelt

_NOBODY = {"user.name": "wakeline", "user.email": "wakeline@localhost"}  # if git knows no one


async def commit_changes(
    changesets: Changesets, calls: NodeCalls, visit: Visit, node: Node
) -> Outcome:
    session, workspace, key = changesets.session, changesets.root, visit.started.id
    run = session.state.run
    assert run.started is not None
    if not (session.state.terms.worktree or git.head(workspace)):
        why = "this is no git repository, so nothing was committed"
        return Outcome(True, why, node.next, skipped=True)
    if session.state.plan.active:  # The commit does not pass through the gate or the sandbox.
        return Outcome(False, "plan mode is on, so nothing was committed")
    message = commit_message.for_node(run, node)
    trailers = f"Wakeline-Run: {session.header.id}\nWakeline-Node: {key}"
    filters = Filters(session, workspace, calls)
    await filters.check_commits(key)
    if session.state.terms.worktree:
        await asyncio.to_thread(_check_submodules, workspace, run.files)
    if not _commit_of(workspace, trailers):
        changeset = await changesets.current()
        present = [name for name in changeset.uncommitted if not changes.is_gone(workspace, name)]
        filtered = await filters.stage(key, present)
        if back := checks.go_back_if_stale(run, visit, changeset):
            return back
        if changeset.uncommitted:
            text = f"{message}\n\n{trailers}\n"
            await asyncio.to_thread(_commit, workspace, changeset, filtered, text)
    worktree = session.state.terms.worktree
    has_commits = worktree is not None and git.head(workspace) != worktree.base
    commit = _commit_of(workspace, trailers) or (git.head(workspace) if has_commits else None)
    if commit is None:
        return Outcome(False, "the run changed no file, so there is nothing to commit")
    branch = git.run(workspace, "branch", "--show-current").strip()
    done = f"committed {commit[:12]} on the branch {branch}"
    if node.action == "commit":
        return Outcome(True, done, node.next)
    return await pull_request.create(session, workspace, calls, key, node, message, done)


def _check_submodules(workspace: Path, changed: Collection[str]) -> None:
    """A commit holds only a submodule's commit id, so it would lack edits that were tested."""
    for folder in submodules.checked_out(workspace):
        inside = folder.relative_to(workspace.resolve())
        for name in changes.dirty_files(folder):
            if spelt(str(inside / name)) in changed:
                raise WakelineError(
                    f"nothing was committed, because the run changed {name} in the submodule "
                    f"{inside}; commit or undo that in {folder}, and resume"
                )


def _commit_of(workspace: Path, trailers: str) -> str | None:
    """After a kill, a node knows its own commit by these."""
    for entry in git.run(workspace, "log", "-n", "50", "-z", "--format=%H%n%B").split("\0"):
        if entry.rstrip().endswith(trailers):
            return entry.partition("\n")[0]
    return None


def _commit(workspace: Path, changeset: Changeset, staged: Collection[str], message: str) -> None:
    """From an index of its own, which leaves out whatever else is staged.

    `commit --only` would do that, but refuses a file that has become a folder. The `staged`
    paths have been through their filters, and are copied from the usual index.
    """
    settings = git.run(workspace, "config", "--list", "--name-only").split()
    unset = (f"{key}={value}" for key, value in _NOBODY.items() if key not in settings)
    options = [word for setting in unset for word in ("-c", setting)]
    paths = [name for name in changeset.uncommitted if name not in staged]
    _stage(workspace, paths, None)
    listing = git.run(workspace, "ls-files", "--stage", "-z").split("\0") if staged else []
    entries = "".join(f"{entry}\0" for entry in listing if entry.partition("\t")[2] in staged)
    with tempfile.TemporaryDirectory() as scratch:
        index, text = Path(scratch, "index"), Path(scratch, "message")
        text.write_text(message)
        usual = git.run(workspace, "rev-parse", "--git-path", "index").removesuffix("\n")
        shutil.copy2(workspace / usual, index)  # its file times spare git reading every file
        git.run_on_files(workspace, "read-tree", "--reset", "HEAD", index=index)
        _stage(workspace, paths, index)
        if entries:
            git.run(workspace, "update-index", "-z", "--index-info", index=index, feed=entries)
        for name in changeset.uncommitted:
            if version_now(workspace, name).entry != changeset.files[name]:
                raise WakelineError(f"nothing was committed, because {name} changed just now")
        if git.run(workspace, "diff-index", "--cached", "--name-only", "HEAD", "--", index=index):
            words = ("commit", "--quiet", "--cleanup=whitespace", f"--file={text}")
            git.run_on_files(workspace, *options, *words, index=index)


def _stage(workspace: Path, paths: list[str], index: Path | None) -> None:
    gone = {name for name in paths if changes.is_gone(workspace, name)}
    for names, how in (
        (sorted(gone), ["--force-remove"]),
        ([name for name in paths if name not in gone], ["--add", "--remove", "--replace"]),
    ):
        for start in range(0, len(names), 500):
            batch = names[start : start + 500]
            git.run_on_files(workspace, "update-index", *how, "--", *batch, index=index)

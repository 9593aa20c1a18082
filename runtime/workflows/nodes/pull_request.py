"""The second half of a git node with `action: pull_request`: the push and the call of `gh`."""

import asyncio
import shlex
from pathlib import Path

from wakeline.runtime.config.workflows import Node
from wakeline.runtime.session.log import Session
from wakeline.runtime.workflows import destination
from wakeline.runtime.workflows.node_calls import NodeCalls, Outcome
from wakeline.tools.system import git


async def create(
    session: Session,
    workspace: Path,
    calls: NodeCalls,
    key: str,
    node: Node,
    message: str,
    done: str,
) -> Outcome:
    """`message` is the commit's, and `done` is the sentence that reports the commit."""
    worktree = session.state.terms.worktree
    branch = git.run(workspace, "branch", "--show-current").strip()
    started = session.state.run.started
    assert started is not None
    commit = worktree.base if worktree else "HEAD"
    target = await asyncio.to_thread(destination.find, workspace, started.base_branch, commit)
    if target is None:
        return Outcome(True, f"{done}; there is no remote", node.next)
    if worktree is None or branch != worktree.branch:
        return Outcome(False, f"{done}, which is not the run's own, so it was not pushed")
    push = shlex.join(target.push(branch))
    if not (pushed := await calls.run(f"{key}:push", push, repeatable=True)).ok:
        return Outcome(False, f"{done}, but it was not pushed: {pushed.text}")
    title, _, body = message.partition("\n\n")
    create = [*target.create(branch), "--title", title, "--body", body[:20_000] or title]
    opened = await calls.run(f"{key}:pr", shlex.join(create), repeatable=False)
    if not opened.ok and "already exists" not in opened.text:
        return Outcome(False, f"{done} and pushed, but no pull request was opened: {opened.text}")
    return Outcome(True, f"{done}, and pushed it; {opened.text}", node.next)

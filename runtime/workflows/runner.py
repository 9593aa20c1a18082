"""Walks a run's graph. It always starts from the top, and passes over what the log says is done."""

import asyncio
from collections import Counter
from contextlib import suppress
from itertools import count

import msgspec

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError, WakelineError
from wakeline.projections.runs import Visit
from wakeline.runtime.children.manager import ChildManager
from wakeline.runtime.config.workflows import Node, Workflow
from wakeline.runtime.policy.limits import LimitReached
from wakeline.runtime.session import recovery
from wakeline.runtime.session.tree import Parked
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workflows import prompts
from wakeline.runtime.workflows.changeset import Changesets
from wakeline.runtime.workflows.node_calls import NodeCalls, Outcome
from wakeline.runtime.workflows.nodes import git
from wakeline.runtime.workflows.nodes.gate import Gates
from wakeline.runtime.workflows.nodes.human import Reviews
from wakeline.runtime.workflows.nodes.task import Tasks
from wakeline.runtime.workspace.location import Workspace, WorkspaceGone

MAX_VISITS = 100  # to one node; a model can go round a loop for ever


class _Failed(Exception):
    code = "NODE"


class _Declined(_Failed):
    code = "DECLINED"


class Runner:
    def __init__(
        self,
        children: ChildManager,
        calls: NodeCalls,
        gates: Gates,
        changesets: Changesets,
        workspace: Workspace,
        recorder: Recorder,
    ) -> None:
        self._session = session = children.session
        self._workspace = workspace
        self._tree = children.tree
        self._run = run = session.state.run
        assert run.started is not None
        self._started = run.started
        self._workflow = msgspec.convert(run.started.workflow, Workflow)
        self._last_tasks = self._workflow.last_tasks()
        self._calls = calls
        self._gates = gates
        self._recorder = recorder
        self._changesets = changesets
        self._tasks = Tasks(children, self._workflow)
        self._reviews = Reviews(self._workflow, calls, changesets)

    async def turn(self) -> None:
        session, reason = self._session, v.EndReason("completed")
        if not session.position.in_turn:
            session.append(v.TurnStart(session.position.turn + 1))
            session.commit()  # a node that is taken up again logs nothing before it works
        self._calls.open(self._started.request)
        try:
            await self._recorder.begin_turn(session)
            await self._walk(self._workflow.start, "", None)
        except _Failed as failure:
            reason = v.EndReason("error", v.Failure(str(failure), failure.code))
        except LimitReached as limit:
            reason = v.EndReason("paused", message=str(limit))
        except WorkspaceGone as gone:  # the node stays open, so a resume continues with it
            reason = gone.reason
        except asyncio.CancelledError:
            recovery.halt(session)
            raise
        session.append(self._ending(reason.kind == "completed"))
        recovery.close(session, reason)

    async def _walk(self, name: str | None, branch: str, join: str | None) -> None:
        passes: Counter[str] = Counter()
        while name is not None and name != join and name in self._workflow.nodes:
            passes[name] += 1
            if passes[name] > MAX_VISITS:
                raise _Failed(f"the node `{name}` was entered {MAX_VISITS} times")
            ended = await self._visit(name, f"{branch}{name}.{passes[name]}")
            if ended.reason == "declined" and ended.next is None:
                question = prompts.clipped(self._workflow.nodes[name].question, 200)
                note = prompts.clipped(ended.output, 1500).removeprefix("denied")
                raise _Declined(f'"{question}" was declined{note}')
            if ended.status == "failed" and ended.next is None:
                raise _Failed(f"the node `{name}` failed: {prompts.clipped(ended.output, 1500)}")
            name = ended.next

    async def _visit(self, name: str, key: str) -> v.NodeEnded:
        """Do a node unless the log has its result. One that failed the run is tried again."""
        for retry in count():
            visit = self._run.visits.get(visit_id := f"{key}r{retry}" if retry else key)
            ended = visit.ended if visit else None
            if not (
                visit and ended and visit.is_spent and ended.status == "failed" and not ended.next
            ):
                break
        if ended:
            return ended
        session, node = self._session, self._workflow.nodes[name]
        try:
            self._workspace.check()
            visit = visit or await self._enter(visit_id, name, node)
            outcome = await self._do(visit, node, key)
            self._workspace.check()
            files = await self._changed_in(visit)
        except LogWriteError:
            raise
        except WakelineError as error:
            if visit is None:
                raise _Failed(f"the node `{name}` cannot start: {error}") from None
            outcome, files = Outcome(False, str(error)), []
        self._tasks.close(visit)
        ended = v.NodeEnded(
            id=visit_id,
            node=name,
            status="completed" if outcome.ok else "failed",
            output=outcome.output,
            next=outcome.next,
            skipped=outcome.skipped,
            files=tuple(files),
            byproducts=outcome.byproducts,
            digest=outcome.digest,
            commit_message=outcome.commit_message,
            reason=outcome.reason,
        )
        session.append(ended)
        session.seal()
        return ended

    async def _enter(self, visit_id: str, name: str, node: Node) -> Visit:
        session = self._session
        # In a worktree, what a person edits during a review belongs to the run.
        is_review = node.type == "human" and session.state.terms.worktree is not None
        can_change = node.type in ("task", "code", "gate") or is_review
        mark = await self._recorder.mark(session) if can_change else None
        if isinstance(mark, v.Baseline):
            session.append(mark)
        order = mark if isinstance(mark, int) else None
        child = self._tasks.session_for(name) if node.type in ("task", "decide") else None
        session.append(v.NodeStarted(visit_id, name, node.type, child, order))
        session.commit()
        return self._run.visits[visit_id]

    async def _changed_in(self, visit: Visit) -> list[str]:
        if visit.type == "task" and not visit.mark:
            return self._tasks.files_outside_git(visit)
        return [] if visit.type == "gate" else await self._changesets.changed_in(visit)

    async def _do(self, visit: Visit, node: Node, key: str) -> Outcome:
        visit_id, calls = visit.started.id, self._calls
        match node.type:
            case "task" | "decide":
                is_bound = visit.started.node in self._last_tasks
                return await self._tasks.do(
                    visit, node, self._started.output_schema if is_bound else None
                )
            case "code":
                more = {"timeout_sec": node.timeout_sec, "network": node.network}
                ran = await calls.run(
                    visit_id, node.command or "", repeatable=node.idempotent, **more
                )
                return Outcome(ran.ok, ran.text, node.next if ran.ok else None)
            case "gate":
                return await self._gates.judge(visit, node)
            case "human":
                return await self._reviews.ask(visit, node)
            case "git":
                return await git.commit_changes(self._changesets, calls, visit, node)
            case "parallel":
                return await self._fan_out(node, key)

    async def _fan_out(self, node: Node, key: str) -> Outcome:
        """Every branch gets as far as it can, whatever becomes of the others."""
        tree, run_id = self._tree, self._session.header.id
        branches = [asyncio.create_task(self._walk(n, f"{key}/", node.join)) for n in node.branches]
        for branch in branches:
            tree.join(run_id)
            branch.add_done_callback(lambda _: tree.leave(run_id))
        try:
            with suppress(Parked):
                await tree.wait(run_id, lambda: all(branch.done() for branch in branches))
            await asyncio.wait(branches)
        except asyncio.CancelledError:
            for branch in branches:
                branch.cancel()
            await asyncio.wait(branches)
            raise
        errors = [error for branch in branches if (error := branch.exception())]
        for error in sorted(errors, key=lambda error: isinstance(error, LimitReached)):
            if not isinstance(error, _Failed):
                raise error
        if errors:
            return Outcome(False, "; ".join(map(str, errors)))
        return Outcome(True, None, node.join)

    def _ending(self, completed: bool) -> v.RunEnded:
        done = [ended for ended in self._run.ended if ended.status == "completed"]
        tasks = [ended for ended in done if self._workflow.nodes[ended.node].type == "task"]
        if self._started.output_schema is not None:
            tasks = done = [ended for ended in tasks if ended.node in self._last_tasks]
        answer = (tasks or done)[-1].output if completed and done else None
        shown = [] if answer is None else [f"answer: {prompts.clipped(answer, 30_000)}"]
        return v.RunEnded(
            answer,
            "\n".join(
                [f"run {self._session.header.id}", prompts.progress(self._session.state), *shown]
            ),
        )

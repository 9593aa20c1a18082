"""A `human` node shows a person the run's diff and the results of its gates, and asks."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from wakeline.events import vocabulary as v
from wakeline.projections.runs import Run, Visit
from wakeline.runtime.config.workflows import Node, Workflow
from wakeline.runtime.workflows import checks, commit_message, prompts, review
from wakeline.runtime.workflows.changeset import Changeset, Changesets
from wakeline.runtime.workflows.changeset_diff import diff_of
from wakeline.runtime.workflows.node_calls import NodeCalls, Outcome
from wakeline.runtime.workflows.review import Check, Review
from wakeline.tools.builtin.nodes import Question


@dataclass
class Reviews:
    _workflow: Workflow
    _calls: NodeCalls
    _changesets: Changesets

    @property
    def _run(self) -> Run:
        return self._changesets.session.state.run

    async def ask(self, visit: Visit, node: Node) -> Outcome:
        run, key, current = self._run, visit.started.id, self._changesets.current
        changeset = await current()
        if not self._calls.is_asking(key) and (
            back := checks.go_back_if_stale(run, visit, changeset)
        ):
            return back
        asked, answer = await self._calls.ask(
            key, lambda: asyncio.to_thread(self._question, visit, node, changeset)
        )
        note = (answer.note or "").strip()
        words = ("approved" if answer.allowed else "denied") + (f": {note}" if note else "")
        if answer.allowed:
            if back := checks.go_back_if_stale(run, visit, await current(), asked.digest):
                return back._replace(output=f"{words}; but {back.output}")
            return Outcome(True, words, node.next, digest=asked.digest)
        if note and node.on_revise:
            return Outcome(False, words, node.on_revise, "revise")
        return Outcome(False, words, node.on_deny, "declined", asked.digest)

    def _question(self, visit: Visit, node: Node, changeset: Changeset) -> Question:
        run, session, question = self._run, self._changesets.session, node.question or ""
        files, diff = diff_of(self._changesets, changeset)
        commit = self._changesets.base and self._workflow.first_after(visit.started.node, "git")
        latest = {e.node: e for e in run.ended if run.visits[e.id].type in ("task", "decide")}
        shown = Review(
            question=question,
            files=files,
            diff=diff,
            checks=[_check_of(gate.ended) for gate in self._gates() if gate.ended],
            reports=[f"{e.node}: {prompts.clipped(e.output)}" for e in latest.values() if e.output],
            message=commit_message.for_node(run, commit) if commit else None,
            left_out=changeset.left_out if commit else [],
            notices=list(self._notices(visit, changeset)),
            can_revise=node.on_revise is not None,
        )
        name = review.store(session.path, shown)
        context = prompts.progress(session.state)
        return Question(question, context, name, changeset.digest, shown.can_revise)

    def _gates(self) -> list[Visit]:
        """Return the latest visit of each gate that has checked the files as they are now."""
        passed = checks.checks_before(self._run)
        visits = (one for visit in passed for one in checks.with_branches(self._run, visit))
        return list({one.started.node: one for one in visits if one.type == "gate"}.values())

    def _notices(self, visit: Visit, changeset: Changeset) -> Iterator[str]:
        run = self._run
        answered = [ended for ended in run.ended if run.visits[ended.id].type in ("human", "git")]
        if answered and answered[-1].reason == "stale" and answered[-1].digest:
            yield "The files changed after the last review began, so this is a new one."
            since = run.ended[run.ended.index(answered[-1]) :]
            if any(run.visits[ended.id].type == "task" for ended in since):
                yield "Those changes failed a gate, and a task has worked on the files since."
        if not self._workflow.first_after(visit.started.node, "git"):
            return
        if not self._changesets.base:
            yield "There is no git repository, so the files are changed already, and stay so."
        if changeset.files and not self._gates():
            yield "No gate has checked the files since they were last changed."


def _check_of(gate: v.NodeEnded) -> Check:
    return Check(gate.status == "completed", f"{gate.node} {prompts.clipped(gate.output, 3000)}")

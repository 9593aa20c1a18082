"""A `task` or a `decide` node. A child session does the work."""

import os
from typing import Any

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.errors import SessionBusy, UsageError
from wakeline.events.messages import new_id
from wakeline.projections.family import TASK, Ending
from wakeline.projections.runs import Visit
from wakeline.projections.state import State
from wakeline.projections.turns import MAX_INVALID_OUTPUTS
from wakeline.runtime.children import reports
from wakeline.runtime.children.factory import first_events
from wakeline.runtime.children.manager import ChildManager
from wakeline.runtime.config.workflows import Node, Workflow
from wakeline.runtime.policy.limits import LimitReached, tightest
from wakeline.runtime.workflows import commit_message, prompts
from wakeline.runtime.workflows.node_calls import Outcome
from wakeline.runtime.workflows.start import absolute_model, model_for
from wakeline.runtime.workspace.location import GONE, WorkspaceGone
from wakeline.tools import output_schema
from wakeline.tools.system import git

_TO_DECIDE = ("read", "glob", "grep")


class Tasks:
    def __init__(self, children: ChildManager, workflow: Workflow) -> None:
        self._workflow = workflow
        self._session = children.session
        self._children = children
        self._factory = children.factory
        self._run = children.session.state.run

    def session_for(self, name: str) -> str:
        """Name the session for a new visit to a node.

        A task continues in its session if a reviewer asked for changes, or if its model failed.
        """
        visits = self._run.visits_to(name)
        child = visits[-1].started.child if visits else None
        if child and self._session.store.log_of(child):
            end = self._children.state_of(child).progress.last_end
            if self._review_for(name, len(self._run.ended)) or (end and end.kind == "error"):
                return child
        return f"session-{new_id()}"

    async def do(self, visit: Visit, node: Node, schema: Any) -> Outcome:
        """Raises `LimitReached` if the child was paused; a resume then continues with it."""
        session, children, child = self._session, self._children, visit.started.child
        assert child is not None
        schema = {"enum": list(node.options)} if node.options else schema
        if session.store.log_of(child) is None:
            self._start(child, visit, node, schema)
        elif children.state_of(child).progress.was_cut_short or not self._endings(child):
            self._wake(child, visit, node)
        woken_for = 0
        while True:
            await children.tree.wait(session.header.id, lambda: child not in children.working)
            if not (endings := self._endings(child)):
                return Outcome(False, "its session was stopped before it finished")
            state = children.state_of(child)
            for ending in endings[:-1]:
                self._pass_over(visit, ending)
            ending = endings[-1]
            # Once for each note: a child that is out of budget stops again before it reads one.
            if max(ending.notes, woken_for) < len(visit.notes):
                woken_for = len(visit.notes)
                self._pass_over(visit, ending)
            elif ending.reason.kind == "paused":
                session.append(v.ChildReported(child, ending.turn))
                raise LimitReached(f"`{visit.started.node}`: {ending.reason.message}")
            elif ending.reason.error and ending.reason.error.code == GONE:
                session.append(v.ChildReported(child, ending.turn))
                raise WorkspaceGone(ending.reason.error.message)
            elif outcome := self._judge(visit, node, schema, ending, state):
                return outcome
            self._wake(child, visit, node)

    def close(self, visit: Visit) -> None:
        """These events share a frame with the node's end, so no kill can part them."""
        if (child := visit.started.child) in self._session.state.family.children:
            assert child is not None
            for ending in self._endings(child):
                self._session.append(v.ChildReported(child, ending.turn))
            self._session.append(v.ChildRemoved(child))

    def files_outside_git(self, visit: Visit) -> list[str]:
        """The files that the file tools wrote. Without git and snapshots, no more is known."""
        state, place = (
            self._children.state_of(visit.started.child or ""),
            self._factory.setup.workspace,
        )
        return [os.path.relpath(place.cwd / name, place.root) for name in state.activity.files]

    def _review_for(self, name: str, ended_before: int) -> v.NodeEnded | None:
        """Return the request for changes that has led to a visit, if one has."""
        for ended in reversed(self._run.ended[:ended_before]):
            if ended.reason == "revise" and ended.next == name:
                return ended
            if ended.node == name:
                break
        return None

    def _endings(self, child: str) -> list[Ending]:
        return self._session.state.family.unreported(child, self._children.state_of(child).endings)

    def _pass_over(self, visit: Visit, ending: Ending) -> None:
        started = visit.started
        if ending.notes < len(visit.notes) and ending.reason.kind == "completed":
            self._session.append(v.NodeAttemptDiscarded(started.id, started.node, ending.turn))
        self._session.append(v.ChildReported(started.child or "", ending.turn))

    def _judge(
        self, visit: Visit, node: Node, schema: Any, ending: Ending, state: State
    ) -> Outcome | None:
        """Returns None if the child gets another try."""
        if ending.reason.kind != "completed":
            error = ending.reason.error
            return Outcome(False, error.message if error else "the model's output was cut off")
        judged = ending.finished or output_schema.judge(ending.words, schema)
        if not judged.errors:
            message = judged.commit_message or commit_message.in_answer(ending.words)
            after = node.options[judged.output] if node.options else node.next
            return Outcome(True, judged.output, after, commit_message=message)
        complaint = "\n".join(["The output does not fit the schema:", *judged.errors])
        if ending.finished or state.turn.invalid_outputs + 1 >= MAX_INVALID_OUTPUTS:
            return Outcome(False, complaint)
        self._wake(visit.started.child or "", visit, node, judged, complaint)
        self._pass_over(visit, ending)
        return None

    def _start(self, child: str, visit: Visit, node: Node, schema: Any) -> None:
        session, factory, name = self._session, self._factory, visit.started.node
        origin = replace(
            factory.origin(TASK, name), allowed_tools=_TO_DECIDE if node.options else None
        )
        options = factory.options_for(self._model(node), node.role, self._budget(node))
        setup = factory.resolve(origin, options)
        has_workers, can_call = setup.config.workers.enabled, setup.role.runtime == "native"
        is_in_git = node.type == "task" and git.head(setup.workspace.root)
        commit = self._workflow.first_after(name, "git") if is_in_git else None
        facts = (has_workers, can_call, commit is not None, bool(commit and not commit.message))
        text = prompts.brief(self._run, prompts.Assignment(name, node, schema, *facts))
        brief = reports.brief(session.header.id, text)
        record = v.ChildStarted(child, TASK, name, None, visit.started.id, False)
        self._children.start(
            record, setup, [*first_events(setup, brief), v.TaskAssigned(name, schema)]
        )

    def _wake(
        self,
        child: str,
        visit: Visit,
        node: Node,
        invalid_output: v.TaskFinished | None = None,
        complaint: str = "",
    ) -> None:
        if child in self._children.working:
            return
        factory = self._factory
        try:
            model = factory.options.model or factory.setup.flags.task_model
            opened = factory.reopen(child, None, model, self._budget(node))
        except (SessionBusy, UsageError) as error:  # failing the node would give its session up
            raise LimitReached(f"`{visit.started.node}`: {error}") from None
        if invalid_output:
            opened.session.append(invalid_output)
            opened.session.enqueue(reports.from_parent(self._session.header.id, complaint))
        notes, name = list(map(prompts.note, visit.notes)), visit.started.node
        is_continued = any(
            one.ended and one.started.child == child for one in self._run.visits_to(name)
        )
        if is_continued and (review := self._review_for(name, visit.ended_before)):
            notes.insert(0, prompts.revision(self._run, visit.started.id, review))
        for note in notes:
            if not opened.session.state.inbox.knows(note.id):
                opened.session.enqueue(note)
        self._children.drive(opened._replace(turn_due=True))

    def _model(self, node: Node) -> str | None:
        assert self._run.started is not None
        if chosen := self._factory.options.model or self._factory.setup.flags.task_model:
            return absolute_model(chosen, self._factory.setup)
        return model_for(node.role, self._run.started, self._factory.setup)

    def _budget(self, node: Node) -> float | None:
        loaded, whole = self._factory.setup.loaded, self._factory.setup.config.budget_usd
        share = None if whole is None else whole * (node.budget_share or 1)
        raised = self._factory.setup.flags.role_budget_usd
        return tightest(share, loaded.written_budget(node.role) if raised is None else raised)

"""Takes a call from the gate's decision to a final yes or no, with each step in the log."""

import os
import pwd
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.position import OpenCall
from wakeline.projections.approvals import kind_of
from wakeline.runtime.hooks.base import NO_HOOKS, RULE_PREFIX, Hooks
from wakeline.runtime.policy import gate
from wakeline.runtime.policy.gate import Decision
from wakeline.runtime.session import decisions, results
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.tree import SessionTree

_DENIALS = {
    None: "The user denied this call, so it was not run. Do not try it again.",
    "plan": "The user did not approve the plan, so plan mode is still on. Revise the plan by their "
    "feedback and submit it again. If they gave none, ask them what should change.",
    "question": "The user chose not to answer. Do not ask again; use your own judgement, and say "
    "what you assumed.",
}


class Answer(NamedTuple):
    allow: bool
    by: v.Decider
    note: str | None = None
    for_session: bool = False
    for_project: bool = False
    answers: tuple[v.Choice, ...] = ()

    def to(self, question_id: str) -> v.ApprovalDecided:
        outcome = "allowed-once" if self.allow else "rejected"
        return v.ApprovalDecided(
            question_id,
            outcome,
            self.by,
            self.note,
            self.for_session,
            for_project=self.for_project,
            answers=self.answers,
        )


def person(channel: str) -> v.Decider:
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = f"uid {os.getuid()}"
    return v.Decider("person", name, channel)


# Shows a question and a preview of its call. None means that nobody is there.
Asker = Callable[[v.ApprovalAsked, str], Awaitable[Answer | None]]


class Approvals:
    def __init__(
        self, session: Session, asker: Asker | None, tree: SessionTree, hooks: Hooks = NO_HOOKS
    ) -> None:
        self._hooks = hooks
        self._session = session
        self._asker = asker
        self._tree = tree

    @property
    def asks_in_person(self) -> bool:
        return self._asker is not None

    def log_call(self, open_call: OpenCall, decision: Decision) -> None:
        """Log the call, its question if it has one, and the answer if a rule gives it."""
        session, call = self._session, open_call.call
        if open_call.seq is None:
            session.append(results.start(session.position, call, decision.rule))
            if decision.asks:
                question_id = f"q-{os.urandom(5).hex()}"
                session.append(
                    v.ApprovalAsked(
                        question_id,
                        call.name,
                        call.id,
                        decision.reason,
                        call.arguments,
                        decision.asks,
                        decision.prefixes,
                    )
                )
        question = open_call.question
        if question is None or open_call.answer:
            return
        if decision.verdict != "ask":
            by = v.Decider("rule", decision.rule)
            session.append(Answer(decision.verdict == "allow", by).to(question.id))
        elif earlier := session.state.approvals.covering(question):
            session.append(Answer(True, v.Decider("rule", f"session:{earlier}")).to(question.id))

    async def wait(
        self, open_call: OpenCall, preview: Callable[[], str], decide: Callable[[], Decision]
    ) -> None:
        """Wait for the first answer to the question, from the terminal or the mailbox."""
        session, question = self._session, open_call.question
        assert question is not None
        session.seal()
        async with self._hooks.while_asking(question):
            if self._asker:
                asking = self._in_person(open_call, preview, decide)
                await session.observers.changed.unless(lambda: open_call.answer, asking)
        if open_call.answer is None and self._tree.waits_for_people:
            command = "inbox" if kind_of(question) else f"approve {question.id}"
            session.notify(f"waiting for an answer: wakeline {command}")
        await self._tree.wait(session.header.id, lambda: open_call.answer is not None)

    async def _in_person(
        self, open_call: OpenCall, preview: Callable[[], str], decide: Callable[[], Decision]
    ) -> None:
        question = open_call.question
        assert self._asker is not None and question is not None
        if origin := self._session.state.family.origin:
            question = replace(
                question, reason=f"for {' > '.join(origin.lineage)}; {question.reason}"
            )
        async with self._tree.terminal:
            if question.prefixes:  # They may have been saved while it waited for the terminal.
                self.log_call(open_call, decide())
            if open_call.answer is None and (answer := await self._asker(question, preview())):
                decisions.record(self._session, answer.to(question.id))


def refusal_for(open_call: OpenCall, decision: Decision) -> str | None:
    """The text for the model if the call must not run. `decision` is the gate's current one."""
    question, answer = open_call.question, open_call.answer
    if decision.verdict == "refuse" and decision.rule.startswith(RULE_PREFIX):
        return f"Refused: {decision.reason}"
    if question is None or answer is None:
        return gate.refusal_text(decision) if decision.verdict == "refuse" else None
    if decision.verdict == "refuse" and not (answer.allowed and decision.asks):
        return gate.refusal_text(decision)
    if not answer.allowed:
        note = f" They said: {answer.note}" if answer.note else ""
        return _DENIALS[kind_of(question)] + note
    if not set(decision.asks) <= set(question.rules):
        return f"Not run: it was approved, but now needs more ({decision.reason}). Call it again."
    return None

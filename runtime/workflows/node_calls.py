"""Runs the commands and asks the questions of a run's nodes, each as a tool call in the run's log.

So they pass the gate, park and survive a kill as any call does. A call's id comes from its place
in the graph, so one that has ended is looked up and never made again.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import structs

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Call, Message, Source, Usage, new_id
from wakeline.runtime.calls.approvals import Approvals
from wakeline.runtime.calls.runner import CallRunner
from wakeline.runtime.calls.toolset import Toolset
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workflows import review
from wakeline.runtime.workspace.commands import Commands
from wakeline.tools.builtin.nodes import Question

_CUT_SHORT = (v.OUTCOME_UNKNOWN, v.CANCELLED)
_AGAIN = (
    "This command was interrupted, and may have taken effect. Approve to run it again, or deny to "
    "go on as if it had finished."
)


class Outcome(NamedTuple):
    """How a node ended. `NodeEnded` describes the fields."""

    ok: bool
    output: Any
    next: str | None = None
    reason: Literal["declined", "revise", "stale"] | None = None
    digest: str | None = None
    commit_message: str | None = None
    byproducts: tuple[str, ...] = ()
    skipped: bool = False


class Ran(NamedTuple):
    ok: bool
    text: str
    exit_code: int | None = None  # None if it was refused


class NodeCalls:
    def __init__(
        self,
        session: Session,
        setup: Setup,
        tools: Toolset,
        approvals: Approvals,
        commands: Commands,
        recorder: Recorder,
    ) -> None:
        self._session = session
        self._known = session.state.run_calls
        self._route = setup.model.route
        services = for_commands(setup).call_services(session, tools, commands, recorder)
        self._calls = CallRunner(services, approvals)

    @property
    def turn(self) -> int:
        return self._session.position.turn

    def open(self, request: str) -> None:
        """The log starts as any other does, so that every reader shows the request."""
        session = self._session
        if not session.position.surface.seqs:
            self._open_step()
            head = Message(new_id(), "system", (), Source("system-prompt"))
            session.append(v.SystemMessage(*session.here, head))
            session.append(v.UserMessage.of(request, Source("user")))
        self._close_step()

    async def run(self, key: str, command: str, *, repeatable: bool, **more: Any) -> Ran:
        for attempt in count(1):
            result = await self._call(f"{key}:{attempt}", "bash", {"command": command, **more})
            if result.error not in (*_CUT_SHORT, v.NOT_STARTED):
                break
            is_safe = repeatable or result.error == v.NOT_STARTED
            if not is_safe and not await self._may_repeat(f"{key}:{attempt}", command):
                return Ran(True, "It was interrupted, and a person chose not to run it again.", 0)
        if result.message.is_error:
            return Ran(False, result.message.text)
        value = result.meta["wakeline"]["value"]
        return Ran(
            not (value["exit_code"] or value["timed_out"]), result.message.text, value["exit_code"]
        )

    async def ask(
        self, key: str, prepare: Callable[[], Awaitable[Question]]
    ) -> tuple[Question, v.ApprovalDecided]:
        """Return the question as it was asked, perhaps by an earlier host, and its answer."""
        for attempt in count(1):
            if logged := self._known.arguments.get(call_id := f"{key}:ask{attempt}"):
                asked = msgspec.convert(jsontext.decode(logged), Question)
            else:
                asked = await prepare()
            arguments = {name: item for name, item in structs.asdict(asked).items() if item}
            arguments |= {"context": asked.context}
            preview = partial(review.as_text, self._session.path, asked) if asked.review else None
            await self._call(call_id, "human", arguments, preview)
            answer = self._known.answers.get(call_id)
            if answer and answer.outcome != "cancelled":
                return asked, answer
        raise AssertionError

    def is_asking(self, key: str) -> bool:
        """Whether a question of this key is open, or has an answer that nobody has acted on."""
        own = [call for call in self._known.arguments if call and call.startswith(f"{key}:ask")]
        answer = self._known.answers.get(own[-1]) if own else None
        is_open = any(call in self._session.position.calls for call in own)
        return is_open or (answer is not None and answer.outcome != "cancelled")

    async def _may_repeat(self, key: str, command: str) -> bool:
        async def prepare() -> Question:
            return Question(_AGAIN, command)

        return (await self.ask(key, prepare))[1].allowed

    async def _call(
        self,
        call_id: str,
        name: str,
        arguments: dict[str, Any],
        preview: Callable[[], str] | None = None,
    ) -> v.ToolResult:
        session, at = self._session, self._session.position
        if call_id not in self._known.results:
            if call_id not in at.calls:
                self._open_step()
                source = Source("model", provider=self._route.provider, model=self._route.model)
                call = Call(call_id, name, jsontext.as_text(arguments))
                message = Message(new_id(), "assistant", (call,), source)
                session.append(
                    v.AssistantMessage(*session.here, message, (), Usage(0, 0, cost_usd=0))
                )
            await self._calls.run_one(at.calls[call_id], preview)
            self._close_step()
        return self._known.results[call_id]

    def _open_step(self) -> None:
        at = self._session.position
        if not at.in_step:
            self._session.append(v.StepStart(at.turn, at.step + 1))

    def _close_step(self) -> None:
        at = self._session.position
        if at.in_step and not at.calls:
            self._session.append(v.StepEnd(at.turn, at.step))


def for_commands(setup: Setup) -> Setup:
    """A node's command has no network unless it asks for it.

    The user wrote the command. So it needs no approval unless the sandbox has failed, and it need
    not be among the programs of the role that started the run.
    """
    role, config = setup.role, setup.config
    offline = structs.replace(role, permissions=structs.replace(role.permissions, network=()))
    if setup.sandbox.program or config.sandbox == "danger-full-access":
        config = structs.replace(config, gate_policies={"bash": "auto"} | config.gate_policies)
    if origin := setup.origin:
        bounds = tuple(structs.replace(bound, programs=()) for bound in origin.bounds)
        origin = structs.replace(origin, bounds=bounds)
    return replace(setup, role=offline, config=config, origin=origin)

"""The parts of the loop that a rerun plays from the recording. All the rest is the real runtime."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.messages import Call, Message, Text
from wakeline.events.position import OpenCall
from wakeline.projections.instructions import SOURCE_KIND
from wakeline.replay import render
from wakeline.replay.diff import spelt
from wakeline.replay.labels import call_label
from wakeline.replay.rerun.built_ins import Releases, spelt_result
from wakeline.replay.rerun.recording import Step
from wakeline.runtime.agent.prompt import PromptBuilder
from wakeline.runtime.calls.approvals import Approvals, Asker
from wakeline.runtime.calls.context import CallContext, CallServices
from wakeline.runtime.calls.runner import CallRunner, Judged
from wakeline.runtime.calls.toolset import Toolset
from wakeline.runtime.config.roles import Role
from wakeline.runtime.models.base import Model, OnDelta, Reply, Request
from wakeline.runtime.policy.gate import Decision
from wakeline.runtime.policy.limits import LimitReached, Limits
from wakeline.runtime.session import results
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.tree import Parked, SessionTree
from wakeline.runtime.setup.settings import Setup
from wakeline.tools import registry
from wakeline.tools.builtin import asking, runs, skill, subagents
from wakeline.tools.builtin.memory import tool as memory
from wakeline.tools.builtin.web import tool as web
from wakeline.tools.contract import AnyTool, Context, ToolError
from wakeline.tools.mcp import names as mcp
from wakeline.tools.system.diffs import unified_diff
from wakeline.tools.workers import tool as workers

PlayChild = Callable[[str], Awaitable[None]]  # reruns the child that a call started, if any

_FROM_THE_LOG = (
    *(skill.GROUP, *subagents.GROUPS, workers.GROUP, runs.GROUP, memory.GROUP, web.GROUP),
    *(mcp.GROUP, mcp.HELPER_GROUP),
)
_NOT_A_TOOLS_DOING = (v.OUTCOME_UNKNOWN, v.NOT_STARTED, v.CANCELLED)


class Divergence(Struct, frozen=True):
    step: int  # counted from 1, over the whole session
    seq: int  # of that step's recorded reply
    what: str
    diff: str  # from the recording to today
    child: str | None = None  # the session, if it is in a descendant


class Diverged(BaseException):
    """Like a cancellation, it has to get out of a tool call."""

    def __init__(self, divergence: Divergence) -> None:
        self.divergence = divergence


@dataclasses.dataclass
class Player(Model):
    """Stands in for the model. Before each reply it holds the request to the recorded one."""

    _steps: Sequence[Step]
    _steady: Callable[[str, str | None], str]
    _relocate: Callable[[str], str]
    built_ins: v.BuiltIns = dataclasses.field(default_factory=v.BuiltIns)  # as they are today
    played: int = 0
    _compared: int = 0  # messages

    @property
    def upcoming(self) -> Step | None:
        return self._steps[self.played] if self.played < len(self._steps) else None

    @property
    def current(self) -> Step:
        return self._steps[self.played - 1]

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        step = self.upcoming
        assert step is not None
        said = [m for m in self.check_results(request.messages) if m.role != "assistant"]
        releases = Releases(step.built_ins, self.built_ins)
        prompts = releases.prompts(step.system, request.system)
        self._expect(self.played, "the system prompt", *prompts)
        self._expect(self.played, "the tools", *releases.tools(step.tools, request.tools))
        recorded = (message for message in step.inputs if message.content)
        texts = ("\n".join(map(spelt, messages)) for messages in (recorded, said))
        self._expect(
            self.played, "what the model is told", *(self._steady(text, None) for text in texts)
        )
        self.played += 1
        blocks = step.reply.content
        moved = (
            replace(b, arguments=self._relocate(b.arguments)) if isinstance(b, Call) else b
            for b in blocks
        )
        return Reply(tuple(moved))

    def rewrite(self, open_call: OpenCall) -> None:
        """No hook runs, so a call gets the arguments that the hooks gave it then."""
        if arguments := self.current.rewritten.get(open_call.call.id):
            open_call.rewrite(self._relocate(arguments))

    def check_results(self, messages: Sequence[Message]) -> list[Message]:
        """Compare the results among the new messages, and return the others."""
        new, self._compared = messages[self._compared :], len(messages)
        for message in new:
            recorded = self.current.results.get(message.tool_call_id or "") if self.played else None
            if recorded:
                (call,) = (c for c in self.current.reply.calls if c.id == message.tool_call_id)
                texts = (
                    self._steady(spelt_result(said), call.name)
                    for said in (recorded.message, message)
                )
                self._expect(
                    self.played - 1,
                    f"the result of {call_label(call.name, call.arguments)}",
                    *texts,
                )
        return [message for message in new if message.role != "tool"]

    def _expect(self, index: int, what: str, recorded: str, today: str) -> None:
        if recorded != today:
            diff = unified_diff(recorded, today) or "only the line ends differ"
            raise Diverged(Divergence(index + 1, self._steps[index].seq, what, diff))


class RecordedLimits(Limits):
    """The recording says when to stop: at its end, or where the session changed its role."""

    def __init__(self, session: Session, role: Role, player: Player, logged: str | None) -> None:
        super().__init__(session, role, None, ())
        self.player = player
        self.role = logged

    def check_step(self) -> None:
        if self.player.upcoming is None or self.player.upcoming.role != self.role:
            raise LimitReached("the recording stops here")


class RecordedPrompt(PromptBuilder):
    """The model is told what it was told then. With live tools, instructions are loaded anew."""

    def __init__(
        self, session: Session, setup: Setup, tools: Toolset, player: Player, live: bool
    ) -> None:
        place, route = setup.workspace, setup.model.route
        super().__init__(session, setup.role, route, tools, place, setup.sandbox, None)
        self.player = player
        self.live = live
        # Release 0.1.0 followed no imports, and it had only the original tools.
        if player.upcoming and not registry.ORIGINAL.issuperset(player.upcoming.built_ins.tools):
            self.instructions.follow_imports(setup.library.privacy, session.notify_once)

    async def before_step(self) -> None:
        """The recording has what git said."""

    def inform(self) -> None:
        assert self.player.upcoming is not None
        loaded = not self.live
        for message in self.player.upcoming.inputs:
            if not loaded and message.source.kind in (SOURCE_KIND, "user"):
                self.load_instructions()
                loaded = True
            if not (self.live and message.source.kind == SOURCE_KIND):
                self.session.append(message)
        if not loaded:
            self.load_instructions()


@dataclasses.dataclass
class RecordedCalls:
    """Nothing runs. Arguments are parsed, and stored values rendered, by today's tools."""

    _session: Session
    _tools: Mapping[str, AnyTool]
    _player: Player
    _play_child: PlayChild

    async def run_all(self) -> None:
        session, at = self._session, self._session.position
        for open_call in list(at.calls.values()):
            self._player.rewrite(open_call)
            call = open_call.call
            recorded = self._player.current.results.get(call.id)
            if recorded is None:
                raise Parked  # the recording ends in this step
            content = (Text(self._text(call, recorded)), *recorded.message.images)
            message = replace(recorded.message, content=content)
            session.append(results.start(at, call))
            await self._play_child(call.id)
            session.append(v.ToolResult(at.turn, at.step, message))

    def _text(self, call: Call, recorded: v.ToolResult) -> str:
        if recorded.message.is_error:
            return recorded.message.text
        try:
            if tool := self._tools.get(call.name):
                tool.parse(call.arguments)
        except ToolError as error:
            return str(error)
        text, unavailable = render.render(call.name, recorded, self._tools)
        kept_as_text = unavailable in (None, render.NO_VALUE, render.REPLACED)
        return text if kept_as_text else f"[rendering unavailable: {unavailable}]"


class LiveCalls(CallRunner):
    """The real tools behind today's gate. An old approval is never used again.

    Children are rerun one by one, each whole at the call that started it. What passed between
    them and their parent comes from the log, so the order in which they ended does not matter.
    So do workers, runs, notes, pages and MCP servers, which lie beyond the copy of the workspace.
    """

    def __init__(
        self, services: CallServices, asker: Asker | None, player: Player, play_child: PlayChild
    ) -> None:
        session = services.session
        tree = SessionTree(False, session.observers.changed)
        super().__init__(services, Approvals(session, asker, tree))
        self.player = player
        self.play_child = play_child

    def judge(self, open_call: OpenCall) -> Judged:
        step, call_id = self.player.current, open_call.call.id
        recorded = step.results.get(call_id)
        if recorded is None:
            raise Parked
        denied = recorded.error == v.REFUSED and call_id in step.asked | step.hooked
        if denied or recorded.error in _NOT_A_TOOLS_DOING:
            return Judged(open_call, Decision("refuse", "recorded", recorded.message.text))
        self.player.rewrite(open_call)
        tool = self.services.tools.allowed().get(open_call.call.name)
        if tool and tool.group in asking.GROUPS:  # The person's answer is in the recording.
            judged = Judged(open_call, Decision("allow", "recorded"), tool)
        else:
            judged = super().judge(open_call)
        if judged.tool is None or judged.tool.group not in (*_FROM_THE_LOG, *asking.GROUPS):
            return judged

        async def as_recorded(_: object, context: Context) -> str:
            assert isinstance(context, CallContext)
            context.images += recorded.message.images
            await self.play_child(call_id)
            if recorded.message.is_error:
                raise ToolError(recorded.message.text)
            return recorded.message.text

        stand_in = dataclasses.replace(
            judged.tool, run=as_recorded, render=str, concurrent=lambda _: False
        )
        return judged._replace(tool=stand_in)

    def is_planning(self, open_call: OpenCall) -> bool:
        return open_call.call.id in self.player.current.planning

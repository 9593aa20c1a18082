"""A log as the steps that a rerun has to play."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.frames import Damage
from wakeline.events.messages import Message
from wakeline.events.reader import Reader
from wakeline.projections.family import TASK
from wakeline.projections.state import State
from wakeline.replay.rerun.built_ins import recorded_built_ins
from wakeline.runtime.hooks.base import RULE_PREFIX


@dataclass
class Step:
    seq: int  # of its reply
    role: str | None
    is_coding: bool  # It is a step of the coding conversation, whose role has more tools.
    route: v.Route
    system: str
    tools: tuple[v.ToolSchema, ...]
    built_ins: v.BuiltIns
    inputs: list[v.UserMessage]  # since the reply before
    reply: Message
    results: dict[str, v.ToolResult] = field(default_factory=dict)  # by call id
    asked: set[str | None] = field(default_factory=set)  # the calls that needed approval
    hooked: set[str] = field(default_factory=set)  # the calls that a hook decided
    rewritten: dict[str, str] = field(default_factory=dict)  # the arguments that hooks gave
    planning: set[str] = field(default_factory=set)  # the calls that ended in plan mode
    children: dict[str, v.ChildStarted] = field(default_factory=dict)  # by call id


@dataclass
class Recording:
    header: v.Header
    steps: list[Step]
    workspace: Path
    repository: Path  # the same, unless it had a worktree
    checkout: v.Checkout | None
    origin: v.Origin | None
    path: Path


@dataclass
class RunRecording:
    """A workflow run. It has no model of its own, so only its tasks can be rerun."""

    header: v.Header
    tasks: list[str]  # the ids of their sessions, in the order in which they started


def load(path: Path) -> Recording | RunRecording:
    """A request that got no reply is no step; what it was given goes to the next one."""
    reader, state = Reader(path), State()
    steps: list[Step] = []
    inputs: list[v.UserMessage] = []
    checkout = None
    for record in reader:
        if isinstance(record, Damage):
            if record.code == "torn-tail":
                break
            raise WakelineError(f"cannot rerun {path}: {record}")
        match data := record.data:
            case v.AssistantMessage() | v.ToolResult() if state.commands.owns(data.message):
                pass  # The command's text has the results of its shell lines.
            case v.UserMessage() if record.surface_op == "append" or data.source.command_id:
                # A rerun does not compact, so it has no need to load the instructions again.
                if not (steps and data.source.baseline):
                    inputs.append(data)
            case v.AssistantMessage():
                steps.append(_step(state, record.seq, inputs, data.message))
                inputs = []
            case v.ToolResult() if steps and record.surface_op == "append":
                steps[-1].results[call_id := data.message.tool_call_id or ""] = data
                if state.plan.active:
                    steps[-1].planning.add(call_id)
            case v.ToolCall() if steps:
                if (data.rule or "").startswith(RULE_PREFIX):
                    steps[-1].hooked.add(data.call_id)
                if data.rewritten:
                    steps[-1].rewritten[data.call_id] = data.rewritten
            case v.ApprovalAsked() if steps:
                steps[-1].asked.add(data.call_id)
            case v.ChildStarted() if steps:
                steps[-1].children[data.call_id] = data
            case v.Checkout():
                checkout = checkout or data
        state.apply(record)
    if reader.header and state.run.started:
        children = state.family.children.values()
        return RunRecording(reader.header, [one.id for one in children if one.kind == TASK])
    if reader.header is None or not (steps or state.family.origin):
        raise WakelineError(f"cannot rerun {path}: it has no model reply")
    terms, worktree = state.terms.latest, state.terms.worktree
    workspace = Path((terms and terms.workspace) or reader.header.cwd or "/")
    origin = state.family.origin
    repository = Path(worktree.repository if worktree else origin.project if origin else workspace)
    header = replace(reader.header, cwd=state.terms.cwd(reader.header))
    return Recording(header, steps, workspace, repository, checkout, origin, path)


def _step(state: State, seq: int, inputs: list[v.UserMessage], reply: Message) -> Step:
    settings, terms = state.activity.settings, state.terms.latest
    route = settings.config if settings else v.Route("unknown", "unknown")
    system = (settings and settings.system) or state.surface.system
    tools = (settings and settings.tools) or ()
    flags, built_ins = terms.flags if terms else v.Flags(), recorded_built_ins(terms, system, tools)
    return Step(seq, flags.role, bool(flags.coding), route, system, tools, built_ins, inputs, reply)

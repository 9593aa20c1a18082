"""The tools for orchestrating workflow runs. They know only the calling session's own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Protocol

from msgspec import Meta, Struct

from wakeline.events import jsontext
from wakeline.projections.runs import NodeState
from wakeline.tools.contract import AnyTool, Arguments, Context, Nothing, Tool

GROUP = "orchestrate"
Words = Annotated[str, Meta(min_length=1)]


class Start(Arguments, frozen=True):
    workflow: str
    request: Annotated[Words, Meta(description="The whole job. It sees none of this conversation.")]
    output_schema: Annotated[
        dict[str, Any] | None, Meta(description="A JSON Schema for the run's answer.")
    ] = None


class Named(Arguments, frozen=True):
    run_id: Words


class Steer(Named, frozen=True):
    note: Words


class Started(Struct, frozen=True):
    id: str
    warnings: tuple[str, ...] = ()


class Listed(Struct, frozen=True):
    id: str
    workflow: str | None
    status: str
    cost_usd: float | None


class RunStatus(Listed, frozen=True):
    nodes: list[NodeState]
    questions: list[str]
    error: str | None
    answer: Any


class Runs(Protocol):
    def start(self, call_id: str, asked: Start) -> Started: ...
    def listing(self) -> list[Listed]: ...
    def status(self, run_id: str) -> RunStatus: ...
    async def steer(self, run_id: str, note: str) -> None: ...
    async def cancel(self, run_id: str) -> Listed: ...


def starting(workflows: Mapping[str, str]) -> AnyTool:
    """`start_workflow`, naming each workflow with what it is for."""
    rows = "".join(f"\n- {name}: {description}" for name, description in workflows.items())
    return replace(START, description=START.description + rows)


async def _start(args: Start, context: Context) -> Started:
    return context.service(Runs).start(context.call_id, args)


async def _list(_: Nothing, context: Context) -> list[Listed]:
    return context.service(Runs).listing()


async def _status(args: Named, context: Context) -> RunStatus:
    return context.service(Runs).status(args.run_id)


async def _steer(args: Steer, context: Context) -> str:
    await context.service(Runs).steer(args.run_id, args.note)
    return "The task at work has your note."


async def _cancel(args: Named, context: Context) -> Listed:
    return await context.service(Runs).cancel(args.run_id)


def _render_started(run: Started) -> str:
    rows = [f"Started the run {run.id}. Its outcome will come to you as a message."]
    return "\n".join(rows + [f"warning: {warning}" for warning in run.warnings])


def _render_listed(run: Listed) -> str:
    spend = "unknown" if run.cost_usd is None else f"${run.cost_usd:.4f}"
    return f"{run.id} ({run.workflow}): {run.status}, spend {spend}"


def _render_status(run: RunStatus) -> str:
    rows = [_render_listed(run)]
    for node in run.nodes:
        error = f": {node.error}" if node.error else ""
        rows.append(f"- {node.id} ({node.type}): {node.status}{error}")
    rows += [f"waits for the user: {question}" for question in run.questions]
    if run.error:
        rows.append(f"error: {run.error}")
    if run.answer is not None:
        rows.append(f"answer: {jsontext.as_text(run.answer)}")
    return "\n".join(rows)


def _tool(
    name: str, description: str, arguments: type, value: Any, run: Any, render: Any
) -> AnyTool:
    return Tool(name, description, arguments, value, run, render, effect="workspace", group=GROUP)


START = _tool(
    "start_workflow",
    "Start a workflow in the background, on a branch of its own. The workflows are:",
    Start,
    Started,
    _start,
    _render_started,
)

TOOLS = (
    START,
    _tool(
        "list_runs",
        "List the runs that this conversation started.",
        Nothing,
        list[Listed],
        _list,
        lambda runs: "\n".join(map(_render_listed, runs)) or "None.",
    ),
    _tool(
        "run_status",
        "Show a run's nodes, what it waits for, and its error.",
        Named,
        RunStatus,
        _status,
        _render_status,
    ),
    _tool(
        "steer_run",
        "Interrupt the task that is at work in a run, with a note.",
        Steer,
        str,
        _steer,
        str,
    ),
    _tool("cancel_run", "Stop a run. Its branch stays.", Named, Listed, _cancel, _render_listed),
)

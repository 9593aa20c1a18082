"""The tools for orchestrating workflow runs. They know only the calling session's own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Protocol

from msgspec import Meta, Struct

from wakeline.events import jsontext
from wakeline.projections.runs import NodeState
from wakeline.tools.contract import AnyTool, Arguments, Context, Nothing, define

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


_tool = partial(define, effect="workspace", group=GROUP)


@_tool(
    "Start a workflow in the background, on a branch of its own. The workflows are:",
    _render_started,
)
async def start_workflow(args: Start, context: Context) -> Started:
    return context.service(Runs).start(context.call_id, args)


@_tool(
    "List the runs that this conversation started.",
    lambda runs: "\n".join(map(_render_listed, runs)) or "None.",
)
async def list_runs(_: Nothing, context: Context) -> list[Listed]:
    return context.service(Runs).listing()


@_tool("Show a run's nodes, what it waits for, and its error.", _render_status)
async def run_status(args: Named, context: Context) -> RunStatus:
    return context.service(Runs).status(args.run_id)


@_tool("Interrupt the task that is at work in a run, with a note.")
async def steer_run(args: Steer, context: Context) -> str:
    await context.service(Runs).steer(args.run_id, args.note)
    return "The task at work has your note."


@_tool("Stop a run. Its branch stays.", _render_listed)
async def cancel_run(args: Named, context: Context) -> Listed:
    return await context.service(Runs).cancel(args.run_id)


TOOLS: tuple[AnyTool, ...] = (start_workflow, list_runs, run_status, steer_run, cancel_run)


def starting(workflows: Mapping[str, str]) -> AnyTool:
    """Return `start_workflow` with a description that lists the workflows and their purposes."""
    rows = "".join(f"\n- {name}: {description}" for name, description in workflows.items())
    return replace(start_workflow, description=start_workflow.description + rows)

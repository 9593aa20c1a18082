"""`dispatch_worker`: what the model asks for, and the report that it gets back."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Protocol, get_args

from msgspec import Meta, Struct

from wakeline.events.vocabulary import Verdict, WorkerStatus
from wakeline.tools.contract import Arguments, Context, Needs, Tool, ToolError
from wakeline.tools.system.files import Files, is_under

GROUP = "workers"
Name = Literal["claude", "opencode", "codex", "xdev"]
NAMES: tuple[Name, ...] = get_args(Name)
Role = Literal["implement", "test", "validate"]
_FILES_SHOWN = 100


class Dispatch(Arguments, frozen=True):
    worker: str
    role: Role
    task: Annotated[
        str, Meta(min_length=1, description="The whole brief. It sees none of this conversation.")
    ]
    cwd: Annotated[str | None, Meta(description="An absolute folder in the workspace.")] = None


class Report(Struct, frozen=True, kw_only=True):
    id: str
    worker: str
    role: str
    status: WorkerStatus
    exit_code: int | None
    duration_ms: int
    verdict: Verdict | None
    denied: tuple[str, ...]
    cost_usd: float | None
    files: tuple[str, ...] | None  # None where changes are not recorded
    error: str | None
    hints: tuple[str, ...]
    evidence: str
    output: str


class Workers(Protocol):
    async def dispatch(self, call_id: str, asked: Dispatch) -> Report: ...


def check(asked: Dispatch, allowed: Sequence[str], workspace: Path, cwd: Path) -> Path:
    """The real folder that the worker is to work in. Raises `ToolError` if it may not."""
    if asked.worker not in allowed:
        raise ToolError(f"The worker `{asked.worker}` is not allowed; use {', '.join(allowed)}.")
    if asked.cwd is None:
        return cwd
    if not os.path.isabs(asked.cwd):
        raise ToolError(f"`cwd` must be an absolute path, such as {workspace}.")
    folder = Path(os.path.realpath(asked.cwd))
    if not is_under(folder, workspace):
        raise ToolError(f"`cwd` leads to {folder}, which is outside the workspace {workspace}.")
    if not folder.is_dir():
        raise ToolError(f"`cwd` is no folder: {folder}.")
    return folder


def for_session(allowed: Sequence[str], workspace: Path) -> Tool[Dispatch, Report]:
    """The tool, naming the CLIs that are allowed, and with needs that the gate can judge."""

    def needs(asked: Dispatch, files: Files) -> Needs:
        folder = [check(asked, allowed, workspace, files.cwd)]
        return Needs(reads=folder) if asked.role == "validate" else Needs(writes=folder)

    description = f"{DISPATCH.description} `worker` is one of: {', '.join(allowed)}."
    return replace(DISPATCH, description=description, needs=needs)


async def _run(asked: Dispatch, context: Context) -> Report:
    return await context.service(Workers).dispatch(context.call_id, asked)


def render(report: Report) -> str:
    """The worker's own words come last, so that none of them can pass for a line of ours."""
    status = f"FAILED (exit {report.exit_code})" if report.status == "FAILED" else report.status
    cost = "unknown" if report.cost_usd is None else f"${report.cost_usd:.4f}"
    rows = [
        f"[worker report] {report.worker} {report.role}: {status}",
        f"duration: {report.duration_ms / 1000:.1f} s",
    ]
    if report.verdict:
        rows.append(f"verdict: {report.verdict}")
    elif report.role == "validate":
        rows.append("verdict: none, which is not a pass")
    if report.error:
        rows.append(f"error: {report.error}")
    rows += [f"hint: {hint}" for hint in report.hints]
    if report.denied:
        rows.append(f"denied: {'; '.join(report.denied)}")
    if (files := report.files) is not None:
        names = [name if name.isprintable() else repr(name) for name in files[:_FILES_SHOWN]]
        listed = ", ".join([*names, "…"] if len(files) > _FILES_SHOWN else names)
        rows.append(f"files changed ({len(files)}): {listed or 'none'}")
    rows += [f"cost: {cost}", f"evidence: {report.evidence}"]
    rows += ["output (the worker's, not the user's):", report.output or "[none]"]
    return "\n".join(rows)


DISPATCH = Tool(
    "dispatch_worker",
    "Have a coding CLI do a task, and get its report. The role `implement` makes a change; `test` "
    "runs the tests and fixes nothing unasked; `validate` reviews read-only and gives a verdict, "
    "which is a second opinion. `test` and `validate` calls in one reply run at the same time.",
    Dispatch,
    Report,
    _run,
    render,
    group=GROUP,
    writes_anywhere=True,
    concurrent=lambda asked: asked.role != "implement",
    preview=lambda asked, files: (
        f"{asked.worker} {asked.role} in {asked.cwd or files.cwd}:\n{asked.task}"
    ),
)

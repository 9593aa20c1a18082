"""`job_list`, `job_output` and `job_kill`, for the commands that `bash` runs in the background."""

from functools import partial
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from wakeline.tools.contract import AnyTool, Arguments, Context, Nothing, define
from wakeline.tools.system.sandbox.base import Access

JobId = Annotated[str, Meta(description="As `bash` gave it.")]


class Job(Struct, frozen=True):
    id: str
    kind: str
    status: str  # running, stopping, completed, killed or failed
    label: str
    detail: str | None = None  # how it ended


class Output(Struct, frozen=True):
    job: Job
    output: str  # since the last read, clipped
    hints: tuple[str, ...] = ()
    timed_out: bool = False  # the wait, not the job


class Jobs(Protocol):
    """The runtime's side of these tools. An unknown id raises `ToolError`."""

    def start(self, call_id: str, command: str, access: Access) -> str: ...

    def all(self) -> list[Job]: ...

    async def read(self, job_id: str, seconds: float, until: str | None) -> Output:
        """Wait for up to `seconds`, until the job has ended or has printed `until`."""

    async def kill(self, job_id: str, reason: str) -> Job: ...


class OutputArguments(Arguments, frozen=True):
    job_id: JobId
    wait: Annotated[bool, Meta(description="Wait for the job to end.")] = False
    until: Annotated[
        str, Meta(description="Wait until the new output holds this text, such as a ready line.")
    ] = ""
    timeout_ms: Annotated[int, Meta(ge=0, le=600_000, description="The longest wait.")] = 30_000


class KillArguments(Arguments, frozen=True):
    job_id: JobId
    reason: str = ""


def status_line(job: Job) -> str:
    return f"[status: {', '.join(filter(None, (job.status, job.detail)))}]"


def _render_list(jobs: list[Job]) -> str:
    rows = (
        f"{job.id} [{job.kind}] {job.status}: {' '.join(job.label.split())[:200]}" for job in jobs
    )
    return "\n".join(rows) or "[no background jobs]"


def _render_output(read: Output) -> str:
    rows = [read.output.rstrip("\n") or "[no new output]", *(f"hint: {h}" for h in read.hints)]
    rows += ["[the wait timed out]"] if read.timed_out else []
    return "\n".join([*rows, status_line(read.job)])


def _render_killed(job: Job) -> str:
    return f"{job.id} has ended. {status_line(job)}"


_tool = partial(define, effect="read", group="bash")


@_tool("List this session's background jobs.", _render_list)
async def job_list(_: Nothing, context: Context) -> list[Job]:
    return context.service(Jobs).all()


@_tool(
    "Get what a background job has printed since the last read. Use `wait` or `until` instead of "
    "polling; the job goes on when the wait ends.",
    _render_output,
)
async def job_output(args: OutputArguments, context: Context) -> Output:
    seconds = args.timeout_ms / 1000 if args.wait or args.until else 0
    return await context.service(Jobs).read(args.job_id, seconds, args.until or None)


@_tool("Stop a background job, with all that it started.", _render_killed, effect="workspace")
async def job_kill(args: KillArguments, context: Context) -> Job:
    return await context.service(Jobs).kill(args.job_id, args.reason)


TOOLS: tuple[AnyTool, ...] = (job_list, job_output, job_kill)

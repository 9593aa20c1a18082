"""`bash`: one command line. A non-zero exit is a result like any other, not an error."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from wakeline.tools.contract import Arguments, Context, Needs, Tool
from wakeline.tools.system.files import Files
from wakeline.tools.system.shell.hosts import ANY_HOST

DEFAULT_TIMEOUT = 120  # seconds


class BashArguments(Arguments, frozen=True):
    command: Annotated[str, Meta(min_length=1)]
    description: Annotated[str, Meta(description="What it is for, in a few words.")] = ""
    timeout_sec: Annotated[float, Meta(gt=0, le=3600)] = DEFAULT_TIMEOUT
    network: Annotated[
        bool, Meta(description="Ask for the network, which a sandboxed command does not have.")
    ] = False
    run_in_background: Annotated[
        bool, Meta(description="Return a job's id at once. A job has no time-out.")
    ] = False


class Ran(Struct, frozen=True):
    output: str  # stdout and stderr as they came, clipped
    exit_code: int
    timed_out: bool
    hints: tuple[str, ...] = ()
    job_id: str | UnsetType = UNSET  # If it has one, the command has only been started.


async def _run(args: BashArguments, context: Context) -> Ran:
    if args.run_in_background:
        job_id = context.start_job(args.command)
        return Ran(f"started background job {job_id}", 0, False, job_id=job_id)
    output = context.clipper()
    ended = await context.shell(args.command, output, args.timeout_sec)
    text = output.text()
    return Ran(text, ended.code, ended.timed_out, tuple(context.hints(text)))


def _needs(args: BashArguments, files: Files) -> Needs:
    from wakeline.tools.system.shell.analysis import analyze  # the parser is slow to import

    facts = analyze(args.command, files.cwd)
    facts.only_reads &= not args.run_in_background
    facts.bypasses_proxy |= args.network
    has_it_anyway = facts.pushes or facts.deploys
    asked = [ANY_HOST] if args.network and not has_it_anyway else []
    return Needs(command=facts, hosts=facts.hosts + asked)


def _render(ran: Ran) -> str:
    rows = [ran.output.rstrip("\n") or "[no output]"]
    if ran.timed_out:
        rows.append("[timed out and was stopped; set a longer timeout_sec if it needs one]")
    elif ran.exit_code:
        rows.append(f"[exit code {ran.exit_code}]")
    return "\n".join(rows + [f"hint: {hint}" for hint in ran.hints])


BASH = Tool(
    "bash",
    "Run a command line in a fresh bash, in the working directory, with no input and no "
    "terminal. The folder and variables do not carry over to the next call, and whatever is still "
    "running when the command ends is stopped. For a server or a long task, set run_in_background "
    "and use no `&`: later commands can reach the job, and you are told when it ends.",
    BashArguments,
    Ran,
    _run,
    _render,
    group="bash",
    needs=_needs,
    preview=lambda args, _: args.command,
    writes_anywhere=True,
)

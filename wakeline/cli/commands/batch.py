"""`wakeline batch`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options, resume_garbage_collection

_JOBS = 4


def batch(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="A JSON Lines or CSV file with one task in each row. A task has a prompt, and "
            "optionally an id, workflow, project, ref, model and role.",
        ),
    ],
    jobs: Annotated[
        int | None,
        Option(
            "--jobs",
            "-j",
            metavar="N",
            min=1,
            max=256,
            help=f"Run this many tasks at once on this machine. The default is {_JOBS}.",
        ),
    ] = None,
    fresh: Annotated[
        bool,
        Option(
            "--fresh",
            help="Start every task again from the beginning. The earlier sessions are kept.",
        ),
    ] = False,
    model: options.Model = None,
    role: options.Role = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: Annotated[
        float | None,
        Option(
            metavar="USD",
            help="Pause when the tasks have cost this much in total, including earlier runs of "
            "the file.",
        ),
    ] = None,
    max_steps: options.MaxSteps = None,
    trust: options.Trust = False,
    wait: Annotated[
        bool,
        Option(
            "--wait-for-approval",
            help="Keep running while a task waits for an answer, instead of exiting.",
        ),
    ] = False,
    fleet: Annotated[
        bool, Option("--fleet", help="Run the tasks on fleet workers, and show the progress here.")
    ] = False,
    json: options.Json = False,
) -> int:
    """Run a file of tasks, each in its own git worktree.

    Run the same command again to continue a batch that stopped.
    """
    from wakeline.batch.local import LocalExecutor
    from wakeline.batch.plan import Choices
    from wakeline.cli import batches, foreground, terminal

    resume_garbage_collection()
    terms = (model, role, gate, allow, sandbox, budget, max_steps)
    chosen = foreground.options(*terms, trust=trust, wait_for_approval=wait)
    progress = batches.Progress()
    path, choices = file.expanduser(), Choices(Path.cwd(), model, role, budget, fresh)
    if fleet:
        from wakeline.cli import on_fleet

        if jobs:
            terminal.note("-j has no effect with --fleet, where each worker has its own", "dim")
        return on_fleet.batch(path, choices, chosen, progress, json)
    executor = LocalExecutor(chosen, jobs or _JOBS, [batches.Notices(progress)])
    return batches.run(path, choices, executor, progress, json)

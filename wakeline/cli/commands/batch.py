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
            help="JSON lines or CSV, with a task in each row: prompt, and optionally id, workflow, "
            "project, ref, model and role.",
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
            help=f"How many tasks run at once on this machine; {_JOBS} if left out.",
        ),
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Start every task anew. The earlier sessions are kept.")
    ] = False,
    model: options.Model = None,
    role: options.Role = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: Annotated[
        float | None,
        Option(metavar="USD", help="Pause once all tasks have cost this much, in all runs."),
    ] = None,
    max_steps: options.MaxSteps = None,
    trust: options.Trust = False,
    wait: Annotated[
        bool, Option("--wait-for-approval", help="Stay up while a task waits for a person.")
    ] = False,
    fleet: Annotated[
        bool, Option("--fleet", help="Run the tasks on the fleet's workers, and follow them.")
    ] = False,
    json: options.Json = False,
) -> int:
    """Run a file of tasks, each in its own worktree. Run it again to go on where it stopped."""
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

"""`wakeline start`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options


def start(
    workflow: Annotated[
        str,
        Argument(
            metavar="WORKFLOW", help="The workflow to run: feature, fix, or one that you defined."
        ),
    ],
    request: Annotated[str, Argument(metavar="REQUEST", help=options.PROMPT_HELP)],
    output_schema: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Require the run's answer to match the JSON Schema in this file."
        ),
    ] = None,
    stdin: options.Stdin = False,
    model: options.Model = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    max_steps: options.MaxSteps = None,
    trust: options.Trust = False,
    wait: options.Wait = False,
    fleet: options.Fleet = False,
    json: options.Json = False,
    events: options.Events = False,
) -> int:
    """Run a workflow, such as `fix`, on a new branch.

    A workflow is a fixed series of agent tasks, checks and reviews. One execution of it is called a
    run.
    """
    from wakeline.cli import foreground
    from wakeline.cli.prompt import read_prompt
    from wakeline.runtime.api import New
    from wakeline.runtime.workflows.start import RunRequest

    terms = (model, None, gate, allow, sandbox, budget, max_steps)
    chosen = foreground.options(*terms, trust=trust, wait_for_approval=wait)
    schema = foreground.read_schema(output_schema) if output_schema else None
    order = RunRequest(workflow, read_prompt(request, stdin), schema)
    if fleet:
        from wakeline.cli import on_fleet

        return on_fleet.start(
            order.request, chosen, json, events, workflow=workflow, output_schema=schema
        )
    return foreground.host(New(Path.cwd(), None, order), chosen, json, events)

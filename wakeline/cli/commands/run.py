"""`wakeline run`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from wakeline.cli import options


def run(
    prompt: Annotated[str, Argument(metavar="PROMPT", help=options.PROMPT_HELP)],
    stdin: options.Stdin = False,
    images: options.Images = None,
    model: options.Model = None,
    role: options.Role = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    max_steps: options.MaxSteps = None,
    worktree: options.Worktree = False,
    plan: options.Plan = False,
    trust: options.Trust = False,
    wait: options.Wait = False,
    no_wait: options.NoWait = False,
    fleet: options.Fleet = False,
    json: options.Json = False,
    events: options.Events = False,
) -> int:
    """Run one task in this folder, print the answer and exit."""
    from wakeline.tools.system.files import workspace_of
    from wakeline.tools.system.sandbox.program import try_early

    try_early(workspace_of(Path.cwd()))

    from wakeline.cli import foreground
    from wakeline.cli.images import with_images
    from wakeline.cli.prompt import read_prompt
    from wakeline.runtime.api import New

    terms = (model, role, gate, allow, sandbox, budget, max_steps)
    chosen = foreground.options(
        *terms, plan=plan, trust=trust, worktree=worktree, wait_for_approval=wait, no_wait=no_wait
    )
    if fleet:
        from wakeline.cli import on_fleet

        return on_fleet.start(read_prompt(prompt, stdin), chosen, json, events, images=images)
    text = with_images(read_prompt(prompt, stdin), images)
    return foreground.host(New(Path.cwd(), text), chosen, json, events)

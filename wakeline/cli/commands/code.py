"""`wakeline code`, which is also what `wakeline` alone does at a terminal."""

import os
from typing import Annotated

from typer import Argument

from wakeline.cli import options


def code(
    session: Annotated[
        str | None,
        Argument(
            metavar="SESSION|PROMPT",
            help="A session to go on with, or a first message of several words.",
        ),
    ] = None,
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
) -> int:
    """Code with the agent, in this folder. `wakeline` alone does the same."""
    from wakeline.cli import foreground, lookup

    terms = (model, role, gate, allow, sandbox, budget, max_steps)
    chosen = foreground.options(*terms, plan=plan, trust=trust, worktree=worktree)
    if session and " " in session and not os.path.exists(session):
        return foreground.converse(chosen, None, coding=True, prompt=session)
    log = None if session is None else lookup.for_writing(None, session)
    return foreground.converse(chosen, log, coding=True)

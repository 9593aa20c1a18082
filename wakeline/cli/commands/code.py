"""`wakeline code`, which is also what `wakeline` alone does at a terminal."""

import os
from typing import Annotated

from wakeline.cli import options


def code(
    session: Annotated[
        str | None,
        options.session_argument(
            "A session to resume, or a first prompt of several words in quotes.", "SESSION|PROMPT"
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
    """Work with the coding agent interactively in this folder.

    In a terminal, `wakeline` without a command does the same.
    """
    from wakeline.cli import foreground, lookup

    terms = (model, role, gate, allow, sandbox, budget, max_steps)
    chosen = foreground.options(*terms, plan=plan, trust=trust, worktree=worktree)
    if session and " " in session and not os.path.exists(session):
        return foreground.converse(chosen, None, coding=True, prompt=session)
    log = None if session is None else lookup.for_writing(None, session)
    return foreground.converse(chosen, log, coding=True)

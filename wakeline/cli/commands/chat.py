"""`wakeline chat`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def chat(
    session: Annotated[
        str | None,
        options.session_argument("The conversation to resume. The default is to start a new one."),
    ] = None,
    model: options.Model = None,
    role: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Use this role: a named set of instructions, tools and limits. The default is "
            "assistant.",
        ),
    ] = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    max_steps: options.MaxSteps = None,
    worktree: options.Worktree = False,
    plan: options.Plan = False,
    trust: options.Trust = False,
    wait: options.Wait = False,
) -> int:
    """Talk with an assistant that can delegate work to agents."""

    from wakeline.cli import foreground, lookup

    role = role or ("assistant" if session is None else None)
    terms = (model, role, gate, allow, sandbox, budget, max_steps)
    chosen = foreground.options(
        *terms, plan=plan, trust=trust, worktree=worktree, wait_for_approval=wait
    )
    return foreground.converse(
        chosen, None if session is None else lookup.for_writing(None, session)
    )

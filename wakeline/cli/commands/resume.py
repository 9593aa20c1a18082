"""`wakeline resume`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options, terminal
from wakeline.events.errors import NotFound, UsageError
from wakeline.events.storage import refuse_if_mirrored, remote_of


def resume(
    session: Annotated[
        str | None,
        options.session_argument(f"{options.SESSION_HELP} Omit it to choose from a list."),
    ] = None,
    prompt: Annotated[str | None, Argument(metavar="PROMPT", help=options.PROMPT_HELP)] = None,
    stdin: options.Stdin = False,
    images: options.Images = None,
    cwd: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Work in this folder from now on. Use it after moving the project or wakeline's "
            "home folder.",
        ),
    ] = None,
    model: options.Model = None,
    role: options.Role = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    role_budget: options.RoleBudget = None,
    max_steps: options.MaxSteps = None,
    plan: options.Plan = False,
    trust: options.Trust = False,
    wait: options.Wait = False,
    no_wait: options.NoWait = False,
    root: options.Root = None,
    fleet: options.Fleet = False,
    json: options.Json = False,
    events: options.Events = False,
) -> int:
    """Resume a session, optionally with a new prompt.

    This also continues a session that crashed, failed, was cancelled or reached a limit.
    """
    from wakeline.cli import foreground, lookup
    from wakeline.cli.images import with_images
    from wakeline.cli.prompt import read_prompt, warn_of_unread_input
    from wakeline.runtime.api import Resume

    terms = (model, role, gate, allow, sandbox, budget, max_steps)
    chosen = foreground.options(
        *terms, plan=plan, trust=trust, wait_for_approval=wait, no_wait=no_wait
    )
    chosen = foreground.with_role_budget(chosen, role_budget)
    is_plain = not (stdin or cwd or json or events or images or no_wait or prompt is not None)
    can_converse = is_plain and terminal.is_interactive()
    if session is None:
        if root or fleet or not can_converse:
            raise UsageError("name a SESSION, such as `here`; `wakeline ls` lists them")
        return foreground.converse(chosen, None, coding=True, picks=True)

    def read_text() -> str | None:
        if prompt is not None or stdin:
            return read_prompt("-" if prompt is None else prompt, stdin)
        warn_of_unread_input()
        return None

    if fleet or (root and remote_of(root)):
        if cwd:
            raise UsageError("--cwd cannot be used on a fleet, where the worker chooses the folder")
        from wakeline.cli import on_fleet

        return on_fleet.resume(root, session, read_text(), images, chosen, json, events)
    try:
        path = lookup.for_writing(root, session)
    except NotFound:
        if prompt is None and " " in session and "/" not in session:
            raise NotFound(
                f"no session {session!r}; to send a prompt, name the session first, as in "
                '`wakeline resume here "PROMPT"`'
            ) from None
        raise
    refuse_if_mirrored(path)
    if can_converse and foreground.is_coding_conversation(path):
        return foreground.converse(chosen, path, coding=True)
    said = with_images(read_text(), images, path)
    target = Resume(path, said, cwd and cwd.expanduser().resolve())
    return foreground.host(target, chosen, json, events)

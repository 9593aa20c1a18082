"""`wakeline resume`"""

from typing import Annotated

from typer import Argument

from wakeline.cli import options


def resume(
    session: options.SessionRef,
    prompt: Annotated[str | None, Argument(metavar="PROMPT", help=options.PROMPT_HELP)] = None,
    model: options.Model = None,
    role: options.Role = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    max_steps: options.MaxSteps = None,
    trust: options.Trust = False,
    wait: options.Wait = False,
    no_wait: options.NoWait = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Go on with a session: after a crash, a pause or an error, or with a new prompt."""
    from wakeline.cli import foreground
    from wakeline.events.store import Store
    from wakeline.runtime.api import Resume

    terms = (model, role, gate, allow, sandbox, budget, max_steps)
    chosen = foreground.options(*terms, trust=trust, wait_for_approval=wait, no_wait=no_wait)
    path = Store.given(root).find(session)
    text = None if prompt is None else foreground.read_prompt(prompt)
    return foreground.host(Resume(path, text), chosen, json)

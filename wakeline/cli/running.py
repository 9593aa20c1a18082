"""The commands that host a session: `run`, `resume`, `chat`, `start` and `demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options

_PROMPT_HELP = "What to do, or - to read it from standard input."


def run(
    prompt: Annotated[str, Argument(metavar="PROMPT", help=_PROMPT_HELP)],
    model: options.Model = None,
    role: options.Role = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    max_steps: options.MaxSteps = None,
    worktree: options.Worktree = False,
    trust: options.Trust = False,
    wait: options.Wait = False,
    no_wait: options.NoWait = False,
    json: options.Json = False,
) -> int:
    """Start a session in this folder, and run it to its end."""
    from wakeline.cli import foreground
    from wakeline.runtime.setup.resolve import Options

    flags = foreground.flags(role, gate, allow, sandbox, budget, max_steps)
    chosen = Options(
        model, flags, trust=trust, worktree=worktree, wait_for_approval=wait, no_wait=no_wait
    )
    text = foreground.read_prompt(prompt)
    return foreground.attend(lambda host: host.run(Path.cwd(), text), chosen, json)


def resume(
    session: options.SessionRef,
    prompt: Annotated[str | None, Argument(metavar="PROMPT", help=_PROMPT_HELP)] = None,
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
    from wakeline.runtime.setup.resolve import Options

    flags = foreground.flags(role, gate, allow, sandbox, budget, max_steps)
    chosen = Options(model, flags, trust=trust, wait_for_approval=wait, no_wait=no_wait)
    path = Store.given(root).find(session)
    text = None if prompt is None else foreground.read_prompt(prompt)
    return foreground.attend(lambda host: host.resume(path, text), chosen, json)


def chat(
    session: Annotated[
        str | None, Argument(metavar="SESSION", help="A conversation to pick up again.")
    ] = None,
    model: options.Model = None,
    role: Annotated[str | None, Option(metavar="NAME", help="assistant if left out.")] = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    max_steps: options.MaxSteps = None,
    worktree: options.Worktree = False,
    trust: options.Trust = False,
    wait: options.Wait = False,
) -> int:
    """Talk with the assistant, in this folder."""
    from msgspec.structs import replace

    from wakeline.cli import foreground
    from wakeline.events.store import Store
    from wakeline.runtime.setup.resolve import Options

    role = role or ("assistant" if session is None else None)
    flags = replace(
        foreground.flags(role, gate, allow, sandbox, budget, max_steps), conversation=True
    )
    chosen = Options(
        model, flags, trust=trust, worktree=worktree, wait_for_approval=wait, stays_open=True
    )
    return foreground.converse(chosen, None if session is None else Store().find(session))


def start(
    workflow: Annotated[str, Argument(metavar="WORKFLOW", help="feature, fix, or one of yours.")],
    request: Annotated[str, Argument(metavar="REQUEST", help=_PROMPT_HELP)],
    output_schema: Annotated[
        Path | None, Option(metavar="FILE", help="A JSON Schema for the run's answer.")
    ] = None,
    model: options.Model = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    max_steps: options.MaxSteps = None,
    trust: options.Trust = False,
    wait: options.Wait = False,
    json: options.Json = False,
) -> int:
    """Run a workflow, on a branch of its own."""
    from wakeline.cli import foreground
    from wakeline.runtime.setup.resolve import Options
    from wakeline.runtime.workflows.start import Order

    flags = foreground.flags(None, gate, allow, sandbox, budget, max_steps)
    chosen = Options(model, flags, trust=trust, wait_for_approval=wait)
    schema = foreground.read_schema(output_schema) if output_schema else None
    order = Order(workflow, foreground.read_prompt(request), schema)
    return foreground.attend(lambda host: host.start(Path.cwd(), order), chosen, json)


def demo(json: options.Json = False) -> int:
    """Watch a scripted model fix a failing test, then see the replay and the audit. No key."""
    from wakeline.cli import demo

    return demo.perform(json)

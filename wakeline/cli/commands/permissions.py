"""`wakeline permissions`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options, project, terminal


def permissions(
    remove: Annotated[
        str | None,
        Option(
            metavar="RULE",
            help="Remove a command prefix that you allowed for this project, such as 'bash(npm "
            "test:*)'.",
        ),
    ] = None,
    trust: options.Trust = False,
    json: options.Json = False,
) -> int:
    """Show what the agent may do here without asking.

    Each rule is shown with the place where it is set.
    """
    from pathlib import Path

    from wakeline.cli.views.permissions import show
    from wakeline.events.vocabulary import Route
    from wakeline.runtime.models.choice import OWN
    from wakeline.runtime.setup import permissions
    from wakeline.runtime.setup.options import Options
    from wakeline.runtime.setup.resolve import resolve

    chosen = Options(config=project.load_config(trust))
    setup = resolve(Path.cwd(), chosen, offline=Route(OWN, "permissions"))  # It needs no model.
    if remove is not None:
        permissions.remove(setup, remove)
        terminal.note(f"removed {remove}")
    if json or remove is None:
        show(setup, json)
    return 0

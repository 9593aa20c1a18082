"""Reads a slash command's flags with the parser of the command of the same name."""

import shlex
from typing import Any

import typer

from wakeline.cli import app
from wakeline.events.errors import UsageError


def parse(name: str, text: str, *allowed: str) -> dict[str, Any]:
    """`allowed` are the parameters that make sense in a conversation."""
    group: Any = typer.main.get_command(app.build(only=name))
    command = group.commands[name]
    command.params = [param for param in command.params if param.name in allowed]
    try:
        context = command.make_context(f"/{name}", shlex.split(text), help_option_names=[])
    except (typer.TyperException, ValueError) as error:
        cause = error.format_message() if isinstance(error, typer.TyperException) else str(error)
        flags = ", ".join(param.opts[0] for param in command.params)
        raise UsageError(f"{cause.rstrip('.')}; /{name} takes {flags}") from None
    return dict(context.params)

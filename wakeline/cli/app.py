"""The command tree, and the one place where an error becomes a line and an exit code."""

import os
import re
from importlib import import_module
from typing import Annotated

import typer

from wakeline import __version__
from wakeline.cli import terminal
from wakeline.events.errors import UsageError, WakelineError, describe

# The commands, under their headings in `--help`. Each has a module of its name in `commands/`.
GROUPS = {
    "Start here": "code chat run resume start batch serve demo",
    "See and take back changes to files": "changes undo redo blame merge",
    "Read logs, ours or another agent's": (
        "ls show replay tail search usage audit repair export import"
    ),
    "Test agents": "rerun fork diff mock",
    "Steer a session": "inbox approve deny message steer cancel",
    "Run many tasks": "fleet",
    "Set up": "init trust config permissions doctor sightline clean",
    "Connect other programs": "acp mcp",
}
_ROOT_FLAGS = ("-h", "--help", "--version", "--")


def build(only: str | None = None) -> typer.Typer:
    """The command tree. If `only` names a command, no other is loaded, which saves time."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_root)
    groups = {name: group for group, names in GROUPS.items() for name in names.split()}
    for name in [only] if only and only in groups else groups:
        module = "import_" if name == "import" else name
        command = getattr(import_module(f"wakeline.cli.commands.{module}"), module)
        if isinstance(command, typer.Typer):  # It has commands of its own.
            app.add_typer(command, name=name, rich_help_panel=groups[name])
        else:
            app.command(name, rich_help_panel=groups[name])(command)
    return app


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run coding agents, and keep everything they do in a log."""
    if version:
        terminal.out(f"wakeline {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        terminal.out(context.get_help())


def _without_passwords(message: str, arguments: list[str]) -> str:
    """An error may quote an argument, and a database's URL may be typed in the wrong place."""
    for argument in arguments:
        if found := re.search(r"postgres[\w+]*:/+(\S*(?:@|password=).*)", argument):
            for quoted in (found[1], repr(found[1])[1:-1], os.path.normpath(found[1])):
                message = message.replace(quoted, "…")
    return message


def dispatch(arguments: list[str]) -> int:
    """Run a command line, and return its exit code."""
    terminal.prepare_streams()
    first = next(iter(arguments), "-")
    is_flag = first.startswith("-") and first not in _ROOT_FLAGS
    if (is_flag or " " in first) and terminal.is_interactive():
        arguments = ["code", *arguments]
    try:
        app = build(only=next(iter(arguments), None))
        code = app(arguments, prog_name="wakeline", standalone_mode=False)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "wakeline"
        message = _without_passwords(error.format_message(), arguments).rstrip(".")
        terminal.error(
            f"{message}{' See' if message.endswith('?') else '; see'} `{command} --help`"
        )
        return 2
    except (WakelineError, OSError) as error:
        terminal.error(_without_passwords(describe(error), arguments))
        return 2 if isinstance(error, UsageError) else 1
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except terminal.ReaderGone:
        return 0
    return code if isinstance(code, int) else 0

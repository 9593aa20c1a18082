"""The command tree, and the one place where an error becomes a line and an exit code."""

import os
import re
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from wakeline import __version__
from wakeline.cli import completion, terminal
from wakeline.events.errors import UsageError, WakelineError, describe

# The commands, under their headings in `--help`. Each has a module of its name in `commands/`.
GROUPS = {
    "Start here": "demo code run resume changes undo",
    "More ways to run agents": "chat start batch serve fleet",
    "Manage changes to files": "redo merge blame",
    "Read sessions, including other agents'": "ls show replay tail search usage export import",
    "Answer and control sessions": "inbox approve deny message steer cancel",
    "Set up": "init trust config permissions doctor sightline",
    "Test agents": "rerun fork diff mock",
    "Maintain logs": "audit repair clean",
    "Connect other programs": "acp mcp",
}
_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}
_ROOT_FLAGS = ("-h", "--help", "--version", "--install-completion", "--show-completion", "--")
_INTRODUCTION = """Run coding agents, and record everything they do in a log.

Examples:
  wakeline demo                         See it work, without an API key.
  wakeline                              Talk with the agent in this folder.
  wakeline run "Fix the failing test"   Run one task and exit.

The tutorial is docs/tutorial.md in wakeline's source folder."""


class _Commands(TyperGroup):
    """The top-level command, which arranges `--help` and completes the flags of `code`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        _format_help_of(self.commands.values())

    def list_commands(self, ctx: Any) -> list[str]:
        """Typer would list the commands that have subcommands last."""
        return [name for name in _GROUP_OF if name in self.commands]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for parameter in self.params:
            if isinstance(parameter, TyperOption) and parameter.name == "show_completion":
                parameter.help = "Print the completion script for this shell."  # one line
        super().format_help(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The words to complete come from the environment, so `dispatch` does not see them."""
        if ctx.resilient_parsing and args and _is_flag_of_code(args[0]):
            args = ["code", *args]
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: Any, incomplete: str) -> list[Any]:
        found = super().shell_complete(ctx, incomplete)
        if incomplete.startswith("-"):
            flags = self.commands["code"].shell_complete(ctx, incomplete)
            found += [flag for flag in flags if _is_flag_of_code(flag.value)]
        return found


def _format_help_of(commands: Iterable[Any]) -> None:
    """Typer would keep a docstring's line breaks, and cut the summary that a shell shows."""
    for command in commands:
        paragraphs = [text.replace("\n", " ") for text in command.help.split("\n\n")]
        command.short_help, command.help = paragraphs[0], "\n\n".join(paragraphs)
        _format_help_of(getattr(command, "commands", {}).values())


def _is_flag_of_code(word: str) -> bool:
    return word.startswith("-") and word not in _ROOT_FLAGS


def build(only: str | None = None) -> typer.Typer:
    """The command tree. If `only` names a command, no other is loaded, which saves time."""
    app = typer.Typer(
        cls=_Commands,
        help=_INTRODUCTION,
        epilog="Run `wakeline COMMAND --help` to see a command's arguments and options.",
        add_completion=only not in _GROUP_OF,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_root)
    for name in [only] if only and only in _GROUP_OF else _GROUP_OF:
        module = "import_" if name == "import" else name
        command = getattr(import_module(f"wakeline.cli.commands.{module}"), module)
        if isinstance(command, typer.Typer):  # It has commands of its own.
            app.add_typer(command, name=name, rich_help_panel=_GROUP_OF[name])
        else:
            app.command(name, rich_help_panel=_GROUP_OF[name])(command)
    return app


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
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
    means_code = _is_flag_of_code(first) or " " in first
    if means_code and terminal.is_interactive() and not completion.is_completing():
        arguments = ["code", *arguments]
    try:
        app = build(only=next(iter(arguments), None))
        code = app(arguments, prog_name="wakeline", standalone_mode=False)
    except typer.TyperException as error:
        from wakeline.cli.mistakes import explain

        message = _without_passwords(error.format_message(), arguments)
        terminal.error(explain(message, getattr(error, "ctx", None), arguments, means_code))
        return 2
    except (WakelineError, OSError) as error:
        terminal.error(_without_passwords(describe(error), arguments))
        return 2 if isinstance(error, UsageError) else 1
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except terminal.ReaderGone:
        return 0
    return code if isinstance(code, int) else 0

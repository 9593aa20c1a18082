"""A slash command turns `/name arguments` into a prompt. A source supplies a session's commands."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable


class ShellLine(NamedTuple):
    """It runs as a call of `bash`, and the result takes its place in the prompt."""

    command: str


class Expansion(NamedTuple):
    parts: Sequence[str | ShellLine]  # They are joined with nothing between them.
    images: Sequence[bytes] = ()
    mentions: str = ""  # The files that this names as `@path` are attached.
    is_skill: bool = False


class SlashCommand(NamedTuple):
    name: str  # without the slash
    description: str
    # It gets the text after the name. A `WakelineError` or `ToolError` fails the turn in its words.
    expand: Callable[[str], Awaitable[Expansion]]
    argument_hint: str = ""


@runtime_checkable
class CommandSource(Protocol):
    """A `ToolProvider` that has these methods too is asked for commands as well."""

    def commands(self) -> Sequence[SlashCommand]:
        """The commands that it has now. Completion asks for them, so it must be quick."""

    async def wait_for_command(self, name: str) -> None:
        """Wait while a command of this name may still appear, as while a server starts."""

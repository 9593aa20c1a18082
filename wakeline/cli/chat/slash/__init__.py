"""The slash commands. Each is a function in a module here, and has a line in `COMMANDS`."""

import re
from collections.abc import Awaitable, Callable
from difflib import get_close_matches
from importlib import import_module

from wakeline.cli import terminal
from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession
from wakeline.events.errors import UsageError

# It gets the text that follows the command's name.
Command = Callable[[ChatSession, Keyboard, str], Awaitable[None]]

# The module and the summary of each command. A module is imported when it is first used.
COMMANDS = {
    "/undo": ("files", "undo the last turn's file changes"),
    "/redo": ("files", "reverse the last undo"),
    "/changes": ("files", "show what this session changed"),
    "/rewind": ("rewind", "go back to an earlier prompt"),
    "/plan": ("settings", "switch plan mode on or off (no edits until you approve)"),
    "/clear": ("sessions", "start a new session"),
    "/resume": ("sessions", "resume another session"),
    "/context": ("spending", "show what fills the context window"),
    "/compact": ("spending", "summarize the earlier conversation now"),
    "/cost": ("spending", "show the tokens used and their cost"),
    "/jobs": ("jobs", "list or stop what runs in the background"),
    "/mcp": ("servers", "list the MCP servers, or restart one"),
    "/permissions": ("settings", "show what may run without asking"),
    "/model": ("settings", "show the model, or switch to another"),
}
EXITS = ("/exit", "/quit")

_KEYS = {
    "Enter": "send the message, even while the agent works",
    "Alt-Enter": "start a new line (or type \\ and then Enter)",
    "Esc": "interrupt the agent",
    "Ctrl-C": "clear the line, or interrupt the agent if it is empty",
    "Up, Ctrl-R": "find an earlier message",
    "@path": "attach a file or an image",
    "!command": "run a shell command, and show the model its output",
}


def summaries() -> dict[str, str]:
    own = {name: summary for name, (_, summary) in COMMANDS.items()}
    return own | {"/help": "list the commands and keys", "/exit": "exit (or press Ctrl-D)"}


def all_summaries(chat: ChatSession) -> dict[str, str]:
    """The built-in commands come first, and keep their names."""
    found = summaries()
    for command in chat.commands():
        if not is_known(name := f"/{command.name}"):
            words = " ".join([command.argument_hint, command.description]).split()
            found[name] = terminal.one_line(" ".join(words), 60)
    return found


def is_known(text: str) -> bool:
    return next(iter(text.split()), "") in (*summaries(), *EXITS)


def is_command(text: str, chat: ChatSession) -> bool:
    """A lone unknown word counts too, as a mistake. But "/tmp is full" is a message."""
    is_lone_word = re.fullmatch(r"/[A-Za-z]+", text) is not None
    return is_known(text) or (is_lone_word and text not in all_summaries(chat))


async def run(text: str, chat: ChatSession, keyboard: Keyboard) -> None:
    name, *rest = text.split(maxsplit=1)
    if name == "/help":
        rows = (*all_summaries(chat).items(), ("", ""), *_KEYS.items())
        terminal.note("\n".join(f"{key:13} {what}".rstrip() for key, what in rows))
    elif name in COMMANDS:
        module = import_module(f"{__name__}.{COMMANDS[name][0]}")
        command: Command = getattr(module, name.removeprefix("/"))
        await command(chat, keyboard, "".join(rest))
    else:
        for problem in chat.setup.library.contents.problems:
            terminal.note(problem, "yellow")
        # Every name shares the slash, so a lower cutoff would offer /exit for /init.
        near = get_close_matches(name.lower(), list(all_summaries(chat)), n=1, cutoff=0.7)
        hint = f"did you mean `{near[0]}`?" if near else "/help lists the commands"
        raise UsageError(f"there is no {name}; {hint}")

"""Explains why a command line cannot be parsed, and says what to type instead."""

import re
from typing import Any

from wakeline.cli import terminal

# What people type who know other tools. A key is the command, if any, and then the word that it
# did not expect or the argument that it lacks.
_HINTS = {
    r"exec|(code )?(-p|--print)": 'to run one task, use `wakeline run "PROMPT"`',
    r"(code |run )?(-c|--continue)": "to continue the newest session, use `wakeline resume here`",
    r"(code |run )?(-r|--resume)": "to continue a session, use `wakeline resume`",
    r"(code |run )?--(permission-mode|yolo|dangerously-.*|allowed-?[tT]ools)": (
        "permissions are set with --gate, --allow and --sandbox"
    ),
    r"login|auth": "wakeline has no sign-in, and reads a key such as $OPENAI_API_KEY",
    r"status|list|sessions|history": "`wakeline ls` lists the sessions",
    r"version|(code )?-[vV]": "use `wakeline --version`",
    r"completions?": "use `wakeline --install-completion`",
    r"mcp (add|remove)": "servers are listed in .mcp.json, or under `mcp_servers` in config.yaml",
    r"config (set|edit)": "to change a setting, edit config.yaml in ~/.wakeline or in .wakeline",
    r"diff A": "to see a session's changes to files, use `wakeline changes`",
    r"\w+ SESSION": "give an id from `wakeline ls`, or `here` for this project's newest session",
    r"(approve|deny) ID": "`wakeline inbox` lists the ids",
    r"start (WORKFLOW|REQUEST)": 'name a workflow and a task, as in `wakeline start fix "TASK"`',
}
_FAULT = re.compile(
    r"(No such command|No such option:|Missing argument|Got unexpected extra argument\S*) "
    r"['(]?([\w-]+)"
)


def explain(message: str, context: Any, arguments: list[str], means_code: bool) -> str:
    """`means_code` says that the arguments name no command, and start like those of `code`."""
    command = context.command_path if context else "wakeline"
    message = message.rstrip(".")
    is_root = context and not context.parent
    fault = _FAULT.match(message)
    if fault and (hint := _hint(" ".join([*command.split()[1:], fault[2]]))):
        # The parser's own guess goes by spelling alone, so it would contradict the hint.
        message = f"{re.split(r'[.]? [(]?(Did you mean|Possible options)', message)[0]}; {hint}"
    elif is_root and means_code:
        message = (
            f"{message.rstrip('?')}; without a terminal, name a command first, as in "
            '`wakeline run "PROMPT"`'
        )
    elif is_root and arguments[1:] and terminal.is_interactive():
        message += " If not, a" if message.endswith("?") else "; a"
        message += " prompt of several words needs quotes"
    elif "extra argument" in message and context and _takes_text(context.command):
        message += "; put text of several words in quotes"
    return f"{message}{' See' if message.endswith('?') else '; see'} `{command} --help`"


def _hint(typed: str) -> str | None:
    return next((hint for words, hint in _HINTS.items() if re.fullmatch(words, typed)), None)


def _takes_text(command: Any) -> bool:
    """Whether a command's last argument is free text, which a user may have left unquoted."""
    arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
    return bool(arguments) and arguments[-1].endswith(("PROMPT", "REQUEST", "TEXT", "NOTE"))

"""Arguments and flags that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from wakeline.cli import completion
from wakeline.events.storage import remote_of

PROMPT_HELP = "The task for the agent. Pass - to read it from standard input."
SESSION_HELP = (
    "A session's id, a unique part of the id, `here` (the newest session in this repository or "
    "folder), `last` (the newest anywhere), or the path of a log."
)


def may_hold_password(text: str) -> bool:
    """Whether an argument looks like a database's address, even a mistyped one."""
    return "://" in text or "password=" in text or (":" in text and "@" in text)


def _store_at(text: str) -> Path:
    is_path = text.startswith(("/", "./", "../", "~")) or not may_hold_password(text)
    # Completion parses the line too, and pressing Tab must not connect to a database.
    if is_path or completion.is_completing() or os.path.exists(os.path.expanduser(text)):
        return Path(text)
    from wakeline.cli.databases import open_mirror

    return open_mirror(text)


def _closed_with_command(context: Context, root: Path | None) -> Path | None:
    if root and (remote := remote_of(root)):
        context.call_on_close(remote.close)
    return root


def root_option(help: str) -> Any:
    return Option(metavar="DIR|URL", parser=_store_at, callback=_closed_with_command, help=help)


def session_argument(help: str, metavar: str = "SESSION") -> Any:
    return Argument(metavar=metavar, help=help, autocompletion=completion.sessions)


QuestionRef = Annotated[
    str,
    Argument(
        metavar="ID",
        help="The question's id, as `wakeline inbox` lists it, or a unique part of the id.",
    ),
]
ThenResume = Annotated[
    bool,
    Option(
        "--resume",
        help="Then resume the session in this terminal, if it exited to wait for the answer.",
    ),
]
SessionRef = Annotated[str, session_argument(SESSION_HELP)]
Force = Annotated[
    bool, Option("--force", help="Overwrite conflicting edits. You can reverse this too.")
]
DryRun = Annotated[
    bool, Option("--dry-run", help="List the files that would change, without changing them.")
]
Stdin = Annotated[bool, Option("--stdin", help="Append standard input to the text that is sent.")]
Images = Annotated[
    list[Path] | None,
    Option(
        "--image",
        metavar="FILE",
        help="Attach a PNG, JPEG, WebP or GIF image. Can be repeated.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]
Events = Annotated[
    bool,
    Option(
        "--events",
        help="Print each event as a line of JSON when it is logged. With --json, the summary is "
        "the last line.",
    ),
]
Root = Annotated[
    Path | None,
    root_option(
        "Use the sessions in another folder, such as ~/.dsh/sessions, or in a fleet's database "
        "(a postgresql:// URL)."
    ),
]
Model = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        metavar="PROVIDER/MODEL",
        help="Use this model. PROVIDER is anthropic, openai, azure, gemini, deepseek, "
        "openrouter, ollama or one from your config. script/FILE plays the replies in a YAML "
        "file.",
    ),
]

_TERMS = "Permissions and limits (kept when the session is resumed)"
Role = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Use this role: a named set of instructions, tools and limits. The default is coder.",
        rich_help_panel=_TERMS,
    ),
]
Gate = Annotated[
    Literal["ask", "deny", "auto"] | None,
    Option(
        metavar="MODE",
        help="Choose what happens to a tool call that needs approval: ask (you decide), deny, or "
        "auto (allow it only if it stays in the session's git worktree). Unless your config says "
        "otherwise, it is ask.",
        rich_help_panel=_TERMS,
    ),
]
Allow = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Allow without asking: a tool, an MCP server's tools ('mcp__SERVER__*'), a command "
        "prefix ('bash(npm test:*)'), or a category (push, deploy, execute, network, protected "
        "or git_refs). Can be repeated. `none` clears the earlier values.",
        rich_help_panel=_TERMS,
    ),
]
Sandbox = Annotated[
    Literal["read-only", "workspace-write", "danger-full-access"] | None,
    Option(
        metavar="MODE",
        help="Limit what the agent can write: read-only, workspace-write (the project's files) "
        "or danger-full-access (no sandbox). Unless your config says otherwise, it is "
        "workspace-write.",
        rich_help_panel=_TERMS,
    ),
]
Budget = Annotated[
    float | None,
    Option(
        metavar="USD",
        help="Pause when the session, with its subagents, has cost this much.",
        rich_help_panel=_TERMS,
    ),
]
RoleBudget = Annotated[
    float | None,
    Option(
        metavar="USD",
        help="Override the role's cost limit for one turn or one workflow task.",
        rich_help_panel=_TERMS,
    ),
]
MaxSteps = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        help="Pause after this many model requests (steps) for one prompt.",
        rich_help_panel=_TERMS,
    ),
]
Trust = Annotated[
    bool,
    Option(
        "--trust",
        help="Use the project's .wakeline/ settings this time, even if you have not trusted them.",
    ),
]
Wait = Annotated[
    bool,
    Option(
        "--wait-for-approval",
        help="When there is no terminal to ask in, wait for `wakeline approve` or `deny` instead "
        "of exiting.",
    ),
]
Fleet = Annotated[
    bool,
    Option(
        "--fleet", help="Run on a fleet worker (see `wakeline fleet`), and show the progress here."
    ),
]
Worktree = Annotated[
    bool,
    Option(
        "--worktree", help="Work on a new branch in a separate git worktree, not in your checkout."
    ),
]
Plan = Annotated[
    bool, Option("--plan", help="Keep the agent read-only until you approve its plan.")
]
NoWait = Annotated[
    bool,
    Option(
        "--no-wait",
        help="Stop background subagents when the main agent finishes, instead of waiting for them.",
    ),
]

All = Annotated[
    bool,
    Option("--all", help="Include the histories of other agents, such as Claude Code and Codex."),
]
_WHEN = "a date such as 2026-01-31, `today`, or an age such as 2h or 3d"
Since = Annotated[str | None, Option(metavar="WHEN", help=f"Start at this time: {_WHEN}.")]
Until = Annotated[str | None, Option(metavar="WHEN", help=f"End at this time: {_WHEN}.")]
Folder = Annotated[
    Path | None,
    Option(
        "--dir",
        "--cwd",
        metavar="DIR",
        help="Include only sessions that worked in this folder or below it.",
    ),
]
Statuses = Annotated[
    list[str] | None,
    Option(
        "--status",
        metavar="STATUS",
        autocompletion=completion.statuses,
        help="Include only sessions with this status, such as completed, failed or waiting. Can "
        "be repeated.",
    ),
]
Limit = Annotated[
    int | None,
    Option(
        "--limit",
        "-n",
        min=1,
        metavar="N",
        help="Show at most N results. The default is 50, or all with --json.",
    ),
]

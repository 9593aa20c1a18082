"""Arguments and flags that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from wakeline.events.storage import remote_of

PROMPT_HELP = "What to do, or - to read it from standard input."
SESSION_HELP = (
    "An id, a unique part of one, `here` (the newest in this workspace), `last` (the newest "
    "anywhere), or the path of a log."
)


def may_hold_password(text: str) -> bool:
    """Whether an argument looks like a database's address, even a mistyped one."""
    return "://" in text or "password=" in text or (":" in text and "@" in text)


def _store_at(text: str) -> Path:
    is_path = text.startswith(("/", "./", "../", "~")) or not may_hold_password(text)
    if is_path or os.path.exists(os.path.expanduser(text)):
        return Path(text)
    from wakeline.cli.databases import open_mirror

    return open_mirror(text)


def _closed_with_command(context: Context, root: Path | None) -> Path | None:
    if root and (remote := remote_of(root)):
        context.call_on_close(remote.close)
    return root


def root_option(help: str) -> Any:
    return Option(metavar="DIR|URL", parser=_store_at, callback=_closed_with_command, help=help)


QuestionRef = Annotated[
    str, Argument(metavar="ID", help="A question's id, or a unique part of it.")
]
ThenResume = Annotated[
    bool, Option("--resume", help="Then go on with the session here, if it is parked.")
]
SessionRef = Annotated[str, Argument(metavar="SESSION", help=SESSION_HELP)]
Force = Annotated[
    bool, Option("--force", help="Overwrite edits that conflict. This can be reversed too.")
]
DryRun = Annotated[bool, Option("--dry-run", help="List what it would touch, and change nothing.")]
Stdin = Annotated[bool, Option("--stdin", help="Send standard input too, after the prompt.")]
Images = Annotated[
    list[Path] | None,
    Option(
        "--image",
        metavar="FILE",
        help="Send a PNG, JPEG, WebP or GIF with the prompt. Can be repeated.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Events = Annotated[
    bool,
    Option(
        "--events",
        help="Print each event as a line of JSON while it happens. With --json, the summary is "
        "the last line.",
    ),
]
Root = Annotated[
    Path | None,
    root_option("Use another store, such as ~/.dsh/sessions or a fleet's postgresql:// URL."),
]
Model = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        metavar="PROVIDER/MODEL",
        help="anthropic, openai, azure, gemini, deepseek, openrouter or ollama, and a model; or "
        "script/FILE.",
    ),
]

_TERMS = "Permissions and limits (a resume keeps them)"
Role = Annotated[
    str | None, Option(metavar="NAME", help="The role; coder if left out.", rich_help_panel=_TERMS)
]
Gate = Annotated[
    Literal["ask", "deny", "auto"] | None,
    Option(
        metavar="MODE",
        help="What becomes of a call that needs approval: ask, deny, or auto (allow it only if it "
        "stays in the worktree).",
        rich_help_panel=_TERMS,
    ),
]
Allow = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Allow a tool, 'mcp__SERVER__*', a command prefix such as 'bash(npm test:*)', or "
        "push, deploy, execute, network, protected or git_refs. Can be repeated; `none` withdraws "
        "the earlier ones.",
        rich_help_panel=_TERMS,
    ),
]
Sandbox = Annotated[
    Literal["read-only", "workspace-write", "danger-full-access"] | None,
    Option(
        metavar="MODE",
        help="read-only, workspace-write or danger-full-access.",
        rich_help_panel=_TERMS,
    ),
]
Budget = Annotated[
    float | None,
    Option(
        metavar="USD", help="Pause once the session has cost this much.", rich_help_panel=_TERMS
    ),
]
RoleBudget = Annotated[
    float | None,
    Option(
        metavar="USD", help="Replace the role's cap for a turn or a task.", rich_help_panel=_TERMS
    ),
]
MaxSteps = Annotated[
    int | None,
    Option(
        metavar="N", min=1, help="Pause after this many steps in a turn.", rich_help_panel=_TERMS
    ),
]
Trust = Annotated[
    bool, Option("--trust", help="Use the project's .wakeline/ this once, trusted or not.")
]
Wait = Annotated[
    bool, Option("--wait-for-approval", help="Without a terminal, stay up until someone answers.")
]
Fleet = Annotated[bool, Option("--fleet", help="Run it on a worker of the fleet, and follow it.")]
Worktree = Annotated[bool, Option("--worktree", help="Work on a new branch, in a git worktree.")]
Plan = Annotated[bool, Option("--plan", help="Stay read-only until you approve the model's plan.")]
NoWait = Annotated[
    bool, Option("--no-wait", help="Stop background subagents when the session is done.")
]

All = Annotated[bool, Option("--all", help="Also look in other agents' histories.")]
_WHEN = "A date, `today`, or an age such as 2h or 3d."
Since = Annotated[str | None, Option(metavar="WHEN", help=_WHEN)]
Until = Annotated[str | None, Option(metavar="WHEN", help=_WHEN)]
Folder = Annotated[
    Path | None, Option("--dir", "--cwd", metavar="DIR", help="Only sessions in or below it.")
]
Statuses = Annotated[
    list[str] | None, Option("--status", metavar="STATUS", help="Only these; can be repeated.")
]
Limit = Annotated[
    int | None,
    Option("--limit", "-n", min=1, metavar="N", help="50 if left out; with --json, all."),
]

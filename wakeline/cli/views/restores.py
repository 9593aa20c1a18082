"""Prints the results of `undo`, `redo` and `merge`."""

import shlex
from pathlib import Path

from wakeline.cli import terminal
from wakeline.cli.databases import root_flag
from wakeline.cli.views.files import DOUBT
from wakeline.cli.views.sessions import short_id
from wakeline.events.storage import remote_of
from wakeline.replay.labels import count, printable_name
from wakeline.runtime.snapshots.operation import Outcome
from wakeline.tools.system.snapshots.entries import FILE_LIMIT

_DONE = {"added": "created", "modified": "changed", "deleted": "removed"}
_TO_DO = {"added": "would create", "modified": "would change", "deleted": "would remove"}
_PAST = {"undo": "undid", "redo": "redid", "merge": "merged"}


def report(
    outcome: Outcome,
    dry_run: bool,
    as_json: bool,
    in_conversation: bool = False,
    root: Path | None = None,
) -> int:
    """`root` is the command's --root, which its hints repeat."""
    if as_json:
        terminal.print_json(outcome)
    elif outcome.applied or dry_run:
        verbs = _DONE if outcome.applied else _TO_DO
        terminal.out_lines(
            (
                f"{verbs[file.status]} {printable_name(file.path)}{'' if file.certain else ' *'}",
                None,
            )
            for file in outcome.files
        )
        if not all(file.certain for file in outcome.files):
            terminal.note(f"* {DOUBT}", "dim")
    for name in map(printable_name, outcome.not_restored):
        why = f"it was ignored, unreadable or over {FILE_LIMIT >> 20} MiB"
        terminal.note(f"cannot restore {name}: {why}, so no snapshot contains it", "yellow")
    names = ", ".join(map(printable_name, outcome.conflicts))
    if names and not outcome.applied:
        remedy = _remedy(outcome, in_conversation, root)
        terminal.error(f"nothing was changed, because of conflicts in {names}; {remedy}")
        return 1
    if names:
        terminal.note(f"your edits were overwritten: {names}", "yellow")
    for name in map(printable_name, outcome.skipped):
        terminal.note(f"{name} was edited meanwhile, so it was left as it is", "yellow")
    for name in map(printable_name, outcome.moved_aside):
        terminal.note(f"a file that was too large for a snapshot is now {name}", "yellow")
    for warning in outcome.warnings:
        terminal.note(f"warning: {warning}", "yellow")
    if outcome.interrupted:
        terminal.note(
            "the session was killed during a call, so what you changed just after that counts as "
            "the call's change too; check the list",
            "yellow",
        )
    if outcome.commits:
        commits = "".join(f"\n  {terminal.one_line(commit, 100)}" for commit in outcome.commits)
        terminal.note(f"your branch was not moved, so it keeps these commits:{commits}", "yellow")
    terminal.note(_summary(outcome, in_conversation, root), "dim")
    return int(bool(outcome.not_restored and not outcome.files))


def _flag(root: Path | None) -> str:
    if root and remote_of(root):
        return root_flag(root) or " --root URL"
    return f" --root {shlex.quote(str(root))}" if root else ""


def _remedy(outcome: Outcome, in_conversation: bool, root: Path | None) -> str:
    if outcome.action == "merge":
        return "undo the other changes to those lines, yours or a session's, and merge again"
    elsewhere = f"wakeline {outcome.action} {short_id(outcome.session)}{_flag(root)}"
    command = f"/{outcome.action}" if in_conversation else elsewhere
    return f"they were edited since, and `{command} --force` overwrites those edits"


def _summary(outcome: Outcome, in_conversation: bool, root: Path | None) -> str:
    if not outcome.applied:
        return "this was a dry run, so nothing was changed"
    if outcome.finished:
        return f"finished the {outcome.action} that was interrupted"
    if outcome.action == "merge" and not outcome.files:
        return "there is nothing new to merge"
    turns = (
        f"changes from turn {', '.join(map(str, outcome.turns))}"
        if outcome.turns
        else "the last merge"
    )
    what = turns if outcome.action == "undo" else "the work"
    reverse = "redo" if outcome.action == "undo" else "undo"
    if in_conversation:
        return f"{_PAST[outcome.action]} {what}; /{reverse} reverses that"
    session = short_id(outcome.session)
    return (
        f"{_PAST[outcome.action]} {what} of {session}: {count(len(outcome.files), 'file')} in "
        f"{outcome.workspace}; `wakeline {reverse} {session}{_flag(root)}` reverses that"
    )

"""`/undo`, `/redo` and `/changes`"""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession
from wakeline.cli.chat.slash import flags
from wakeline.cli.views import files, restores
from wakeline.events.errors import UsageError
from wakeline.replay.changes import changes as changes_of
from wakeline.runtime.snapshots import undo as undoing
from wakeline.runtime.snapshots.operation import Outcome


async def undo(chat: ChatSession, _: Keyboard, text: str) -> None:
    await restore(chat, undoing.undo, **flags.parse("undo", text, "to", "force", "dry_run"))


async def redo(chat: ChatSession, _: Keyboard, text: str) -> None:
    await restore(chat, undoing.redo, **flags.parse("redo", text, "force", "dry_run"))


async def changes(chat: ChatSession, _: Keyboard, text: str) -> None:
    given = flags.parse("changes", text, "turn", "stat")
    log = chat.begun().session.path
    found = await asyncio.to_thread(changes_of, log, chat.options.home, given["turn"])
    files.show_changes(found, given["stat"])
    files.report_gaps(found.gaps)


async def restore(
    chat: ChatSession,
    action: Callable[..., Awaitable[Outcome]],
    log: Path | None = None,
    dry_run: bool = False,
    **given: object,
) -> bool:
    """Undo or redo the changes of this session, or of `log`. Return whether that was done."""
    handle, home = chat.between_turns(), chat.options.home
    if dry_run and handle.session.state.jobs.open:
        raise UsageError("a running job may change files at any time; stop it with /jobs stop")
    log = log or handle.session.path
    await chat.view.flush()
    outcome = await handle.restore(
        lambda session: action(log, home, dry_run=dry_run, hosted=session, **given)
    )
    if outcome:
        restores.report(outcome, dry_run, as_json=False, in_conversation=log == handle.session.path)
    return bool(outcome and outcome.applied)

"""`/rewind`: an undo back to an earlier prompt, a fork from just before it, or both."""

from contextlib import suppress
from pathlib import Path

from wakeline.cli import terminal
from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession
from wakeline.cli.chat.slash.files import restore
from wakeline.cli.views.sessions import short_id
from wakeline.events.errors import UsageError
from wakeline.replay.fork import fork
from wakeline.replay.prompts import Prompt, prompts
from wakeline.runtime.snapshots.undo import NothingToUndo, redo, undo

_BOTH, _TALK, _FILES = "the conversation and the files", "the conversation only", "the files only"


async def rewind(chat: ChatSession, keyboard: Keyboard, _: str) -> None:
    session = chat.between_turns().session
    chat.check_can_leave()
    if not (earlier := prompts(session.path)[::-1]):
        raise UsageError("there is no earlier prompt")
    # Two sessions never share a worktree, so such a fork gets a new one with the files of then.
    has_worktree = session.state.terms.worktree is not None
    parts = [_BOTH, _FILES] if has_worktree else [_BOTH, _TALK, _FILES]
    async with keyboard.dialog():
        labels = [terminal.one_line(prompt.text, 200) for prompt in earlier]
        which = await keyboard.choose("Go back to before which prompt?", labels)
        what = None if which is None else await keyboard.choose("Restore what?", parts)
    if which is None or what is None:
        return
    chat.check_can_leave()
    prompt, part = earlier[which], parts[what]
    is_in_place = part == _FILES or (part == _BOTH and not has_worktree)
    if is_in_place and not await _restore_files(chat, session.path, prompt):
        return
    if part != _FILES:
        made = fork(session.path, prompt.before, chat.options.home, Path.cwd(), None, has_worktree)
        terminal.note(f"rewound; /resume {short_id(session.header.id)} has the rest", "cyan")
        await chat.resume(made.path, keeps_settings=True, plan=chat.is_planning)
        keyboard.suggest(prompt.text)


async def _restore_files(chat: ChatSession, log: Path, prompt: Prompt) -> bool:
    """A fork cannot undo the changes that it inherited, so its source does that."""
    has_undone = is_done = False
    with suppress(NothingToUndo):
        if not (has_undone := await restore(chat, undo, log, to=prompt.before)):
            return False
    source = prompt.source
    inherited = next((p for p in prompts(source) if p.id == prompt.id), None) if source else None
    try:
        is_done = not (source and inherited) or await _restore_files(chat, source, inherited)
    finally:
        if has_undone and not is_done:  # Half a rewind would match no point of the conversation.
            await restore(chat, redo, log)
    return is_done

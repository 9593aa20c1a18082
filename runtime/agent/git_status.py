"""Tells the model the git branch and the uncommitted files.

It is told at the start, after compaction, and when a turn starts on another branch. Later changes
to files are its own, or else `file_notices` reports them.
"""

import asyncio

from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.projections.surface import Surface
from wakeline.runtime.agent.file_notices import listed, printable
from wakeline.runtime.workspace import checkout
from wakeline.runtime.workspace.checkout import GitStatus
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system.hidden import HiddenPaths

SOURCE_KIND = "git-status"

_MOST_FILES = 20


class GitStatusNotice:
    def __init__(self, workspace: Workspace, hidden: HiddenPaths, status: GitStatus | None) -> None:
        """`status` is given if git has just been asked, and then serves for the first message."""
        self._root = workspace.root
        self._hidden = hidden
        self._status = status
        self._has_failed = False

    async def refresh(self, surface: Surface, is_turn_start: bool) -> None:
        """Ask git, in a thread, if a message is due. After a failure it waits for the next turn."""
        if self._status or (self._has_failed and not is_turn_start):
            return
        told = surface.latest(SOURCE_KIND)
        is_due = told is None or (is_turn_start and self._is_on_other_branch(told.text))
        if is_due and (self._root / ".git").exists():
            self._status = await asyncio.to_thread(checkout.observe, self._root)
            self._has_failed = self._status is None

    def take(self) -> v.UserMessage | None:
        status, self._status = self._status, None
        return status and v.UserMessage.of(self._text(status), Source(SOURCE_KIND))

    def _is_on_other_branch(self, told: str) -> bool:
        try:
            return not told.startswith(_heading(checkout.current_branch(self._root)))
        except LookupError:
            return False

    def _text(self, status: GitStatus) -> str:
        covers, root = self._hidden.covers, self._root
        files = {name: kind for name, kind in status.files.items() if not covers(f"{root}/{name}")}
        text = _heading(status.branch)
        if status.commit is None:
            text += "There is no commit yet.\n"
        if not files:
            return f"{text}Uncommitted files: none"
        return (
            f"{text}Uncommitted files, by their paths in the workspace. Do not discard or commit "
            f"someone else's changes unless you are asked to:\n{listed(files, _MOST_FILES)}"
        )


def _heading(branch: str | None) -> str:
    name = "none (detached HEAD)" if branch is None else printable(branch)
    return f"Git status at this point; it is not kept up to date.\nBranch: {name}\n"

"""Leaves a repository as it is in the middle of `git worktree add`."""

import shutil
from contextlib import ExitStack
from threading import Timer

from wakeline.events import disk


def add_another_worktree_for_a_second(repository):
    with ExitStack() as adding:
        adding.enter_context(disk.locked_folder(repository.workspace / ".git"))
        # Git has written half of the other worktree's record, which no git can read yet.
        repository.write(".git/worktrees/other/gitdir", "/other/.git\n")
        record = repository.write(".git/worktrees/other/commondir", "").parent
        adding.callback(shutil.rmtree, record)
        Timer(1, adding.pop_all().close).start()

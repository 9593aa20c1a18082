"""Gives a new worktree's filtered files, such as git-crypt's, the content that the user sees.

Git makes the worktree without the filters of the repository's own config, since such a filter is a
program that an agent may be able to write. Here each one runs as any command does: in the sandbox,
and in the log. Only those that the user had configured before the session are used.
"""

import os
import shlex
import time
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path

from wakeline.events import disk
from wakeline.events import vocabulary as v
from wakeline.runtime.session.log import Session
from wakeline.runtime.workspace import unsmudged
from wakeline.runtime.workspace.commands import Commands, SandboxSettings, output_folder
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system import changes, git, gitfilters
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.sandbox.base import Access
from wakeline.tools.system.sandbox.program import Unavailable, find_program

_TIMEOUT = 3600.0
_CHECK_OUT = ("checkout-index", "--force", "-z", "--stdin")
_REFRESH = ("update-index", "-z", "--stdin")


async def apply(
    session: Session, worktree: v.Worktree, workspace: Workspace, sandbox: SandboxSettings
) -> None:
    """Apply the filters that are still due. One that fails is tried again on the next resume."""
    root = workspace.root
    due = unsmudged.read(session, root)
    if due is not None and not due:
        return
    drivers, files = gitfilters.drivers(root), _filtered_files(root)
    if due is None:  # A filter that is not configured yet counts, since the user may add it.
        due = {n for n in files if n not in drivers or (drivers[n].is_local and drivers[n].smudges)}
        unsmudged.write(session, due)
    smudger = _Smudger(session, worktree, workspace._replace(cwd=root), sandbox)
    for name in sorted(due.intersection(drivers)):
        if trouble := await smudger.smudge(name, drivers[name], files.get(name, [])):
            session.notify(
                f"the git filter `{name}` {trouble}, so its files stay as git stores them, and "
                "changes to them cannot be committed"
            )
        else:
            due.remove(name)
            unsmudged.write(session, due)


def _filtered_files(root: Path) -> dict[str, list[str]]:
    """Return the tracked files of each filter."""
    files: dict[str, list[str]] = {}
    tracked = git.run(root, "ls-files", "-z").split("\0")[:-1]
    for name, used in gitfilters.of_files(root, tracked).items():
        if gitfilters.is_filterable(root / name):
            files.setdefault(used, []).append(name)
    return files


@dataclass
class _Smudger:
    _session: Session
    _worktree: v.Worktree
    _workspace: Workspace
    _sandbox: SandboxSettings

    async def smudge(self, name: str, driver: gitfilters.Driver, files: list[str]) -> str | None:
        """Return why the filter was not applied, if it was not."""
        root, dirty = self._workspace.root, set(changes.dirty_files(self._workspace.root))
        if driver.digest != (self._worktree.git_filters or {}).get(name):
            return "is not on record as configured before the session began"
        if script := driver.script_among({*dirty, *changes.committed(root, self._worktree.base)}):
            return f"uses {script}, which the session has changed"
        # After an interruption the files differ only because the command was halfway.
        if self._session.state.terms.open_smudge is None:
            files = [file for file in files if (root / file).exists()]
            if edited := dirty.intersection(files):
                return f"would overwrite the changes to {min(edited)}"
        sandbox = self._confinement()
        if sandbox.program:  # No command can read or replace a hidden file.
            hidden = HiddenPaths(sandbox.hidden_paths, self._workspace.roots)
            files = [file for file in files if not hidden.covers(str(root / file))]
        return await self._run(name, files, sandbox) if files else None

    def _confinement(self) -> SandboxSettings:
        """Bubblewrap has not been looked for if the session's role runs no programs."""
        sandbox = self._sandbox
        if not (sandbox.program or sandbox.trouble or sandbox.mode == "danger-full-access"):
            with suppress(Unavailable):
                sandbox = sandbox._replace(program=find_program(self._workspace.root))
        return sandbox._replace(mode="workspace-write")

    async def _run(self, name: str, files: Sequence[str], sandbox: SandboxSettings) -> str | None:
        session, root = self._session, self._workspace.root
        names = "".join(f"{file}\0" for file in files)
        listing = Path(git.run(root, "rev-parse", "--absolute-git-dir")[:-1], "filtered")
        disk.write_private(listing, os.fsencode(names))
        # Git checks the content of a file that is as new as the index, and the runtime's own
        # `git status` runs no filter. So a file that is not made older would count as modified.
        os.utime(listing, earlier := (time.time() - 2,) * 2)
        steps = [
            ["xargs", "-0", "rm", "-f", "--"],  # Git skips a file that it takes to be up to date.
            ["git", *git.INERT, *_CHECK_OUT],
            ["xargs", "-0", "touch", "-r", str(listing), "--"],
            ["git", *git.INERT, *_REFRESH],
        ]
        command = " && ".join(f"{shlex.join(step)} < {shlex.quote(str(listing))}" for step in steps)
        output = Clipper(output_folder(session) / f"{session.position.next_seq}-filter.txt")
        started = session.append(v.CommandStarted(command, name))
        commands = Commands(session, self._workspace, sandbox, smudging=name)
        async with aclosing(commands):
            ended = await commands.run(command, output.write, _TIMEOUT, Access(), started.seq)
        if code := ended.code or int(ended.timed_out):
            git.run_on_files(root, *_CHECK_OUT, feed=names)
            for file in files:
                os.utime(root / file, earlier)
            git.run_on_files(root, *_REFRESH, feed=names)
        session.append(v.WorktreeSetup(command, code, output.text(), name))
        session.commit()
        return f"failed ({' '.join(output.text().split())[-500:]})" if code else None

"""Applies git's filters, such as those of git-crypt and Git LFS, to the files of a run.

A filter is a program, and it may be one that a task can write. So it runs as any command does: in
the sandbox, and in the log. Only the filters that were configured before the run are used.
"""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from wakeline.events import disk
from wakeline.events.errors import WakelineError
from wakeline.runtime.session.log import Session
from wakeline.runtime.workflows.node_calls import NodeCalls, Ran
from wakeline.tools.system import git, gitfilters

_TIMEOUT = 3600
_NO_QUOTES = str.maketrans("", "", "\"'")


@dataclass
class Filters:
    _session: Session
    _root: Path
    _calls: NodeCalls

    async def smudge(self) -> None:
        """Give a new worktree's filtered files the content that the user sees."""
        if not (self._pinned and self._session.state.terms.worktree):
            return
        usable = {
            name
            for name, driver in gitfilters.drivers(self._root).items()
            if driver.is_local
            and driver.commands.keys() != {"clean"}
            and driver.digest == self._pinned.get(name)
        }
        tracked = git.run(self._root, "ls-files", "-z").split("\0")[:-1] if usable else []
        found = gitfilters.of_files(self._root, tracked) if tracked else {}
        found = {n: f for n, f in found.items() if f in usable and _is_regular(self._root / n)}
        if not found:
            return
        for name in found:  # git skips a file that it takes to be up to date
            (self._root / name).unlink(missing_ok=True)
        ran = await self._git("smudge", "checkout-index --force -z --stdin", found)
        if ran.ok:
            ran = await self._stage("refresh", found)
        if not ran.ok:
            git.run_on_files(self._root, "reset", "--quiet", "--hard")
            self._session.notify(f"filtered files stay as git stores them: {ran.text[-500:]}")

    async def stage(self, key: str, names: Sequence[str]) -> Collection[str]:
        """Stage those of the files that have a filter, and return them.

        Raises `WakelineError` if one of them would be committed without its filter.
        """
        names = [name for name in names if _is_regular(self._root / name)]
        present = [name for name in names if (self._root / name).exists()]
        found = gitfilters.of_files(self._root, present)
        for name, earlier in self._before_the_run(present).items():
            if found.get(name) != earlier:
                raise _refusal(name, earlier, "no longer applies to it in the run's worktree")
        drivers = gitfilters.drivers(self._root) if found else {}
        for name, used in found.items():
            if used not in drivers:
                raise _refusal(name, used, "is not configured")
            if drivers[used].digest != self._pinned.get(used):
                raise _refusal(name, used, "was not configured like this when the run began")
            words = " ".join(drivers[used].commands.values()).translate(_NO_QUOTES).split()
            if script := next((w for w in words if os.path.normpath(w) in names), None):
                raise _refusal(name, used, f"uses {script}, which the run has changed")
        if found and not (ran := await self._stage(key, found)).ok:
            name, used = next(iter(found.items()))
            raise _refusal(name, used, f"failed ({ran.text[-500:].strip()})")
        return found.keys()

    @property
    def _pinned(self) -> Mapping[str, str]:
        assert self._session.state.run.started is not None
        return self._session.state.run.started.git_filters

    def _before_the_run(self, names: Sequence[str]) -> dict[str, str]:
        """The filters by the run's first commit, and by the user's checkout, committed or not."""
        if (worktree := self._session.state.terms.worktree) is None:
            return {}
        with TemporaryDirectory() as scratch:
            git.run(self._root, "read-tree", worktree.base, index=(index := Path(scratch, "index")))
            at_base = gitfilters.of_files(self._root, names, index)
        return at_base | gitfilters.of_files(Path(worktree.repository), names)

    async def _stage(self, key: str, found: Mapping[str, str]) -> Ran:
        # Git checks the content of a file that is as new as the index, and the runtime's own
        # `git status` runs no filter. So without this, the file would always count as modified.
        for path in (self._root / name for name in found):
            os.utime(path, (earlier := path.stat().st_mtime - 2, earlier))
        return await self._git(key, "update-index --add --replace -z --stdin", found)

    async def _git(self, key: str, verb: str, found: Mapping[str, str]) -> Ran:
        listing = Path(git.run(self._root, "rev-parse", "--absolute-git-dir")[:-1], "filtered")
        disk.write_private(listing, b"".join(os.fsencode(f"{name}\0") for name in found))
        # Unless a filter is required, git takes the file as it is when the filter fails.
        required = sorted({f"--config-env=filter.{name}.required=YES" for name in found.values()})
        words = shlex.join(["git", "-C", str(self._root), *git.INERT, *required, *verb.split()])
        command = f"YES=true {words} < {shlex.quote(str(listing))}"
        key = f"{key}:turn{self._calls.turn}:filters"
        return await self._calls.run(key, command, repeatable=True, timeout_sec=_TIMEOUT)


def _is_regular(path: Path) -> bool:
    """Git filters neither links nor submodules."""
    return not (path.is_symlink() or path.is_dir())


def _refusal(name: str, used: str, why: str) -> WakelineError:
    return WakelineError(
        f"nothing was committed, because {name} needs the git filter `{used}`, which {why}; the "
        "files are still in the run's worktree"
    )

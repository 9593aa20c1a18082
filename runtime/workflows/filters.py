"""Sees to it that a run commits a filtered file, as git-crypt and Git LFS have, through its filter.

A filter is a program, and it may be one that a task can write. So it runs as any command does: in
the sandbox, and in the log. Only the filters that were configured before the run are used.
"""

import os
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from wakeline.events import disk
from wakeline.events.errors import WakelineError
from wakeline.runtime.session.log import Session
from wakeline.runtime.workflows.node_calls import NodeCalls, Ran
from wakeline.runtime.workspace import unsmudged
from wakeline.tools.system import changes, git, gitfilters

_TIMEOUT = 3600
# A blob is unfiltered if a user would see it just as it is stored, although the filter changes it.
_CHECK_BLOBS = """\
while IFS= read -rd '' blob && IFS= read -rd '' name; do
  [ "$(git hash-object -- "$name" 2>/dev/null)" = $blob ] && continue
  raw=$(git hash-object --no-filters -- "$name" 2>/dev/null)
  seen=$(set -o pipefail; git cat-file --filters --path="$name" $blob | git hash-object --stdin) &&
    [ "$seen" != $blob ] && [ "$raw" != $blob ] && continue
  [ "$(git cat-file blob $blob | git hash-object --stdin --path="$name")" = $blob ] && continue
  echo "a commit holds $name without its git filter"; exit 1
done"""


class _Unusable(Exception):
    """A file's filter cannot be applied."""

    def __init__(self, name: str, used: str, why: str) -> None:
        super().__init__(f"{name} needs the git filter `{used}`, which {why}")


@dataclass
class Filters:
    _session: Session
    _root: Path
    _calls: NodeCalls

    async def check_commits(self, key: str) -> None:
        """Raise `WakelineError` if a commit of the run may hold a file without its filter.

        A task can commit by itself, and a push sends each commit and not only the last.
        """
        if (worktree := self._session.state.terms.worktree) is None:
            return
        blobs = _blobs_since(self._root, worktree.base)
        try:
            found = self._filters_of(sorted({name for _, name in blobs}))
        except _Unusable as error:
            raise _bad_commits(f"the committed file {error}") from None
        fields = [field for blob in blobs if blob[1] in found for field in blob]
        if fields and not (ran := await self._run(f"{key}:commits", _CHECK_BLOBS, fields)).ok:
            raise _bad_commits(ran.text[-500:].strip())

    async def stage(self, key: str, names: Sequence[str]) -> Collection[str]:
        """Stage those of the files that have a filter, and return them.

        Raises `WakelineError` if one of them would be committed without its filter.
        """
        paths = {name: self._root / name for name in names}
        present = [
            n for n, path in paths.items() if gitfilters.is_filterable(path) and path.exists()
        ]
        try:
            found = self._filters_of(present)
            if found and not (ran := await self._stage(key, found.keys())).ok:
                raise _Unusable(*min(found.items()), f"failed ({ran.text[-500:].strip()})")
        except _Unusable as error:
            raise WakelineError(
                f"nothing was committed, because {error}; the files are still in the run's worktree"
            ) from None
        return found.keys()

    def _filters_of(self, names: Sequence[str]) -> dict[str, str]:
        """Return the filter of each file that has one. Raise `_Unusable` unless all can be used."""
        if not names:
            return {}
        found = gitfilters.of_files(self._root, names)
        for name, earlier in self._before_the_run(names).items():
            if found.get(name) != earlier:
                raise _Unusable(name, earlier, "no longer applies to it in the run's worktree")
        for used, name in {used: name for name, used in found.items()}.items():
            if why := self._why_unusable(used):
                raise _Unusable(name, used, why)
        return found

    def _why_unusable(self, used: str) -> str | None:
        worktree = self._session.state.terms.worktree
        if (driver := gitfilters.drivers(self._root).get(used)) is None:
            return "is not configured"
        if worktree is None or worktree.git_filters is None:
            if driver.is_local:  # A task could have written that config, but not the global one.
                return "is in the repository's own config, and this run has no record of that"
        elif driver.digest != worktree.git_filters.get(used):
            return "was not configured like this when the run began"
        changed = changes.dirty_files(self._root)
        changed += changes.committed(self._root, worktree.base) if worktree else []
        if script := driver.script_among(changed):
            return f"uses {script}, which the run has changed"
        if driver.smudges and used in (unsmudged.read(self._session, self._root) or ()):
            return "could not be applied to the run's worktree"
        return None

    def _before_the_run(self, names: Sequence[str]) -> dict[str, str]:
        """Return the filter that each file had before a task could edit `.gitattributes`.

        It looks at the commit that the run started from, and at the user's checkout, where a rule
        may not be committed yet.
        """
        if (worktree := self._session.state.terms.worktree) is None:
            return {}
        with TemporaryDirectory() as scratch:
            git.run(self._root, "read-tree", worktree.base, index=(index := Path(scratch, "index")))
            at_base = gitfilters.of_files(self._root, names, index)
        return at_base | gitfilters.of_files(Path(worktree.repository), names)

    async def _stage(self, key: str, names: Collection[str]) -> Ran:
        # Git checks the content of a file that is as new as the index, and the runtime's own
        # `git status` runs no filter. So without this, the file would always count as modified.
        for path in (self._root / name for name in names):
            os.utime(path, (earlier := path.stat().st_mtime - 2, earlier))
        strict = gitfilters.strict_settings(gitfilters.drivers(self._root))
        # Only a worktree's commands have these settings already.
        settings = {} if self._session.state.terms.worktree else strict
        words = [word for item in settings.items() for word in ("-c", "=".join(item))]
        words += ["update-index", "--add", "--replace", "-z", "--stdin"]
        return await self._run(key, shlex.join(["git", *git.INERT, *words]), names)

    async def _run(self, key: str, command: str, fields: Iterable[str]) -> Ran:
        """Run a command in the workspace's root, with the fields as its input."""
        listing = Path(git.run(self._root, "rev-parse", "--absolute-git-dir")[:-1], "filtered")
        disk.write_private(listing, b"".join(os.fsencode(f"{field}\0") for field in fields))
        line = f"cd {shlex.quote(str(self._root))} && {command} < {shlex.quote(str(listing))}"
        key = f"{key}:turn{self._calls.turn}:filters"
        return await self._calls.run(key, line, repeatable=True, timeout_sec=_TIMEOUT)


def _blobs_since(root: Path, base: str) -> list[tuple[str, str]]:
    """Return the id and the name of each version of a file that was committed after `base`."""
    commits = git.run(root, "rev-list", f"{base}..HEAD")
    words = ("diff-tree", "--stdin", "-r", "-c", "-z", "--root", "--no-commit-id", "--no-renames")
    fields = git.run(root, *words, feed=commits).split("\0") if commits else []
    blobs = set()
    for entry, name in zip(fields[::2], fields[1::2], strict=False):
        # An entry has a colon for each parent. The commit's own mode and id follow the parents'.
        parts = entry.split()
        if parts[entry.count(":")].startswith("100"):
            blobs.add((parts[-2], name))
    return sorted(blobs)


def _bad_commits(why: str) -> WakelineError:
    return WakelineError(f"check the run's branch before you merge or push it: {why}")

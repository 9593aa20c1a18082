"""Takes the snapshots of one workspace.

`git status` on a private index finds the files that may have changed. Only those are read, and the
new tree is the last one with them replaced. Writing the index costs half as much as a status, so it
is brought up to date only now and then. Between sessions it is kept as a cache.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from wakeline.events.errors import WakelineError
from wakeline.tools.system import git
from wakeline.tools.system.files import is_under, workspace_of
from wakeline.tools.system.snapshots import entries, private, project
from wakeline.tools.system.snapshots.entries import (
    ABSENT,
    FILE_LIMIT,
    UNSTORED,
    Delta,
    Entry,
    Version,
)
from wakeline.tools.system.snapshots.repository import EMPTY_TREE, Repository, TookTooLong, name_for

MOST_FILES, MOST_BYTES = 200_000, 4 << 30  # that one snapshot may add
_LISTING_SECONDS = 15
_MOST_UNINDEXED = 100
_COARSEST_TIME = 2.0  # seconds between two times that a file can have
# This outranks every `.gitattributes`, so git compares the bytes as they are.
_NO_CONVERSIONS = "* -text -filter -ident -working-tree-encoding\n"
_NEVER_STORED = re.compile(r"(^|/)(\.git(/|$)|\.wakeline-\w+\.tmp$|$)", re.IGNORECASE)


class TooLarge(WakelineError):
    pass


class _Read(NamedTuple):
    """What was last read of a file that the index does not have yet."""

    entry: Entry | None
    stamp: tuple[int, ...] | None
    since: float  # when it was first seen with this stamp
    is_settled: bool  # It was read so long after that, that a change must alter the stamp.


class Scanner:
    """Its methods block, and only one may run at a time."""

    def __init__(self, repository: Repository, root: Path, home: Path) -> None:
        self.tree = EMPTY_TREE
        self._repository, self._root, self._home = repository, root, home
        self._cache = repository.folder / "indexes" / name_for(root)
        self._unindexed: dict[str, _Read] = {}
        self._resources = ExitStack()
        self._is_saved = False
        self._folder = Path()  # its own git folder, which `open` makes

    def open(self, wanted: Collection[str] = ()) -> None:
        """Take the first snapshot. It covers the `wanted` files even if they are ignored."""
        root, repository = self._root, self._repository
        if is_under(Path.home().resolve(), root) and not (root / ".git").exists():
            raise TooLarge("it is a home folder, or holds one")
        self._resources.enter_context(repository.writing())
        self._make_git_folder()
        with ThreadPoolExecutor(1) as pool:
            asking = pool.submit(project.tracked_but_ignored, root)
            self.reload_ignore_rules()
            is_known = self._start_from_cache() or self._start_from_commit()
            wanted = {*wanted, *asking.result()}
        if is_known:
            self._drop_ignored(keep=wanted)
        try:
            listed = self._status(None if is_known else _LISTING_SECONDS)
        except TookTooLong:
            raise TooLarge(f"listing its files takes over {_LISTING_SECONDS} s") from None
        listed |= {f"{name}/": None for name in wanted if os.path.lexists(root / name / ".git")}
        self._store(listed, wanted, update_index=bool(listed))
        self._save_index()

    def close(self) -> None:
        if self._is_saved:  # A later status may have added file times to the index.
            self._save_index()
        self._resources.close()

    def take(self, wanted: Collection[str] = (), *, only: bool = False) -> dict[str, Delta]:
        """Take a snapshot, and return what has changed. With `only`, just `wanted` is looked at.

        A wanted file that is ignored is covered from now on, which does not count as a change.
        """
        listed = {} if only else {n: r.entry for n, r in self._unindexed.items()} | self._status()
        covered = {*listed, *self._unindexed}
        deltas = self._store(listed, wanted)
        return {n: d for n, d in deltas.items() if d.before or n in covered or n not in wanted}

    def take_written(self, names: Collection[str]) -> dict[str, Delta]:
        """Take a snapshot of just these files, which the last one has covered."""
        return self._store({}, names)

    def reload_ignore_rules(self) -> None:
        rules = [project.ignore_rules(self._root)]
        if is_under(self._home, self._root):
            escaped = re.sub(r"[\\*?\[ ]", r"\\\g<0>", str(self._home.relative_to(self._root)))
            rules.append(os.fsencode(f"/{escaped}/"))
        (self._folder / "info" / "exclude").write_bytes(b"\n".join([*rules, b""]))

    def ignored_in(self, tree: str, names: Collection[str]) -> set[str]:
        """Return the names that the `.gitignore` files of an earlier snapshot ignore."""
        listing = self._repository.diff(EMPTY_TREE, tree)
        rules = {
            name: entry.id
            for name, (_, entry) in listing.items()
            if entry and entry.mode != UNSTORED and os.path.basename(name) == ".gitignore"
        }
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            for name, text in zip(rules, self._repository.blobs([*rules.values()]), strict=True):
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(text)
            feed = b"".join(os.fsencode(f"./{name}\0") for name in names)
            env = self._env | {"GIT_WORK_TREE": folder}
            words = ("check-ignore", "--no-index", "-z", "--stdin")
            found = self._repository.git(*words, feed=feed, env=env, codes=(0, 1))
        return {name[2:] for name in os.fsdecode(found).split("\0")[:-1]}

    @property
    def _env(self) -> dict[str, str]:
        return {
            "GIT_DIR": str(self._folder),
            "GIT_OBJECT_DIRECTORY": str(self._repository.objects),
            "GIT_WORK_TREE": str(self._root),
        }

    def _git(self, *arguments: str, limit: float | None = None) -> str:
        return os.fsdecode(self._repository.git(*arguments, env=self._env, limit=limit))

    def _make_git_folder(self) -> None:
        """Each scanner has its own index, so sessions never wait for each other's lock."""
        for name in ("tmp", "indexes"):
            (self._repository.folder / name).mkdir(exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=self._repository.folder / "tmp")
        self._folder = Path(self._resources.enter_context(scratch))
        for name in ("refs", "info"):
            (self._folder / name).mkdir()
        for name in ("HEAD", "config"):
            shutil.copy(self._repository.folder / name, self._folder)
        (self._folder / "info" / "attributes").write_text(_NO_CONVERSIONS)

    def _start_from_cache(self) -> bool:
        try:
            os.link(
                self._cache, self._folder / "index"
            )  # Git replaces an index, and never edits it.
            self.tree = self._git("write-tree").strip()
        except (OSError, git.GitError):
            (self._folder / "index").unlink(missing_ok=True)
            return False
        (self._folder / "HEAD").write_text(self.tree)
        return True

    def _start_from_commit(self) -> bool:
        """The first status then compares every file with the commit, and few have to be stored."""
        commit = project.commit(self._root)
        if commit is None:
            return False
        _check_size(len(commit.sizes), sum(commit.sizes))
        self._repository.copy(commit.tree, commit.objects)
        self.tree = self._repository.edit(commit.tree, ((n, ABSENT) for n in commit.submodules))
        self._update_index()
        return True

    def _drop_ignored(self, keep: set[str]) -> None:
        """Stop covering the files that have become ignored, or that an earlier session wanted."""
        ignored = self._git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        names = [
            name
            for name in ignored.split("\0")[:-1]
            if name not in keep
            and self._root not in workspace_of((self._root / name).parent).parents
        ]
        if names:
            self.tree = self._repository.edit(self.tree, ((name, ABSENT) for name in names))
            self._update_index()

    def _status(self, limit: float | None = None) -> dict[str, Entry | None]:
        """Return the index's entry for each file that differs. `name/` is a nested repository."""
        words = ("status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=dirty")
        listed: dict[str, Entry | None] = {}
        for row in self._git(*words, limit=limit).split("\0")[:-1]:
            if row.startswith("? "):
                listed[row[2:]] = None
            else:
                _, _, _, _, mode, _, _, id_, name = row.split(" ", 8)
                listed[name] = Entry(mode, id_)
        return listed

    def _store(
        self, listed: dict[str, Entry | None], wanted: Collection[str], update_index: bool = False
    ) -> dict[str, Delta]:
        """Read the files, put those that have changed into the tree, and return the changes."""
        root = self._root
        # Once the index has a file of a nested repository, git treats that as any other folder.
        nested = [
            folder + name
            for folder in listed
            if folder.endswith("/")
            for name in git.visible_files(root / folder, links=True)
        ]
        others = {*nested, *wanted}.difference(listed, self._unindexed)
        before = dict.fromkeys(wanted) | listed | self._repository.look_up(self.tree, others)
        before |= {name: self._unindexed[name].entry for name in before.keys() & self._unindexed}
        store = f"{self._home.relative_to(root)}/" if is_under(self._home, root) else "/"
        names = [n for n in before if not (_NEVER_STORED.search(n) or n.startswith(store))]
        _check_size(len(names), 0)
        found = {name: entries.stat_of(root, name) for name in names}
        _check_size(0, sum(s.st_size for s in found.values() if s and s.st_size <= FILE_LIMIT))
        deltas: dict[str, Delta] = {}

        def changed() -> Iterator[tuple[str, Version]]:
            for name, status in found.items():
                if (version := self._read(name, status)) and version.entry != before[name]:
                    deltas[name] = Delta(before[name], version.entry)
                    yield name, version

        self.tree = self._repository.edit(self.tree, changed())
        # Git would take a folder in the place of an unstored file for a submodule, and skip it.
        update_index |= any(not delta.is_stored and not delta.after for delta in deltas.values())
        if update_index or nested or len(self._unindexed) > _MOST_UNINDEXED:
            self._update_index()
        return dict(sorted(deltas.items()))

    def _read(self, name: str, status: os.stat_result | None) -> Version | None:
        """Returns None if the file is sure to be as it was last read."""
        stamp, last, now = _stamp(status), self._unindexed.get(name), time.monotonic()
        if last and last.stamp == stamp and last.is_settled:
            return None
        version = entries.read(self._root, name, status)
        if status and version.entry and not (last and last.stamp == stamp):
            private.remember(self._repository, name, version.entry, status.st_mode)
        since = last.since if last and last.stamp == stamp else now
        self._unindexed[name] = _Read(version.entry, stamp, since, now - since > _COARSEST_TIME)
        return version

    def _update_index(self) -> None:
        self._git("read-tree", "--reset", "-i", self.tree)
        # Status also compares the index with HEAD, which is quick when they have the same tree.
        (self._folder / "HEAD").write_text(self.tree)
        self._unindexed.clear()

    def _save_index(self) -> None:
        with suppress(OSError):
            (link := self._folder / "link").unlink(missing_ok=True)
            os.link(self._folder / "index", link)
            link.replace(self._cache)
            self._is_saved = True


def _stamp(status: os.stat_result | None) -> tuple[int, ...] | None:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _check_size(files: int, size: int) -> None:
    if files > MOST_FILES:
        raise TooLarge(f"it has over {MOST_FILES:,} files")
    if size > MOST_BYTES:
        raise TooLarge(f"its files take over {MOST_BYTES >> 30} GiB")

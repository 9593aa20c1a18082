"""What a sandbox looks like from inside: all is read-only, and a few mounts open or hide parts."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from wakeline.events import disk
from wakeline.tools.system.files import is_under
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.sandbox import refmounts, secrets
from wakeline.tools.system.sandbox.base import Access
from wakeline.tools.system.sandbox.program import is_within
from wakeline.tools.system.sandbox.repository import (
    git_paths,
    linked_git_folder,
    of_submodules,
    submodule_pointers,
)

# These are replaced by empty folders, since sockets live there.
_EMPTIED = (Path("/tmp"), Path("/run"), Path("/var/tmp"))
_CACHE = Path("/run/wakeline-cache")
_CACHE_VARIABLES = (
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "POETRY_CACHE_DIR",
    "npm_config_cache",
    "YARN_CACHE_FOLDER",
    "BUN_INSTALL_CACHE_DIR",
    "GOCACHE",
)

Mounts = dict[Path, tuple[str, ...]]  # This maps each target to its option and any source.


class Plan(NamedTuple):
    mounts: Mounts
    guarded: list[Path]  # They must not be created either, which no mount can prevent.

    @property
    def words(self) -> list[str]:
        """The mounts as bubblewrap's options."""
        words = []
        for target in sorted(self.mounts, key=lambda path: len(path.parts)):  # the deeper one wins
            words += [*self.mounts[target], str(target)]
        for target, how in self.mounts.items():
            if how == ("--tmpfs",) and target not in _EMPTIED:
                words += ["--remount-ro", str(target)]  # a write that vanishes would mislead
        return words


@dataclass(frozen=True)
class Layout:
    workspace: Path
    home: Path  # This is wakeline's home, which is hidden.
    writable: Sequence[Path]  # empty in read-only mode; else the workspace comes first
    scratch: Path  # the session's; it holds what the command sees as /tmp
    cache: Path
    hidden: HiddenPaths
    guards_refs: bool  # The workspace is a session's worktree, and shares its refs with the user.
    guarded: Sequence[Path] = ()  # These are kept read-only, as `.wakeline` is.
    shown: Sequence[Path] = ()  # These can be read, even in a folder that is hidden.
    private: Sequence[Path] = ()  # These are hidden as the home is, whatever the access.
    _needed_by_path: dict[str, list[Path]] = field(default_factory=dict)

    def environment(self, env: Mapping[str, str], access: Access) -> dict[str, str]:
        inside = dict(env) if access.credentials else secrets.without_credentials(env)
        if access.credentials:  # A `git` planted in the workspace must not get the credentials.
            entries = env.get("PATH", os.defpath).split(os.pathsep)
            entries.sort(key=lambda entry: is_within(entry, self.writable))
            inside["PATH"] = os.pathsep.join(entries)
        inside |= {name: f"{_CACHE}/{name.lower()}" for name in _CACHE_VARIABLES}
        return inside | {"TMPDIR": "/tmp"}

    def plan(self, env: Mapping[str, str], access: Access) -> Plan:
        """Work out the mounts from the files as they are now. `env` is the host's environment."""
        if access.read_only and self.writable:
            return replace(self, writable=[]).plan(env, access)
        if access.unguarded:
            kept = [path for path in self.guarded if path.resolve() not in access.unguarded]
            return replace(self, guarded=kept).plan(env, access._replace(unguarded=()))
        repository, guarded, named = git_paths(self.workspace)
        if access.sets_up and (own := linked_git_folder(self.workspace)):
            theirs = {*of_submodules(own), *submodule_pointers(self.workspace)}
            guarded = [path for path in guarded if path not in theirs]
        opened = [*self.writable, *repository] if self.writable else []
        opened += access.opened
        guarded = [self.workspace / ".wakeline", *self.guarded, *guarded, *access.guarded]
        guarded = [path for path in guarded if _is_under(path, opened)]
        mounts = self._mounts(env, access, repository, opened, guarded)
        mounts |= self._ref_mounts(access)
        hidden = self.hidden.existing()
        mounts = (
            _anchors([*named, *hidden, *filter(os.path.exists, self.guarded)], opened, mounts)
            | mounts
        )
        for path in hidden:
            if _is_visible(path, mounts):
                mounts[path] = cover(path)
        return Plan(mounts, guarded)

    def changes_mounts(self, access: Access) -> bool:
        has_more_refs = self.guards_refs and (access.all_refs or access.new_refs)
        more_paths = (access.shown, access.opened, access.guarded, access.private, access.unguarded)
        return bool(access.credentials or access.nests or has_more_refs or any(more_paths))

    def shown_as_they_are(self, env: Mapping[str, str]) -> list[Path]:
        """Return the paths that commands see although they may lie in a folder that is emptied."""
        return [self.workspace, self.home, *self.writable, *self.shown, *self._needed(env)]

    def _needed(self, env: Mapping[str, str]) -> list[Path]:
        """These are worked out once for each PATH. They only show things, and guard nothing."""
        if (path := env.get("PATH", "")) not in self._needed_by_path:
            self._needed_by_path[path] = _still_needed(path)
        return [one for one in self._needed_by_path[path] if one.exists()]

    def _ref_mounts(self, access: Access) -> Mounts:
        is_guarded = self.guards_refs and self.writable and not access.all_refs
        if not (is_guarded and (own := linked_git_folder(self.workspace))):
            return {}
        mounts = refmounts.for_worktree(own, access.new_refs, self.scratch)
        return {target: how for target, how in mounts.items() if os.path.exists(how[1])}

    def _mounts(
        self,
        env: Mapping[str, str],
        access: Access,
        repository: list[Path],
        opened: list[Path],
        guarded: list[Path],
    ) -> Mounts:
        disk.make_private_dirs(self.scratch / "tmp")
        disk.make_private_dirs(self.cache)
        mounts: Mounts = {path: ("--tmpfs",) for path in _EMPTIED if not path.is_symlink()}
        if not access.nests:  # Codex would look for the mount's source, which is hidden
            mounts[Path("/tmp")] = ("--bind", str(self.scratch / "tmp"))
        mounts[_CACHE] = ("--bind", str(self.cache))
        shown = [*(path for path in self.shown if not _is_under(path, opened)), *access.shown]
        sockets = _in_emptied(secrets.sockets(env)) if access.credentials else []
        mounts |= {path: ("--ro-bind", str(path)) for path in (*self._needed(env), *sockets)}
        mounts |= {path: ("--ro-bind", str(path)) for path in (self.workspace, *repository)}
        mounts |= {path: ("--ro-bind", str(path)) for path in shown if path.exists()}
        mounts |= {path: ("--bind", str(path)) for path in opened if path.exists()}
        for path in access.private:
            disk.make_private_dirs(own := self.scratch / "private" / path.name)
            mounts[path] = ("--bind", str(own))
        for path in (path.resolve() for path in guarded if path.exists()):
            if _is_under(path, opened):  # a planted link must not uncover what is hidden
                mounts[path] = ("--ro-bind", str(path))
        for path in (
            *filter(os.path.exists, self.private),
            self.home,
            *secrets.hidden_paths(env, access.credentials),
        ):
            if path not in (self.workspace, *opened, *access.shown) and _is_visible(path, mounts):
                mounts[path] = cover(path)
        for number, npmrc in enumerate([] if access.credentials else secrets.npmrc_files(env)):
            if _is_visible(npmrc, mounts):
                copy = self.scratch / f"npmrc{number}"
                refmounts.update_copy(copy, secrets.npmrc_without_tokens(npmrc))
                mounts[npmrc] = ("--ro-bind", str(copy))
        exclude = self.workspace / ".git/info/exclude"
        fixed = filter(os.path.exists, [self.workspace / ".wakeline", *self.guarded])
        names = [os.path.relpath(path, self.workspace) for path in fixed if self.writable]
        if names and exclude.resolve() == exclude and exclude.is_file():
            # `git stash -u` and `git clean` would fail halfway on a file they cannot remove.
            patterns = os.fsencode("".join(f"\n/{name}" for name in names) + "\n")
            refmounts.update_copy(self.scratch / "exclude", exclude.read_bytes() + patterns)
            mounts[exclude] = ("--ro-bind", str(self.scratch / "exclude"))
        return mounts


def _still_needed(search_path: str) -> list[Path]:
    """Return the paths inside the emptied folders that commands still need."""
    names = [os.path.expanduser("~"), "/etc/resolv.conf", "/run/current-system"]
    names += [sys.base_prefix, os.path.realpath(sys.executable)]  # for the supervisor
    for entry in filter(os.path.isabs, search_path.split(os.pathsep)):
        venv = os.path.dirname(entry)
        names.append(venv if os.path.exists(f"{venv}/pyvenv.cfg") else entry)
    return _in_emptied(names)


def _in_emptied(names: Sequence[str]) -> list[Path]:
    roots = tuple(f"{root}/" for root in _EMPTIED)
    spellings = {spelling for name in names for spelling in (name, os.path.realpath(name))}
    return [Path(name) for name in spellings if name.startswith(roots)]


def cover(path: Path) -> tuple[str, ...]:
    return ("--tmpfs",) if path.is_dir() else ("--ro-bind", "/dev/null")


def _anchors(paths: Sequence[Path], opened: Sequence[Path], mounts: Mounts) -> Mounts:
    """Mount the writable folders above some paths, since renaming one would uncover the path."""
    above = {folder for path in paths if _is_under(path, opened) for folder in path.parents}
    return {
        folder: ("--bind", str(folder))
        for folder in above
        if _mount_of(folder, mounts) in opened and folder.is_dir() and folder.resolve() == folder
    }


def _mount_of(path: Path, mounts: Mounts) -> Path | None:
    return next((parent for parent in (path, *path.parents) if parent in mounts), None)


def _is_visible(path: Path, mounts: Mounts) -> bool:
    above = _mount_of(path, mounts)
    return above is None or mounts[above][1:] == (str(above),)


def _is_under(path: Path, roots: Sequence[Path]) -> bool:
    return any(is_under(path, root) for root in roots)

"""Builds the bubblewrap command line: all is read-only, and a few mounts open or hide parts."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wakeline.events import disk
from wakeline.tools.system.files import is_under
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.sandbox import apparmor, refmounts, secrets
from wakeline.tools.system.sandbox.repository import git_paths, linked_git_folder
from wakeline.tools.system.sandbox.undo import Unmounted

_NAMESPACES = ("--unshare-user-try", "--unshare-pid", "--unshare-ipc")
_BASE = ("--ro-bind", "/", "/", *_NAMESPACES, "--die-with-parent")
_DEVICES = ("--dev", "/dev", "--proc", "/proc", "--cap-drop", "ALL")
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


class Access(NamedTuple):
    """The extra access that one command gets."""

    network: bool = False
    credentials: bool = False
    shown: Sequence[Path] = ()  # These are readable, although they are normally hidden.
    opened: Sequence[Path] = ()  # These are writable, even in read-only mode.
    guarded: Sequence[Path] = ()  # These stay read-only inside the opened paths.
    private: Sequence[Path] = ()  # These folders are replaced by empty ones of the command's own.
    nests: bool = False  # it starts a sandbox of its own
    all_refs: bool = False  # in a worktree, it may change the user's stash, branches and tags
    new_refs: Sequence[str] = ()  # in a worktree, it may create these
    skips_tags: bool = False  # in a worktree, its fetches bring no tags along
    named_files: Sequence[str] = ()  # If these are protected, their secrets are not masked.


class Confinement(NamedTuple):
    prefix: list[str]  # the words that go before the command
    # After the command, these are the guarded paths that it created or replaced.
    undone: list[Path]


class Unavailable(Exception):
    """Bubblewrap is missing, or cannot start here."""

    def __init__(self, cause: str, cure: str | None = None) -> None:
        super().__init__(
            f"{cause} until you apply the cure in `wakeline doctor`" if cure else cause
        )
        self.cause, self.cure = cause, cure


def which(name: str, workspace: Path) -> str | None:
    """Find a program on the PATH, but not in the workspace, where one could be planted."""
    path = [entry for entry in os.get_exec_path() if not _is_within(entry, [workspace])]
    return shutil.which(name, path=os.pathsep.join(path))


def find_program(workspace: Path) -> str:
    """Return the path of a working bubblewrap, or raise `Unavailable`."""
    program = which("bwrap", workspace)
    if program is None:
        raise Unavailable("bubblewrap is not installed")
    trial = [program, *_BASE, *_DEVICES, "--unshare-net", "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(
            trial, capture_output=True, stdin=subprocess.DEVNULL, timeout=10, env={}
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"bubblewrap cannot start ({error})") from None
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        if apparmor.is_the_cause(cause):
            raise Unavailable(f"AppArmor stops bubblewrap ({cause})", apparmor.cure(program))
        raise Unavailable(f"bubblewrap cannot start ({cause})")
    return program


@dataclass(frozen=True)
class Sandbox:
    program: str
    workspace: Path
    home: Path  # This is wakeline's home, which is hidden.
    writable: Sequence[Path]  # empty in read-only mode; else the workspace comes first
    scratch: Path  # the session's; it holds what the command sees as /tmp
    cache: Path
    hidden: HiddenPaths
    guards_refs: bool  # The workspace is a session's worktree, and shares its refs with the user.
    aside: Path  # Files that a command should not have created are moved here.
    # This tells whether the user, and not the command, created a path.
    is_the_users: Callable[[Path], bool]

    def environment(self, env: Mapping[str, str], access: Access) -> dict[str, str]:
        inside = dict(env) if access.credentials else secrets.without_credentials(env)
        if access.credentials:  # A `git` planted in the workspace must not get the credentials.
            entries = env.get("PATH", os.defpath).split(os.pathsep)
            entries.sort(key=lambda entry: _is_within(entry, self.writable))
            inside["PATH"] = os.pathsep.join(entries)
        inside |= {name: f"{_CACHE}/{name.lower()}" for name in _CACHE_VARIABLES}
        return inside | {"TMPDIR": "/tmp"}

    @contextmanager
    def around(self, cwd: Path, env: Mapping[str, str], access: Access) -> Iterator[Confinement]:
        """Confine one command. `env` is the host's environment."""
        repository, guarded, named = git_paths(self.workspace)
        opened = [*self.writable, *repository] if self.writable else []
        opened += access.opened
        guarded = [self.workspace / ".wakeline", *guarded, *access.guarded]
        guarded = [path for path in guarded if _is_under(path, opened)]
        mounts = self._mounts(env, access, repository, opened, guarded)
        mounts |= self._ref_mounts(access)
        hidden = self.hidden.existing()
        mounts = _anchors([*named, *hidden], opened, mounts) | mounts
        for path in hidden:
            if _is_visible(path, mounts):
                mounts[path] = _cover(path)
        words = [self.program, *_BASE, *([] if access.network else ["--unshare-net"])]
        if access.nests and os.getuid() == 0:
            words += ["--unshare-user", "--uid", "1000", "--gid", "1000"]
        for target in sorted(mounts, key=lambda path: len(path.parts)):  # the deeper one wins
            words += [*mounts[target], str(target)]
        for target in mounts:
            if mounts[target] == ("--tmpfs",) and target not in _EMPTIED:
                words += ["--remount-ro", str(target)]  # a write that vanishes would mislead
        confinement = Confinement([*words, *_DEVICES, "--chdir", str(cwd)], [])
        unmounted = Unmounted(guarded)
        try:
            yield confinement
        finally:
            confinement.undone.extend(unmounted.restore(self.aside, self.is_the_users))

    def _ref_mounts(self, access: Access) -> Mounts:
        is_guarded = self.guards_refs and self.writable and not access.all_refs
        if not (is_guarded and (own := linked_git_folder(self.workspace))):
            return {}
        return refmounts.for_worktree(own, access.new_refs, self.scratch)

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
        mounts |= {path: ("--ro-bind", str(path)) for path in _still_needed(env, access)}
        mounts |= {path: ("--ro-bind", str(path)) for path in (self.workspace, *repository)}
        mounts |= {path: ("--ro-bind", str(path)) for path in access.shown if path.exists()}
        mounts |= {path: ("--bind", str(path)) for path in opened if path.exists()}
        for path in access.private:
            disk.make_private_dirs(own := self.scratch / "private" / path.name)
            mounts[path] = ("--bind", str(own))
        for path in (path.resolve() for path in guarded if path.exists()):
            if _is_under(path, opened):  # a planted link must not uncover what is hidden
                mounts[path] = ("--ro-bind", str(path))
        for path in (self.home, *secrets.hidden_paths(env, access.credentials)):
            if path not in (self.workspace, *opened, *access.shown) and _is_visible(path, mounts):
                mounts[path] = _cover(path)
        for number, npmrc in enumerate([] if access.credentials else secrets.npmrc_files(env)):
            if _is_visible(npmrc, mounts):
                (copy := self.scratch / f"npmrc{number}").write_bytes(
                    secrets.npmrc_without_tokens(npmrc)
                )
                mounts[npmrc] = ("--ro-bind", str(copy))
        exclude = self.workspace / ".git/info/exclude"
        has_config = self.writable and (self.workspace / ".wakeline").exists()
        if has_config and exclude.resolve() == exclude and exclude.is_file():
            # `git stash -u` and `git clean` would fail halfway on a folder they cannot remove.
            (self.scratch / "exclude").write_bytes(exclude.read_bytes() + b"\n/.wakeline/\n")
            mounts[exclude] = ("--ro-bind", str(self.scratch / "exclude"))
        return mounts


def _still_needed(env: Mapping[str, str], access: Access) -> list[Path]:
    """Return the paths inside the emptied folders that commands still need."""
    names = [os.path.expanduser("~"), "/etc/resolv.conf", "/run/current-system"]
    for entry in filter(os.path.isabs, env.get("PATH", "").split(os.pathsep)):
        venv = os.path.dirname(entry)
        names.append(venv if os.path.exists(f"{venv}/pyvenv.cfg") else entry)
    names += secrets.sockets(env) if access.credentials else []
    roots = tuple(f"{root}/" for root in _EMPTIED)
    spellings = {spelling for name in names for spelling in (name, os.path.realpath(name))}
    return [Path(name) for name in spellings if name.startswith(roots) and os.path.exists(name)]


def _cover(path: Path) -> tuple[str, ...]:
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


def _is_within(entry: str, roots: Sequence[Path]) -> bool:
    return not os.path.isabs(entry) or _is_under(Path(entry).resolve(), roots)


def _is_under(path: Path, roots: Sequence[Path]) -> bool:
    return any(is_under(path, root) for root in roots)

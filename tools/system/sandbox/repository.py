"""The parts of a repository that a command needs, and those that would let it out of the sandbox.

Git runs what its hooks and config name, with the rights of whoever calls it next.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wakeline.tools.system import refs
from wakeline.tools.system.files import is_under
from wakeline.tools.system.sandbox import gitconfig

_STEERING = ("config", "config.worktree", "hooks", "commondir")


class GitPaths(NamedTuple):
    writable: list[Path]  # being mounted also keeps them from being renamed
    guarded: list[Path]  # read-only if they exist, and not to be created if they do not
    named: list[Path]  # those of the guarded paths that a setting or a link leads to


def git_paths(workspace: Path) -> GitPaths:
    folders, guarded = _layout(workspace)
    configs = [folder / name for folder in folders for name in ("config", "config.worktree")]
    places = [*gitconfig.named_places(workspace, configs), *(f / "hooks" for f in folders)]
    places += [link for place in places for link in _links_in(place)]
    real_folder = cache(os.path.realpath)  # This runs before each command.
    places += filter(None, [_elsewhere(str(place), real_folder) for place in places])
    above = os.path.dirname(workspace)
    named = [
        place
        for place in dict.fromkeys(places)
        if place not in guarded and not is_under(above, place)
    ]
    return GitPaths(folders, [*guarded, *named], named)


def _elsewhere(path: str, real_folder: Callable[[str], str]) -> Path | None:
    """Return the real path, if a link makes it another one."""
    folder = os.path.dirname(path)
    is_real = real_folder(folder) == folder and not os.path.islink(path)
    return None if is_real else Path(os.path.realpath(path))


def linked_git_folder(workspace: Path) -> Path | None:
    """Return the git folder of a linked worktree."""
    pointer = workspace / ".git"
    own = _pointed_at(pointer, "gitdir:")
    # A command may have written the pointer, so the repository has to point back.
    is_linked = own.parent.name == "worktrees" and _pointed_at(own / "gitdir") == pointer
    return own if is_linked else None


def _layout(workspace: Path) -> tuple[list[Path], list[Path]]:
    """Return the workspace's git folders, and the paths that are guarded in any repository."""
    pointer = workspace / ".git"
    if pointer.is_dir():
        folder = pointer.resolve()
        link = [pointer] if pointer.is_symlink() else []
        return [folder], link + _guarded(folder, workspace)
    if not pointer.is_file():
        return [], []
    if own := linked_git_folder(workspace):
        common = own.parent.parent
        shared = (common / name for name in ("HEAD", "index", "worktrees"))
        others = [path for path in shared if path.exists()]
        mine = [own / name for name in (*_STEERING, "gitdir", refs.OWNED)]
        mine += of_submodules(own)
        return [common, own], [pointer, *_guarded(common, workspace), *others, *mine]
    own = _pointed_at(pointer, "gitdir:")
    if (tree := _setting(own, "worktree")) and (own / tree).resolve() == workspace:  # a submodule
        return [own], [pointer, *_guarded(own, workspace)]
    return [], [pointer]


def _links_in(folder: Path) -> list[Path]:
    """A hook is often a link to a script in the workspace."""
    try:
        with os.scandir(folder) as entries:
            return [Path(entry.path) for entry in entries if entry.is_symlink()]
    except OSError:
        return []


def _guarded(folder: Path, workspace: Path) -> list[Path]:
    paths = [folder / name for name in (*_STEERING, "info/attributes")]
    if (folder / "worktrees").exists():
        paths.append(folder / "worktrees")
    return [*paths, *of_submodules(folder), *submodule_pointers(workspace)]


def of_submodules(folder: Path) -> list[Path]:
    paths = []
    for parent, folders, files in os.walk(folder / "modules"):
        if "HEAD" in files:
            paths += [Path(parent, name) for name in _STEERING]
            folders[:] = set(folders) & {"modules"}
    return paths


def submodule_pointers(checkout: Path) -> list[Path]:
    """Only real folders below the checkout count, so that the recursion ends."""
    paths = []
    with suppress(OSError, ValueError):
        modules = (checkout / ".gitmodules").read_text(errors="replace")
        for name in dict.fromkeys(re.findall(r"path *= *(.+)", modules)):
            if (pointer := (folder := checkout / name) / ".git").is_file():
                is_below = folder != checkout and folder.resolve() == folder
                paths += [pointer, *(submodule_pointers(folder) if is_below else ())]
    return paths


def _pointed_at(file: Path, prefix: str = "") -> Path:
    try:
        target = os.fsdecode(file.read_bytes()).removeprefix(prefix).strip()
        return Path(os.path.realpath(file.parent / target))
    except (OSError, ValueError):
        return file


def _setting(folder: Path, name: str) -> str | None:
    try:
        config = (folder / "config").read_text(errors="replace")
    except OSError:
        return None
    found = re.findall(rf"(?im)^\s*{name}\s*=\s*(.+)$", config)
    return found[-1].strip().strip('"') if found else None

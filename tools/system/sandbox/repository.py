"""The parts of a repository that a command needs, and those that would let it out of the sandbox.

Git runs what its hooks and config name, with the rights of whoever calls it next.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_STEERING = ("config", "config.worktree", "hooks", "commondir")


class GitPaths(NamedTuple):
    writable: list[Path]  # being mounted also keeps them from being renamed
    guarded: list[Path]  # read-only if they exist, and not to be created if they do not


def git_paths(workspace: Path) -> GitPaths:
    pointer = workspace / ".git"
    if pointer.is_dir():
        folder = pointer.resolve()
        link = [pointer] if pointer.is_symlink() else []
        return GitPaths([folder], link + _guarded(folder, workspace))
    if not pointer.is_file():
        return GitPaths([], [])
    own = _pointed_at(pointer, "gitdir:")
    # A command may have written the pointer, so the repository has to point back.
    if own.parent.name == "worktrees" and _pointed_at(own / "gitdir") == pointer:
        common = own.parent.parent
        shared = (common / name for name in ("HEAD", "index", "worktrees"))
        others = [path for path in shared if path.exists()]
        mine = [own / name for name in (*_STEERING, "gitdir")]
        return GitPaths([common, own], [pointer, *_guarded(common, workspace), *others, *mine])
    if (tree := _setting(own, "worktree")) and (own / tree).resolve() == workspace:  # a submodule
        return GitPaths([own], [pointer, *_guarded(own, workspace)])
    return GitPaths([], [pointer])


def _guarded(folder: Path, workspace: Path) -> list[Path]:
    paths = [folder / name for name in _STEERING]
    if hooks := _setting(folder, "hooksPath"):
        paths.append(workspace / os.path.expanduser(hooks))
    if (folder / "worktrees").exists():
        paths.append(folder / "worktrees")
    for parent, folders, files in os.walk(folder / "modules"):
        if "HEAD" in files:
            paths += [Path(parent, name) for name in _STEERING]
            folders[:] = set(folders) & {"modules"}
    with suppress(OSError):
        modules = (workspace / ".gitmodules").read_text(errors="replace")
        pointers = (workspace / name / ".git" for name in re.findall(r"path *= *(.+)", modules))
        paths += [pointer for pointer in pointers if pointer.is_file()]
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

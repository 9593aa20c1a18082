"""Describes the project and the saved notes to the model, before the first prompt.

Every start waits for this, so it runs no process and its cost does not grow with the repository.
It uses only words of its own about the project, since a repository may be a stranger's.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from wakeline.runtime.config.stack import read_start, survey
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.builtin.memory import tool as memory
from wakeline.tools.builtin.memory.notes import NoteStore

SOURCE_KIND = "preamble"

_LONGEST_WALK = 1_000  # entries, outside git
_NOT_THE_PROJECTS = ("node_modules", "__pycache__", "venv")


def compose(workspace: Workspace, test_command: str | None, has_memory: bool) -> str:
    root = workspace.root
    stack, tests = survey(root)
    if test_command:
        testing = f"`{test_command}`"
    else:
        testing = "probably " + " or ".join(f"`{t}`" for t in tests) if tests else "none found"
    text = (
        "About the project, going by the files in its root:\n"
        f"Stack: {', '.join(stack) or 'not recognised'}\n"
        f"Tests: {testing}\n"
        f"Size: {_tracked(root) or _counted(root)}"
    )
    if has_memory:
        notes = NoteStore(workspace.home, workspace.lasting_project)
        text += "\n\n" + memory.framed(memory.newest(notes))
    return text.rstrip()


def _tracked(root: Path) -> str | None:
    """The header of git's index has the number of its entries."""
    folder = root / ".git"
    if pointer := re.match(rb"gitdir: ([^\0\r\n]+)", read_start(folder, 4096)):  # as in a worktree
        folder = root / os.fsdecode(pointer[1])
    header = read_start(folder / "index", 12)
    count = int.from_bytes(header[8:]) if header.startswith(b"DIRC") else 0
    return f"{_files(count)} in git" if count else None


def _counted(root: Path) -> str:
    count = 0
    for seen, is_file in enumerate(_entries(root)):
        if seen == _LONGEST_WALK:
            return f"over {_LONGEST_WALK:,} files and folders"
        count += is_file
    return _files(count)


def _entries(root: Path) -> Iterator[bool]:
    """For each entry below `root`, whether it is a file of the project."""
    folders = [str(root)]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    counts = not entry.name.startswith(".") and entry.name not in _NOT_THE_PROJECTS
                    is_folder = entry.is_dir(follow_symlinks=False)
                    if counts and is_folder:
                        folders.append(entry.path)
                    yield counts and not is_folder
        except OSError:
            continue


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"

"""Describes the project and the saved notes to the model, before the first prompt.

Every start waits for this, so it runs no process and its cost does not grow with the repository.
It uses only words of its own about the project, since a repository may be a stranger's.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import webencodings

from wakeline.events import disk, jsontext
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.builtin.memory import tool as memory
from wakeline.tools.builtin.memory.notes import NoteStore

SOURCE_KIND = "preamble"

_LONGEST_WALK = 1_000  # entries, outside git
_NOT_THE_PROJECTS = ("node_modules", "__pycache__", "venv")

# A file in the root, the stack that it shows, and how that stack usually runs its tests.
_MARKERS = (
    ("package.json", "Node.js", None),
    ("tsconfig.json", "TypeScript", None),
    ("deno.json", "Deno", "deno test"),
    ("pyproject.toml", "Python", None),
    ("setup.py", "Python", None),
    ("requirements.txt", "Python", None),
    ("manage.py", "Django", "python manage.py test"),
    ("Cargo.toml", "Rust", "cargo test"),
    ("go.mod", "Go", "go test ./..."),
    ("pom.xml", "Maven", "mvn test"),
    ("build.gradle", "Gradle", "gradle test"),
    ("build.gradle.kts", "Gradle", "gradle test"),
    ("Gemfile", "Ruby", None),
    (".rspec", "Ruby", "bundle exec rspec"),
    ("composer.json", "PHP", None),
    ("mix.exs", "Elixir", "mix test"),
    ("Package.swift", "Swift", "swift test"),
    ("pubspec.yaml", "Dart", "dart test"),
    ("CMakeLists.txt", "CMake", "ctest"),
)
_NODE_MANAGERS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}
_NODE_PACKAGES = ("next", "react", "vue", "svelte", "@angular/core", "express", "vitest", "jest")
_PYTHON_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt")


def compose(workspace: Workspace, test_command: str | None, has_memory: bool) -> str:
    root = workspace.root
    stack, tests = _survey(root)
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
        text += "\n\n" + memory.framed(memory.newest(NoteStore(workspace.home, workspace.project)))
    return text.rstrip()


def _survey(root: Path) -> tuple[list[str], list[str]]:
    """The stack, and the commands that may run the tests, the project's own first."""
    found = [(stack, test) for name, stack, test in _MARKERS if os.path.exists(root / name)]
    stack = [stack for stack, _ in found]
    tests = ["make test"] if re.search(rb"(?m)^test *:(?!=)", _head(root / "Makefile")) else []
    if "Node.js" in stack:
        text, _ = webencodings.decode(_head(root / "package.json"), "utf-8")
        package = jsontext.as_object(text) or {}
        scripts, *needed = (
            part if isinstance(part := package.get(key), dict) else {}
            for key in ("scripts", "dependencies", "devDependencies")
        )
        locks = (tool for name, tool in _NODE_MANAGERS.items() if os.path.exists(root / name))
        manager = next(locks, "npm")
        stack += [manager, *(n for n in _NODE_PACKAGES if any(n in part for part in needed))]
        if "test" in scripts and "no test specified" not in str(scripts["test"]):
            tests.append("bun run test" if manager == "bun" else f"{manager} test")
    if any(os.path.exists(root / name) for name in ("pytest.ini", "conftest.py")) or (
        "Python" in stack and any(b"pytest" in _head(root / name) for name in _PYTHON_FILES)
    ):
        tests.append("uv run pytest" if os.path.exists(root / "uv.lock") else "pytest")
    tests += [test for _, test in found if test]
    return list(dict.fromkeys(stack)), list(dict.fromkeys(tests))


def _tracked(root: Path) -> str | None:
    """The header of git's index has the number of its entries."""
    folder = root / ".git"
    if pointer := re.match(rb"gitdir: ([^\0\r\n]+)", _head(folder, 4096)):  # as in a worktree
        folder = root / os.fsdecode(pointer[1])
    header = _head(folder / "index", 12)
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


def _head(path: Path, size: int = 1 << 17) -> bytes:
    try:
        with disk.open_regular(path) as file:
            return file.read(size)
    except OSError:
        return b""

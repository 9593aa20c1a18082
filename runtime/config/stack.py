"""Recognises a project's stack, and how it runs its tests, from the files in its root.

It runs no process. Its words are its own, since a repository may be a stranger's.
"""

import os
import re
from pathlib import Path

import webencodings

from wakeline.events import disk, jsontext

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


def survey(root: Path) -> tuple[list[str], list[str]]:
    """The stack, and the commands that may run the tests, the project's own first."""
    found = [(stack, test) for name, stack, test in _MARKERS if os.path.exists(root / name)]
    stack = [stack for stack, _ in found]
    tests = (
        ["make test"]
        if re.search(rb"(?m)^(\xef\xbb\xbf)?test *:(?!=)", read_start(root / "Makefile"))
        else []
    )
    if "Node.js" in stack:
        package = jsontext.as_object(_text(root / "package.json")) or {}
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
        "Python" in stack and any("pytest" in _text(root / name) for name in _PYTHON_FILES)
    ):
        tests.append("uv run pytest" if os.path.exists(root / "uv.lock") else "pytest")
    tests += [test for _, test in found if test]
    return list(dict.fromkeys(stack)), list(dict.fromkeys(tests))


def _text(path: Path) -> str:
    return str(webencodings.decode(read_start(path), "utf-8")[0])


def read_start(path: Path, size: int = 1 << 17) -> bytes:
    try:
        with disk.open_regular(path) as file:
            return file.read(size)
    except OSError:
        return b""

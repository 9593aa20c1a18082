"""Proposes a project's `test_command` and `setup_command`, from the files in its root.

A run tests in a new worktree and without the network. So the set-up command must fetch all that
the tests need, and nothing may depend on what is installed in the user's checkout.
"""

import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from wakeline.events.errors import UsageError
from wakeline.runtime.config import jsonfile, yamlfile
from wakeline.runtime.config.stack import read_start, survey

# A file, the command that installs what it lists, and the folders outside the workspace that this
# writes to. Within one stack, the first file that exists decides.
_INSTALLS = (
    (
        ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", ""),
        (".yarnrc.yml", "yarn install --immutable", ""),
        ("yarn.lock", "yarn install --frozen-lockfile", ""),
        ("bun.lock*", "bun install --frozen-lockfile", ""),
        ("package-lock.json", "npm ci", ""),
        ("package.json", "npm install --no-package-lock", ""),
    ),
    (("Cargo.toml", "cargo fetch", "~/.cargo/registry ~/.cargo/git"),),
    (("go.mod", "go mod download", "~/go/pkg"),),
    # Maven and Gradle fetch some of their plugins only when the tests run.
    (("pom.xml", "mvn -B test -Dmaven.test.failure.ignore", "~/.m2/repository"),),
    (("build.gradle*", "gradle test --continue || true", "~/.gradle"),),
    (("Gemfile", "bundle config set --local path vendor/bundle && bundle install", ""),),
    (("composer.json", "composer install", ""),),
    (("mix.exs", "mix deps.get", "~/.hex"),),
)
_WRAPPERS = {"mvn": "mvnw", "gradle": "gradlew"}
_TEST_EXTRAS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    "requirements.txt requirements-dev.txt requirements_dev.txt dev-requirements.txt "
    "requirements-test.txt test-requirements.txt requirements/test.txt requirements/tests.txt"
)
_TEST_FILES = ("test_*.py", "*_test.py", "test*/test_*.py", "test*/*/test_*.py", "test*/*_test.py")


class Proposal(NamedTuple):
    setup_command: str | None = None
    test_command: str | None = None
    writable_paths: tuple[str, ...] = ()

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value}

    def lines(self) -> dict[str, str]:
        """Each setting as a line of config.yaml. No value has a character that needs quoting."""
        return {
            key: f"{key}: {value if isinstance(value, str) else '[' + ', '.join(value) + ']'}"
            for key, value in self.settings().items()
        }


def propose(root: Path) -> Proposal:
    stack, tests = survey(root)
    setups, paths = [], []
    for rows in _INSTALLS:
        if row := next((row for row in rows if any(root.glob(row[0]))), None):
            setups.append(_with_wrapper(root, row[1]))
            paths += row[2].split()
    if "Ruby" in stack and re.search(rb"TestTask|task:? :?test", read_start(root / "Rakefile")):
        tests.append("bundle exec rake test")
    python = _for_python(root, stack, any("pytest" in test for test in tests))
    setups += filter(None, [python.setup_command])
    if python.test_command:
        # A Makefile would not use a virtual environment that only the set-up command knows.
        is_in_venv = python.test_command.startswith(".venv")
        tests.insert(int(tests[:1] == ["make test"] and not is_in_venv), python.test_command)
    test = _with_wrapper(root, tests[0]) if tests else None
    setup = " && ".join(f"({one})" if "||" in one and setups[1:] else one for one in setups)
    return Proposal(setup or None, test, tuple(paths))


def unreadable_files(root: Path) -> Iterator[str]:
    """Name each file whose content a proposal has to do without, and the cause."""
    for name, parse in (("package.json", jsonfile.document), ("pyproject.toml", _toml)):
        try:
            if (root / name).is_file():
                parse(yamlfile.read(root / name))
        except (UsageError, ValueError, RecursionError) as error:
            yield f"skipped the content of {name}: {error}"


def _toml(data: bytes) -> dict[str, Any]:
    return tomllib.loads(data.decode("utf-8-sig"))


def _with_wrapper(root: Path, command: str) -> str:
    program, _, rest = command.partition(" ")
    wrapper = _WRAPPERS.get(program)
    return f"./{wrapper} {rest}" if wrapper and (root / wrapper).is_file() else command


def _for_python(root: Path, stack: list[str], names_pytest: bool) -> Proposal:
    has_tests = names_pytest or any(any(root.glob(pattern)) for pattern in _TEST_FILES)
    is_django = "Django" in stack and not names_pytest
    if not (has_tests or is_django or "Python" in stack):
        return Proposal()
    project: dict[str, Any] = {}
    with suppress(ValueError, RecursionError):
        project = _toml(read_start(root / "pyproject.toml"))
    extra = _first_in(project, "project", "optional-dependencies")
    group = _first_in(project, "dependency-groups")
    # A manager installs only what the project lists, and unittest needs nothing.
    runner = "pytest" if names_pytest else "python -m unittest discover"
    runner += " -s tests" if not names_pytest and (root / "tests").is_dir() else ""
    runner = "python manage.py test" if is_django else runner
    if (root / "uv.lock").exists():
        setup = "uv sync --frozen" + (f" --extra {extra}" if extra else "")
        setup += f" --group {group}" if group and group != "dev" else ""
        test = f"uv run --no-sync {runner}"
    elif (root / "poetry.lock").exists():
        setup, test = "poetry install", f"poetry run {runner}"
    elif b"[testenv" in read_start(root / "tox.ini") and shutil.which("tox"):
        return Proposal("tox -e py --notest", "tox -e py --skip-pkg-install")
    else:
        wanted = [f"-r {name}" for name in _REQUIREMENTS.split() if (root / name).is_file()]
        if "build-system" in project or (root / "setup.py").exists():
            wanted.append(f"-e '.[{extra}]'" if extra else "-e .")
        wanted += [f"--group {group}"] if group else []
        if not wanted:  # It has no dependencies, so the user's own Python will do.
            plain = "python3 manage.py test" if is_django else "pytest"
            return Proposal(None, plain if has_tests or is_django else None)
        upgrade = " && .venv/bin/pip install -U pip" if group else ""  # `--group` is recent.
        wanted += [] if is_django else ["pytest"]
        setup = f"python3 -m venv .venv{upgrade} && .venv/bin/pip install {' '.join(wanted)}"
        test = f".venv/bin/{runner if is_django else 'python -m pytest'}"
    return Proposal(setup, test if has_tests or is_django else None)


def _first_in(table: Any, *keys: str) -> str | None:
    """Return the name under which a table of pyproject.toml lists the tests' dependencies."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return next((name for name in _TEST_EXTRAS if isinstance(table, dict) and name in table), None)

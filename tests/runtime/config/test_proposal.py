import pytest

from wakeline.runtime.config.proposal import propose

PACKAGE = {"package.json": '{"scripts": {"test": "jest"}}'}
PYTEST = {"pyproject.toml": "[build-system]\n[project.optional-dependencies]\ntest = ['pytest']"}
VENV = "python3 -m venv .venv && .venv/bin/pip install"


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        ({}, None, None),
        (PACKAGE | {"package-lock.json": ""}, "npm ci", "npm test"),
        (PACKAGE | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm test"),
        (PACKAGE | {"yarn.lock": "", ".yarnrc.yml": ""}, "yarn install --immutable", "yarn test"),
        (PACKAGE | {"bun.lockb": ""}, "bun install --frozen-lockfile", "bun run test"),
        ({"package.json": "[", "package-lock.json": ""}, "npm ci", None),
        ({"Cargo.toml": ""}, "cargo fetch", "cargo test"),
        ({"go.mod": "", "Makefile": "test: build\n"}, "go mod download", "make test"),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw -B test -Dmaven.test.failure.ignore", "./mvnw test"),
        ({"tests/test_a.py": ""}, None, "pytest"),
        (PYTEST, f"{VENV} -e '.[test]' pytest", ".venv/bin/python -m pytest"),
        (PYTEST | {"uv.lock": ""}, "uv sync --frozen --extra test", "uv run --no-sync pytest"),
        (PYTEST | {"poetry.lock": ""}, "poetry install", "poetry run pytest"),
        (
            {"manage.py": "", "requirements.txt": "django"},
            f"{VENV} -r requirements.txt",
            ".venv/bin/python manage.py test",
        ),
        ({"pyproject.toml": "= broken", "conftest.py": ""}, None, "pytest"),
    ],
)
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_commands_are_proposed_from_the_files(tmp_path, files, setup, test, start):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(start + text, newline="\r\n" if start else "\n")
    assert propose(tmp_path)[:2] == (setup, test)


def test_tox_is_proposed_only_if_it_is_installed(tmp_path, monkeypatch):
    (tmp_path / "tox.ini").write_text("[testenv]\ncommands = pytest")
    (tmp_path / "setup.py").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert propose(tmp_path).test_command == ".venv/bin/python -m pytest"
    (tmp_path / "tox").touch(0o755)
    assert propose(tmp_path).test_command == "tox -e py --skip-pkg-install"


@pytest.mark.parametrize("flags", [[], ["--accept"]])
def test_init_sets_its_proposal_only_when_told_to(harness, flags):
    for name, text in (PYTEST | {"Cargo.toml": "", "build.gradle": ""}).items():
        harness.write(name, text)
    harness.env["PATH"] = ""  # No package manager is asked for its registry.
    proposed = harness.cli("init", "--json", *flags).json["proposed"]
    assert set(proposed) == {"setup_command", "test_command", "writable_paths"}
    assert (
        f"test_command: {proposed['test_command']}\n"
        in (harness.workspace / ".wakeline/config.yaml").read_text()
    )
    shown = harness.cli("config", "--json").json
    rows = {key: row["value"] for key, row in shown.items()}
    assert all((rows.get(key) == value) == bool(flags) for key, value in proposed.items())

"""The package registries that a project's stack installs from, for `init` to propose."""

from pathlib import Path

# Files in a project's root, and the hosts that their tools download from by default.
_REGISTRIES = (
    ("pyproject.toml setup.py requirements*.txt Pipfile", "pypi.org files.pythonhosted.org"),
    ("package.json", "registry.npmjs.org"),
    ("yarn.lock", "registry.yarnpkg.com"),
    ("deno.json deno.jsonc", "jsr.io registry.npmjs.org"),
    ("Cargo.toml", "index.crates.io static.crates.io"),
    ("go.mod", "proxy.golang.org sum.golang.org"),
    ("Gemfile", "rubygems.org"),
    ("mix.exs", "repo.hex.pm builds.hex.pm"),
    ("pubspec.yaml", "pub.dev"),
)


def hosts_for(root: Path) -> list[str]:
    """It goes by file names alone, since a stranger's repository must not choose the hosts."""
    found = (
        hosts for names, hosts in _REGISTRIES if any(any(root.glob(name)) for name in names.split())
    )
    return list(dict.fromkeys(" ".join(found).split()))

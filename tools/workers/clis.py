"""Lists the worker CLIs, and decides which of the host's variables and folders each one gets."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from wakeline.events import disk
from wakeline.tools.system.sandbox import secrets
from wakeline.tools.system.sandbox.base import Access
from wakeline.tools.system.sandbox.program import which
from wakeline.tools.workers.base import Cli
from wakeline.tools.workers.claude import Claude
from wakeline.tools.workers.codex import Codex
from wakeline.tools.workers.opencode import Opencode
from wakeline.tools.workers.xdev import Xdev

CLIS: dict[str, type[Cli]] = {"claude": Claude, "opencode": Opencode, "codex": Codex, "xdev": Xdev}


def find(name: str, workspace: Path) -> str | None:
    """Find a CLI.

    Its folder is resolved, so that a relative link works in the sandbox too. Its name is kept,
    because a shim depends on it.
    """
    program = which(name, workspace)
    return program and str(Path(program).parent.resolve() / name)


def credentials(cli: Cli, provider_keys: Collection[str]) -> tuple[dict[str, str], set[str]]:
    """Return the CLI's own credential variables, and the names of the host's other ones."""
    env = cli.job.env
    names = {name for name in env if name in provider_keys or name.endswith("_API_KEY")}
    names |= env.keys() - secrets.without_credentials(env).keys()
    own = {name: env[name] for name in names if cli.owns(name)}
    return own, names - own.keys()


def access(cli: Cli, program: Path, workspace: Path) -> Access:
    """Give a CLI the network and its state, but protect what the user's next session runs."""
    opened, private = [], []
    folders = {workspace, cli.job.cwd}
    guarded = [folder / name for folder in folders for name in cli.PROJECT_SETTINGS]
    for home in cli.homes():
        # Only what exists can be mounted.
        for name in ("", *home.private, *(name for name in home.settings if name.endswith("/"))):
            if not (home.path / name).is_symlink():
                disk.make_private_dirs(home.path / name)
        opened.append(home.path)
        private += [home.path / name for name in home.private]
        guarded += [home.path / name for name in home.settings]
        known = (*home.state, *home.private)
        entries = home.path.iterdir()
        guarded += [path for path in entries if not any(fnmatchcase(path.name, k) for k in known)]
    keys = [path for name, path in secrets.credential_files(cli.job.env) if cli.owns(name)]
    shown = [*cli.settings(), *keys, _installation(program)]
    return Access(True, False, shown, opened, guarded, private, cli.NESTS)


def _installation(program: Path) -> Path:
    real = program.resolve()
    packages = re.match(r".*?/node_modules(?=/)", str(real))
    return Path(packages[0]) if packages else real

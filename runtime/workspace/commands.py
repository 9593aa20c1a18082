"""Runs a session's commands. Each is logged first, and runs in the sandbox if there is one.

No command gets a provider's key, and the secrets of protected files are masked in its output.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from wakeline.events import vocabulary as v
from wakeline.runtime.config import project
from wakeline.runtime.config.schema import Config
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.recovery import process_mark
from wakeline.runtime.workspace import unsmudged
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system import git, gitfilters, processes, refs
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.sandbox.bubblewrap import Access, Sandbox
from wakeline.tools.system.sandbox.hints import hints
from wakeline.tools.system.sandbox.repository import linked_git_folder
from wakeline.tools.system.secretfiles import SecretFiles, is_env_file

SCRATCH = "scratch"  # in the session's folder

# Keys of model providers that may be set although no provider here is configured to use them.
_OTHER_KEYS = (
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_API_KEY",
    "GEMINI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_ADMIN_KEY",
    "XAI_API_KEY",
    # And those of `serve`, with which a command could approve itself.
    "WAKELINE_TOKEN",
    "TELEGRAM_BOT_TOKEN",
)
_NO_SECRETS = ("HOME", "HOSTNAME", "LANG", "LOGNAME", "PATH", "PWD", "SHELL", "USER")
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


class SandboxSettings(NamedTuple):
    mode: v.SandboxMode
    writable_paths: Sequence[str]  # besides the workspace
    hidden_paths: Sequence[str]
    hidden_variables: set[str]
    program: str | None = None  # bubblewrap, if commands are sandboxed
    trouble: str | None = None  # why they are not, although they should be


def output_folder(session: Session) -> Path:
    """The folder that keeps output which is too long for the log."""
    return session.path.parent.resolve() / "output"


def cache_of(home: Path, workspace: Path) -> Path:
    """Each workspace has its own package caches, so one project cannot poison another's."""
    return home / "cache" / "packages" / sha256(os.fsencode(workspace)).hexdigest()[:16]


def provider_keys(config: Config) -> set[str]:
    """The names of the environment variables that may hold a key."""
    providers = config.providers.values()
    in_headers = {name for provider in providers for name in provider.header_variables}
    keys = filter(None, (provider.api_key_env for provider in providers))
    return {*_OTHER_KEYS, *keys, *in_headers.difference(_NO_SECRETS)}


class Commands:
    def __init__(
        self,
        session: Session,
        workspace: Workspace,
        settings: SandboxSettings,
        is_secret: Callable[[str], bool] = is_env_file,
        smudging: str | None = None,  # the git filter that these commands apply to the worktree
    ) -> None:
        self._smudging = smudging
        self._secrets = SecretFiles(workspace.roots, is_secret)
        self._session = session
        self._workspace = workspace
        hidden = settings.hidden_variables
        self._env = {k: value for k, value in os.environ.items() if k not in hidden} | _UNATTENDED
        self._sandbox = None
        if settings.program:
            root, home, worktree = workspace.root, workspace.home, session.state.terms.worktree
            extra = (
                (root / os.path.expanduser(name)).resolve() for name in settings.writable_paths
            )
            self._sandbox = Sandbox(
                settings.program,
                root,
                home,
                [] if settings.mode == "read-only" else [root, *extra],
                hidden=HiddenPaths(settings.hidden_paths, workspace.roots),
                guards_refs=workspace.in_worktree,
                aside=session.path.parent / "undone",
                is_the_users=lambda path: project.is_trusted(home, path),
                scratch=session.path.parent / SCRATCH,
                cache=cache_of(home, Path(worktree.repository) if worktree else root),
            )

    async def run(
        self, command: str, output: Clipper, timeout: float, access: Access, call_seq: int | None
    ) -> processes.Exit:
        """Run a command once its start is on disk. For a tool call, `tool/call` is that start."""
        session = self._session
        seq = session.append(v.CommandStarted(command)).seq if call_seq is None else call_seq
        session.commit()
        mark = process_mark(session, seq)
        cwd = self._workspace.cwd
        with (
            self._claiming(access),
            self.confined(cwd, mark, access, output.write) as (prefix, env),
            self._secrets.mask(output.write, approved=access.named_files) as write,
        ):
            bash = shutil.which("bash", path=env.get("PATH")) or "/bin/bash"
            return await processes.run(
                [*prefix, bash, "-c", command],
                cwd=cwd,
                env=env,
                mark=mark,
                timeout=timeout,
                on_output=write,
                wrapped=bool(prefix),
            )

    @contextmanager
    def _claiming(self, access: Access) -> Iterator[None]:
        """The branches that a command creates in a worktree are the session's own from then on."""
        try:
            yield
        finally:
            root = self._workspace.root
            new = [name for name in access.new_refs if name.startswith(refs.HEADS)]
            if new and self._workspace.in_worktree and (folder := linked_git_folder(root)):
                refs.claim(folder, [name for name in new if git.commit_of(root, name)])

    @contextmanager
    def confined(
        self, cwd: Path, mark: str, access: Access, say: Callable[[bytes], None]
    ) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Yields the words to put before a program to confine it, and its environment."""
        sandbox, settings = self._sandbox, self._git_settings(access)
        if sandbox is None:
            yield [], git.with_settings(self._env, settings)
            return
        with sandbox.around(cwd, self._env, access) as (prefix, undone):
            env = git.with_settings(sandbox.environment(self._env, access), settings)
            yield [*prefix, "--setenv", processes.MARK, mark, "--"], env
        for path in undone:
            self._session.notify(f"{path} appeared during a command; it is now in {sandbox.aside}")
            say(os.fsencode(f"\n{path}: Read-only file system; the change was undone\n"))

    def _git_settings(self, access: Access) -> dict[str, str]:
        """In a worktree, git must obey the user's filters and leave the user's tags alone."""
        if not self._workspace.in_worktree:
            return {}
        root = self._workspace.root
        settings: dict[str, str] = {}
        with suppress(git.GitError):  # The command may be the one that mends the repository.
            if drivers := gitfilters.drivers(root):
                stored = (unsmudged.read(self._session, root) or set()) - {self._smudging}
                settings |= gitfilters.strict_settings(drivers, stored)
            if access.skips_tags:  # The tags are read-only, so a new one would fail the fetch.
                remotes = git.run(root, "remote").split()
                settings |= {f"remote.{name}.tagOpt": "--no-tags" for name in remotes}
        return settings

    def hints(self, output: str, access: Access) -> list[str]:
        return hints(output, access) if self._sandbox else []

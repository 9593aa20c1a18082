"""Runs a session's commands. Each is logged first, and runs in the sandbox if there is one.

No command gets a provider's key, and the secrets of protected files are masked in its output.
"""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.secrets.masker import Masker
from wakeline.events.secrets.stream import MaskedStream, Write
from wakeline.runtime.config import project
from wakeline.runtime.config.schema import Config
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.recovery import process_mark
from wakeline.runtime.workspace import unsmudged
from wakeline.runtime.workspace.contacts import Contacts
from wakeline.runtime.workspace.location import Workspace
from wakeline.runtime.workspace.ports import ExposedPorts
from wakeline.tools.system import git, gitfilters, processes, refs, remotes
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.network.hosts import NO_HOSTS, OpenHosts
from wakeline.tools.system.sandbox.base import Access, Command, Sandbox
from wakeline.tools.system.sandbox.bubblewrap import Bubblewrap
from wakeline.tools.system.sandbox.layout import Layout
from wakeline.tools.system.sandbox.none import NoSandbox
from wakeline.tools.system.sandbox.program import which
from wakeline.tools.system.sandbox.repository import linked_git_folder
from wakeline.tools.system.sandbox.tmpfolder import PrivateTmp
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
    open_hosts: OpenHosts = NO_HOSTS  # It is empty unless commands are sandboxed.
    guarded: Sequence[str] = ()  # further files of the workspace that stay read-only
    shown: Sequence[Path] = ()  # folders to show read-only, although they lie in a hidden one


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
    of_fleet = filter(None, (config.fleet.database_url_env, config.fleet.api_key_env))
    return {*_OTHER_KEYS, *keys, *of_fleet, *in_headers.difference(_NO_SECRETS)}


class Commands:
    """Its owner must call `aclose`. With `keeps`, the commands share one running sandbox."""

    def __init__(
        self,
        session: Session,
        workspace: Workspace,
        settings: SandboxSettings,
        is_secret: Callable[[str], bool] = is_env_file,
        *,
        keeps: bool = False,
        is_online: bool = False,  # Each of its commands has the whole network.
        smudging: str | None = None,  # the git filter that these commands apply to the worktree
    ) -> None:
        self.secrets = SecretFiles(workspace.roots, is_secret)
        self._smudging, self.is_online = smudging, is_online
        self._session = session
        self._workspace = workspace
        hidden = settings.hidden_variables
        self._env = {k: value for k, value in os.environ.items() if k not in hidden} | _UNATTENDED
        self.sandbox: Sandbox = NoSandbox()
        self.stop_jobs: Callable[[str], Awaitable[None]] | None = None  # of the whole workspace
        self.tmp: PrivateTmp | None = None
        self._contacts = Contacts(session)
        self._guards_config = bool(settings.program) and settings.mode != "read-only"
        if settings.program:
            proxy = None
            if settings.open_hosts:
                from wakeline.tools.system.network.proxy import Proxy  # Few sessions need h11.

                proxy = Proxy(settings.open_hosts, self._env, self._contacts.record)
            layout, aside = _layout(session, workspace, settings), session.path.parent / "undone"
            is_the_users = partial(project.is_trusted, workspace.home)
            self.sandbox = Bubblewrap(
                settings.program,
                layout,
                aside,
                is_the_users,
                session.notify,
                keeps,
                is_online,
                proxy,
            )
            self.tmp = PrivateTmp(
                layout.scratch.resolve() / "tmp", layout.shown_as_they_are(self._env)
            )

    async def run(
        self,
        command: str,
        on_output: Write,
        timeout: float,
        access: Access,
        seq: int | None,
        is_live: bool = False,
    ) -> processes.Exit:
        """Run a command once its start is on disk. `seq` is that event, if it is logged already.

        A command with an infinite time-out is a background job. A job's output, and with `is_live`
        any command's, is passed on line by line.
        """
        if access.credentials and self.stop_jobs:
            # A job could plant a hook for this command to run.
            await self.stop_jobs("a command was given the user's credentials")
        session = self._session
        seq = session.append(v.CommandStarted(command)).seq if seq is None else seq
        session.commit()
        argv, cwd, mark = (
            [self._bash, "-c", command],
            self._workspace.cwd,
            process_mark(session, seq),
        )
        tokens = await self._gh_tokens(command, access)
        with (
            _masking(on_output, tokens.values()) as sink,
            self._claiming(access),
            self.secrets.mask(sink, access.named_files, is_live or math.isinf(timeout)) as write,
        ):
            # Python holds back what it prints to a pipe, such as a server's ready line.
            env = ({"PYTHONUNBUFFERED": "1"} if math.isinf(timeout) else {}) | self.environment(
                access
            )
            ended = await self.sandbox.run(
                Command(argv, cwd, env | tokens, mark, access, write, timeout)
            )
        if self._guards_config and access.network and "push" in command:
            from wakeline.runtime.workspace import upstream

            for line in await asyncio.to_thread(upstream.set_after, command, cwd, ended.code):
                on_output(os.fsencode(f"{line}\n"))
        return ended

    async def _gh_tokens(self, command: str, access: Access) -> dict[str, str]:
        """Only a run's own commands get them. An agent could make gh print one in disguise."""
        if not (access.credentials and self.tmp and self._session.state.run.started):
            return {}
        from wakeline.runtime.workspace import gh_token

        root = self._workspace.root
        tokens, trouble = await asyncio.to_thread(gh_token.for_command, command, root)
        if trouble:
            self._session.notify(trouble)
        return tokens

    def confined(
        self, cwd: Path, mark: str, access: Access, say: Write
    ) -> AbstractContextManager[tuple[list[str], dict[str, str]]]:
        """Yields the words to put before a program to confine it, and its environment."""
        return self.sandbox.wrap(Command((), cwd, self.environment(access), mark, access, say, 0))

    def environment(self, access: Access) -> dict[str, str]:
        return git.with_settings(self._env, self._git_settings(access))

    def exposing(self, ports: Sequence[int]) -> ExposedPorts | None:
        """Commands that share the host's network need no forwarding."""
        has_own_network = self.tmp is not None and not self.is_online
        return (
            ExposedPorts(self.sandbox, ports, self._session.notify)
            if ports and has_own_network
            else None
        )

    async def check(self) -> None:
        await self.sandbox.check()

    def hints(self, output: str, access: Access) -> list[str]:
        return self._contacts.take_hints() + self.sandbox.hints(output, access)

    async def aclose(self) -> None:
        await self.sandbox.aclose()

    @cached_property
    def _bash(self) -> str:
        """It is looked for outside the workspace, where a command could have planted one."""
        return which("bash", self._workspace.root) or "/bin/bash"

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
                settings |= {f"remote.{name}.tagOpt": "--no-tags" for name in remotes.names(root)}
        return settings


@contextmanager
def _masking(sink: Write, values: Collection[str]) -> Iterator[Write]:
    if not values:
        yield sink
        return
    masker = Masker()
    for value in values:
        masker.add(value)
    with closing(MaskedStream(sink, lambda: masker, is_live=True)) as stream:
        yield stream.write


def _layout(session: Session, workspace: Workspace, settings: SandboxSettings) -> Layout:
    root, home, worktree = workspace.root, workspace.home, session.state.terms.worktree
    extra = ((root / os.path.expanduser(name)).resolve() for name in settings.writable_paths)
    checkout = Path(worktree.repository) if worktree else root
    return Layout(
        root,
        home,
        [] if settings.mode == "read-only" else [root, *extra],
        hidden=HiddenPaths(settings.hidden_paths, workspace.roots),
        guarded=[root / name for name in settings.guarded],
        shown=settings.shown,
        private=workspace.confinement.paths if workspace.confinement else (),
        guards_refs=workspace.in_worktree,
        scratch=session.path.parent / SCRATCH,
        cache=cache_of(home, workspace.movable.project if workspace.movable else checkout),
    )

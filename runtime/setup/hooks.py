"""Builds the hooks of a session. Only a session that has some imports this."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from wakeline.runtime.hooks import definitions
from wakeline.runtime.hooks.base import NO_HOOKS, Hooks
from wakeline.runtime.hooks.lifecycle import SessionHooks
from wakeline.runtime.hooks.process import Launcher, needs_sandbox
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.resolve import confined
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace.commands import SandboxSettings


def for_session(session: Session, setup: Setup, recorder: Recorder) -> Hooks:
    found = definitions.read(setup.loaded, setup.workspace.project)
    sandbox = _sandbox(setup, found)
    if not setup.origin:
        for warning in _warnings(setup, found, sandbox):
            session.notify(warning)
    if not found.hooks:
        return NO_HOOKS
    new_commands = partial(replace(setup, sandbox=sandbox).commands, session, keeps=True)
    launcher = Launcher(setup.workspace, new_commands, sandbox.trouble)
    return SessionHooks(found.hooks, session, setup.workspace, launcher, recorder)


def _sandbox(setup: Setup, found: definitions.Found) -> SandboxSettings:
    """A project's hooks get a sandbox even if commands have none.

    A project's config can switch the sandbox off. Then each command asks, but a hook never does.
    """
    settings = setup.sandbox
    if settings.program or settings.trouble or not any(hook.is_sandboxed for hook in found.hooks):
        return settings
    if settings.mode == "danger-full-access":
        settings = settings._replace(mode="workspace-write")
    return confined(settings, setup.config, setup.origin, setup.workspace.root)


def _warnings(setup: Setup, found: definitions.Found, sandbox: SandboxSettings) -> Iterator[str]:
    if skipped := list(dict.fromkeys(found.skipped)):
        more = f" and {len(skipped) - 3} more; `wakeline doctor` lists all" if skipped[3:] else ""
        yield f"skipped {', '.join(skipped[:3])}{more}"
    if sandbox.trouble and any(hook.is_sandboxed for hook in found.hooks):
        yield needs_sandbox(sandbox.trouble, setup.workspace.project)

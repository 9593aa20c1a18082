"""Runs the command of a hook: the user's own as it is, and a project's in a sandbox."""

import os
import re
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wakeline.events.errors import LogWriteError, WakelineError
from wakeline.runtime.config import scripts
from wakeline.runtime.hooks.definitions import Hook
from wakeline.runtime.workspace.commands import Commands
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system.sandbox.base import Access, Command, Sandbox
from wakeline.tools.system.sandbox.none import NoSandbox

OUTPUT_LIMIT = 16 << 20  # bytes of each stream
_PROJECT = "CLAUDE_PROJECT_DIR"
_CHECKOUT = "WAKELINE_CHECKOUT_DIR"


class Ended(NamedTuple):
    code: int | None  # None if no process was started
    stdout: str = ""
    stderr: str = ""
    trouble: str | None = None  # why it could not run to its own end
    milliseconds: int = 0


class Launcher:
    """The sandbox is not that of the agent's commands, so none of them can reach into a hook."""

    def __init__(
        self, workspace: Workspace, new_commands: Callable[[], Commands], no_sandbox: str | None
    ) -> None:
        """`no_sandbox` says why there is none, if that is so."""
        self._workspace = workspace
        self._new_commands = new_commands
        self._no_sandbox = no_sandbox
        self._host = NoSandbox()
        self._digests: dict[Path, str] = {}

    def note_scripts(self, hooks: Iterable[Hook]) -> None:
        """A sandboxed hook may use a worktree's copy of a script, but none that changes later."""
        pinned = {path for hook in hooks for path in hook.source.scripts}
        self._digests = {path: scripts.digest(path) for path in map(self._in_use, pinned)}

    @cached_property
    def _commands(self) -> Commands:
        return self._new_commands()

    async def run(self, hook: Hook, input: bytes, mark: str, read_only: bool) -> Ended:
        if obstacle := self._obstacle(hook):
            return Ended(None, trouble=f"could not start: {obstacle}")
        place, commands = self._workspace, self._commands
        sandbox: Sandbox = commands.sandbox if hook.is_sandboxed else self._host
        missing = self._left_in_checkout(hook)
        access = Access(commands.is_online, shown=missing, read_only=read_only)
        env = commands.environment(access) | {_PROJECT: str(place.root)}
        env |= {_CHECKOUT: str(place.project)} if missing else {}
        # Claude Code reads a project's hooks where it is started, so their paths start there.
        cwd = place.root if hook.source.scope == "project" else place.cwd
        stdout, stderr, began = _Output(), _Output(), time.monotonic()
        argv = self._argv(hook, missing, env)
        if place.confinement and not hook.is_sandboxed:
            argv = [*place.confinement.wrapper(place.root, missing), *argv]
        try:
            code, timed_out = await sandbox.run(
                Command(argv, cwd, env, mark, access, stdout.add, hook.timeout, input, stderr.add)
            )
        except LogWriteError:
            raise
        except (WakelineError, OSError, UnicodeError) as error:
            return Ended(None, trouble=f"could not run: {error}")
        trouble = None
        if timed_out:
            trouble = f"timed out after {hook.timeout:g} s"
        elif code in (126, 127):
            trouble = f"could not start{_likely_cause(hook)}"
        elif code > 128:
            trouble = f"was killed by signal {code - 128}"
        elif len(stdout) > OUTPUT_LIMIT:
            trouble = f"printed more than {OUTPUT_LIMIT >> 20} MiB"
        milliseconds = round((time.monotonic() - began) * 1000)
        errors = stderr.text
        if code and hook.is_sandboxed and "Read-only file system" in errors:
            errors += "\n(A project's hooks run in the sandbox; see `unsandboxed_hooks`.)"
        return Ended(code, stdout.text, errors, trouble, milliseconds)

    def mask(self, text: str) -> str:
        """Hide the secrets of protected files, as in a command's output."""
        return self._commands.secrets.masker().mask(text) if text else text

    async def aclose(self) -> None:
        await self._host.aclose()
        if "_commands" in vars(self):
            await self._commands.aclose()

    def _obstacle(self, hook: Hook) -> str | None:
        if hook.is_sandboxed and self._commands.tmp is None:
            return needs_sandbox(self._no_sandbox or "there is none", self._workspace.project)
        place = self._workspace
        if hook.is_sandboxed:
            named = map(self._in_use, scripts.candidates(hook.program, place.project))
            known = (path for path in named if path in self._digests)
            changed = next((p for p in known if scripts.digest(p) != self._digests[p]), None)
        else:
            changed = hook.source.untrusted_script(hook.program, place.project, place.root)
        remedy = "after `wakeline trust`, a resume or a new session runs it"
        return f"{changed} is not as it was trusted; {remedy}" if changed else None

    def _in_use(self, script: Path) -> Path:
        return copy if os.path.lexists(copy := self._copy_of(script)) else script

    def _copy_of(self, script: Path) -> Path:
        return self._workspace.root / script.relative_to(self._workspace.project)

    def _left_in_checkout(self, hook: Hook) -> list[Path]:
        """A worktree lacks the scripts that git does not track."""
        return [path for path in hook.source.scripts if not os.path.lexists(self._copy_of(path))]

    def _argv(self, hook: Hook, missing: list[Path], env: dict[str, str]) -> list[str]:
        words = [hook.handler.command, *(hook.handler.args or ())]
        for path in missing:
            name = re.escape(str(path.relative_to(self._workspace.project)))
            words = [re.sub(rf'{_PROJECT}(?=[}}"]*/"?{name})', _CHECKOUT, word) for word in words]
        if hook.handler.args is None:
            return ["/bin/sh", "-c", *words]
        variable = re.compile(rf"\$\{{({_PROJECT}|{_CHECKOUT})}}")
        words = [variable.sub(lambda found: env.get(found[1], found[0]), word) for word in words]
        return ["/bin/sh", "-c", 'exec "$@"', "sh", *words]  # The shell only searches PATH.


def needs_sandbox(why_none: str, project: Path) -> str:
    return (
        f"a project's hooks need the sandbox ({why_none}); to run them without it, list "
        f"{project} under `unsandboxed_hooks` in your own config"
    )


class _Output(bytearray):
    def add(self, data: bytes) -> None:
        if len(self) <= OUTPUT_LIMIT:
            self.extend(data)

    @property
    def text(self) -> str:
        return self.decode("utf-8-sig", "replace").strip()


def _likely_cause(hook: Hook) -> str:
    """The shell reports a script with Windows line ends as not found, although it is there."""
    for path in hook.source.scripts:
        if path.name in hook.command and os.path.isfile(path) and os.access(path, os.R_OK):
            with path.open("rb") as file:
                first = file.readline(1000)
            if first.endswith(b"\r\n") or first.startswith(b"\xef\xbb\xbf"):
                return f" (save {path.name} with LF line ends and no byte order mark)"
    return ""

"""What a sandbox is. Each session has one: bubblewrap, or none."""

import math
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from wakeline.events.errors import WakelineError
from wakeline.tools.system.processes import Exit


class Access(NamedTuple):
    """The extra access that one command gets."""

    network: bool = False
    credentials: bool = False
    shown: Sequence[Path] = ()  # These are readable, although they are normally hidden.
    opened: Sequence[Path] = ()  # These are writable, even in read-only mode.
    guarded: Sequence[Path] = ()  # These stay read-only inside the opened paths.
    private: Sequence[Path] = ()  # These folders are replaced by empty ones of the command's own.
    nests: bool = False  # it starts a sandbox of its own
    all_refs: bool = False  # in a worktree, it may change the user's stash, branches and tags
    sets_up: bool = False  # in a worktree, it may configure the submodules
    new_refs: Sequence[str] = ()  # in a worktree, it may create these
    skips_tags: bool = False  # in a worktree, its fetches bring no tags along
    named_files: Sequence[str] = ()  # If these are protected, their secrets are not masked.
    read_only: bool = False  # It gets less than the others: nothing but /tmp is writable.
    unguarded: Sequence[Path] = ()  # These of the layout's guarded files are writable.


class Command(NamedTuple):
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]  # the host's; a sandbox takes out what the command must not have
    mark: str  # See `processes`.
    access: Access
    on_output: Callable[[bytes], None]
    timeout: float
    input: bytes | None = None
    on_error: Callable[[bytes], None] | None = None  # Without it, stderr goes to `on_output` too.

    @property
    def is_job(self) -> bool:
        """A background job is a command without a time-out."""
        return math.isinf(self.timeout)


class Sandbox(Protocol):
    async def run(self, command: Command) -> Exit:
        """Run a command to its end, its time-out or a cancellation. Nothing that it starts stays.

        Commands may run side by side. Raises `SandboxEnded` if the sandbox ended under this one.
        """

    def wrap(self, command: Command) -> AbstractContextManager[tuple[list[str], dict[str, str]]]:
        """Yield the words and the environment with which the caller can start a command itself."""

    async def check(self) -> None:
        """Repeat the checks of a command's end for those that still run."""

    async def socket(self, family: socket.AddressFamily) -> socket.socket | None:
        """Return a TCP socket in the commands' own network, or None if they share the host's."""

    def hints(self, output: str, access: Access) -> list[str]:
        """Explain the errors in a command's output that the sandbox may have caused."""

    async def aclose(self) -> None: ...


class SandboxEnded(WakelineError):
    def __init__(self, why: str | None) -> None:
        super().__init__(f"the command was cut short, since the sandbox {why}")
        self.why = why

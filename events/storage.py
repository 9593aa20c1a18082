"""Where a writer's frames go: into the log's file, or into a database that the file mirrors.

Readers always read files. A process that has opened a database lists it in `remotes`, and the
code that writes a log, sends it mail or probes its lock asks `remote_of` first.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from wakeline.events.errors import Conflict

if TYPE_CHECKING:
    from wakeline.events.mailbox import Mail
    from wakeline.events.remote_files import RemoteFiles
    from wakeline.events.vocabulary import Event

MIRRORS = "fleet"  # the folder of a home that has a mirror for each database
MIRROR_MARK = "mirror.json"


class Storage(Protocol):
    """Keeps the frames of one log. Call `create`, or else `fetch` and `open`, before `append`."""

    @property
    def length(self) -> int: ...

    @property
    def digest(self) -> bytes:
        """The SHA-256 of the stored bytes."""

    def create(self, data: bytes, events: Sequence["Event"]) -> None:
        """Store a log's first frames atomically. Raises `FileExistsError` if there is one."""

    def fetch(self) -> None:
        """Make the log's file hold what is stored, so that it can be read."""

    def open(self, length: int = -1) -> None:
        """`length` is the size of the intact part, if a torn frame follows it."""

    def append(self, data: bytes, events: Sequence["Event"]) -> None:
        """Return once the frames in `data`, which hold `events`, are durable.

        After an `OSError` nothing has changed. After `LogLost` no append succeeds again.
        """

    def close(self) -> None: ...


class Delivery(Protocol):
    def deliver_mail(self) -> list[Path]: ...


class Remote(Protocol):
    """A database, as the runtime sees it. `events/postgres/database.py` describes each method."""

    files: "RemoteFiles | None"

    def mirrors(self, path: Path) -> bool: ...
    def storage(self, log: Path) -> Storage: ...
    def is_locked(self, folder: Path) -> bool | None: ...
    def is_hosted_here(self) -> bool: ...
    def root_of(self, log: Path) -> str: ...
    def pull(self, root: str | None = None) -> None: ...
    def take(self, root: str, *, force: bool = True) -> AbstractContextManager[Delivery]: ...
    def post(self, log: Path, mail: "Mail") -> str: ...
    def is_pending(self, receipt: str) -> bool: ...
    def withdraw(self, receipt: str) -> None: ...
    def close(self) -> None: ...


remotes: list[Remote] = []


def remote_of(path: Path) -> Remote | None:
    """Return the open database whose mirror holds this path."""
    for remote in reversed(remotes):
        if remote.mirrors(path):
            return remote
    return None


def files_of(path: Path) -> "RemoteFiles | None":
    remote = remote_of(path)
    return remote.files if remote else None


def refresh(log: Path) -> None:
    """Bring a log's tree up to date, if it is in a mirror."""
    if remote := remote_of(log):
        remote.pull(remote.root_of(log))


def refuse_if_mirrored(log: Path) -> None:
    """Whatever was written to a mirror's file alone would be gone after the next pull."""
    if log.parts[-6:-5] == (MIRRORS,) and (log.parents[3] / MIRROR_MARK).exists():
        raise only_the_fleet_writes(log)


def only_the_fleet_writes(log: Path) -> Conflict:
    return Conflict(
        f"{log.parent.name} is kept in a fleet's database, so it cannot be changed or resumed "
        "here; with the database's URL as --root, `wakeline resume` makes a fleet worker "
        "continue it, and `wakeline fork` copies it to this machine"
    )

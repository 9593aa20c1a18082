"""What lies beside the logs of a database's mirror. It is fetched when a reader misses it."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


class RemoteFiles(Protocol):
    """The fleet implements this, and readers find it with `storage.files_of`."""

    def fetch_attachment(self, digest: str) -> None: ...

    def fetch_files(self, log: Path, prefix: str) -> None:
        """Fetch the files of a session's folder whose relative paths start with `prefix`."""

    def snapshots_folder(self) -> Path: ...

    def fetch_snapshots(self, log: Path, folder: Path) -> None: ...

    def is_client(self) -> bool:
        """Whether the caller hosts no session. Then no logged worktree is its own to read."""

    def checkout(self, log: Path) -> Path:
        """Return the user's checkout of the session's project, or raise `UsageError`."""

    def writing(self, log: Path) -> AbstractContextManager[None]:
        """Take the session's tree, or raise `SessionBusy` if it has a host."""

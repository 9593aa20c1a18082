"""Lets a process send to a session that it may not write, by leaving a file in `mailbox/`.

The holder of the lock logs the mail, and only then deletes it. Mail has ids that are checked
against the log, so a crash between the two steps logs nothing twice.
"""

import os
import time
from pathlib import Path

import msgspec

from wakeline.events import disk, jsontext
from wakeline.events import vocabulary as v


class Mail(msgspec.Struct, frozen=True, omit_defaults=True):
    """One piece of mail. Exactly one of the first four fields is set."""

    answer: v.ApprovalDecided | None = None
    message: v.UserMessage | None = None
    cancel: v.CancelRequested | None = None
    steer: v.Steered | None = None
    queue: v.Queue = "next-step"  # for a message


class Mailbox:
    def __init__(self, session_folder: Path) -> None:
        self._folder = session_folder / "mailbox"

    def post(self, mail: Mail) -> Path:
        return self.put(f"{time.time_ns():020}-{os.urandom(4).hex()}", jsontext.encode(mail))

    def put(self, name: str, encoded: bytes) -> Path:
        """Mail is logged in the order of its names."""
        disk.make_private_dirs(self._folder)
        path = self._folder / f"{name}.json"
        disk.write_private(path, encoded)
        return path

    def pending(self) -> list[Path]:
        """Return the paths of the waiting mail, oldest first."""
        try:
            names = os.listdir(self._folder)
        except OSError:
            return []
        return [self._folder / name for name in sorted(names) if name.endswith(".json")]

    @staticmethod
    def read(path: Path) -> Mail | None:
        """Read one piece of mail.

        An invalid file is renamed, so it is neither lost nor read again.
        """
        try:
            return msgspec.json.decode(path.read_bytes(), type=Mail)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, RecursionError):
            path.rename(path.with_suffix(".unreadable"))
            return None

"""Lets the file tools see the `/tmp` that sandboxed commands see."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeline.tools.system.files import is_under

_TMP = Path("/tmp")


@dataclass(frozen=True)
class PrivateTmp:
    folder: Path  # what commands see as /tmp
    shown: Sequence[Path]  # Commands see these as they really are, even if they lie in /tmp.

    def on_host(self, path: str, creates: bool) -> str:
        """Return where a path that a command would name really is.

        A file that only the user's /tmp has can still be read, with their approval.
        """
        given, path = path, os.path.normpath(path)
        if not is_under(path, _TMP) or any(is_under(path, s) for s in (self.folder, *self.shown)):
            return given
        private = f"{self.folder}{path.removeprefix('/tmp')}"
        top = Path(*Path(path).parts[:3])
        # Next to a project that lies in /tmp, a new file is more likely meant for the real folder.
        if path != "/tmp" and any(is_under(one, top) for one in self.shown):
            return private if os.path.isfile(private) else path
        return private if creates or os.path.lexists(private) or not os.path.lexists(path) else path

    def as_seen(self, path: str) -> str:
        return f"/tmp{path.removeprefix(str(self.folder))}" if is_under(path, self.folder) else path

"""What a machine keeps from a session that someone else has sent to it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wakeline.tools.system.files import is_under
from wakeline.tools.system.sandbox.layout import cover
from wakeline.tools.system.sandbox.repository import git_paths


class Confinement(NamedTuple):
    """No flag, setting or approval opens these paths. All of them are real paths."""

    home: Path  # wakeline's; the session's own workspace is the only part that is open
    secrets: Sequence[Path]
    program: str  # bubblewrap

    @property
    def paths(self) -> list[Path]:
        return [self.home, *self.secrets]

    def covers(self, path: str) -> bool:
        """A file tool runs in the host's process, whose variables and memory are in /proc."""
        return any(is_under(path, one) for one in (*self.paths, Path("/proc")))

    def wrapper(self, workspace: Path, scripts: Sequence[Path] = ()) -> list[str]:
        """The words to put before a program that has no sandbox, such as an MCP server.

        It keeps the network and the other files. It loses these paths and the host's processes.
        """
        words = [self.program, "--dev-bind", "/", "/", "--unshare-user-try", "--unshare-pid"]
        words += ["--die-with-parent", "--proc", "/proc", "--cap-drop", "ALL"]
        for path in filter(os.path.exists, self.paths):
            words += [*cover(path), str(path)]
        for path in (workspace, *git_paths(workspace).writable):
            words += ["--bind", str(path), str(path)]
        for path in scripts:
            words += ["--ro-bind-try", str(path), str(path)]
        return [*words, "--"]

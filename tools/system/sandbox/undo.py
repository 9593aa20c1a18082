"""Takes back a command's changes to the guarded paths that no mount can protect.

A mount needs a path that exists and is not a link, and a placeholder would litter the user's
repository.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from wakeline.events import disk


class Unmounted:
    """Records the state of such paths before a command runs."""

    def __init__(self, guarded: Iterable[Path]) -> None:
        real = cache(os.path.realpath)  # Most of them are in one folder.
        self._before = {
            path: (link, real(os.path.dirname(path)))
            for path in guarded
            if (link := _link_of(path)) or not os.path.lexists(path)
        }

    def restore(self, aside: Path, is_the_users: Callable[[Path], bool]) -> Iterator[Path]:
        """Yield each path that had changed. What the command put there is moved to `aside`."""
        for path, (link, parent) in self._before.items():
            if _link_of(path) == link if link else not os.path.lexists(path):
                continue
            if os.path.realpath(path.parent) != parent:  # a new link above it leads elsewhere
                path, link = next((p for p in path.parents if p.is_symlink()), path), None
            if is_the_users(path):
                continue
            if os.path.lexists(path):
                disk.make_private_dirs(aside)
                shutil.move(path, aside / f"{path.name}-{os.urandom(4).hex()}")
            if link:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(link)
            yield path


def _link_of(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None

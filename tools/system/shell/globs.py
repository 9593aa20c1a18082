"""Expands the globs of one command line, within a bound on the work."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice

_MAX_MATCHES = 2000  # of one glob
# This limits all globs together, since `*/*/…` over a loop of links barely ends.
_MAX_FOLDERS = 5000


class Globs:
    def __init__(self) -> None:
        self._folders_left = _MAX_FOLDERS

    def expand(self, pattern: str, folder: str) -> list[str]:
        import bracex

        try:
            spellings = bracex.expand(pattern)
        except bracex.ExpansionLimitException:
            return []
        start = "/" if pattern.startswith("/") else folder
        found = (path for one in spellings for path in self._below(start, one.split("/")))
        return list(islice(found, _MAX_MATCHES))

    def _below(self, path: str, parts: Sequence[str]) -> Iterator[str]:
        from wcmatch import glob

        for index, part in enumerate(parts):
            if glob.is_magic(part):
                self._folders_left -= 1
                rest = parts[index + 1 :]
                wanted = f"{part}/" if rest else part  # only a folder has more below it
                for name in glob.iglob(wanted, root_dir=path) if self._folders_left > 0 else ():
                    yield from self._below(os.path.join(path, name), rest)
                return
            path = os.path.join(path, part)
        if os.path.lexists(path):
            yield os.path.normpath(path)

"""The files that the `hidden_paths` setting keeps from every tool and command."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_WILDCARD = re.compile(r"[*?\[{]")


@dataclass(frozen=True)
class HiddenPaths:
    names: Sequence[str]  # paths or globs; a folder covers what is in it
    roots: Sequence[Path]  # a relative name holds in each of these

    def covers(self, path: str) -> bool:
        return bool(self.names) and self._matches(os.path.normpath(path))

    def existing(self) -> list[Path]:
        """Return the real paths that are there now."""
        if not self.names:
            return []
        from wcmatch import glob

        found = glob.glob(self._patterns, flags=_flags(), limit=0)
        return sorted({Path(os.path.realpath(name)) for name in found if os.path.exists(name)})

    @cached_property
    def _patterns(self) -> list[str]:
        from wcmatch import glob

        patterns = []
        for name in map(os.path.expanduser, self.names):
            for root in self.roots:
                # A name such as `app/[id].env` may be meant as it is written.
                patterns.append(glob.escape(os.path.realpath(root / name)))
                if _WILDCARD.search(name):
                    patterns.append(os.path.normpath(os.path.join(glob.escape(str(root)), name)))
        return patterns

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        from wcmatch import glob

        patterns = [*self._patterns, *(glob.escape(str(path)) for path in self.existing())]
        with_content = [*patterns, *(f"{pattern}/**" for pattern in patterns)]
        return glob.compile(with_content, flags=_flags(), limit=0).match


NOTHING_HIDDEN = HiddenPaths((), ())


def _flags() -> int:
    from wcmatch import glob

    return glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB

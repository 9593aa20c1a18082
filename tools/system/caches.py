"""Recognises the files that tools and editors leave behind, which nobody means to commit."""

import os
from functools import cache
from pathlib import Path

from wakeline.events.patterns import lazy

_FOLDER = lazy(
    r"__pycache__|\.(pytest|mypy|ruff)_cache|\.(hypothesis|tox|nox|ipynb_checkpoints)|htmlcov"
    r"|.+\.egg-info|node_modules|\.(nyc_output|parcel-cache|turbo|next|nuxt|svelte-kit)"
    r"|\.(gradle|dart_tool|terraform|zig-cache|sass-cache|idea)"
)
_FILE = lazy(
    r".+\.(py[co]|tsbuildinfo)|\.coverage(\..+\.\w+)?|\.(eslint|stylelint)cache|\.phpunit\.result\.cache"
    r"|\.DS_Store|\..+\.sw[a-p]|\.#.+|#.+#|.+~"
)
# Cargo, pip and others mark their own folders, whatever those are called.
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


class Caches:
    """It remembers what it has seen of the folders, so make a new one after files have changed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._around = cache(self._folder_around)

    def holding(self, name: str) -> str | None:
        """Return the cache that a file is, or is in. The name of a folder ends in a slash."""
        folder, base = os.path.split(name)
        return self._around(folder) or (name if _FILE.fullmatch(base) else None)

    def _folder_around(self, folder: str) -> str | None:
        if not folder:
            return None
        above, base = os.path.split(folder)
        if found := self._around(above):
            return found
        is_marked = any(os.path.isfile(self._root / folder / marker) for marker in _MARKERS)
        return f"{folder}/" if is_marked or _FOLDER.fullmatch(base) else None

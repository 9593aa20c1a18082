"""Masks the secrets of a workspace's protected files, such as `.env`, in a command's output.

Programs must be able to load these files, so the sandbox cannot hide them. Masking stops an
accident, such as `grep -r`. It does not stop a command that encodes a value before printing it.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import webencodings

from wakeline.events.secrets import Masker, envfile
from wakeline.events.secrets.stream import MaskedStream, Write
from wakeline.tools.system.folderscan import FolderScan, Stamp, stamp_of

MAX_FOLDERS = 10_000  # The shallowest are searched, since each costs a `stat` for every command.
MAX_FILE_BYTES = 1024 * 1024

_SKIPPED = """
    .git .hg .svn .jj node_modules bower_components .venv venv site-packages __pycache__ .tox .nox
    .mypy_cache .pytest_cache .ruff_cache .cache .gradle .terraform .yarn .pnpm-store
"""
_SKIPPED_NAMES = frozenset(_SKIPPED.split())
_SKIPPED_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")  # Environments and build caches hold one of them.
_TEMPLATE = re.compile(
    r"(?:[._-]|^(?=\w+\.env$))(?:example|sample|template|tmpl|tpl|dist|schema)\b", re.IGNORECASE
)


class _File(NamedTuple):
    stamp: Stamp | None
    content: bytes
    # Earlier values are kept, because `git diff` or a backup may still show them.
    masker: Masker


def is_env_file(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name.startswith(".env") or name.endswith(".env")


class SecretFiles:
    """The secret files under some folders. One instance serves a whole session, as it caches."""

    def __init__(
        self, roots: Iterable[Path], is_secret: Callable[[str], bool] = is_env_file
    ) -> None:
        self._scan = FolderScan(roots, self._is_wanted, _SKIPPED_NAMES, _SKIPPED_MARKERS)
        self._is_secret = is_secret
        self._files: dict[str, _File] = {}
        self._maskers: dict[frozenset[str], Masker] = {}  # by the approved files

    def masker(self) -> Masker:
        """Return a masker that knows the secrets of all the files."""
        self._refresh(MAX_FOLDERS)
        return self._masker(frozenset())

    def last_masker(self) -> Masker:
        """Like `masker`, but quick in any project, as it looks for new files only in the roots."""
        self._refresh(len(self._scan.roots))
        return self._masker(frozenset())

    @contextmanager
    def mask(
        self, sink: Write, approved: Iterable[Path | str] = (), is_live: bool = False
    ) -> Iterator[Write]:
        """Yield a function that takes output and passes it to `sink`, masked.

        The values of the `approved` files stay readable. Output is held back, and `sink` has all
        of it only when the block ends. With `is_live`, it gets each line as that ends.
        """
        self._refresh(MAX_FOLDERS)
        shown = frozenset(map(os.path.realpath, approved))

        def current() -> Masker:
            self._refresh(len(self._scan.roots))  # The command may have written what it prints.
            return self._masker(shown)

        stream = MaskedStream(sink, current, is_live)
        try:
            yield stream.write
        finally:
            stream.close()

    def _masker(self, approved: frozenset[str]) -> Masker:
        if approved not in self._maskers:
            files = self._files.items()
            opened = (file for path, file in files if os.path.realpath(path) in approved)
            shown = {secret for file in opened for secret in file.masker.secrets}
            masker = self._maskers[approved] = Masker()
            for file in self._files.values():
                masker.include(file.masker, file.masker.secrets - shown)
        return self._maskers[approved]

    def _refresh(self, most_folders: int) -> None:
        for path in {*self._files, *self._scan.find(most_folders)}:
            self._read(path)

    def _is_wanted(self, entry: os.DirEntry[str]) -> bool:
        if entry.is_dir(follow_symlinks=False):
            return False
        return self._is_secret(entry.path) and not _TEMPLATE.search(entry.name)

    def _read(self, path: str) -> None:
        known = self._files.get(path) or _File(None, b"", Masker())
        try:
            status = os.stat(path)
            stamp = stamp_of(status)
            # Reading a named pipe would block, and would take the secrets from their real reader.
            if (stamp and known.stamp == stamp) or not stat.S_ISREG(status.st_mode):
                return
            with open(path, "rb") as file:
                content = file.read(MAX_FILE_BYTES)
        except OSError:
            return
        self._files[path] = _File(stamp, content, known.masker)
        if content != known.content:
            learn = envfile.learn if is_env_file(path) else Masker.learn
            with suppress(UnicodeDecodeError):  # Only damaged UTF-16 raises it.
                learn(known.masker, webencodings.decode(content, "utf-8", "surrogateescape")[0])
            self._maskers.clear()

"""Masks the secrets of a workspace's protected files, such as `.env`, in a command's output.

Programs must be able to load these files, so the sandbox cannot hide them. Masking stops an
accident, such as `grep -r`. It does not stop a command that encodes a value before printing it.
"""

import codecs
import io
import os
import re
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from wakeline.events.secrets import MASK, Masker, without_colour

NOTE = (
    f"[Secret values from protected files such as .env are shown here as {MASK}. The files still"
    f" hold the real values, and programs can load them. Do not write {MASK} into a file.]"
)
MAX_FOLDERS = 10_000  # The shallowest are searched, since each costs a `stat` for every command.
MAX_FILE_BYTES = 1024 * 1024

_SKIPPED = """
    .git .hg .svn .jj node_modules bower_components .venv venv site-packages __pycache__ .tox .nox
    .mypy_cache .pytest_cache .ruff_cache .cache .gradle .terraform .yarn .pnpm-store
"""
_SKIPPED_NAMES = frozenset(_SKIPPED.split())
_SKIPPED_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")  # Environments and build caches hold one of them.
_TEMPLATE = re.compile(r"[._-](?:example|sample|template|tmpl|tpl|dist|schema)\b", re.IGNORECASE)
_BLOCK = 64 * 1024  # Output is masked in blocks of about this many characters.
# A second change within one tick of the file system's clock leaves the same time stamp.
_TICK_NS = 2_000_000_000

Write = Callable[[bytes], None]
_Stamp = tuple[int, int, int]


class _Folder(NamedTuple):
    stamp: _Stamp | None
    folders: list[str]
    files: list[str]


class _File(NamedTuple):
    stamp: _Stamp | None
    content: bytes
    # Earlier values are kept, because `git diff` or a backup may still show them.
    masker: Masker


def is_env_file(path: str) -> bool:
    return os.path.basename(path).lower().startswith(".env")


class SecretFiles:
    """The secret files under some folders. One instance serves a whole session, as it caches."""

    def __init__(
        self, roots: Iterable[Path], is_secret: Callable[[str], bool] = is_env_file
    ) -> None:
        self._roots = list(dict.fromkeys(map(str, roots)))
        self._is_secret = is_secret
        self._folders: dict[str, _Folder] = {}
        self._files: dict[str, _File] = {}
        self._maskers: dict[frozenset[str], Masker] = {}  # by the approved files

    def masker(self) -> Masker:
        """Return a masker that knows the secrets of all the files."""
        self._refresh(MAX_FOLDERS)
        return self._masker(frozenset())

    @contextmanager
    def mask(self, sink: Write, approved: Iterable[Path | str] = ()) -> Iterator[Write]:
        """Yield a function that takes output and passes it to `sink`, masked.

        The values of the `approved` files stay readable. Output is held back, and `sink` has all
        of it only when the block ends.
        """
        self._refresh(MAX_FOLDERS)
        shown = frozenset(map(os.path.realpath, approved))

        def current() -> Masker:
            self._refresh(len(self._roots))  # The command may have written the file it prints.
            return self._masker(shown)

        stream = _MaskedStream(sink, current)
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
        settled = time.time_ns() - _TICK_NS
        paths = set(self._files)
        waiting = deque(self._roots)
        for _ in range(most_folders):
            if not waiting:
                break
            if folder := self._folder(waiting.popleft(), settled):
                waiting += folder.folders
                paths.update(folder.files)
        for path in paths:
            self._read(path, settled)

    def _folder(self, path: str, settled: int) -> _Folder | None:
        try:
            stamp = _stamp(os.stat(path), settled)
            known = self._folders.get(path)
            if known and stamp and known.stamp == stamp:
                return known
            with os.scandir(path) as listing:
                entries = list(listing)
        except OSError:
            return None
        folder = self._folders[path] = _Folder(stamp, [], [])
        if path not in self._roots and any(entry.name in _SKIPPED_MARKERS for entry in entries):
            return folder
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _SKIPPED_NAMES:
                    folder.folders.append(entry.path)
            elif self._is_secret(entry.path) and not _TEMPLATE.search(entry.name):
                folder.files.append(entry.path)
        return folder

    def _read(self, path: str, settled: int) -> None:
        known = self._files.get(path) or _File(None, b"", Masker())
        try:
            status = os.stat(path)
            stamp = _stamp(status, settled)
            # Reading a named pipe would block, and would take the secrets from their real reader.
            if (stamp and known.stamp == stamp) or not stat.S_ISREG(status.st_mode):
                return
            with open(path, "rb") as file:
                content = file.read(MAX_FILE_BYTES)
        except OSError:
            return
        self._files[path] = _File(stamp, content, known.masker)
        if content != known.content:
            text = content.decode("utf-8-sig", "surrogateescape")
            learn = _learn_env if is_env_file(path) else Masker.learn
            learn(known.masker, text)
            self._maskers.clear()


def _stamp(status: os.stat_result, settled: int) -> _Stamp | None:
    """Return what changes whenever a file does, or None if it changed too recently to tell."""
    changed = status.st_ctime_ns
    return (changed, status.st_ino, status.st_size) if changed < settled else None


def _learn_env(masker: Masker, text: str) -> None:
    # Unlike `dotenv_values`, the parser keeps repeated names, comments and the original text.
    from dotenv.parser import parse_stream

    for name, value, original, _ in parse_stream(io.StringIO(text, newline="")):
        line = original.string.strip()
        if name and value:
            written = line.partition("=")[2].lstrip()
            quote = written[0] if written[0] in "\"'" else ""
            label = line[line.index(name) : len(line) - len(written)] + quote
            masker.learn_variable(name, value, label)
            # The file's own spelling differs from the value if it has escapes.
            if quote and (spelt := re.match(rf"(?s)(?:\\.|[^\\{quote}])*", written[1:])):
                masker.learn_variable(name, spelt[0], label)
            if comment := re.search(r"\s#(.*)", written):
                masker.learn(comment[1])
        elif line.startswith("#"):
            # An old key is often only commented out.
            _learn_env(masker, re.sub(r"^[#\s]+", "", line))
        else:
            masker.learn(line)


class _MaskedStream:
    """Masks output that arrives in pieces, in constant memory. Other bytes pass unchanged."""

    def __init__(self, sink: Write, masker: Callable[[], Masker]) -> None:
        self._sink = sink
        self._masker = masker
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._held = ""
        self._masked = False
        self._ends_line = True

    def write(self, data: bytes) -> None:
        self._held += self._decoder.decode(data)
        if len(self._held) < _BLOCK:
            return
        masker = self._masker()
        # No secret spans lines, because each line of a long value is a secret of its own.
        cut = self._held.rfind("\n") + 1
        if not cut and masker:
            self._held = without_colour(self._held)
            cut = _safe_cut(self._held, masker)
        elif not cut:
            cut = len(self._held)
        ready, self._held = self._held[:cut], self._held[cut:]
        self._send(ready, masker)

    def close(self) -> None:
        if rest := self._held + self._decoder.decode(b"", final=True):
            self._send(rest, self._masker())
        if self._masked:
            self._sink(f"{NOTE}\n".encode() if self._ends_line else f"\n{NOTE}\n".encode())

    def _send(self, text: str, masker: Masker) -> None:
        masked = masker.mask(text) if masker else text
        self._masked |= masked != text
        self._ends_line = masked.endswith("\n")
        self._sink(masked.encode(errors="surrogateescape"))


def _safe_cut(line: str, masker: Masker) -> int:
    """Return where an unfinished line can be split without splitting a secret."""
    cut = max(0, len(line) - masker.reach - 1)
    for span in masker.spans(line):
        if span.label < cut < span.end:
            cut = span.end
    return cut

"""Stores notes as Markdown files in wakeline's home, where no repository or command can write.

A person may edit them at any time, so nothing is indexed, and a file is only ever appended to.
"""

import fcntl
import os
import re
import textwrap
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Literal, get_args

import webencodings
from msgspec import Struct

from wakeline.events import disk
from wakeline.events.errors import WakelineError
from wakeline.tools.system.files import spelt

Scope = Literal["user", "project"]

SCOPES: tuple[Scope, ...] = get_args(Scope)
LARGEST_FILE = 1 << 20

_BULLET = re.compile(r"([-*+]|\d+[.)])(\s+|$)")
_HEADING = re.compile(r"#{1,6}\s+")


class Note(Struct, frozen=True, omit_defaults=True):
    scope: Scope
    text: str
    heading: str = ""  # the nearest above it


class NoteStore:
    def __init__(self, home: Path, project: Path) -> None:
        key = sha256(os.fsencode(project)).hexdigest()[:12]
        name = re.sub(r"\W+", "-", project.name)[:40]
        self.folders: dict[Scope, Path] = {
            "user": home / "memory" / "user",
            "project": home / "memory" / "projects" / f"{name}-{key}",
        }

    def read(self) -> tuple[list[Note], list[str]]:
        """Return the notes, newest first in each scope, and what is wrong with each file that was
        skipped or only partly understood.
        """
        notes: list[Note] = []
        troubles = []
        for scope, folder in self.folders.items():
            files = []
            for path in folder.glob("[!.]*.[mM][dD]"):
                try:
                    with disk.open_regular(path) as file:
                        fcntl.flock(file, fcntl.LOCK_SH)
                        files.append(
                            (os.fstat(file.fileno()).st_mtime, _content(file.fileno()), path)
                        )
                except OSError as error:
                    troubles.append(f"{spelt(str(path))} was left out: {error.strerror}")
            for _, raw, path in sorted(files, reverse=True):
                text, _ = webencodings.decode(raw, "utf-8")
                if "\ufffd" in text:
                    troubles.append(f"{spelt(str(path))} has bytes that are not UTF-8")
                notes += reversed(list(_parse(scope, text)))
        return notes, troubles

    def add(self, scope: Scope, text: str) -> Path:
        """Add a note, unless the file already has it."""
        path = self.folders[scope] / "notes.md"
        try:
            disk.make_private_dirs(path.parent)
            fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK, 0o600)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX)
                _append(fd, scope, text)
            finally:
                os.close(fd)
            disk.sync_dir(path.parent)
        except OSError as error:
            raise WakelineError(f"cannot add to {spelt(str(path))}: {error.strerror}") from None
        return path


def _append(fd: int, scope: Scope, text: str) -> None:
    """Append a note, keeping the file's encoding and line ends."""
    raw = _content(fd)
    old, encoding = webencodings.decode(raw, "utf-8")
    item = "- " + textwrap.indent("\n".join(text.strip().splitlines()), "  ").lstrip() + "\n"
    if {note.text for note in _parse(scope, item)} <= {note.text for note in _parse(scope, old)}:
        return
    item = f"\n{item}" if old and not old.endswith("\n") else item
    item = item.replace("\n", "\r\n") if "\r\n" in old else item
    data = webencodings.encode(item, encoding, "replace")
    _check_size(len(raw) + len(data))
    try:
        disk.write_all(fd, data)
        disk.sync_data(fd)
    except OSError:
        os.ftruncate(fd, len(raw))  # half a note could say the opposite of the whole
        raise


def _content(fd: int) -> bytes:
    size = os.fstat(fd).st_size
    _check_size(size)
    return os.pread(fd, size, 0)


def _check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise OSError(0, "a file of notes can hold 1 MiB; the user has to shorten or split it")


def _parse(scope: Scope, text: str) -> Iterator[Note]:
    heading = ""
    for first, *rest in _blocks(text):
        if mark := _HEADING.match(first):
            heading = first[mark.end() :]
            continue
        if mark := _BULLET.match(first):
            first, rest = first[mark.end() :], [line.removeprefix("  ") for line in rest]
        if body := "\n".join([first, *rest]).strip():
            yield Note(scope, body, heading)


def _blocks(text: str) -> list[list[str]]:
    """Split text into headings, paragraphs and list items, with their indented or fenced lines."""
    blocks: list[list[str]] = [[""]]
    fenced = False
    for line in map(str.rstrip, text.splitlines()):
        last = blocks[-1]
        if line.startswith(("```", "~~~")):
            fenced = not fenced
            starts = False
        else:
            apart = not last[-1] and line[:1].strip()
            starts = not fenced and bool(apart or _BULLET.match(line) or _HEADING.match(line))
        if starts or _HEADING.match(last[0]):
            blocks.append([line])
        else:
            last.append(line)
    return blocks

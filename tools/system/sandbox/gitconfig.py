"""Finds the files that git reads settings from, and the places that those name for hooks."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from wakeline.events.disk import open_regular
from wakeline.tools.system import git

_KEYS = r"^(include\.path|includeif\..*\.path|core\.hookspath|core\.fsmonitor|init\.templatedir)$"
_MAY_HAVE_KEYS = re.compile(rb"(?i)include|hookspath|fsmonitor|templatedir")
_SWITCHES = ("", "true", "false", "yes", "no", "on", "off", "0", "1")


def named_places(workspace: Path, own_files: Sequence[Path]) -> Iterator[Path]:
    """Yield the config files of every scope, and the places that they name, existing or not.

    Conditions of includes are ignored, and overridden values count too, since both can change.
    """
    pending = [*_general_files(), *own_files]
    seen: set[Path] = set()
    while pending and len(seen) < 200:  # a link to a folder can make the names endless
        if (file := pending.pop()) in seen:
            continue
        seen.add(file)
        yield file
        for key, value in _settings(file):
            if key.startswith("include"):
                pending.append(_path(file.parent, value))
            elif value.lower() not in _SWITCHES:
                yield _path(workspace, value)


def _general_files() -> tuple[Path, ...]:
    variables = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL")
    return _general_files_for(*map(os.environ.get, variables))


@lru_cache(8)
def _general_files_for(_home: str | None, base: str | None, *given: str | None) -> tuple[Path, ...]:
    names = ("/etc/gitconfig", "~/.gitconfig", f"{base or '~/.config'}/git/config")
    return tuple(_path(Path("/"), name) for name in (*names, *filter(None, given)))


def _path(base: Path, name: str) -> Path:
    path = os.path.join(base, os.path.expanduser(name))
    return Path(os.path.realpath(path) if ".." in path else path)


def _settings(file: Path) -> Sequence[tuple[str, str]]:
    if not os.access(file, os.R_OK):  # Most are missing, and this is quicker than an exception.
        return ()
    try:
        with open_regular(file) as opened:
            content = opened.read(1 << 20)
    except OSError:
        return ()
    return _parsed(file, content) if _MAY_HAVE_KEYS.search(content) else ()


@lru_cache(256)
def _parsed(file: Path, _content: bytes) -> Sequence[tuple[str, str]]:
    """The content is part of the cache's key, so git runs only when a file has changed."""
    # Git fails if the file has none of the keys, or cannot be read.
    listing = git.try_run(Path("/"), "config", f"--file={file}", "--null", "--get-regexp", _KEYS)
    entries = (entry.partition("\n") for entry in listing.split("\0") if entry)
    return [(key, value) for key, _, value in entries]

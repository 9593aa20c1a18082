"""Finds the files of a workspace that the commands of hooks and MCP servers name."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from wakeline.events.disk import open_regular

# A default's length is bounded, or many unclosed ones would take quadratic time.
_PROJECT = re.compile(
    r"\$\{(CLAUDE_PROJECT_DIR|PWD)(:-[^}]{0,10000}+)?}|\$(CLAUDE_PROJECT_DIR|PWD)\b"
)
_DEFAULT = re.compile(r"\$\{\w+:-([^}]{0,10000}+)}")
_SUFFIXES = re.compile(r"\.(bash|[cm]?[jt]s|jar|jq|awk|lua|php|pl|py|rb|sh|zsh)$")
_MAX_DEPTH = 3  # of commands inside quoted commands
_MAX_FOLDERS = 20  # that one command names


def named_in(definitions: Any, workspace: Path) -> list[Path]:
    """A file counts as a script by its suffix, its `#!` line or its mode. Data is left out."""
    return sorted(filter(is_script, candidates(definitions, workspace)))


def candidates(definitions: Any, workspace: Path) -> set[Path]:
    """Return each path in the workspace that a word of a command may mean, existing or not."""
    found = set()
    for texts in _commands(definitions):
        spelt = (_DEFAULT.sub(r"\1", _PROJECT.sub(".", text)) for text in texts)
        words = {word for text in spelt for word in _words(text, _MAX_DEPTH)}
        # A command may go to a folder first, as `cd server && python main.py` does.
        folders = [workspace, *filter(os.path.isdir, (workspace / word for word in words))]
        starts = islice(dict.fromkeys(folders), _MAX_FOLDERS)
        found |= {Path(os.path.normpath(start / word)) for start in starts for word in words}
    return {path for path in found if workspace in path.parents}


def digest(path: Path) -> str:
    try:
        with open_regular(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def _commands(value: Any) -> Iterator[list[str]]:
    """Yield the command and the arguments of each server or hook."""
    if isinstance(value, dict) and isinstance(value.get("command"), str):
        arguments = value["args"] if isinstance(value.get("args"), list | tuple) else ()
        texts = (value["command"], *arguments)
        yield [text for text in texts if isinstance(text, str) and "\0" not in text]
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _commands(item)


def _words(text: str, depth: int) -> Iterator[str]:
    """The text may be one argument or a command line, so both readings are tried."""
    yield from (text, text.partition("=")[2])
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):
        for word in lexer if depth else ():
            yield from _words(word, depth - 1) if word != text else ()


def is_script(path: Path) -> bool:
    try:
        with open_regular(path) as file:
            has_shebang = file.read(2) == b"#!"
            return bool(has_shebang or _SUFFIXES.search(path.name) or path.stat().st_mode & 0o111)
    except OSError:
        return False

"""Finds the files of a workspace that the commands of hooks and MCP servers name."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from wakeline.events.disk import open_regular

_PROJECT = re.compile(r"\$\{(CLAUDE_PROJECT_DIR|PWD)(:-[^}]*)?}|\$(CLAUDE_PROJECT_DIR|PWD)\b")
_DEFAULT = re.compile(r"\$\{\w+:-([^}]*)}")
_SUFFIXES = re.compile(r"\.(bash|[cm]?[jt]s|jar|jq|awk|lua|php|pl|py|rb|sh|zsh)$")
_MAX_DEPTH = 3  # of commands inside quoted commands


def named_in(definitions: Any, workspace: Path) -> list[Path]:
    """A file counts as a script by its suffix, its `#!` line or its mode. Data is left out."""
    paths = (
        Path(os.path.normpath(workspace / word))
        for text in _commands(definitions)
        for word in _words(_DEFAULT.sub(r"\1", _PROJECT.sub(".", text)), _MAX_DEPTH)
    )
    return sorted({path for path in paths if workspace in path.parents and _is_script(path)})


def digest(path: Path) -> str:
    try:
        with open_regular(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def _commands(value: Any, is_command: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _commands(item, key in ("command", "args"))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _commands(item, is_command)
    elif is_command and isinstance(value, str) and "\0" not in value:
        yield value


def _words(text: str, depth: int) -> Iterator[str]:
    """The text may be one argument or a command line, so both readings are tried."""
    yield from (text, text.partition("=")[2])
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):
        for word in lexer if depth else ():
            yield from _words(word, depth - 1) if word != text else ()


def _is_script(path: Path) -> bool:
    try:
        with open_regular(path) as file:
            has_shebang = file.read(2) == b"#!"
            return bool(has_shebang or _SUFFIXES.search(path.name) or path.stat().st_mode & 0o111)
    except OSError:
        return False

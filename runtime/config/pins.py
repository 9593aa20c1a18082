"""Remembers which sources of a project the user has trusted, with the scripts that they name."""

import json
import os
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from wakeline.events import disk
from wakeline.runtime.config import trust
from wakeline.runtime.config.sources import Source


class _Pin(Struct):
    digest: str
    scripts: dict[str, str]


def save(home: Path, project: Path, sources: Iterable[Source]) -> None:
    pins = {
        _name(one, project): _Pin(_digest(one), {str(p): d for p, d in one.scripts.items()})
        for one in sources
    }
    path = _record(home, project)
    disk.make_private_dirs(path.parent)
    disk.write_private(path, json.dumps(msgspec.to_builtins(pins)).encode())


def forget(home: Path, project: Path) -> None:
    _record(home, project).unlink(missing_ok=True)


def checked(home: Path, project: Path, source: Source) -> Source:
    """Give a project's source its pinned scripts, or make it inactive if it is not as pinned.

    A changed script stops only the programs that name it, so that it lifts no rule or guard.
    """
    if source.inactive or not source.defines_any:
        return source
    try:
        pins = msgspec.convert(json.loads(_record(home, project).read_bytes()), dict[str, _Pin])
    except (OSError, ValueError):
        pins = {}
    if (pin := pins.get(_name(source, project))) is None:
        return structs.replace(source, inactive="not trusted")
    if pin.digest != _digest(source):
        return structs.replace(source, inactive="changed since it was trusted", was_trusted=True)
    return structs.replace(source, scripts={Path(p): d for p, d in pin.scripts.items()})


def _record(home: Path, project: Path) -> Path:
    """These pins are kept apart from those of `.wakeline/`, whose absence stops a session."""
    return trust.record_of(home, project / ".claude")


def _name(source: Source, project: Path) -> str:
    return os.path.relpath(source.path, project)


def _digest(source: Source) -> str:
    """Only what counts is pinned, since Claude Code itself rewrites other keys."""
    content = json.dumps([source.servers, source.hooks, source.rules], default=str)
    return sha256(content.encode()).hexdigest()

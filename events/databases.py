"""Sessions that an agent keeps in a database. Each is named like a file in it: `DATABASE/ID`.

A database thus serves as a folder of logs, and each session has a status of its own, which changes
only when that session does. `events/logstat.py` gives it in the form of a file's.
"""

import errno
import os
import time
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple
from zlib import crc32

from wakeline.events import sqlite
from wakeline.events.formats import registry
from wakeline.events.formats.transcript import Database, Revision, Transcript

_SETTLED_NS = 20_000_000  # File times are coarse, so a newer file may change again unnoticed.


class SessionStat(NamedTuple):
    st_ino: int  # of the database
    st_size: int  # an estimate
    st_mtime_ns: int
    st_ctime_ns: int  # Below the millisecond, it is a digest of the session's revision.


# For each database: the version at which it was last listed, and its sessions then.
_listed: dict[Path, tuple[sqlite.Version, dict[str, SessionStat]]] = {}


def sessions_in(database: Path) -> list[str]:
    """Return the paths of the sessions. A database of another kind has none. Raises `OSError`."""
    version, began = sqlite.version_of(database), time.time_ns()
    known, found = _listed.get(database, (None, {}))
    if known != version:
        found = _stats(database, None)
        if all(file is None or file[2] < began - _SETTLED_NS for file in version):
            _listed[database] = version, found
    return [f"{database}/{id_}" for id_ in found]


def stat(log: Path) -> SessionStat:
    known, found = _listed.get(log.parent, (None, {}))
    if known != sqlite.version_of(log.parent):
        found = _stats(log.parent, log.name)
    if log.name not in found:
        raise _missing(log)
    return found[log.name]


def transcript_of(log: Path) -> Transcript:
    def open_in(connection: Connection) -> Transcript | None:
        kind = _kind(connection)
        return kind.open(connection, log) if kind else None

    if transcript := sqlite.query(log.parent, open_in):
        return transcript
    raise _missing(log)


def children_of(log: Path) -> list[Path]:
    def ids(connection: Connection) -> list[str]:
        return kind.children(connection, log.name) if (kind := _kind(connection)) else []

    try:
        return [log.parent / id_ for id_ in sqlite.query(log.parent, ids) if _is_a_name(id_)]
    except OSError:  # Reading the session itself reports that.
        return []


def why_no_log(database: Path) -> str:
    try:
        sessions_in(database)
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    return f"it is a database; list its sessions with `wakeline ls --root {database}`"


def _stats(database: Path, only: str | None) -> dict[str, SessionStat]:
    def revisions(connection: Connection) -> dict[str, Revision]:
        return kind.revisions(connection, only) if (kind := _kind(connection)) else {}

    inode, found = os.stat(database).st_ino, {}
    for id_, revision in sqlite.query(database, revisions).items():
        if _is_a_name(id_):
            changed, digest = revision.time * 1_000_000, crc32(ascii(revision.state).encode())
            found[id_] = SessionStat(inode, revision.size, changed, changed + digest % 1_000_000)
    return found


def _kind(connection: Connection) -> Database | None:
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    kinds = (format_.database for format_ in registry.FORMATS)
    return next((kind for kind in kinds if kind and kind.tables <= tables), None)


def _is_a_name(id_: object) -> bool:
    return isinstance(id_, str) and id_ not in ("", ".", "..") and not {"/", "\0"} & set(id_)


def _missing(log: Path) -> OSError:
    return OSError(errno.ENOENT, "the database has no such session", str(log))

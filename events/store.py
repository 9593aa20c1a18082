"""Where logs live: `ROOT/<project key>/<session key>/session.v4.jsonl.zstd`, as in dsh."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from wakeline.events.disk import open_regular
from wakeline.events.errors import NotFound, UsageError
from wakeline.events.formats.dsh_templates import template_links
from wakeline.events.lock import LOCK_NAME
from wakeline.events.logstat import is_in_database, stat_log
from wakeline.events.reader import SQLITE_MAGIC, Reader, header_of, is_no_session
from wakeline.events.storage import remote_of
from wakeline.events.vocabulary import FORMAT_VERSION, Event, Header, Origin, RunStarted

LOG_NAME = f"session.v{FORMAT_VERSION}.jsonl.zstd"
_LOG_PATTERN = re.compile(r"session(?:\.v([0-9]+))?\.jsonl(\.zstd)?")
_LOOSE_SUFFIXES = (".jsonl", ".jsonl.zstd", ".jsonl.zst")
_DEPTH = 8  # a store has two levels, but a root may be given some way above them


def home() -> Path:
    return _real(os.environ.get("WAKELINE_HOME") or "~/.wakeline")


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def project_key(cwd: str | None) -> str:
    if cwd is None:
        return "_no-cwd"
    key = _escape(re.sub(r"[/\\:]+", "-", cwd)).lstrip("-") or "root"
    return f"--{key[:251]}--"


def session_key(session_id: str) -> str:
    return "~002E" * len(session_id) if session_id in (".", "..") else _escape(session_id)


def _escape(text: str) -> str:
    def units(match: re.Match[str]) -> str:
        return "~" + match[0].encode("utf-16-be", "surrogatepass").hex("~", 2).upper()

    return re.sub(r"[^A-Za-z0-9._-]+", units, text)


def version_in(name: str) -> int | None:
    """Return the format version in a log's file name, or None if it is not a log's name."""
    match = _LOG_PATTERN.fullmatch(name)
    return int(match[1] or 0) if match else None


def log_in(folder: Path | str) -> Path | None:
    try:
        name = _newest(os.listdir(folder))
    except OSError:
        return None
    return Path(folder, name) if name else None


def _newest(names: list[str]) -> str | None:
    """Return the log with the highest version, since an upgrade leaves the old file in place."""
    logs = list(filter(_LOG_PATTERN.fullmatch, names))
    if len(logs) > 1:
        logs.sort(key=lambda name: (version_in(name), name))
    return logs[-1] if logs else None


def name_of(log: Path | str) -> str:
    """Name a log without opening it: by its folder, or by its file name if it is a loose file."""
    folder, name = os.path.split(log)
    return name.partition(".")[0] if version_in(name) is None else os.path.basename(folder)


def is_rollout(log: str) -> bool:
    """Whether a file has the name of one of Codex's histories, which may build on each other."""
    return log.startswith("rollout-", log.rfind("/") + 1)


def is_in_store(log: Path) -> bool:
    in_project = re.fullmatch(r"--.*--|_no-cwd", log.parent.parent.name)
    return bool(in_project) and version_in(log.name) is not None


class Store:
    def __init__(self, root: Path | None = None) -> None:
        self.root = _real(root) if root else home() / "sessions"

    def __str__(self) -> str:
        """A mirror goes by the name of its database."""
        return str(remote_of(self.root) or self.root)

    @classmethod
    def given(cls, root: Path | None) -> Self:
        """Return the store for `--root`.

        The default store need not exist yet, but a given one must.
        """
        store = cls(root)
        if root and not (store.root.is_dir() or is_database(store.root)):
            raise UsageError(f"--root {root} is not a folder or a database of sessions")
        return store

    @classmethod
    def around(cls, log: Path) -> Self:
        """Return the store that holds a log.

        Outside a store, the enclosing folder serves as one.
        """
        if is_in_store(log):
            return cls(log.parents[2])
        return cls(log.parent if version_in(log.name) is None else log.parent.parent)

    def path_for(self, header: Header) -> Path:
        return self.root / project_key(header.cwd) / session_key(header.id) / LOG_NAME

    def logs(self) -> Iterator[Path]:
        return map(Path, self.names())

    def names(self) -> list[str]:
        """Return the paths of the store's logs, and of the folders that cannot be read."""
        found: list[str] = []
        if self.root.is_file():
            return _in_database(str(self.root))
        _walk(str(self.root), _DEPTH, found)
        if any(map(is_rollout, found)):
            from wakeline.events.formats.codex import files

            return files.current(found)
        return found

    def log_of(self, session_id: str) -> Path | None:
        key = session_key(session_id)
        projects = [self.root, *self.root.glob("*/")] if key and self.root.is_dir() else []
        return next(filter(None, (log_in(f"{folder}/{key}") for folder in projects)), None)

    def find(self, reference: str) -> Path:
        """Find a log by its id, a unique part of its id, `last`, or a path."""
        if reference == "last":
            return self._last()
        if ("/" in reference or reference.startswith(".")) and (log := _log_at(reference)):
            return log
        key = session_key(reference)
        matches = [Path(name) for name in self.names() if key and key in name_of(name)]
        if exact := [log for log in matches if name_of(log) == key]:
            matches = exact
        elif reference and (log := _log_at(reference)):
            return log
        if not matches and reference:  # a transcript's file may be called anything
            loose = (log for log in self.logs() if version_in(log.name) is None)
            loose = (log for log in loose if not is_in_database(log))
            matches = [log for log in loose if (h := header_of(log)) and reference in h.id]
        if len(matches) == 1:
            return matches[0]
        if not matches:
            raise NotFound(
                f"no session {reference!r} in {self}; give an id, a part of one, "
                "`here`, `last`, or the path of a log"
            )
        some = ", ".join(sorted(map(name_of, matches))[:3])
        raise UsageError(
            f"{reference!r} matches {len(matches)} sessions, such as {some}; give more of the id"
        )

    def _last(self) -> Path:
        linked = template_links(self.root)
        for log in sorted(self.logs(), key=_modified, reverse=True):
            if name_of(log) not in linked and not (_is_child(log) or is_no_session(log)):
                return log
        raise UsageError(f"no sessions in {self} yet; start one with `wakeline run`")


def _is_child(log: Path) -> bool:
    reader = Reader(log)
    first = next(iter(reader), None)
    if isinstance(first, Event) and isinstance(first.data, Origin):
        return not (reader.header and reader.header.is_seeded)
    if isinstance(first, Event) and isinstance(first.data, RunStarted):
        return first.data.parent_run_id is not None
    return reader.header is not None and reader.header.origin == "subagent"


def _walk(folder: str, depth: int, found: list[str]) -> None:
    try:
        names = os.listdir(folder)
    except OSError as error:
        found += [folder] if isinstance(error, PermissionError) else []
        return
    if log := _newest(names):
        found.append(f"{folder}/{log}")
    elif LOCK_NAME not in names:  # The other files in a session's folder are not logs.
        for name in names:
            if name.endswith(_LOOSE_SUFFIXES) or _is_document(f"{folder}/{name}"):
                found.append(f"{folder}/{name}")
            elif name.endswith(".db") and is_database(f"{folder}/{name}"):
                found += _in_database(f"{folder}/{name}")
            elif depth and not name.startswith("."):
                _walk(f"{folder}/{name}", depth - 1, found)


def _is_document(path: str) -> bool:
    if not path.endswith(".json"):
        return False
    from wakeline.events.formats import registry

    return registry.lists_document(Path(path))


def is_database(path: Path | str) -> bool:
    try:
        with open_regular(path) as file:
            return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC
    except OSError as error:  # The reader will say that it has no permission.
        return isinstance(error, PermissionError) and os.path.isfile(path)


def _in_database(path: str) -> list[str]:
    """Return the paths of a database's sessions, or else its own if it cannot be read."""
    from wakeline.events import databases

    try:
        return databases.sessions_in(Path(path))
    except OSError:
        return [path]


def _modified(log: Path) -> int:
    try:
        return stat_log(log).st_mtime_ns
    except OSError:
        return 0


def _log_at(reference: str) -> Path | None:
    path = os.path.abspath(os.path.expanduser(reference))
    if os.path.isdir(path):
        return log_in(path) if os.access(path, os.R_OK) else Path(path)
    try:
        stat_log(path)
    except OSError as error:  # the reader will say that it has no permission
        return Path(path) if isinstance(error, PermissionError) else None
    return Path(path)

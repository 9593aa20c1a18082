"""Diffs between snapshots, as git prints them. A protected or hidden file is only named."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.store import home
from wakeline.runtime.policy.protection import Protection
from wakeline.runtime.snapshots.deltas import deltas_of, status_of
from wakeline.runtime.snapshots.history import Member, read_member, repository_named
from wakeline.tools.system.files import spelt
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.sandbox import secrets
from wakeline.tools.system.snapshots.entries import Delta
from wakeline.tools.system.snapshots.repository import Repository

SECRET = "it is protected or hidden, so its content is not shown"
UNSTORED = "it was too large, unreadable or ignored, so its content was not stored"
_MOST_FILES, _MOST_CHARS = 100, 100_000  # of one call in a transcript


def secret_test(members: Iterable[Member], root: Path) -> Callable[[str], bool]:
    """A file is secret if any of the sessions protected or hid it at any time."""
    records = [member.snapshots for member in members]
    globs = [glob for record in records for glob in record.protected]
    hidden = HiddenPaths([name for record in records for name in record.hidden], [root])
    logins = secrets.hidden_paths(os.environ, with_credentials=False)
    protection = Protection(
        root, root, root, globs, logins=[p for p in logins if root in p.parents]
    )

    def is_secret(name: str) -> bool:
        path = f"{root}/{name}"
        # The gate protects `prod.env` only while it exists, but a diff also shows deleted files.
        return protection.is_secret(path) or hidden.covers(path) or name.lower().endswith(".env")

    return is_secret


def why_not_shown(name: str, delta: Delta, is_secret: Callable[[str], bool]) -> str | None:
    return SECRET if is_secret(name) else None if delta.is_stored else UNSTORED


def patch(repository: Repository, base: str, tree: str, *pathspecs: str) -> str:
    output = repository.git("diff-tree", "-r", "-p", base, tree, "--", *pathspecs)
    return output.decode(errors="replace")


def named_only(name: str, status: str, why: str) -> str:
    return f"{spelt(name)} was {status}; {why}\n"


class CallDiffs:
    """Gives the diff of each snapshot in a transcript. It never raises."""

    def __init__(self) -> None:
        self._tests: dict[str, Callable[[str], bool]] = {}

    def __call__(self, log: str, data: v.Snapshot) -> str:
        try:
            return self._diff(Path(log), data)
        except (WakelineError, OSError) as error:
            files = (f"{change.path} was {change.status}\n" for change in data.files[:_MOST_FILES])
            return f"{''.join(files)}[no diff: {error}]"

    def _diff(self, log: Path, data: v.Snapshot) -> str:
        repository = repository_named(data.repository, log, home())
        if (found := deltas_of(repository, [data])) is None:
            raise WakelineError("the snapshot is gone")
        if str(log) not in self._tests:
            member = read_member(log)
            self._tests[str(log)] = secret_test([member], member.root)
        deltas, shown, notes = found[0], [], []
        for name in list(deltas)[:_MOST_FILES]:
            if why := why_not_shown(name, deltas[name], self._tests[str(log)]):
                notes.append(named_only(name, status_of(deltas[name]), why))
            else:
                shown.append(name)
        text = patch(repository, data.base, data.tree, *map(_exactly, shown)) if shown else ""
        if len(text) > _MOST_CHARS or len(deltas) > _MOST_FILES:
            text = text[: text.rfind("\n", 0, _MOST_CHARS) + 1]
            notes.append(f"[clipped; `wakeline changes` shows all {len(deltas):,} files]")
        return (text + "".join(notes)).removesuffix("\n")


def _exactly(name: str) -> str:
    """Return a pathspec for one file. A literal one would also cover a folder of that name."""
    escaped = "".join(char if char == "/" else f"\\{char}" for char in name)
    return f":(glob){escaped}"

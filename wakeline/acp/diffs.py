"""Gives an editor the text of each file before and after a call, from the session's snapshots."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from acp import schema

from wakeline.acp.content import CallContent, verbatim
from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.replay.labels import count
from wakeline.runtime.snapshots import patches
from wakeline.runtime.snapshots.deltas import deltas_of, status_of
from wakeline.runtime.snapshots.history import Member, read_member, repository_named
from wakeline.tools.system.files import spelt

MOST_FILES = 50  # of one snapshot
MOST_BYTES = 4 << 20  # of their texts together


class FileDiffs:
    """As in `wakeline changes`, a protected or hidden file is only named."""

    def __init__(self, log: Path, home: Path) -> None:
        self._log, self._home = log, home

    def of(self, snapshots: Sequence[v.Snapshot]) -> list[CallContent]:
        found: list[CallContent] = []
        for data in snapshots:
            try:
                found += self._diffs(data)
            except (WakelineError, OSError) as error:
                files = (f"{one.path} was {one.status}\n" for one in data.files[:MOST_FILES])
                found.append(verbatim(f"{''.join(files)}[no diff: {error}]"))
        return found

    def paths(self, snapshots: Sequence[v.Snapshot]) -> list[str]:
        files = (one for data in snapshots for one in data.files if one.status != "deleted")
        return [spelt(str(self._member.root / one.path)) for one in files][:MOST_FILES]

    @cached_property
    def _member(self) -> Member:
        return read_member(self._log)

    @cached_property
    def _is_secret(self) -> Callable[[str], bool]:
        return patches.secret_test([self._member], self._member.root)

    def _diffs(self, data: v.Snapshot) -> Iterator[CallContent]:
        repository = repository_named(data.repository, self._log, self._home)
        if (found := deltas_of(repository, [data])) is None:
            raise WakelineError("the snapshot is gone")
        deltas, room, notes = list(found[0].items()), MOST_BYTES, []
        for name, delta in deltas[:MOST_FILES]:
            if not (why := patches.why_not_shown(name, delta, self._is_secret)):
                blobs = repository.blobs([entry.id for entry in delta if entry])
                old, new = (next(blobs) if entry else b"" for entry in delta)
                why = _why_not_sent(old, new, room)
            if why:
                notes.append(patches.named_only(name, status_of(delta), why))
                continue
            room -= len(old) + len(new)
            yield schema.FileEditToolCallContent(
                path=spelt(str(self._member.root / name)),
                old_text=old.decode(errors="replace") if delta.before else None,
                new_text=new.decode(errors="replace"),
            )
            if delta.after is None:  # The protocol cannot tell that from an emptied file.
                notes.append(f"{spelt(name)} was deleted\n")
        if rest := deltas[MOST_FILES:]:
            notes.append(f"and {count(len(rest), 'more file')}; `wakeline changes` shows all")
        if notes:
            yield verbatim("".join(notes))


def _why_not_sent(old: bytes, new: bytes, room: int) -> str | None:
    if b"\0" in old[:8000] + new[:8000]:
        return "it is binary"
    return "it is too large to show here" if len(old) + len(new) > room else None

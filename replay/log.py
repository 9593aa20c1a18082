"""A stored log, for Python programs. It only reads, and each call sees the log as it is then."""

import os
import warnings
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import aclosing
from pathlib import Path
from typing import Self

from wakeline.events.errors import WakelineError
from wakeline.events.follower import Follower, watch_folders
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.messages import Message
from wakeline.events.reader import Reader
from wakeline.events.store import Store, name_of
from wakeline.events.vocabulary import Event
from wakeline.projections import catalog
from wakeline.projections.summary import Summary
from wakeline.replay import request_at
from wakeline.replay.audit import audit
from wakeline.replay.audit.findings import Finding
from wakeline.replay.labels import type_filter
from wakeline.runtime.session import lookup


def open_log(session: str | os.PathLike[str], root: str | os.PathLike[str] | None = None) -> "Log":
    """Open a log by its id, a unique part of its id, `here`, `last`, or its path.

    It is looked up in `root`, or else in the user's own store. Raises `WakelineError` if there is
    no such session, or the file is not a log.
    """
    return Log(lookup.find(Store.given(Path(root) if root else None), session))


class Log:
    def __init__(self, path: Path) -> None:
        reader = Reader(path)
        first = next(iter(reader), None)
        if reader.header is None:
            raise WakelineError(f"{path}: {first.message if isinstance(first, Damage) else ''}")
        self.path = path
        self.id = reader.header.id or name_of(path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def events(self, *types: str) -> Iterator[Event]:
        """Yield the events of some types (`tool/*` works), or all events.

        Damage causes a warning.
        """
        return self._readable(Reader(self.path, live=is_locked(self.path.parent)), types)

    async def follow(self, *types: str, after: int = -1) -> AsyncIterator[Event]:
        """Yield the events after a seq, and then new ones as they are logged. This never ends."""
        follower = Follower(self.path)
        async with aclosing(watch_folders(lambda: [self.path.parent], recursive=False)) as changes:
            async for _ in changes:
                for record in self._readable(follower.poll(), types):
                    if record.seq > after:
                        after = -1  # seqs start over if the log is repaired
                        yield record

    def summary(self) -> Summary:
        """Return the status, usage, cost, children, open questions, instructions and damage."""
        return catalog.summary_of(self.path)

    def surface(self, at: int | None = None) -> list[Message]:
        """Return the messages that the model sees, now or at a seq, except the system prompt."""
        then = request_at.at(self.path, at)
        list(self._readable(then.damage, ()))
        return then.state.surface.messages

    def children(self) -> list[Self]:
        return [type(self)(Path(c.summary.path)) for c in catalog.tree_of(self.path).children]

    def audit(self) -> list[Finding]:
        """Audit this log and its descendants."""
        summaries = catalog.tree_of(self.path).summaries()
        return [finding for summary in summaries for finding in audit(summary).findings]

    def _readable(
        self, records: Iterable[Event | Damage], types: tuple[str, ...]
    ) -> Iterator[Event]:
        wanted = type_filter(types)
        for record in records:
            if isinstance(record, Damage):
                warnings.warn(f"{self.path}: {record}", RuntimeWarning, stacklevel=2)
            elif wanted(record):
                yield record

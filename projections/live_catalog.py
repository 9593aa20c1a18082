"""The catalog of a store, kept in memory by a process that lists it again and again.

A look reads only the logs that writers have announced (`events/changes.py`), and checks the few
that can change unannounced. A sweep of the whole store finds the rest, such as another agent's.
"""

import threading
import time
from datetime import datetime
from functools import cached_property
from pathlib import Path

from wakeline.events.changes import Change, Changes
from wakeline.events.formats.dsh_templates import Links, template_links
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.approvals import Question
from wakeline.projections.cache import Entry, is_settled, stamp_of
from wakeline.projections.summary import Summary
from wakeline.projections.tree import Tree

_SMALL = 100  # logs; a store of this size is swept at every look
_SWEEP_EVERY = 0.005  # seconds for each log, which keeps sweeps near 0.3% of a core
_NEWEST = 20  # logs that are checked at every look, since another agent may continue with them


def position_of(summary: Summary) -> tuple[datetime, str, str]:
    """Return a session's place in a listing, which is in descending order of this."""
    return summary.updated_at, summary.id, summary.path


class Listing:
    """The store at one moment. Its lists are shared, so callers must not change them."""

    def __init__(self, version: int, leaves: dict[str, Tree]) -> None:
        self.version = version  # It rises whenever a log or its lock has changed.
        self._leaves = leaves

    @cached_property
    def trees(self) -> list[Tree]:
        """Every session with its descendants, the newest first."""
        trees = catalog.joined(list(self._leaves.values()))
        return sorted(trees, key=lambda tree: position_of(tree.summary), reverse=True)

    @cached_property
    def summaries(self) -> list[Summary]:
        return [tree.summary for tree in self.trees]

    @cached_property
    def questions(self) -> list[tuple[Path, Question]]:
        """Each with the log that holds it."""
        found = (leaf.summary for leaf in self._leaves.values())
        return [(Path(s.path), question) for s in found for question in s.questions]


class LiveCatalog:
    """Its methods block, and can be called from any thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._changes: Changes | None = None
        self._entries: dict[str, Entry] = {}
        self._leaves: dict[str, Tree] = {}
        self._links: Links = {}
        self._restless: set[str] = set()  # logs that can change with no announcement
        self._unsettled: set[str] = set()  # logs that can change and keep their stamp
        self._newest: list[str] = []
        self._next_sweep = 0.0
        self._is_stale = True
        self._listing = Listing(0, {})

    def look(self, *, sweep: bool = False) -> Listing:
        """With `sweep`, it checks every log, so that it is exact for other agents' logs too."""
        with self._lock:
            if self._changes is None:
                self._load()
            else:
                self._update(self._changes.take(), sweep)
            if self._is_stale:
                self._listing = Listing(self._listing.version + 1, self._leaves.copy())
                self._is_stale = False
            return self._listing

    def close(self) -> None:
        with self._lock:
            if self._changes:
                self._changes.close()

    @property
    def _is_sweep_due(self) -> bool:
        return len(self._entries) <= _SMALL or time.monotonic() >= self._next_sweep

    def _update(self, changes: list[Change] | None, sweep: bool) -> None:
        if changes is None or sweep or self._is_sweep_due:
            self._sweep()
        else:
            for log in {*(change.log for change in changes), *self._restless, *self._newest}:
                self._check(log)

    def _load(self) -> None:
        changes, began = Changes(self._store.root), time.time_ns()
        self._links = template_links(self._store.root)
        for log, entry in catalog.entries(self._store).items():
            self._keep(log, entry, began)
        self._changes = changes
        self._plan_sweep()

    def _sweep(self) -> None:
        logs, links = self._store.names(), template_links(self._store.root)
        is_relinked, self._links = links != self._links, links
        for log in self._entries.keys() - set(logs):
            self._forget(log)
        for log in logs:
            self._check(log, is_listed=True, is_relinked=is_relinked)
        self._plan_sweep()

    def _plan_sweep(self) -> None:
        by_age = sorted(self._entries, key=lambda log: self._entries[log].stamp[2])
        self._newest = by_age[-_NEWEST:]
        self._next_sweep = time.monotonic() + len(by_age) * _SWEEP_EVERY

    def _check(self, log: str, *, is_listed: bool = False, is_relinked: bool = False) -> None:
        """A log that the store lists, but that cannot be read, is shown as damaged."""
        entry, stamp = self._entries.get(log), stamp_of(log)
        if stamp is None and not is_listed and (entry is None or any(entry.stamp)):
            self._forget(log)
        elif entry is None or entry.stamp != stamp or log in self._unsettled:
            began = time.time_ns()
            if catalog.is_session(entry := catalog.read_entry(Path(log))):
                self._keep(log, entry, began)
            else:
                self._forget(log)
        elif entry.is_open or is_relinked:
            self._keep(log, entry, None)

    def _keep(self, log: str, entry: Entry, read_at: int | None) -> None:
        if read_at is not None:
            _set_member(self._unsettled, log, not is_settled(entry.stamp, read_at))
        leaf = catalog.leaf_of(entry, self._links)
        # A host that is killed announces nothing.
        is_at_work = entry.is_open and leaf.summary is not entry.summary
        _set_member(self._restless, log, is_at_work or log in self._unsettled)
        self._is_stale |= (entry, leaf) != (self._entries.get(log), self._leaves.get(log))
        self._entries[log], self._leaves[log] = entry, leaf

    def _forget(self, log: str) -> None:
        if self._entries.pop(log, None):
            del self._leaves[log]
            self._restless.discard(log)
            self._unsettled.discard(log)
            self._is_stale = True


def _set_member(members: set[str], member: str, is_in: bool) -> None:
    (members.add if is_in else members.discard)(member)

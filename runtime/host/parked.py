"""Wakes parked trees when they have work, so that a host can leave as soon as its tree parks.

A parked tree costs a few hundred bytes here: no thread, descriptor or watch. Whether to wake it
is decided from its logs alone, and always after the locks were released, so an answer that comes
while the tree parks is not lost.
"""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from wakeline.events.changes import Changes, is_watched
from wakeline.events.lock import is_locked
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.cache import Stamp, stamp_of
from wakeline.projections.parking import Reason, is_parked, reasons_to_wake
from wakeline.projections.tree import MAX_DEPTH, Tree

_POLL = 0.05  # seconds between two looks at the store's one file of changes
_SWEEP = 10.0  # seconds between two checks of each parked log, for a change that was not announced
_PATIENCE = 5.0  # seconds that a sender waits for the tree to be woken


@dataclass
class _Watched:
    stamps: dict[str, Stamp | None] = field(default_factory=dict)  # of its members' logs
    # A host may find that it cannot act on a reason yet, so each reason wakes the tree once.
    tried: frozenset[Reason] = frozenset()
    failures: int = 0  # to open it, as while its config is broken
    retry_at: float | None = None


class ParkedTrees:
    """`wake` gives a log a host, and `is_hosted` tells whether it has one in this process.

    Both are called from the one thread that this object runs.
    """

    def __init__(
        self, store: Store, wake: Callable[[Path], None], is_hosted: Callable[[Path], bool]
    ) -> None:
        self._wake, self._is_hosted = wake, is_hosted
        self._changes = Changes(store.root, wakes=True)
        self._watched: dict[str, _Watched] = {}  # by the log that is to be woken
        self._tops: dict[str, str] = {}  # that log, for the log of each member
        self._left: deque[tuple[str, Literal["parked", "over", "busy", "failed"]]] = deque()
        self._has_news = threading.Event()
        self._is_closing = False
        self._thread: threading.Thread | None = None

    def start(self, stored: Callable[[], Iterable[Tree]]) -> None:
        """`stored` gives the trees that an earlier process hosted. Those with work are woken."""
        self._thread = threading.Thread(target=self._run, args=(stored,), name="parked-trees")
        self._thread.start()

    def host_left(self, log: Path, *, may_be_parked: bool) -> None:
        """Any thread can call this, once `is_hosted` no longer holds."""
        self._left.append((str(log), "parked" if may_be_parked else "over"))
        self._has_news.set()

    def was_busy(self, log: Path) -> None:
        """Another process took the lock first, perhaps only to log mail, so no reason was tried."""
        self._left.append((str(log), "busy"))

    def could_not_open(self, log: Path) -> None:
        """It is tried again at the next sweep, and then ever more rarely."""
        self._left.append((str(log), "failed"))

    def close(self) -> None:
        self._is_closing = True
        self._has_news.set()
        if self._thread:
            self._thread.join()
        self._changes.close()

    def _run(self, stored: Callable[[], Iterable[Tree]]) -> None:
        _logging_errors(lambda: self._adopt(stored()))
        next_sweep = time.monotonic() + _SWEEP
        while not self._is_closing:
            self._has_news.clear()
            changes = self._changes.take()
            due = self._of_hosts_that_left()
            for log, pid, is_released in changes or ():
                if is_released and log in self._tops:
                    due.add(self._tops[log])
                elif is_released and pid != os.getpid():
                    _logging_errors(self._adopt_if_parked, log)
            if changes is None or time.monotonic() >= next_sweep:
                due.update(self._changed())
                next_sweep = time.monotonic() + _SWEEP
            for top in due:
                _logging_errors(self._look, top)
            self._has_news.wait(_POLL)

    def _adopt(self, trees: Iterable[Tree]) -> None:
        for tree in trees:
            _logging_errors(self._decide, tree)

    def _adopt_if_parked(self, log: str) -> None:
        """Another process has driven or answered a session, which may have been served before."""
        if not is_locked(Path(log).parent):
            root = root_of(Path(log))
            if root.facts.is_served and is_parked(root):
                self._decide(root)

    def _of_hosts_that_left(self) -> set[str]:
        due = set()
        while self._left:
            log, how = self._left.popleft()
            top = self._tops.get(log, log)  # A child may have been hosted alone.
            if how == "busy" and top in self._watched:
                self._watched[top].tried = frozenset()
            if how == "failed":
                if watched := self._watched.get(top):
                    watched.retry_at = time.monotonic() + _SWEEP * (
                        2 ** min(watched.failures, 5) - 1
                    )
                    watched.failures += 1
            elif how != "over" or top != log:
                due.add(top)
            else:
                due.discard(top)
                self._forget(top)
        return due

    def _changed(self) -> Iterable[str]:
        for top, watched in self._watched.items():
            if watched.retry_at and time.monotonic() >= watched.retry_at:
                watched.tried, watched.retry_at = frozenset(), None
                yield top
            elif any(stamp_of(log) != stamp for log, stamp in watched.stamps.items()):
                yield top

    def _look(self, top: str) -> None:
        if not os.path.exists(top):
            self._forget(top)
        elif not self._is_hosted(Path(top)):
            self._decide(catalog.tree_of(Path(top)))

    def _decide(self, tree: Tree) -> None:
        top, reasons = tree.summary.path, reasons_to_wake(tree)
        watched = self._forget(top)
        if not (reasons or is_parked(tree)):
            return
        logs = [member.path for member in tree.summaries()]
        self._tops |= dict.fromkeys(logs, top)
        self._watched[top], watched.stamps = watched, {log: stamp_of(log) for log in logs}
        if self._is_closing or reasons <= watched.tried:
            watched.tried = reasons
        elif self._is_hosted(Path(top)) or any(is_locked(Path(log).parent) for log in logs):
            watched.stamps[top] = None  # If the holder is killed, the next sweep looks again.
        else:
            watched.tried = reasons
            self._wake(Path(top))

    def _forget(self, top: str) -> _Watched:
        watched = self._watched.pop(top, None) or _Watched()
        for log in watched.stamps:
            if self._tops.get(log) == top:
                del self._tops[log]
        return watched


def root_of(log: Path) -> Tree:
    """Return the whole tree that a session belongs to, as far up as its logs are found."""
    store, tree = Store.around(log), catalog.tree_of(log)
    for _ in range(MAX_DEPTH):
        if not (above := tree.summary.parent and store.log_of(tree.summary.parent)):
            break
        tree = catalog.tree_of(above)
    return tree


def continues_in_server(log: Path) -> bool:
    """After mail to a session, return whether a live server sees to it, and wait until it has."""
    if not is_watched(Store.around(log).root):
        return False
    root = root_of(log)
    if not root.facts.is_served:
        return False
    if is_parked(root):
        return wait_until_woken(log)
    return not reasons_to_wake(root)  # The server was quicker than this look.


def wait_until_woken(log: Path) -> bool:
    """Wait until a session has a host or needs none, and return whether that came about in time.

    Whoever sent it mail would otherwise report it as paused, when it is about to continue.
    """
    deadline = time.monotonic() + _PATIENCE
    while not is_locked(log.parent) and reasons_to_wake(catalog.tree_of(log)):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL / 2)
    return True


def _logging_errors(work: Callable[..., None], *arguments: object) -> None:
    """One bad tree must not keep the others from being woken."""
    try:
        work(*arguments)
    except Exception:
        logging.getLogger("wakeline").exception("a parked session could not be checked")

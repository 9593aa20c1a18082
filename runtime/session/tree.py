"""The sessions that one host drives: a root and its descendants.

A session that waits for another session or for a person does so here. When all of them are
waiting and only a person can help, they are parked: the host exits, and their steps stay open.
"""

import asyncio
from collections import Counter
from collections.abc import Callable

from wakeline.events.errors import LogLost


class Parked(Exception):
    """The host will not wait for a person. Open steps stay open, for a later resume."""


class SessionTree:
    def __init__(self, waits_for_people: bool, changed: asyncio.Event) -> None:
        self.waits_for_people = waits_for_people
        self.changed = changed  # each member sets it at each of its events
        self.terminal = asyncio.Lock()  # only one question is shown at a time
        self.lost_log: LogLost | None = None  # if a member's log is lost, the whole tree stops
        self.has_jobs: Callable[[], bool] = lambda: False  # that parking must not end
        self._is_parking = False
        self._members: Counter[str] = Counter()  # a run counts once more for each of its branches
        self._waits: list[tuple[str, Callable[[], bool]]] = []

    def join(self, session_id: str) -> None:
        self._members[session_id] += 1

    def leave(self, session_id: str) -> None:
        self._members -= Counter([session_id])
        self.changed.set()

    def park(self) -> None:
        """Make every wait raise `Parked` from now on."""
        self._is_parking = True
        self.changed.set()

    async def wait(self, session_id: str, condition: Callable[[], bool]) -> None:
        """Wait until a change in the tree makes the condition true. Raises `Parked`."""
        wait = (session_id, condition)
        self._waits.append(wait)
        try:
            while not (self.lost_log or condition()):
                if self._is_parking or (self._is_stalled() and not self._stays()):
                    self.park()
                    raise Parked
                self.changed.clear()
                await self.changed.wait()
        finally:
            self._waits.remove(wait)
        if self.lost_log:
            raise self.lost_log

    def _stays(self) -> bool:
        return self.waits_for_people or self.has_jobs()

    def _is_stalled(self) -> bool:
        all_wait = self._members <= Counter(member for member, _ in self._waits)
        return all_wait and not any(condition() for _, condition in self._waits)

"""The sessions that one host drives: a root and its descendants.

Whoever waits for another session or for a person waits here. So the tree can tell when all are
waiting and only a person can help, and then it parks them all.
"""

import asyncio
from collections import Counter
from collections.abc import Callable

from wakeline.events import vocabulary as v


class Parked(Exception):
    """The host is not to wait for a person. Open steps stay open, for a later resume."""


class SessionTree:
    def __init__(self, stays_up: bool) -> None:
        self.stays_up = stays_up
        self.terminal = asyncio.Lock()  # one question at a time
        self.parking = False
        self._members: Counter[str] = Counter()  # a run counts once more for each branch
        self._waits: list[tuple[str, Callable[[], bool]]] = []
        self._changed = asyncio.Event()

    def join(self, session_id: str) -> None:
        self._members[session_id] += 1

    def leave(self, session_id: str) -> None:
        self._members -= Counter([session_id])
        self._changed.set()

    def park(self) -> None:
        """From now on, nobody waits."""
        self.parking = True
        self._changed.set()

    def on_event(self, event: v.Event) -> None:
        self._changed.set()

    def stir(self) -> None:
        """Something has changed that is no event."""
        self._changed.set()

    async def wait(self, session_id: str, condition: Callable[[], bool]) -> None:
        """Until an event or a member's leaving makes the condition true. Raises `Parked`."""
        wait = (session_id, condition)
        self._waits.append(wait)
        try:
            while not condition():
                if self.parking or (self._is_stalled() and not self.stays_up):
                    self.park()
                    raise Parked
                self._changed.clear()
                await self._changed.wait()
        finally:
            self._waits.remove(wait)

    def _is_stalled(self) -> bool:
        all_wait = self._members <= Counter(member for member, _ in self._waits)
        return all_wait and not any(condition() for _, condition in self._waits)

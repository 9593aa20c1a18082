"""Lets a task wait for a condition on the sessions of a host."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


class ChangeSignal(asyncio.Event):
    """Whoever changes something that a condition may depend on calls `set`."""

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self.clear()
            await self.wait()

    async def unless(self, condition: Callable[[], object], work: Awaitable[T]) -> list[T]:
        """Return the work's result in a list. The list is empty if the condition held first."""
        working, waiting = asyncio.ensure_future(work), asyncio.create_task(self.until(condition))
        try:
            await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            waiting.cancel()
            await asyncio.wait([working])
        return [] if working.cancelled() else [working.result()]

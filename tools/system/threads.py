"""Runs blocking work in a thread, in a way that a cancellation can still end."""

import asyncio
from collections.abc import Callable
from threading import Event
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[Event], T]) -> T:
    """Run `work` in a thread.

    It must return soon after its event is set, since the process waits for the thread at exit.
    """
    cancelled = Event()
    try:
        return await asyncio.to_thread(work, cancelled)
    finally:
        cancelled.set()

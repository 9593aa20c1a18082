"""Blocking work that a cancellation can still end."""

import asyncio
from collections.abc import Callable
from threading import Event
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[Event], T]) -> T:
    """`work` must give up soon after its event is set, since the process waits for it to exit."""
    cancelled = Event()
    try:
        return await asyncio.to_thread(work, cancelled)
    finally:
        cancelled.set()

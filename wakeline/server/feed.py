"""Streams one session to one client: the events from its log, and the model's text as it arrives.

Nothing is queued for a client. It reads the log at its own pace, so a slow one delays nobody else.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wakeline.events.follower import Follower
from wakeline.events.frames import Damage
from wakeline.events.vocabulary import Event
from wakeline.server.hub import Hub

_POLL = 0.04  # seconds
_QUIET_POLL, _QUIET_AFTER = 0.25, 50  # seconds, after this many polls of a session with no news
_BATCH = 500


class TextDelta(NamedTuple):
    """More of the reply that will follow the event `after`."""

    after: int
    text: str


async def follow(hub: Hub, log: Path) -> AsyncIterator[list[Event | Damage] | TextDelta]:
    """Follow a log from its first event. An empty list means that the client has caught up."""
    follower = await hub.call(Follower, log)
    # `seq` is the last one yielded. `typed` identifies a draft, and counts its pieces that were
    # yielded.
    seq, typed = -1, (-1, 0)
    quiet = 0
    while not hub.is_closing:
        news, quiet = follower.poll(), quiet + 1
        while batch := await hub.call(_take, news):
            seq = max([seq, *(record.seq for record in batch if isinstance(record, Event))])
            quiet = 0
            yield batch
        yield []
        draft = hub.hosts.drafts.get(log.parent.name)
        if draft and draft.after <= seq:
            given = typed[1] if typed[0] == draft.after else 0
            if pieces := draft.pieces[given:]:
                typed = (draft.after, given + len(pieces))
                yield TextDelta(draft.after, "".join(pieces))
        is_idle = quiet > _QUIET_AFTER and not (draft or hub.hosts.is_hosted(log))
        await asyncio.sleep(_QUIET_POLL if is_idle else _POLL)


def _take(news: Iterator[Event | Damage]) -> list[Event | Damage]:
    return list(islice(news, _BATCH))

"""Cuts a listing of sessions into pages.

A cursor holds the place of the last row, and not a count of rows. So sessions that are added or
deleted between two requests shift nothing, and a cursor outlives the server.
"""

from base64 import b64decode, urlsafe_b64encode
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import dropwhile, islice
from typing import Annotated, NamedTuple

import msgspec

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.projections.live_catalog import position_of
from wakeline.projections.summary import Summary

DEFAULT_LIMIT, MAX_LIMIT = 100, 1000

_Position = tuple[Annotated[datetime, msgspec.Meta(tz=True)], str, str]


class PageRequest(NamedTuple):
    limit: int
    after: _Position | None

    def cut(self, newest_first: Iterable[Summary]) -> tuple[list[Summary], str | None]:
        """Return the rows, and the cursor of the next page if there is one."""
        if after := self.after:
            newest_first = dropwhile(lambda summary: position_of(summary) >= after, newest_first)
        rows = list(islice(newest_first, self.limit + 1))
        if len(rows) <= self.limit:
            return rows, None
        cursor = urlsafe_b64encode(jsontext.encode(position_of(rows[-2]))).rstrip(b"=")
        return rows[:-1], cursor.decode()


def requested(limits: Sequence[str], cursors: Sequence[str]) -> PageRequest | None:
    """Read the values that a query gives for each parameter. Without any, there is no paging."""
    for name, values in (("limit", limits), ("cursor", cursors)):
        if len(values) > 1:
            raise UsageError(f"`{name}` is given {len(values)} times; give it once")
    if not (limits or cursors):
        return None
    limit = _limit(limits[0]) if limits else DEFAULT_LIMIT
    return PageRequest(limit, _position(cursors[0]) if cursors else None)


def _limit(given: str) -> int:
    if not (given.isdecimal() and len(given) < 10 and 1 <= int(given) <= MAX_LIMIT):
        raise UsageError(
            f"`limit` must be a whole number from 1 to {MAX_LIMIT}, not {given[:40]!r}"
        )
    return int(given)


def _position(cursor: str) -> _Position:
    try:
        text = b64decode(cursor + "=" * (-len(cursor) % 4), "-_", validate=True)
        return msgspec.json.decode(text, type=_Position)
    except ValueError:
        raise UsageError(
            "`cursor` is not the `next_cursor` of an earlier page; leave it out for the first page"
        ) from None

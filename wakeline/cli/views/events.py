"""Prints the results of `tail`."""

import asyncio
from collections.abc import Iterable

from wakeline.cli import terminal
from wakeline.cli.views.sessions import short_id
from wakeline.events import jsontext
from wakeline.events.frames import Damage
from wakeline.events.vocabulary import Event
from wakeline.projections.summary import moment
from wakeline.replay.labels import describe, is_feed
from wakeline.replay.tail import Tail, TailRecord


def tail(source: Tail, count: int, follow: bool, as_json: bool) -> int:
    last = source.last(count, follow)
    _print(last, as_json)
    if follow:
        asyncio.run(_follow(source, as_json))
    return int(any(isinstance(item.record, Damage) for item in last))


def as_json_line(session: str, event: Event) -> bytes:
    return jsontext.encode(event.as_dict() | {"session": session})


async def _follow(source: Tail, as_json: bool) -> None:
    async for batch in source.follow():
        _print(batch, as_json)


def _print(batch: Iterable[TailRecord], as_json: bool) -> None:
    for session, path, record in batch:
        if isinstance(record, Damage):
            terminal.error(f"{path}: {record}")
        elif as_json:
            terminal.print_json_line(as_json_line(session, record))
        else:
            time = moment(record.time).astimezone()
            head = f"{time:%H:%M:%S} {short_id(session)} {record.seq:>4}"
            kind = terminal.one_line(record.type, 60)
            gist = terminal.one_line(describe(record), 1000 if is_feed(record) else 160)
            terminal.out(f"{head} {kind:20} {gist}".rstrip())

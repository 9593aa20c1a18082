"""Finds a substring in the prompts, answers, calls and results of whole stores."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.events.store import Store
from wakeline.events.store import home as default_home
from wakeline.events.vocabulary import Event
from wakeline.projections import catalog
from wakeline.projections.index.base import Progress
from wakeline.projections.index.logs import EVERYTHING, Damaged, Scope
from wakeline.projections.index.text import Candidate, Kind, Passage, TextIndex, folded, passages_of
from wakeline.projections.summary import moment

_CONTEXT_CHARS = 60  # on each side
_COMMIT_ID = re.compile(r"[0-9a-f]{12,64}")
_SHORTEST_ID = 7  # digits to which git abbreviates a commit id


class Hit(Struct, frozen=True):
    """The first match in one prompt, answer, call or result."""

    session: str
    seq: int
    time: datetime
    kind: Kind
    tool: str | None
    context: str
    span: tuple[int, int]  # of the match in `context`, in code points
    title: str | None
    cwd: str | None
    path: str
    part: int = 0  # of a call: its number among those of its reply, from 1


class Found(NamedTuple):
    hits: list[Hit]  # the newest session first, and each in its own order
    more: bool  # There are more hits than the limit.
    damage: list[Damaged]


_Ranked = tuple[int, Hit]  # with the time of its log's last event


def search(
    stores: Sequence[Store],
    text: str,
    scope: Scope = EVERYTHING,
    *,
    tools: Collection[str] = (),
    statuses: Collection[str] = (),
    logs: set[str] | None = None,
    limit: int | None = None,
    home: Path | None = None,
    progress: Progress | None = None,
) -> Found:
    """Search for literal text, ignoring case and whether accents are composed.

    A commit id also finds its abbreviations. With `logs`, only the logs at those paths are
    searched.
    """
    if not text:
        raise UsageError("there is nothing to search for; give some text")
    needle, names = folded(jsontext.well_formed(text)), {tool.lower() for tool in tools}
    home = home or default_home()
    stem = needle[:_SHORTEST_ID] if _COMMIT_ID.fullmatch(needle) else needle

    def hits(index: TextIndex, paths: set[str] | None) -> Iterator[_Ranked]:
        for log in index.candidates(stem):
            if not scope.has_log(log.about) or (paths is not None and log.path not in paths):
                continue
            for passage in (p for chunk in log.chunks for p in index.matches(chunk, stem)):
                wanted = not names or (passage.tool or "").lower() in names
                if wanted and scope.has_time(passage.time) and (form := _form_in(passage, needle)):
                    yield log.about.updated, _hit(log, passage, form)

    def ask(paths: set[str] | None, index: TextIndex) -> tuple[list[_Ranked], list[Damaged]]:
        enough = limit and min(limit + 1, 2**62)
        return list(islice(_once(hits(index, paths)), enough)), index.damage(scope)

    ranked, damage = [], []
    for store in stores:
        paths = _with_status(store, home, statuses) if statuses else None
        if logs is not None:
            paths = logs if paths is None else paths & logs
        found, damaged = TextIndex.query(store, home, partial(ask, paths), progress)
        ranked += found
        damage += damaged
    ranked.sort(key=lambda pair: pair[0], reverse=True)
    merged = [hit for _, hit in _once(ranked)]
    return Found(merged[:limit], limit is not None and len(merged) > limit, damage)


def found_again(hits: Iterable[Hit], text: str, events: Iterable[Event]) -> Iterator[Hit]:
    """Quote one log's hits from another form of its events, such as the masked one.

    A hit whose text is not in that form is dropped.
    """
    needle = folded(jsontext.well_formed(text))
    by_place = {(hit.seq, hit.kind, hit.part): hit for hit in hits}
    for passage in passages_of(events):
        hit = by_place.get((passage.seq, passage.kind, passage.part))
        if hit and (form := _form_in(passage, needle)):
            context, span = _quoted(passage, form)
            yield replace(hit, context=context, span=span)


def _form_in(passage: Passage, needle: str) -> str | None:
    """Return the needle as the passage has it: whole, or as an abbreviated commit id."""
    text = folded(passage.text)
    if needle in text:
        return needle
    if not _COMMIT_ID.fullmatch(needle):
        return None
    words: list[str] = re.findall(rf"\b{needle[:_SHORTEST_ID]}[0-9a-f]*\b", text)
    return next(filter(needle.startswith, words), None)


def _with_status(store: Store, home: Path, statuses: Collection[str]) -> set[str]:
    return {s.path for s in catalog.summaries(store, home) if s.status in statuses}


def _once(ranked: Iterable[_Ranked]) -> Iterator[_Ranked]:
    """Drop duplicate hits.

    An imported session is in two logs, either of which may have continued, and their seqs may
    differ.
    """
    first_in: dict[tuple[str, datetime, str, str], str] = {}
    for rank, hit in ranked:
        key = hit.session, hit.time, hit.kind, hit.context
        if first_in.setdefault(key, hit.path) == hit.path:
            yield rank, hit


def _hit(log: Candidate, passage: Passage, needle: str) -> Hit:
    context, span = _quoted(passage, needle)
    return Hit(
        session=log.about.session,
        seq=passage.seq,
        time=moment(passage.time),
        kind=passage.kind,
        tool=passage.tool,
        context=context,
        span=span,
        title=log.about.title,
        cwd=log.about.cwd,
        path=log.path,
        part=passage.part,
    )


def _quoted(passage: Passage, needle: str) -> tuple[str, tuple[int, int]]:
    text = unicodedata.normalize("NFC", passage.text)
    start, end = _span(text, needle)
    left = max(start - _CONTEXT_CHARS, 0)
    return text[left : end + _CONTEXT_CHARS], (start - left, end - left)


def _span(text: str, needle: str) -> tuple[int, int]:
    haystack = text.casefold()
    start = haystack.index(needle)
    end = start + len(needle)
    if len(haystack) == len(text):
        return start, end

    def when_folded(offset: int) -> int:  # ß, for one, becomes two letters
        return len(text[:offset].casefold())

    offsets = range(len(text) + 1)
    first = bisect_right(offsets, start, key=when_folded) - 1
    return first, bisect_left(offsets, end, key=when_folded)

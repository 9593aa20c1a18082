"""Divides logs into groups whose charges do not depend on any other log.

Logs belong together if they are of one tree, may share a request, or if one was the other's worker.
Each group is then priced alone, so memory is needed for only one, and its totals can be kept.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from wakeline.projections.index.requests import MARK_BITS, StoredLedger

_MARKS_AT_ONCE = 100_000


def independent(logs: Sequence[StoredLedger], links: Mapping[str, str]) -> list[list[StoredLedger]]:
    """Logs keep their order. `links` gives the parents that the children's logs do not name."""
    leaders = list(range(len(logs)))

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    for one, other in (*_related(logs, links), *_sharing_requests(logs)):
        leaders[leader(one)] = leader(other)
    groups: dict[int, list[StoredLedger]] = {}
    for place, log in enumerate(logs):
        groups.setdefault(leader(place), []).append(log)
    return list(groups.values())


def _related(logs: Sequence[StoredLedger], links: Mapping[str, str]) -> Iterator[tuple[int, int]]:
    places = {log.about.session: place for place, log in enumerate(logs)}
    for place, log in enumerate(logs):
        own = log.about.session
        for session in (own, links.get(own), log.about.parent, *log.packed.workers):
            if session in places and places[session] != place:
                yield place, places[session]


def _sharing_requests(logs: Sequence[StoredLedger]) -> set[tuple[int, int]]:
    """Marks are compared one range of values at a time, which bounds the memory."""
    marks = [memoryview(log.packed.marks).cast("Q") for log in logs]
    ranges = sum(map(len, marks)) // _MARKS_AT_ONCE + 1
    pairs: set[tuple[int, int]] = set()
    for number in range(ranges):
        low, high = ((n << MARK_BITS) // ranges for n in (number, number + 1))
        holders: dict[int, int] = {}
        for place, own in enumerate(marks):
            some = dict.fromkeys(own[bisect_left(own, low) : bisect_left(own, high)], place)
            pairs.update((holders[mark], place) for mark in holders.keys() & some.keys())
            holders |= some
    return pairs

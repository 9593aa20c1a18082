"""Turns Codex's running totals into the usage of single requests."""

from collections.abc import Callable

from msgspec.structs import replace

from wakeline.events.formats import counts
from wakeline.events.formats.converter import Row
from wakeline.events.messages import Usage

_Counts = tuple[int, ...]


class Totals:
    """Newer versions also write a record of each request, which then stands for the next rise."""

    def __init__(self, bad: list[str], at_fork: Callable[[], object] | None = None) -> None:
        """`at_fork` looks up the total that a fork's source had reached, or gives None."""
        self._bad, self._at_fork = bad, at_fork
        self._unknown: counts.Unknown = ()  # in the total
        self._last: _Counts | None = None
        self._total: _Counts | None = None
        self._is_exact = False  # The next total can be compared with this one.
        self._is_recorded = False
        self._seen: set[_Counts] = set()
        self._may_go_back = False  # to an earlier total, as after a revert
        self._counted: _Counts | None = None  # the last request, if only a total showed it

    def of_record(self, usage: object) -> Usage | None:
        """Read a `token_usage_record`. None means that the totals have shown its request."""
        (used, unknown), counted, self._counted = self._read(usage), self._counted, None
        self._is_recorded = used != counted
        return _usage(used, unknown) if self._is_recorded else None

    def of_count(self, info: Row, *, may_be_inherited: bool) -> Usage | None:
        """Read the `info` of a `token_count` event. None means that it shows no new request.

        With `may_be_inherited`, a first total that has several requests in it is the parent's.
        """
        faults = len(self._bad)
        given = (info.get("total_token_usage"), info.get("last_token_usage"))
        (total, in_total), (last, in_last) = (
            (None, ()) if part is None else self._read(part) for part in given
        )
        before, was_exact, in_before = self._total, self._is_exact, self._unknown
        self._total, self._unknown = (
            (total, in_total) if total else (last, in_last) if last else self._read(info)
        )
        self._is_exact = total is not None and len(self._bad) == faults
        # Two totals that cannot be read may look alike, though a request lies between them.
        has_moved, self._last = bool(in_total) and last != self._last, last
        is_old = self._total == before or (self._may_go_back and self._total in self._seen)
        if is_old and not has_moved:
            return None
        self._seen.add(self._total)
        is_recorded, self._is_recorded = self._is_recorded, False
        if is_recorded or (may_be_inherited and before is None and total != last):
            return None
        if before is None and last is None and self._at_fork and (start := self._at_fork()):
            found, in_before = counts.read(start, counts.CODEX)
            before = tuple(found)
        used, unknown = (last, in_last) if last else (self._total, self._unknown)
        # A total that equals its last request has started again from zero.
        if total and before and total != last and (last is None or (was_exact and self._is_exact)):
            rise = tuple(new - old for new, old in zip(total, before, strict=True))
            # The rise is the larger one if a row was lost.
            if all(up >= least for up, least in zip(rise, last or (0,) * len(rise), strict=True)):
                used, unknown = rise, tuple(sorted({*unknown, *in_before}))
        # When the context is full, Codex writes a total that has only `total_tokens`.
        self._counted = used
        return _usage(used, unknown) if any(used) or unknown else None

    def note_reply(self) -> None:
        self._counted, self._may_go_back = None, False

    def note_gap(self) -> None:
        """Note that the next total may include requests of another rollout, or lack some."""
        self._may_go_back = True
        self._is_exact = False

    def _read(self, usage: object) -> tuple[_Counts, counts.Unknown]:
        found, unknown = counts.read(usage, counts.CODEX, self._bad)
        return tuple(found), unknown


def _usage(used: _Counts, unknown: counts.Unknown) -> Usage:
    return replace(counts.of_codex(dict(zip(counts.CODEX, used, strict=True))), unknown=unknown)

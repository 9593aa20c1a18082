"""Turns Codex's running totals into the usage of single requests."""

from wakeline.events.formats import counts
from wakeline.events.formats.converter import Row
from wakeline.events.messages import Usage

_Counts = tuple[int, ...]
_KEYS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "reasoning_output_tokens",
)


class Totals:
    """Newer versions also write a record of each request, which then stands for the next rise."""

    def __init__(self, bad: list[str]) -> None:
        self._bad = bad
        self._total: _Counts | None = None
        self._is_exact = False  # The next total can be compared with this one.
        self._is_recorded = False
        self._seen: set[_Counts] = set()
        self._may_go_back = False  # to an earlier total, as after a revert
        self._counted: _Counts | None = None  # the last request, if only a total showed it

    def of_record(self, usage: Row) -> Usage | None:
        """Read a `token_usage_record`. None means that the totals have shown its request."""
        used, counted, self._counted = self._read(usage), self._counted, None
        self._is_recorded = used != counted
        return _usage(used) if self._is_recorded else None

    def of_count(self, info: Row, *, may_be_inherited: bool) -> Usage | None:
        """Read the `info` of a `token_count` event. None means that it shows no new request.

        With `may_be_inherited`, a first total that has several requests in it is the parent's.
        """
        faults = len(self._bad)
        given = (info.get("total_token_usage"), info.get("last_token_usage"))
        total, last = (None if part is None else self._read(part) for part in given)
        before, was_exact = self._total, self._is_exact
        self._total = total or last or self._read(info)
        self._is_exact = total is not None and len(self._bad) == faults
        if self._total == before or (self._may_go_back and self._total in self._seen):
            return None
        self._seen.add(self._total)
        is_recorded, self._is_recorded = self._is_recorded, False
        if is_recorded or (may_be_inherited and before is None and total != last):
            return None
        used = last or self._total
        # A total that equals its last request has started again from zero.
        if total and before and total != last and (last is None or (was_exact and self._is_exact)):
            rise = tuple(new - old for new, old in zip(total, before, strict=True))
            # The rise is the larger one if a row was lost.
            if all(up >= least for up, least in zip(rise, last or (0,) * len(rise), strict=True)):
                used = rise
        # When the context is full, Codex writes a total that has only `total_tokens`.
        self._counted = used
        return _usage(used) if any(used) else None

    def note_reply(self) -> None:
        self._counted, self._may_go_back = None, False

    def note_gap(self) -> None:
        """Note that the next total may include requests of another rollout, or lack some."""
        self._may_go_back = True
        self._is_exact = False

    def _read(self, usage: Row) -> _Counts:
        return tuple(counts.count(usage.get(key), self._bad) for key in _KEYS)


def _usage(used: _Counts) -> Usage:
    return counts.of_codex(dict(zip(_KEYS, used, strict=True)))

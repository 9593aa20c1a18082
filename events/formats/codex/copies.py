"""Finds where a fork's or a subagent's own rows start, after those that it has from its parent.

Codex's ordinals and ids settle this where it wrote them. Otherwise each turn is looked up in the
parent's rollout. If that is gone, the rows' times decide.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wakeline.events import jsontext
from wakeline.events.formats.codex import files, items
from wakeline.events.formats.codex.files import Meta, Row
from wakeline.events.formats.converter import MALFORMED, milliseconds

# A copy is written in one go, and no model answers this soon after it.
_BURST_MS = 500
_SHORTEST_ID = 16  # Early versions number their turns, so any two threads have the same ids.

Placed = tuple[Row, int]  # a row and its offset


class Prefix:
    """Takes a child's rows until its own start. It holds back a turn until it knows whose it is."""

    def __init__(self, path: Path, meta: Meta, created: int) -> None:
        self._path, self._meta, self._created = path, meta, created
        self._own_start = meta.own_start if meta.own_start is not None else meta.base_end
        self._held: list[Placed] = []
        self._has_copy = False  # A copy starts with the parent's `session_meta` row.
        self._copied_at = 0
        self._marks_turns = self._in_copied_turn = False
        self._ancestors = [meta.source] if meta.source else []
        self._known: set[int] | None = None  # hashes of what the ancestors' rollouts have
        self._has_parent = False

    def sort(self, row: Row, offset: int) -> tuple[list[Placed], list[Placed]]:
        """Return the rows that are now known to be inherited, and those known to be its own."""
        self._held.append((row, offset))
        is_copied = None
        with suppress(*MALFORMED):
            is_copied = self._judge(row)
        if is_copied is None:
            return [], []
        if is_copied:
            self._copied_at = max(self._copied_at, milliseconds(row.get("timestamp")))
        return (self.release(), []) if is_copied else ([], self.release())

    def release(self) -> list[Placed]:
        held, self._held = self._held, []
        return held

    def total_at_fork(self) -> object:
        """Return the source's total when it was forked. A mere subagent starts from zero."""
        source, total = self._meta.forked_from, None
        path = source and files.find(self._path, source)
        for row in files.sound_rows(path) if path else ():
            if milliseconds(row.get("timestamp")) > self._created:
                break
            with suppress(*MALFORMED):
                total = row["payload"]["info"]["total_token_usage"] or total
        return total

    def _judge(self, row: Row) -> bool | None:
        """Return whether the held rows, which end with this one, are copies. None is undecided."""
        if self._own_start is not None and type(row.get("ordinal")) is int:
            return bool(row["ordinal"] < self._own_start)
        payload, is_first = row["payload"], len(self._held) == 1
        if row["type"] == "session_meta":
            if (other := files.meta_of(payload).id) and other != self._meta.id:
                self._has_copy = True
                self._ancestors.append(other)
            return True if is_first else None
        if payload.get("thread_id") == self._meta.id and _names_its_writer(row):
            return False
        is_start = payload.get("type") == "task_started"
        self._marks_turns |= is_start
        if (is_start or not self._marks_turns) and (turn := _turn_started(row)):
            made, own = _time_in(turn), _time_in(self._meta.id)
            is_timed = bool(made and own)
            self._in_copied_turn = made < own if is_timed else self._is_known(turn)
            if self._in_copied_turn or is_timed or self._has_parent:
                return self._in_copied_turn
        is_start |= not self._marks_turns and items.is_typed(payload)
        if is_first and not is_start and (self._in_copied_turn or not _is_output(row)):
            return True
        if not _is_output(row):
            return None
        is_copied = self._is_copied_output(row)
        self._in_copied_turn = is_copied and not is_first  # A copy may have counts and no turns.
        return is_copied

    def _is_copied_output(self, row: Row) -> bool:
        time = milliseconds(row.get("timestamp"))
        if 0 < time < self._created:
            return True
        prompts = [held["payload"] for held, _ in self._held if _is_prompt(held)]
        if all(map(self._is_known, [*prompts, _content(row)])):
            return True
        return self._has_copy and not self._has_parent and time - self._copied_at < _BURST_MS

    def _is_known(self, value: object) -> bool:
        if self._known is None:
            self._known = set()
            for thread in dict.fromkeys(self._ancestors):
                if path := files.find(self._path, thread):
                    self._has_parent |= thread == self._meta.source
                    self._known.update(map(_hash, _facts(path)))
        return _hash(value) in self._known


def _facts(path: str) -> Iterator[object]:
    for row in files.sound_rows(path):
        with suppress(*MALFORMED):
            if turn := _turn_started(row):
                yield turn
            elif _is_prompt(row) or _is_output(row):
                yield _content(row)


def _content(row: Row) -> object:
    """Return what a copy of the row is sure to keep."""
    payload = row.get("payload", row)
    return payload["info"]["total_token_usage"] if payload["type"] == "token_count" else payload


def _hash(value: object) -> int:
    if isinstance(value, dict):  # Codex drops an item's id and its null fields when it copies.
        value = {key: value[key] for key in sorted(value) if key != "id" and value[key] is not None}
    return hash(jsontext.encode(value))


def _names_its_writer(row: Row) -> bool:
    kind = row["payload"].get("type", row["type"])
    return kind in ("token_usage_record", "thread_settings_applied", "thread_name_updated")


def _turn_started(row: Row) -> str | None:
    payload = row.get("payload", row)
    if row["type"] == "turn_context" or payload.get("type") == "task_started":
        turn = payload.get("turn_id")
        return turn if isinstance(turn, str) and len(turn) >= _SHORTEST_ID else None
    return None


def _is_prompt(row: Row) -> bool:
    return items.is_typed(row.get("payload", row))


def _is_output(row: Row) -> bool:
    """Whether the row comes from a request to the model."""
    payload = row.get("payload", row)
    if payload.get("type") == "token_count":
        return bool(payload.get("info"))
    return payload.get("role") == "assistant" or payload.get("type") in ("reasoning", *items.CALLS)


def _time_in(id_: str | None) -> str:
    """Return the part of a UUID of version 7 that sorts by time. Other ids give an empty string."""
    return id_[:13] if id_ and len(id_) == 36 and id_[14] == "7" else ""

"""Reads the histories of agents that change a message after they have first stored it."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wakeline.events.formats.converter import Row, TranscriptConverter
from wakeline.events.formats.transcript import Transcript
from wakeline.events.frames import Damage
from wakeline.events.vocabulary import Event

_BETWEEN_ITEMS = re.compile(r"\s*,?\s*")


class Stored(NamedTuple):
    key: Hashable  # A row is converted once for each key.
    row: Row
    offset: int = 0
    is_final: bool = True


class RevisedTranscript(Transcript, ABC):
    """Each read goes through the whole history, and converts the rows that are new.

    A live read stops at a row that is not final, so that it is converted as it will end up.
    """

    def __init__(self, path: Path, converter: TranscriptConverter) -> None:
        super().__init__(path, converter)
        self._done: set[Hashable] = set()
        self._waiting: list[Stored] = []

    @abstractmethod
    def rows(self, file: BinaryIO) -> Iterator[Stored | Damage]:
        """Yield the latest form of every row, and move `cursor` to the end."""

    def read(self, file: BinaryIO, live: bool) -> Iterator[Event | Damage]:
        self._waiting = []
        for item in self.rows(file):
            if isinstance(item, Damage):
                if not (live and item.code == "torn-tail") and self._is_new(repr(item)):
                    yield item
            elif live and item.key not in self._done and (self._waiting or not item.is_final):
                self._waiting.append(item)
            elif self._is_new(item.key):
                yield from self._fed(item.row, item.offset)
        yield from self.converter.finish(may_grow=live)

    def held_back(self) -> list[Event]:
        waiting = (item for item in self._waiting if self._is_new(item.key))
        events = [event for item in waiting for event in self.converter.feed(item.row, item.offset)]
        return events + super().held_back()

    def _is_new(self, key: Hashable) -> bool:
        is_new = key not in self._done
        self._done.add(key)
        return is_new


def items_of(text: str, at: int) -> Iterator[Row | Damage]:
    """Parse a JSON array from just after its `[`, so that the items before any damage are read."""
    try:
        while not text.startswith("]", at := _after_gap(text, at)):
            value, at = json.JSONDecoder().raw_decode(text, at)
            yield value if isinstance(value, dict) else {"value": value}
    except (ValueError, RecursionError) as error:
        yield cut_at(text, getattr(error, "pos", at))


def cut_at(text: str, at: int) -> Damage:
    place = f"line {text.count(chr(10), 0, at) + 1}"
    message = f"{place}: it is cut short or not JSON, and nothing after it was read"
    return Damage("bad-line", message, len(text[:at].encode()))


def decoded(data: bytes) -> str:
    import webencodings

    return webencodings.decode(data, "utf-8")[0].lstrip()


def _after_gap(text: str, at: int) -> int:
    gap = _BETWEEN_ITEMS.match(text, at)
    return gap.end() if gap else at

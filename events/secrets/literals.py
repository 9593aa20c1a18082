"""Searches a text for many strings at once, in a time that does not grow with their number."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import groupby
from os.path import commonprefix

HEAD = 4  # No string may be shorter than this.


class Literals:
    def __init__(self, strings: Iterable[str]) -> None:
        self._sorted = sorted(strings)
        self._all = set(self._sorted)
        self._lengths = {
            head: sorted({len(string) for string in group}, reverse=True)
            for head, group in groupby(self._sorted, lambda string: string[:HEAD])
        }
        self._heads = re.compile(_trie(list(self._lengths)) if self._lengths else "(?!)")

    def starts(self, text: str) -> Iterator[int]:
        """Yield each position at which the first characters of a string stand."""
        match = self._heads.search(text)
        while match:
            yield match.start()
            match = self._heads.search(text, match.start() + 1)

    def whole(self, text: str, start: int) -> Iterator[str]:
        """Yield the strings that stand in full at one of `starts`, longest first."""
        pieces = (text[start : start + n] for n in self._lengths[text[start : start + HEAD]])
        return (piece for piece in pieces if piece in self._all)

    def partial(self, text: str, start: int) -> tuple[int, str]:
        """Return the most characters that a string has in common with the text there, and it."""
        piece = text[start : start + self._lengths[text[start : start + HEAD]][0]]
        index = bisect(self._sorted, piece)
        neighbours = self._sorted[max(0, index - 1) : index + 1]
        shared = (len(commonprefix([piece, string])) for string in neighbours)  # noqa: RUF071
        return max(zip(shared, neighbours, strict=True))


def _trie(strings: list[str]) -> str:
    """Return a pattern for sorted strings of equal length, which tries each prefix only once."""
    if len(strings) == 1:
        return re.escape(strings[0])
    branches = (
        re.escape(first) + _trie([string[1:] for string in group])
        for first, group in groupby(strings, lambda string: string[0])
    )
    return f"(?:{'|'.join(branches)})"

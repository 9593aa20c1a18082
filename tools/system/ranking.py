"""Finds texts by their words, in any script, whatever the case and the accents."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words; Hangul joins particles on.
_UNSPACED = "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]+)"


def scores(texts: Sequence[str], query: str) -> Counter[int]:
    """Return the score of each matching text, by its index.

    A rare word counts for more, and a query without words matches every text.
    """
    phrase = _fold(query)
    if not phrase:
        return Counter(range(len(texts)))
    folded = [f" {_fold(text)} " for text in texts]
    found: Counter[int] = Counter()
    for term in sorted({f" {phrase} ", *_terms(phrase)}):
        holders = [index for index, text in enumerate(folded) if term in text]
        for index in holders:
            found[index] += round(100 * math.log1p(len(texts) / len(holders)))
    return found


def best_first(found: Counter[int]) -> list[int]:
    return sorted(found, key=lambda index: (-found[index], index))


def _fold(text: str) -> str:
    """Normalise text to words with one space between them."""
    plain = "".join(
        " " if unicodedata.category(char)[0] == "P" or char == "`" else char
        for char in unicodedata.normalize("NFKD", text).casefold()
        if not unicodedata.combining(char)
    )
    return " ".join(re.sub(_UNSPACED, r" \1 ", unicodedata.normalize("NFC", plain)).split())


def _terms(phrase: str) -> Iterator[str]:
    for word in phrase.split():
        if re.match(_UNSPACED, word):
            yield from (word[start : start + 2] for start in range(max(1, len(word) - 1)))
        elif word.isascii() and len(word) < 3:
            yield f" {word} "  # A short word must match whole, or `go` would find `algorithm`.
        else:
            yield word

"""Small random changes to bytes, to text and to JSON."""

import json
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, AnyStr

_NUMBERS = (0, -1, 1, 2, 0.5, 2**31, 2**53, 2**63, 2**64, -(2**64), 10**400, 1e308, -1e308)
_TEXTS = ("", " ", "x", "\0", "\ud800", "é\u2028😀", "\x1b[2J", "a\nb", "../..", "~x", "x" * 5000)
_ODD = (None, True, False, [], {}, [None], [[]], [{}], {"": None}, *_NUMBERS, *_TEXTS)
# What `json.dumps` cannot write.
_RAW = ("1e999", "9" * 5000, *("[" * n + "]" * n for n in (300, 600, 900, 5000)))


def spliced(random: Random, data: AnyStr, words: Sequence[AnyStr]) -> AnyStr:
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(data))
        end = start + random.choice((0, 0, 1, 1, 2, 8, 40, len(data)))
        elsewhere, word = random.randint(0, len(data)), random.choice(words)
        pieces = (word, word, word[:0], data[elsewhere : elsewhere + 30], data[start:end] * 2)
        data = data[:start] + random.choice(pieces) + data[end:]
    return data


def flipped(random: Random, data: bytes) -> bytes:
    at = random.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]


def reshaped(random: Random, value: Any) -> bytes:
    """Return the value as JSON, with one part removed or replaced by another or an odd value."""
    root = [json.loads(json.dumps(value))]
    places = list(_places(root))
    (holder, key), (other, other_key) = random.choice(places), random.choice(places)
    kin = {int: _NUMBERS, float: _NUMBERS, str: _TEXTS}.get(type(holder[key]), _ODD)
    copy = json.loads(json.dumps(other[other_key]))
    holder[key] = random.choice([random.choice(kin), random.choice(_ODD), copy, "<raw>"])
    if holder is not root and random.random() < 0.15:
        del holder[key]
    return json.dumps(root[0]).replace('"<raw>"', random.choice(_RAW)).encode()


def reworded(random: Random, value: Any, words: Sequence[str]) -> Any:
    """Return a copy of the value, in which one text is changed."""
    root = json.loads(json.dumps(value))
    holder, key = random.choice([(h, k) for h, k in _places(root) if isinstance(h[k], str)])
    holder[key] = spliced(random, holder[key], words)
    return root


def rows(random: Random, originals: Sequence[bytes]) -> list[bytes]:
    """Return lines of JSON, of which a few are changed, removed, repeated or moved."""
    changed = list(originals)
    count = min(random.randint(1, 3), len(changed))
    for at in sorted(random.sample(range(len(changed)), count), reverse=True):
        row = originals[at]
        changed[at : at + 1] = random.choice(
            [
                *([reshaped(random, json.loads(row))] for _ in range(6)),
                [spliced(random, row, (b'"', b"\\", b"{", b"]", b"\xff", b"\0"))],
                [],
                [row, random.choice(originals)],
            ]
        )
    return changed


def _places(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])

"""Collects secrets, and replaces them wherever they recur."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple
from urllib.parse import quote, unquote

from wakeline.events import patterns
from wakeline.events.secrets import assignments, shapes, values, variables
from wakeline.events.secrets.literals import HEAD, Literals

MASK = "[secret]"
_COLOUR = patterns.lazy(r"\x1b\[[\d;]*[mK]")
_BACKSLASHES = patterns.lazy(r"\\\\+")
_ESCAPES = (("\\n", "\n"), ("\\r", "\n"), ("\\t", "\t"), ('\\"', '"'), ("\\/", "/"))
_CODE_POINT = patterns.lazy(r"\\u([0-9a-fA-F]{4})")
_CUT = patterns.lazy(r"\Z|…|\.\.\.|\s?\[(?:…|\.\.\.)")
_CUT_IN_JSON = patterns.lazy(f'"|{_CUT.pattern}')
# This keeps the end of one text out of what is examined before a name in the next.
_BETWEEN = "\n" * assignments.NAME_CHARS
_HUGE = 1_000_000  # A text of this length is not worth searching twice.
_PIECE = 128  # A longer secret is matched in pieces, which bounds the work at each position.
_LEAST = 8  # characters of a truncated secret that are masked
_LEAST_UNMARKED = 16  # This many are masked without a sign of the cut, as `cut` leaves none.
_LEAST_WORDS = 12  # A variable's value of this length is masked anywhere, even if it is words.
# These are the ways in which shells, languages and YAML print a variable.
_SEPARATORS = ("=", '="', "='", ": ", ': "', ": '", '": "', '":"', "': '", " = ", ' = "', " = '")


class Span(NamedTuple):
    label_start: int  # where the text that reveals the secret starts
    start: int
    end: int
    secret: str


class _Spelling(NamedTuple):
    secret: str
    label_length: int  # the number of leading characters that stay readable


def find(text: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and the value of each secret, except passwords that may be examples."""
    seen = set()
    named = (one for one in assignments.find(_unescaped(text)) if values.is_distinctive(one.value))
    for kind, value, _ in chain(shapes.find(text), named):
        if value not in seen:
            seen.add(value)
            yield kind, value


def mask(text: str) -> str:
    masker = Masker()
    masker.learn(text)
    for kind, value, _ in shapes.find(text):
        if kind == shapes.PRIVATE_KEY:  # The text may end before a whole line of the key.
            masker.add(value)
    return masker.mask(text)


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


class Masker:
    """Learns all the secrets of a document first, so it can also mask them where they have no
    label.

    A secret that is short or an ordinary word is masked only after its label, since masking it
    everywhere would hide prose and code.
    """

    def __init__(self) -> None:
        self._spellings: dict[str, _Spelling] = {}  # by each text that reveals a secret
        self._index: Literals | None = None
        self._learnt: set[shapes.Found] = set()

    @classmethod
    def of_variables(cls, env: Mapping[str, str]) -> "Masker":
        masker = cls()
        for name, value in env.items():
            masker.learn_variable(name, value)
        return masker

    def __bool__(self) -> bool:
        return bool(self._spellings)

    @property
    def secrets(self) -> set[str]:
        return {spelling.secret for spelling in self._spellings.values()}

    @property
    def reach(self) -> int:
        """The length of the longest text that reveals a secret."""
        return max(map(len, self._spellings), default=0)

    def count(self) -> int:
        """Count the different secrets. A truncated secret does not count as another."""
        known = sorted(self.secrets)
        pairs = pairwise(known)
        return len(known) - sum(
            len(one) >= _LEAST and after.startswith(one) for one, after in pairs
        )

    def add(self, value: str, label: str = "", secret: str | None = None) -> None:
        """Mask a value after this label, or anywhere if it has none. It is a form of `secret`."""
        forms = {(label, value)}
        if len(value) > _PIECE:
            starts = (*range(0, len(value) - _PIECE, _PIECE), len(value) - _PIECE)
            forms = {("", value[start : start + _PIECE]) for start in starts}
        for _ in range(2):  # A call's arguments are JSON, and may hold a file of JSON.
            forms |= {
                (_escaped(before, ascii_only), _escaped(text, ascii_only))
                for before, text in forms
                for ascii_only in (False, True)
            }
        forms |= {(before.replace("/", "\\/"), text.replace("/", "\\/")) for before, text in forms}
        for before, text in forms:
            if len(before + text) >= HEAD:
                self._spellings.setdefault(before + text, _Spelling(secret or value, len(before)))
        self._index = None

    def learn(self, text: str) -> None:
        """Learn the secrets in plain text, or in JSON that was encoded any number of times."""
        text = _unescaped(text)
        for found in _found(text):
            if found in self._learnt:
                continue
            self._learnt.add(found)
            kind, value, label = found
            if kind == shapes.PRIVATE_KEY or value.startswith("-----BEGIN"):
                continue
            self.add(value, "" if values.is_distinctive(value) else label)
            if kind == shapes.URL_PASSWORD and values.is_distinctive(decoded := unquote(value)):
                self.add(decoded, secret=value)
        for lines in shapes.private_keys(text):
            for line in lines:
                self.add(line, secret=lines[0])

    def learn_each(self, texts: Sequence[str]) -> None:
        """Learn from many texts. Most hold nothing new, which one search of them all shows."""
        for text in texts:
            if len(text) > _HUGE:
                self.learn(text)
        texts = [text for text in texts if len(text) <= _HUGE]
        joined = _unescaped(_BETWEEN.join(texts))
        if any(f.kind == shapes.PRIVATE_KEY or f not in self._learnt for f in _found(joined)):
            for text in texts:
                self.learn(text)

    def learn_variable(self, name: str, value: str, label: str = "") -> None:
        """Learn a variable's value if it is a secret. `label` is how its file introduces it."""
        self.learn(value)
        if not variables.is_secret(name, value):
            return
        lines = [line.strip() for line in value.strip().splitlines()]
        for line in lines:
            is_unusual = len(line) >= _LEAST_WORDS or values.is_distinctive(line)
            if is_unusual and not line.startswith("-----"):
                self.add(line, secret=value)
                self.add(quote(line, safe="", errors="surrogateescape"), secret=value)
        if lines and lines[0] not in self._spellings and not lines[0].startswith("-----"):
            for before in (*(name + separator for separator in _SEPARATORS), label or f"{name}="):
                self.add(lines[0], before, value)
            self.add(f"{lines[0]}@", ":", value)  # A program may build a URL from it.

    def include(self, other: "Masker", secrets: Iterable[str]) -> None:
        """Learn these of another masker's secrets."""
        wanted = set(secrets)
        theirs = {text: one for text, one in other._spellings.items() if one.secret in wanted}
        self._spellings = theirs | self._spellings
        self._index = None

    def found_in(self, text: str) -> set[str]:
        """Return the secrets that a text holds, or a string in its JSON."""
        # A backslash in a secret survives only in the first form. The second has no colour.
        forms = {text, _unescaped(text)} if self else ()
        return {span.secret for form in forms for span in self._spans(form, _LEAST, _CUT_IN_JSON)}

    def is_in(self, text: str) -> bool:
        """Return whether a text, or a string in its JSON, may hold something to mask."""
        return bool(self.found_in(text))

    def spans(self, text: str, least: int = _LEAST) -> Iterator[Span]:
        """Yield the places of the secrets in order. They may overlap."""
        return self._spans(text, least, _CUT)

    def mask(self, text: str, least: int = _LEAST) -> str:
        """Mask the known secrets, and truncated ones that have `least` characters or more."""
        plain = without_colour(text)
        pieces: list[str] = []
        done = 0
        for start, end in sorted((span.start, span.end) for span in self.spans(plain, least)):
            while start > done and plain[start - 1 : start + 1] == "\\\\":
                start -= 1  # Half of an escape would make JSON invalid.
            if start > done or not pieces:
                pieces += [plain[done:start], MASK]
            done = max(done, end)
        return "".join([*pieces, plain[done:]]) if pieces else text

    def mask_field(self, name: str, value: str) -> str:
        """Mask the value of a field of JSON, whose name is its label."""
        is_known = any(f'{name}":{space}"{value}' in self._spellings for space in ("", " "))
        return MASK if is_known else self.mask(value)

    def _spans(self, text: str, least: int, cut: re.Pattern[str]) -> Iterator[Span]:
        index = self._index = self._index or Literals(self._spellings)
        for start in index.starts(text):
            length, nearest = index.partial(text, start)
            secret, label_length = self._spellings[nearest]
            is_truncated = least <= length < len(nearest) and not label_length
            if is_truncated and _is_cut(text, start + length, length, cut):
                yield Span(start, start, start + length, secret)
                continue
            for whole in index.whole(text, start):
                secret, label_length = self._spellings[whole]
                end = start + len(whole)
                if label_length and whole.endswith("@") and not secret.endswith("@"):
                    end -= 1  # The `@` of a URL belongs to the label.
                # After a label, a longer word is another value.
                if not (label_length and text[end : end + 1].isalnum()):
                    yield Span(start, start + label_length, end, secret)
                    break


def _found(text: str) -> Iterator[shapes.Found]:
    return chain(shapes.find(text), assignments.find(text))


def _is_cut(text: str, end: int, length: int, cut: re.Pattern[str]) -> bool:
    if length >= _LEAST_UNMARKED and not text[end - 1 : end + 1].isalnum():
        return True
    # A field that is one word is a name or a status, which a secret happens to start with.
    return bool(cut.match(text, end)) and not (length == len(text) and text.isalpha())


def _escaped(text: str, ascii_only: bool) -> str:
    return json.dumps(text, ensure_ascii=ascii_only)[1:-1]


def _unescaped(text: str) -> str:
    """Undo any number of JSON encodings. It is only searched, so it need not be exact."""
    if "\\" in text:
        text = _BACKSLASHES.sub(r"\\", text)
        for escape, meant in _ESCAPES:
            text = text.replace(escape, meant)
        text = _CODE_POINT.sub(lambda match: chr(int(match[1], 16)), text)
    return without_colour(text)

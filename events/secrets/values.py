"""Judges a value by itself: whether it stands in for a secret, and how much it looks like one."""

import re

from wakeline.events import patterns

_NOT_SECRET = """
    true false yes no on off none null nil undefined empty unset default auto required optional
    enabled disabled always never include omit same-origin redacted hidden masked todo n/a
    str string bytes text bool boolean int integer number any object unknown value
"""
_ORDINARY = frozenset(_NOT_SECRET.split())
_PLACEHOLDER = patterns.lazy(
    r"""
      \$[{(] | \$(?:[A-Z_][A-Z\d_]*|[a-z_]+|\d|env:\w+)$ | \#?\{ | %[({] | %\w+%$ | %[a-z](?:\W|$)
    | <.*>$ | <[%?] | <[a-z-]+$ | \[[\w ]*\]$ | \[secret
    | (?i:your)[_ -] | (?i:[x*.•…_-]+)$ | [\W_]{0,3}$
    """,
    re.VERBOSE,
)
_REFERENCE = patterns.lazy(r"\$\{\w+\}|\$[A-Z_]+|\$\(.*\)|[01]")
_PATH_OR_TIME = patterns.lazy(
    r"(?:~|\.{1,2})/|/[a-z.]{2,}(?:/|$)|/Users/|[A-Z]:\\|\w+://|arn:|\d{4}-\d\d-\d\d(?:$|[T ]\d\d:)"
    r"|[\w./-]+\.(?:key|pem|crt|json|txt|ya?ml|env)$|\d{10}\.\d+$"
)
_WORDS = patterns.lazy(r"[A-Za-z_./: -]*")
_CASE_CHANGE = patterns.lazy(r"[a-z][A-Z]")
# A change between digits and letters, or to a capital, is rare in a name and common in a key.
_CHANGE = patterns.lazy(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")


def is_placeholder(value: str) -> bool:
    """Return whether this is a switch, a type, a variable or a blank to fill in."""
    return value.lower().rstrip("?") in _ORDINARY or bool(_PLACEHOLDER.match(value))


def is_unset(value: str) -> bool:
    """Return whether a variable is empty, is a switch, or only names another variable."""
    return not value.strip() or value.lower() in _ORDINARY or bool(_REFERENCE.fullmatch(value))


def is_path_or_time(value: str) -> bool:
    return bool(_PATH_OR_TIME.match(value))


def is_random(value: str, least: int = 16) -> bool:
    """Return whether this looks generated, and has `least` characters or more."""
    if len(value) < least or " " in value:
        return False
    if _WORDS.fullmatch(value):
        return len(_CASE_CHANGE.findall(value)) * 5 > len(value)
    return len(_CHANGE.findall(value)) * 6 >= len(value)


def is_distinctive(value: str) -> bool:
    """Return whether this is unlikely to occur in a text except as the secret."""
    if len(value) < 8:
        return False
    if _WORDS.fullmatch(value):
        return is_random(value)
    return len(value) >= 16 or any(map(str.isalpha, value))

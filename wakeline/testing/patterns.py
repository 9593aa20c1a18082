"""Matches JSON against a pattern, and finds what came nearest."""

import re
from typing import Any

from wakeline.events import jsontext


def matches(pattern: Any, value: Any) -> bool:
    return closeness(pattern, value) == 1


def closeness(pattern: Any, value: Any) -> float:
    """Score how well a value fits a pattern, where 1 is a match.

    A dict matches by the keys that it has, a list item by item, a regex by search, a function by
    being true of the value, and anything else by equality.
    """
    if isinstance(pattern, dict):
        if isinstance(value, str):  # a call's arguments are logged as text
            value = jsontext.as_object(value)
        if not isinstance(value, dict):
            return 0
        scores = [closeness(part, _member(value, key)) for key, part in pattern.items()]
    elif isinstance(pattern, list | tuple):
        if not isinstance(value, list):
            return 0
        scores = [closeness(part, item) for part, item in zip(pattern, value, strict=False)]
        scores += [0] * abs(len(pattern) - len(value))
    elif isinstance(pattern, re.Pattern):
        return isinstance(value, str) and bool(pattern.search(value))
    elif callable(pattern):
        return value is not None and bool(pattern(value))
    elif pattern is False:
        return value is None or value is False  # a log leaves a false flag out
    else:
        return bool(pattern == value)
    return sum(scores) / len(scores) if scores else 1


def containing(text: Any) -> Any:
    return re.compile(re.escape(text)) if isinstance(text, str) else text


def camel(key: str) -> str:
    """Convert a Python keyword to camelCase, which the log's keys use."""
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), key)


def _member(value: dict[str, Any], key: str) -> Any:
    return value[key] if key in value else value.get(camel(key))

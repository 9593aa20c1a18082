"""Reads other agents' token counts.

A value that is no count is read as 0, and described in `bad`, so that it can be reported.
"""

from contextlib import suppress
from typing import Any

from wakeline.events import jsontext
from wakeline.events.messages import Usage

Bad = list[str] | None


def of_claude(usage: dict[str, Any], cost: object = None, bad: Bad = None) -> Usage:
    names = ("input", "output", "cache_read_input", "cache_creation_input")
    fresh, output, read, written = (count(usage.get(f"{name}_tokens"), bad) for name in names)
    return Usage(fresh, output, read, written, cost_usd=dollars(cost))


def of_codex(usage: dict[str, Any], bad: Bad = None) -> Usage:
    """Read Codex's counts, in which the input includes the cached tokens."""
    names = ("input", "output", "cached_input", "cache_write_input", "reasoning_output")
    prompt, output, read, written, thought = (count(usage.get(f"{n}_tokens"), bad) for n in names)
    return Usage(max(prompt - read - written, 0), output, read, written, thought)


def of_opencode(step: dict[str, Any], bad: Bad = None) -> Usage:
    """Read opencode's counts. It reports a cost of 0 for an unpriced model, so 0 means unknown."""
    tokens = step.get("tokens") or {}
    cache, thought = tokens.get("cache") or {}, count(tokens.get("reasoning"), bad)
    fresh, output = count(tokens.get("input"), bad), count(tokens.get("output"), bad) + thought
    read, written = count(cache.get("read"), bad), count(cache.get("write"), bad)
    cost = dollars(step.get("cost")) or (None if fresh or output else 0.0)
    return Usage(fresh, output, read, written, thought, cost)


def dollars(value: object) -> float | None:
    """Return None for anything but an amount. The request is then priced from its tokens."""
    amount = _number(value)
    return amount if amount is not None and 0 <= amount < 1e9 else None


def count(value: object, bad: Bad = None) -> int:
    """`200`, `200.0` and `"200"` are all 200. None stands for a count that is left out."""
    if type(value) is int and 0 <= value < 2**48:
        return value
    if (number := _number(value)) is not None and 0 <= number < 2**48 and number.is_integer():
        return int(number)
    if value is not None and bad is not None:
        bad.append(f"{jsontext.encode(value).decode()[:40]} is no token count, and was left out")
    return 0


def _number(value: object) -> float | None:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value)
    return None

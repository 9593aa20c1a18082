"""Reads other agents' token counts. A value that is not a plain amount is ignored."""

from typing import Any

from wakeline.events.messages import Usage


def of_claude(usage: dict[str, Any], cost: object = None) -> Usage:
    names = ("input", "output", "cache_read_input", "cache_creation_input")
    fresh, output, read, written = (_count(usage.get(f"{name}_tokens")) for name in names)
    return Usage(fresh, output, read, written, cost_usd=dollars(cost))


def of_codex(usage: dict[str, Any]) -> Usage:
    """Read Codex's counts, in which the input includes the cached tokens."""
    names = ("input", "output", "cached_input", "cache_write_input", "reasoning_output")
    prompt, output, read, written, thought = (_count(usage.get(f"{n}_tokens")) for n in names)
    return Usage(max(prompt - read - written, 0), output, read, written, thought)


def of_opencode(step: dict[str, Any]) -> Usage:
    """Read opencode's counts. It reports a cost of 0 for an unpriced model, so 0 means unknown."""
    tokens = step.get("tokens") or {}
    cache, thought = tokens.get("cache") or {}, _count(tokens.get("reasoning"))
    fresh, output = _count(tokens.get("input")), _count(tokens.get("output")) + thought
    read, written = _count(cache.get("read")), _count(cache.get("write"))
    cost = dollars(step.get("cost")) or (None if fresh or output else 0.0)
    return Usage(fresh, output, read, written, thought, cost)


def dollars(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e9 else None


def _count(value: object) -> int:
    return value if type(value) is int and 0 <= value < 2**48 else 0

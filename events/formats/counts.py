"""Reads other agents' token counts.

A value that is no count is read as 0, and described in `bad`, so that it can be reported.
"""

from contextlib import suppress
from typing import Any

from wakeline.events import jsontext
from wakeline.events.messages import Usage, service_tier

Bad = list[str] | None

_ANYWHERE = ("", "global", "not_available")


def of_claude(usage: dict[str, Any], cost: object = None, bad: Bad = None) -> Usage:
    """Read the usage of Anthropic's API. Fast mode is taken as a service tier."""
    given = usage.get
    written, for_an_hour, searches = count(given("cache_creation_input_tokens"), bad), 0, 0
    if parts := _section(given("cache_creation"), bad):
        for_an_hour = count(parts.get("ephemeral_1h_input_tokens"), bad)
        written = max(written, for_an_hour + count(parts.get("ephemeral_5m_input_tokens"), bad))
    if tools := _section(given("server_tool_use"), bad):
        searches = count(tools.get("web_search_requests"), bad)
    region = given("inference_geo")
    return Usage(
        count(given("input_tokens"), bad),
        count(given("output_tokens"), bad),
        count(given("cache_read_input_tokens"), bad),
        written,
        cost_usd=None if cost is None else dollars(cost),
        cache_write_1h_tokens=for_an_hour,
        web_searches=searches,
        service_tier=service_tier(given("speed")) or service_tier(given("service_tier")),
        region=region if isinstance(region, str) and region not in _ANYWHERE else None,
    )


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


def _section(value: object, bad: Bad) -> dict[str, Any] | None:
    if isinstance(value, dict):
        return value
    if value and bad is not None:
        bad.append(f"{jsontext.encode(value).decode()[:40]} holds no counts, and was left out")
    return None


def _number(value: object) -> float | None:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value)
    return None

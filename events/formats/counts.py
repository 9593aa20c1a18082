"""Reads other agents' token counts.

A value that is no count is read as 0, and described in `bad`, so that it can be reported. The
request's `Usage.unknown` then names the counts that are too low.
"""

from contextlib import suppress
from typing import Any

from wakeline.events import jsontext
from wakeline.events.messages import Usage, service_tier

Bad = list[str] | None
Unknown = tuple[str, ...]
# These are a format's keys, each with the counts that depend on it. Input and output come first.
Keys = dict[str, Unknown]

INPUT, OUTPUT, READ, WRITE = ("input",), ("output",), ("cacheRead",), ("cacheWrite",)
ALL = INPUT + OUTPUT + READ + WRITE
CODEX: Keys = {
    "input_tokens": INPUT,
    "output_tokens": OUTPUT,
    "cached_input_tokens": INPUT + READ,
    "cache_write_input_tokens": INPUT + WRITE,
    "reasoning_output_tokens": (),
}
_CLAUDE: Keys = {
    "input_tokens": INPUT,
    "output_tokens": OUTPUT,
    "cache_read_input_tokens": READ,
    "cache_creation_input_tokens": WRITE,
}
_OPENCODE: Keys = {
    "input": INPUT,
    "output": OUTPUT,
    "reasoning": OUTPUT,
    "read": READ,
    "write": WRITE,
}
_ANYWHERE = ("", "global", "not_available")


def read(given: object, keys: Keys, bad: Bad = None) -> tuple[list[int], Unknown]:
    """Return the counts under some keys, and the names of those that could not be read.

    A null input or output is bad. The providers' APIs give null for the other counts to mean 0.
    """
    if not isinstance(given, dict):
        section(given, bad)
        return [0] * len(keys), ALL
    values = [given.get(key, 0) for key in keys]
    for value in values:
        if type(value) is not int or not 0 <= value < 2**48:
            break
    else:
        return values, ()
    unknown: set[str] = set()
    for place, affected in enumerate(keys.values()):
        is_null = values[place] is None and place < 2
        faults = [_no_count(None)] if is_null else []
        values[place] = count(values[place], faults)
        unknown.update(affected if faults else ())
        if bad is not None:
            bad += faults
    return values, tuple(sorted(unknown))


def of_claude(usage: object, cost: object = None, bad: Bad = None) -> Usage:
    """Read the usage of Anthropic's API. Fast mode is taken as a service tier."""
    (fresh, output, cached, written), unknown = read(usage, _CLAUDE, bad)
    given = (usage if isinstance(usage, dict) else {}).get
    for_an_hour = searches = 0
    if parts := section(given("cache_creation"), bad):
        for_an_hour = count(parts.get("ephemeral_1h_input_tokens"), bad)
        written = max(written, for_an_hour + count(parts.get("ephemeral_5m_input_tokens"), bad))
    if tools := section(given("server_tool_use"), bad):
        searches = count(tools.get("web_search_requests"), bad)
    region = given("inference_geo")
    return Usage(
        fresh,
        output,
        cached,
        written,
        cost_usd=None if cost is None else dollars(cost),
        cache_write_1h_tokens=for_an_hour,
        web_searches=searches,
        service_tier=service_tier(given("speed")) or service_tier(given("service_tier")),
        region=region if isinstance(region, str) and region not in _ANYWHERE else None,
        unknown=unknown,
    )


def of_codex(usage: object) -> Usage:
    """Read Codex's counts, in which the input includes the cached tokens."""
    (prompt, output, cached, written, thought), unknown = read(usage, CODEX, None)
    fresh = max(prompt - cached - written, 0)
    return Usage(fresh, output, cached, written, thought, unknown=unknown)


def of_opencode(step: dict[str, Any], bad: Bad = None) -> Usage:
    """Read opencode's counts. It reports a cost of 0 for an unpriced model, so 0 means unknown."""
    tokens = step.get("tokens") or {}
    lost: Unknown = ()
    if isinstance(tokens, dict):
        cache = section(tokens.get("cache") or {}, bad)
        tokens, lost = tokens | (cache or {}), READ + WRITE if cache is None else ()
    (fresh, output, thought, cached, written), unknown = read(tokens, _OPENCODE, bad)
    unknown += lost
    output += thought
    cost = dollars(step.get("cost")) or (None if fresh or output or unknown else 0.0)
    return Usage(fresh, output, cached, written, thought, cost, unknown=unknown)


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
        bad.append(_no_count(value))
    return 0


def _no_count(value: object) -> str:
    return f"{jsontext.encode(value).decode()[:40]} is no token count, and was left out"


def section(value: object, bad: Bad) -> dict[str, Any] | None:
    """Return an object that holds counts. Any other value but null is bad."""
    if isinstance(value, dict):
        return value
    if value is not None and bad is not None:
        bad.append(f"{jsontext.encode(value).decode()[:40]} holds no counts, and was left out")
    return None


def _number(value: object) -> float | None:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value)
    return None

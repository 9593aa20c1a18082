"""Turns a model's entry in the genai-prices catalog into a tariff."""

from calendar import timegm
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from wakeline.runtime.config.schema import Price
from wakeline.runtime.models.tariffs import DAY, Tariff, Term

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "web_searches": "web_searches_kcount",
}
_TIER_KEYS = ("service_tier", "speed", "processing")  # by which the catalog names a tier

# Anthropic's price list has these rules, and the catalog lacks them or has them only from a date.
_ANTHROPIC_REGIONS = {"us": 1.1}
_ANTHROPIC_BATCH = 0.5
_SONNET_4_LONG_CONTEXT = Term(
    Price(
        input=6, output=22.5, cache_read=0.6, cache_write=7.5, cache_write_1h=12, web_searches=10
    ),
    above=200_000,
)


def tariff_of(provider: str, model: Any) -> Tariff | None:
    listed = model.prices
    entries = (
        [(e.constraint, e.prices) for e in listed] if isinstance(listed, list) else [(None, listed)]
    )
    terms = [term for when, prices in entries for term in _terms(prices, _condition(when))]
    if not terms:
        return None
    variants: dict[str, list[Any]] = {}
    for variant in model.price_variants or ():
        (key, name), *others = variant.when.items()
        if key in _TIER_KEYS and not others:
            variants.setdefault(name, []).append(variant)
    changes = {_since(when) for when, _ in entries}
    tiers = {name: _tier_terms(model, some, changes) for name, some in variants.items()}
    if provider != "anthropic":
        return Tariff(tuple(terms), "catalog", tiers)
    if model.id == "claude-sonnet-4-0" and len(terms) == 1:
        terms.append(_SONNET_4_LONG_CONTEXT)
    factors = {"batch": _ANTHROPIC_BATCH}
    tiers["batch"] = tuple(
        replace(term, price=term.price and replace(term.price, service_tiers=factors))
        for term in terms
    )
    return Tariff(tuple(terms), "catalog", tiers, _ANTHROPIC_REGIONS)


def _tier_terms(model: Any, variants: list[Any], changes: set[int]) -> tuple[Term, ...]:
    """List the terms of one service tier. `changes` are the times of new standard prices.

    The catalog dates a tier from the day on which it was checked. Its price is taken to hold before
    that day too, but only while the standard price was the same.
    """
    starts = {_since(variant.constraint) for variant in variants}
    terms: list[Term] = []
    for since in sorted({0, *changes, *starts}):
        day, checked = (datetime.fromtimestamp(t, UTC) for t in (since, max(since, min(starts))))
        standard = model.get_prices(day)
        if standard != model.get_prices(checked):
            terms.append(Term(None, since=since))
            continue
        prices = model.get_prices(checked, price_context=variants[0].when)
        terms += _terms(prices, {"since": since})
        # A tier may list no price for the long prompts that cost more in the standard tier.
        if not hasattr(prices.input_mtok, "tiers"):
            longer = getattr(standard.input_mtok, "tiers", ())
            terms += [Term(None, tier.start, since) for tier in longer]
    return tuple(terms)


def _since(when: Any) -> int:
    return timegm(when.start_date.timetuple()) if hasattr(when, "start_date") else 0


def _condition(when: Any) -> dict[str, Any]:
    if hasattr(when, "start_time"):
        return {"hours": (_utc_seconds(when.start_time), _utc_seconds(when.end_time))}
    return {"since": _since(when)}


def _terms(prices: Any, condition: dict[str, Any]) -> list[Term]:
    listed = {name: getattr(prices, key, None) for name, key in _RATES.items()}
    if listed["input"] is None or listed["output"] is None:
        return []
    rates = {name: rate for name, rate in listed.items() if rate is not None}
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    return [Term(_price_above(rates, start), start, **condition) for start in sorted({-1, *starts})]


def _price_above(rates: dict[str, Any], start: int) -> Price:
    amounts: dict[str, Any] = {name: _rate_above(rate, start) for name, rate in rates.items()}
    return Price(**amounts)


def _rate_above(rate: Any, start: int) -> float:
    if not hasattr(rate, "tiers"):
        return float(rate)
    return float([rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1])


def _utc_seconds(clock: Any) -> int:
    offset = clock.utcoffset().total_seconds() if clock.utcoffset() else 0
    return int(clock.hour * 3600 + clock.minute * 60 - offset) % DAY

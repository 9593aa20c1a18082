"""What a request costs: a model's prices, and the conditions under which each one applies."""

from msgspec import Struct

from wakeline.events.messages import Usage
from wakeline.runtime.config.schema import Price

DAY = 24 * 3600


class Term(Struct, frozen=True):
    """A price, and when it applies."""

    price: Price | None  # None if the provider's list has no price for these conditions
    above: int = -1  # prompt tokens
    since: float = 0  # epoch seconds
    hours: tuple[int, int] = (0, DAY)  # seconds into the UTC day; it may wrap

    def applies(self, prompt: int, now: float) -> bool:
        start, end = self.hours
        in_hours = (now - start) % DAY < ((end - start) % DAY or DAY)
        return prompt > self.above and now >= self.since and in_hours


class Tariff(Struct, frozen=True):
    terms: tuple[Term, ...]  # the last one that applies holds
    source: str
    # These are the terms of other service tiers. None means that one price covers every request.
    tiers: dict[str, tuple[Term, ...]] | None = None
    regions: dict[str, float] = {}  # what the token rates are multiplied by

    @classmethod
    def flat(cls, price: Price, source: str) -> "Tariff":
        return cls((Term(price),), source)

    @property
    def is_free(self) -> bool:
        return not any(t.price is None or t.price.input or t.price.output for t in self.terms)

    def cost(self, usage: Usage, now: float) -> float | None:
        """None if the request used a tier, a region or a tool whose price is unknown."""
        if self.tiers is None:
            price = _price_in(self.terms, usage, now)
            return round(price.of(usage), 10) if price else None
        terms = self.tiers.get(usage.service_tier) if usage.service_tier else self.terms
        price = _price_in(terms, usage, now) if terms else None
        factor = self.regions.get(usage.region) if usage.region else 1
        if price is None or factor is None or (usage.web_searches and price.web_searches is None):
            return None
        return round(price.of(usage, factor), 10)


def _price_in(terms: tuple[Term, ...], usage: Usage, now: float) -> Price | None:
    if len(terms) == 1:
        return terms[0].price
    prompt = 0 if usage.summed else usage.prompt_tokens
    return next((term for term in reversed(terms) if term.applies(prompt, now)), terms[0]).price

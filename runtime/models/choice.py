"""A chosen model, with what the config and the catalog say about it."""

import time
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Call, Message, Reasoning, Text, Usage
from wakeline.projections.shortening import image_tokens_in
from wakeline.projections.usage import OWN as OWN
from wakeline.runtime.config.schema import Config
from wakeline.runtime.models import apis, compatibility, prices
from wakeline.runtime.models.base import Model, OnDelta, Reply, Request, Window
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.models.tariffs import Tariff

_ASSUMED_WINDOW = 128_000
_CHARS_PER_TOKEN = 3  # on the low side, so that an estimate errs towards spending less


class ModelChoice(Struct, frozen=True, dict=True):  # `cached_property` needs the dict.
    route: v.Route
    config: Config
    home: Path
    is_offline: bool = False  # it is never called, so it needs no key and no price

    def connect(self) -> Model:
        return _NoModel() if self.is_offline else apis.connect(self.route, self.config.providers)

    @property
    def dialect(self) -> str | None:
        provider = self.config.providers.get(self.route.provider)
        return provider.dialect if provider else None

    @cached_property
    def tariff(self) -> Tariff | None:
        """None if the price is unknown."""
        config, cache = self.config, self.home / "cache"
        if self.is_offline:
            return None
        return prices.find_tariff(self.route, config.providers, config.prices, cache)

    @cached_property
    def window(self) -> Window:
        """The context window, as far as it is known without asking the server."""
        config, route = self.config, self.route
        provider = config.providers.get(route.provider)
        configured = config.settings_for(route).context_window
        if tokens := configured or (provider.context_window if provider else None):
            return Window(tokens, "config")
        if listed := provider and prices.find_window(route, config.providers, self.home / "cache"):
            return listed
        # A user who sets a high threshold knows that the model can take it.
        return Window(max(_ASSUMED_WINDOW, (config.compact_at_tokens or 0) * 4 // 3 + 1), "assumed")

    @cached_property
    def _vision(self) -> bool | None:
        """None if neither the config nor the provider's listing says."""
        configured = self.config.settings_for(self.route).vision
        if configured is not None or self.is_offline:
            return configured
        return prices.find_vision(self.route, self.config.providers, self.home / "cache")

    @property
    def wire(self) -> v.WireOptions | None:
        provider = self.config.providers.get(self.route.provider)
        if provider is None:
            return None
        extra_body = jsontext.decode(jsontext.encode(provider.extra_body))  # as the log has it
        return compatibility.known_options(self.route, provider.api, extra_body, self._vision)

    def priced(self, usage: Usage) -> Usage:
        """A configured price comes first, then the cost that the provider reported."""
        if self.tariff is None or (usage.cost_usd is not None and self.tariff.source != "config"):
            return usage
        if (usd := self.tariff.cost(usage, time.time())) is not None:
            return replace(usage, cost_usd=usd)
        # A budget must continue counting, so the standard price stands in, marked as an estimate.
        standard = replace(usage, service_tier=None, region=None, web_searches=0)
        return replace(usage, cost_usd=self.tariff.cost(standard, time.time()), estimated=True)

    def usage_of(self, request: Request, reply: Reply) -> Usage | None:
        """Missing usage is estimated, so that a silent server is no way around a budget."""
        if reply.usage is not None or self.tariff is None:
            return reply.usage and self.priced(reply.usage)
        prompt = len(request.system) + len(str(request.tools)) + sum(map(_size, request.messages))
        images = sum(map(image_tokens_in, request.messages))
        counts = (prompt // _CHARS_PER_TOKEN + images, _size(reply) // _CHARS_PER_TOKEN)
        return self.priced(Usage(*counts, estimated=True))


class _NoModel(Model):
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        raise ModelError("INVALID_REQUEST", "this session has no model")


def _size(said: Message | Reply) -> int:
    texts = (block.text for block in said.content if isinstance(block, Text | Reasoning))
    arguments = (block.arguments for block in said.content if isinstance(block, Call))
    return sum(map(len, texts)) + sum(map(len, arguments))

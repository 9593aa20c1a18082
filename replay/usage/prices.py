"""Prices past requests, offline. Logs that state all their costs load no config and no catalog."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from zlib import crc32

from wakeline.events.disk import open_regular
from wakeline.events.errors import WakelineError
from wakeline.events.vocabulary import Route
from wakeline.projections.cache import code_stamp
from wakeline.projections.index.requests import Request

if TYPE_CHECKING:
    from wakeline.runtime.config.schema import Config
    from wakeline.runtime.models.tariffs import Tariff

_PRICING_CODE = ("replay/usage", "runtime/config", "runtime/models")
_ROUTER = "openrouter"
_ALIASES = {"deepseek-official": "deepseek"}  # as dsh calls it


class PriceList:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._tariffs: dict[str, Tariff | None] = {}

    def cost(self, request: Request) -> float | None:
        """Return the logged cost, or else the list price at the time, or else None."""
        usage, model = request.usage, request.model
        if usage is None or usage.cost_usd is not None or usage.unknown or model is None:
            return usage.cost_usd if usage else None
        tariff = self.tariff(model)
        return tariff.cost(usage, request.time / 1000) if tariff else None

    def prepare(self, models: Iterable[str]) -> None:
        """Look up tariffs ahead of their use. An error is left for that use to raise."""
        with suppress(WakelineError):
            for model in models:
                self.tariff(model)

    def stamp(self) -> str:
        """Return a text that changes whenever a price may have. It loads no config or catalog."""
        package = Path(__file__).parents[2]
        code = code_stamp(*(str(package / folder) for folder in _PRICING_CODE))
        spec = find_spec("genai_prices")
        files = [self._home / "config.yaml", self._home / "config.yml"]
        files += [Path(spec.origin).with_name("data.py")] if spec and spec.origin else []
        return str([code, *map(_checksum, files)])

    def tariff(self, model: str) -> "Tariff | None":
        if model not in self._tariffs:
            self._tariffs[model] = self._look_up(model)
        return self._tariffs[model]

    def _look_up(self, model: str) -> "Tariff | None":
        from wakeline.runtime.models.prices import find_tariff

        config = self._config
        provider, _, name = model.partition("/")
        configured = config.prices.keys() & {model, f"{provider}/*"}
        if not configured:
            provider = _ALIASES.get(provider, provider)
        if not configured and provider == _ROUTER:
            # OpenRouter's prices would need a request, so the price of the model's maker is used.
            provider, _, name = name.partition("/")
            if provider == _ROUTER or ":" in name:  # `auto`, or a variant such as `:free`
                return None
        cache = self._home / "cache"
        return find_tariff(Route(provider, name), config.providers, config.prices, cache)

    @cached_property
    def _config(self) -> "Config":
        from wakeline.runtime.config import loader

        return loader.load(self._home, None).config


def _checksum(path: Path) -> int | str:
    try:
        with open_regular(path) as file:
            return crc32(file.read())
    except OSError as error:
        return str(error)

"""A model's price and context window: by the config, OpenRouter's listing or genai-prices.

The catalog is slow to load and the listing is a request, so what each gave is cached.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from wakeline.events import disk
from wakeline.events.errors import UsageError
from wakeline.events.vocabulary import Route
from wakeline.runtime.config.providers import SCRIPT, Provider
from wakeline.runtime.config.schema import Price
from wakeline.runtime.models.base import Window
from wakeline.runtime.models.tariffs import DAY, Tariff

_CACHE_VERSION = 2  # Raise it when the same catalog or listing would give another entry.


class _Entry(Struct, frozen=True):
    """What the listing or the catalog says about one model."""

    tariff: Tariff | None = None
    window: Window | None = None
    vision: bool | None = None


def find_tariff(
    route: Route, providers: Mapping[str, Provider], prices: Mapping[str, Price], cache: Path
) -> Tariff | None:
    """None if the price is unknown. A loopback address proves nothing: it may be a proxy."""
    if price := prices.get(str(route)) or prices.get(f"{route.provider}/*"):
        return Tariff.flat(price, "config")
    if _is_local(route, providers):
        return Tariff.flat(Price(input=0, output=0), "local")
    return next(filter(None, (entry.tariff for entry in _entries(route, providers, cache))), None)


def find_window(route: Route, providers: Mapping[str, Provider], cache: Path) -> Window | None:
    """None for a local model, whose window depends on how its server was started."""
    entries = () if _is_local(route, providers) else _entries(route, providers, cache)
    return next(filter(None, (entry.window for entry in entries)), None)


def find_vision(route: Route, providers: Mapping[str, Provider], cache: Path) -> bool | None:
    """Whether a model accepts images. Only OpenRouter's listing tells."""
    return next((entry.vision for entry in _listed_entry(route, providers, cache)), None)


def _is_local(route: Route, providers: Mapping[str, Provider]) -> bool:
    local = route.provider in providers and providers[route.provider].local
    hosted = route.provider == "ollama" and route.model.endswith("cloud")
    return route.provider == SCRIPT or (local and not hosted)


def _listed_entry(route: Route, providers: Mapping[str, Provider], cache: Path) -> Iterator[_Entry]:
    if route.provider == "openrouter":
        url = providers[route.provider].base_url.rstrip("/") + "/models"
        with suppress(_NoListing):
            yield _cached(cache, f"{url} {route.model}", DAY, lambda: _listed(url, route.model))


def _entries(route: Route, providers: Mapping[str, Provider], cache: Path) -> Iterator[_Entry]:
    yield from _listed_entry(route, providers, cache)
    spec = find_spec("genai_prices")
    installed = os.stat(spec.origin).st_mtime_ns if spec and spec.origin else 0
    yield _cached(cache, f"{installed} {route}", float("inf"), lambda: _from_catalog(route))


def _cached(cache: Path, key: str, lifetime: float, look_up: Callable[[], _Entry]) -> _Entry:
    digest = sha256(os.fsencode(f"{_CACHE_VERSION} {key}")).hexdigest()
    path = cache / "models" / f"{digest[:32]}.json"
    with suppress(OSError, ValueError):
        if time.time() - path.stat().st_mtime < lifetime:
            return msgspec.json.decode(path.read_bytes(), type=_Entry)
    entry = look_up()
    with suppress(OSError):
        disk.make_private_dirs(path.parent)
        disk.write_private(path, msgspec.json.encode(entry))
    return entry


class _NoListing(Exception):
    pass


def _listed(url: str, model: str) -> _Entry:
    from wakeline.tools.system.http import client, urls

    try:
        listed = msgspec.json.decode(client.get_blocking(urls.parse(url), 5))["data"]
        entry: Any = next((entry for entry in listed if entry["id"] == model), {})
        pricing, tokens = entry.get("pricing") or {}, int(entry.get("context_length") or 0)
        names = ("prompt", "completion", "input_cache_read", "input_cache_write")
        rates = [float(pricing[name]) * 1e6 if name in pricing else None for name in names]
        inputs = (entry.get("architecture") or {}).get("input_modalities")
        vision = "image" in inputs if inputs else None
    except (client.HttpError, UsageError, ValueError, KeyError, TypeError, AttributeError):
        raise _NoListing from None
    price = _price(rates)
    window = Window(tokens, "OpenRouter") if tokens > 0 else None
    return _Entry(Tariff.flat(price, "OpenRouter") if price else None, window, vision)


def _price(rates: list[float | None]) -> Price | None:
    input_, output, read, write = rates
    if input_ is None or output is None or not min(input_, output) >= 0:  # a router lists -1
        return None
    return Price(input=input_, output=output, cache_read=read, cache_write=write)


def _from_catalog(route: Route) -> _Entry:
    from genai_prices.data_snapshot import get_snapshot

    from wakeline.runtime.models.price_catalog import tariff_of

    try:
        maker, model = get_snapshot().find_provider_model(route.model, None, route.provider, None)
    except LookupError:
        return _Entry()
    window = Window(model.context_window, "catalog") if model.context_window else None
    return _Entry(tariff_of(maker.id, model), window)

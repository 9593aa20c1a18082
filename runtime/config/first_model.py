"""Finds models for a user who has configured none, and saves the one that they choose."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
import webencodings
from ruamel.yaml import YAML

from wakeline.events import disk
from wakeline.runtime.config import providers, yamlfile
from wakeline.runtime.config.providers import Provider
from wakeline.tools.system.http.client import HttpError, get_blocking

# Local servers that are not built in, at their usual addresses. <NAME>_BASE_URL names another.
SERVERS = {
    "llamacpp": "http://127.0.0.1:8080/v1",
    "lmstudio": "http://127.0.0.1:1234/v1",
    "vllm": "http://127.0.0.1:8000/v1",
}
_TIMEOUT = 1  # second


class Offer(NamedTuple):
    model: str  # PROVIDER/MODEL
    found_by: str
    base_url: str | None = None  # if the provider has to be added to the config


class _Model(msgspec.Struct):
    id: str


class _Listing(msgspec.Struct):
    data: list[_Model]


def offers(known: Mapping[str, Provider]) -> list[Offer]:
    """Return a model for each key that is set, and all the models of the local servers."""
    servers = {
        name: os.environ.get(f"{name.upper()}_BASE_URL", url) for name, url in SERVERS.items()
    }
    servers |= {name: provider.base_url for name, provider in known.items() if provider.local}
    with ThreadPoolExecutor() as pool:
        listings = dict(zip(servers, pool.map(_served_at, servers.values()), strict=True))
    local = [
        Offer(f"{name}/{model}", f"served at {url}", None if name in known else url)
        for name, url in servers.items()
        for model in listings[name]
        if "embed" not in model.lower()  # Such a model cannot hold a conversation.
    ]
    return [*_keyed(known), *local]


def save(home: Path, offer: Offer) -> Path:
    """Add the model to the user's config, whose comments are kept. Return that file."""
    names = (home / "config.yaml", home / "config.yml")
    path = next((name for name in names if name.exists()), names[0]).resolve()
    old, _ = webencodings.decode(yamlfile.read(path) if path.exists() else b"", "utf-8")
    yaml, text = YAML(), StringIO()
    yaml.preserve_quotes = True
    if (config := yaml.load(old)) is None:  # It has only comments, which the parser would drop.
        config = {}
        text.writelines(f"{line}\n" for line in old.splitlines() if "#" in line)
    config["model"] = offer.model
    if offer.base_url:
        added = {offer.model.partition("/")[0]: {"base_url": offer.base_url, "local": True}}
        config["providers"] = config.get("providers") or {}
        config["providers"].update(added)
    yaml.dump(config, text)
    disk.make_private_dirs(path.parent)
    disk.write_atomically(path, text.getvalue().encode(), 0o600, path.stat() if old else None)
    return path


def _keyed(known: Mapping[str, Provider]) -> Iterator[Offer]:
    """Azure is left out, because only its user knows the name of a deployment."""
    for name in providers.built_in():
        variable = known[name].api_key_env or ""
        if os.environ.get(variable) and name not in ("azure", "ollama"):
            yield Offer(providers.example_model(name), f"{variable} is set")


def _served_at(base_url: str) -> list[str]:
    try:
        body = get_blocking(urlsplit(f"{base_url.rstrip('/')}/models"), _TIMEOUT)
        return [model.id for model in msgspec.json.decode(body, type=_Listing).data]
    except (HttpError, ValueError):
        return []

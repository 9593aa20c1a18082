"""Asks a server about a model, above all for its context window. Each kind has its own way."""

from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, urlencode

from wakeline.events import jsontext
from wakeline.runtime.models.base import Window
from wakeline.tools.system.http.client import Client, HttpError

_TIMEOUT = 3.0  # seconds; the lookup is optional, so it must not hold a session up
_MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError)
# The keys under which an entry of `GET /models` may have the window, and who uses each.
_LISTED_AS = {"max_model_len": "vLLM", "context_length": "server", "max_input_tokens": "server"}


class WindowProbe:
    def __init__(self, client: Client, base: SplitResult, load_timeout: float) -> None:
        self._client = client
        self._base = base
        self._load_timeout = load_timeout
        self._lookups = [self._from_listing, self._from_llama_cpp, self._from_ollama]

    async def window(self, model: str) -> Window | None:
        """Once the server has answered, only the lookup that worked is tried again."""
        with suppress(HttpError):
            for look_up in self._lookups.copy():
                with suppress(*_MISSHAPEN):
                    found = await look_up(model)
                    if found and type(found.tokens) is int and 0 < found.tokens < 1 << 40:
                        self._lookups = [look_up]
                        return found
                    if look_up == self._from_ollama:  # it is Ollama, but the model is not loaded
                        continue
                self._lookups.remove(look_up)
        return None

    @property
    def is_ollama(self) -> bool:
        return self._lookups == [self._from_ollama]

    async def lacks_vision(self, model: str) -> bool:
        """Ask Ollama, which drops the images for such a model without a word."""
        url = self._base._replace(path=f"{self._root}/api/show")
        body = jsontext.encode({"model": model})
        with suppress(HttpError, *_MISSHAPEN):
            async with self._client.request(url, body, silence=_TIMEOUT) as response:
                return "vision" not in jsontext.decode(await response.read())["capabilities"]
        return False

    async def _from_listing(self, model: str) -> Window | None:
        for entry in (await self._get(self._base.path.rstrip("/") + "/models"))["data"]:
            for key, server in _LISTED_AS.items():
                if entry.get("id") == model and entry.get(key):
                    return Window(entry[key], server)
        return None

    async def _from_llama_cpp(self, model: str) -> Window | None:
        # In router mode, the server has several models and needs the name.
        settings = await self._get(f"{self._root}/props", model=model)
        return Window(settings["default_generation_settings"]["n_ctx"], "llama.cpp")

    async def _from_ollama(self, model: str) -> Window | None:
        if found := await self._loaded_in_ollama(model):
            return found
        # Without a prompt, this only loads the model, as the first request would do anyway.
        url = self._base._replace(path=f"{self._root}/api/generate")
        body = jsontext.encode({"model": model})
        async with self._client.request(url, body, silence=self._load_timeout) as response:
            await response.read()
        return await self._loaded_in_ollama(model)

    async def _loaded_in_ollama(self, model: str) -> Window | None:
        loaded = (await self._get(f"{self._root}/api/ps"))["models"]
        names = (model.lower(), f"{model.lower()}:latest")
        for entry in loaded:
            if (entry.get("name") or entry["model"]).lower() in names:
                return Window(entry["context_length"], "Ollama")
        return None

    @property
    def _root(self) -> str:
        return self._base.path.rstrip("/").removesuffix("/v1")

    async def _get(self, path: str, **query: str) -> Any:
        merged = "&".join(filter(None, [self._base.query, urlencode(query)]))
        url = self._base._replace(path=path, query=merged)
        async with self._client.request(url, silence=_TIMEOUT, connect=_TIMEOUT) as response:
            body = await response.read()
        if response.status == 503:
            raise HttpError("llama.cpp is still loading its model")
        return jsontext.decode(body) if response.is_success else None

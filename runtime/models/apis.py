"""The model APIs by name, and the connection to a provider."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from wakeline.events.vocabulary import Route
from wakeline.runtime.config import providers
from wakeline.runtime.models.base import Model
from wakeline.runtime.models.textcalls.model import TextCalls
from wakeline.runtime.models.wire import Adapter

# Each API has a module of its name, with this adapter in it. A session imports only its own.
_ADAPTERS = {"anthropic": "Messages", "openai": "ChatCompletions", "responses": "Responses"}


def connect(route: Route, known: Mapping[str, providers.Provider]) -> Model:
    if route.provider == providers.SCRIPT:
        from wakeline.runtime.models.script import Script, ScriptedModel

        return TextCalls(ScriptedModel(Script.load(Path(route.model))))

    from wakeline.runtime.models import http

    name, provider = route.provider, known[route.provider]
    key, values = providers.api_key(name, provider), providers.header_values(name, provider)
    endpoint = http.Endpoint(
        provider.base_url,
        key,
        provider.api_key_env,
        provider.timeout_sec,
        provider.filled_headers(values),
        secrets=[*values.values(), *" ".join(provider.literal_secrets).split()],
        is_vendor=providers.is_vendor(name, provider),
    )
    return TextCalls(http.HttpModel(endpoint, adapter_for(provider.dialect)), provider.native_tools)


def adapter_for(dialect: str) -> Adapter:
    api = dialect.removesuffix(providers.AS_TEXT)
    name = _ADAPTERS[api]
    adapter: Adapter = getattr(import_module(f"wakeline.runtime.models.{api}"), name)()
    if api != dialect:
        from wakeline.runtime.models.textcalls.prompt import AsText

        adapter.rewrite = AsText()
    return adapter

"""The providers that a config can name: their settings, their keys and the checks on both."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Meta, field

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.events.vocabulary import Route
from wakeline.runtime.config.yamlfile import Section, suggestion

SCRIPT = "script"
Api = Literal["openai", "responses", "anthropic"]
WindowTokens = Annotated[int, Meta(ge=1000)]

AS_TEXT = "+text"  # ends the dialect of a provider that takes its tools as text
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_MISWRITTEN_VARIABLE = re.compile(r"\$(\{|[A-Z_]{2})")
_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie", re.IGNORECASE)  # in a header's name
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_AZURE_RESOURCE = r"(https?://[^/]+)(/openai(/responses.*|/deployments/.*)?)?/?"
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_OWN_HEADERS = ("content-length", "transfer-encoding")
_OWN_FIELDS = ("model", "messages", "input", "stream")


class Provider(Section, frozen=True, kw_only=True):
    api: Api = "openai"
    base_url: str = ""  # a layer of config may leave it to the one below
    api_key_env: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    local: bool = False  # its models run on the user's own hardware, and cost nothing
    context_window: WindowTokens | None = None  # over the catalog's
    timeout_sec: Annotated[float, Meta(gt=0)] = 300  # of silence; a model may think for minutes
    native_tools: bool = True  # off for a server that rejects a `tools` field
    headers: dict[str, str] = field(default_factory=dict)  # values may use ${VARIABLE}
    extra_body: dict[str, Any] = field(default_factory=dict)

    @property
    def dialect(self) -> str:
        """All that `adapter_for` needs to encode a request as this provider gets it."""
        return self.api if self.native_tools else self.api + AS_TEXT

    @property
    def literal_secrets(self) -> list[str]:
        """Credentials that are written out in `headers`. They are never shown or logged."""
        named = (value for name, value in self.headers.items() if _CREDENTIAL.search(name))
        return [value for value in named if not _VARIABLE.search(value)]

    def filled_headers(self, values: Mapping[str, str]) -> dict[str, str]:
        return {
            header.lower(): _VARIABLE.sub(lambda found: values[found[1]], value).strip()
            for header, value in self.headers.items()
        }

    @property
    def header_variables(self) -> list[str]:
        return [name for value in self.headers.values() for name in _VARIABLE.findall(value)]


class _BuiltIn(NamedTuple):
    base_url: str
    example: str  # a model to suggest to someone who has its key
    api: Api = "openai"


_BUILT_IN = {
    "anthropic": _BuiltIn("https://api.anthropic.com", "claude-sonnet-5-5", "anthropic"),
    "openai": _BuiltIn("https://api.openai.com/v1", "gpt-5.4"),
    "deepseek": _BuiltIn("https://api.deepseek.com", "deepseek-flash"),
    "openrouter": _BuiltIn("https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.6"),
    "gemini": _BuiltIn(
        "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-3.8-flash"
    ),
    "azure": _BuiltIn("", "DEPLOYMENT"),  # each user has an address of their own
    "ollama": _BuiltIn("http://127.0.0.1:11434/v1", "qwen3:8b"),
}


def built_in() -> dict[str, Provider]:
    return {
        name: Provider(
            api=known.api,
            base_url=_base_url_from_environment(name) or known.base_url,
            api_key_env=f"{name.upper()}_API_KEY",
            local=name == "ollama",
        )
        for name, known in _BUILT_IN.items()
    }


def default_api(name: str, provider: Provider) -> Api:
    """The API of a provider whose config names none, once its address is known.

    A config file may define a provider named `azure` for any server, so only the address from
    the environment is taken to be Azure's v1 API.
    """
    at_openai = name == "openai" and is_vendor(name, provider)
    at_azure = name == "azure" and provider.base_url == _base_url_from_environment(name)
    return "responses" if at_openai or at_azure else provider.api


def is_vendor(name: str, provider: Provider) -> bool:
    """Whether a built-in provider points at its vendor's own service, in any region."""
    own = _BUILT_IN[name].base_url if name in _BUILT_IN else ""
    host = re.escape(urlsplit(own).netloc)
    pattern = rf"https://([\w-]+\.)?{host}(:443)?(/|$)"
    return own.startswith("https:") and bool(re.match(pattern, provider.base_url, re.IGNORECASE))


def suggested_model() -> str | None:
    """A model of the first provider whose key is set."""
    keyed = (name for name in _BUILT_IN if os.environ.get(f"{name.upper()}_API_KEY"))
    return next(map(example_model, keyed), None)


def example_model(provider: str) -> str:
    return f"{provider}/{_BUILT_IN[provider].example}"


def parse_route(text: str, providers: Mapping[str, Provider], base: Path | None) -> Route:
    """A script's path is made absolute from `base`, so that a resume finds it from anywhere."""
    provider, _, model = text.strip().partition("/")
    if not provider or not model:
        example = suggested_model() or "openai/MODEL"
        raise UsageError(f"a model is written PROVIDER/MODEL, such as {example}, not {text!r}")
    if provider == SCRIPT:
        return Route(SCRIPT, os.path.abspath(os.path.join(base or "", os.path.expanduser(model))))
    if provider not in providers:
        hint = suggestion(provider, [*providers, SCRIPT])
        raise UsageError(f"unknown provider `{provider}`; {hint}")
    return Route(provider, model)


def check_ready(route: Route, providers: Mapping[str, Provider]) -> None:
    """Check what can be checked without a request."""
    if route.provider != SCRIPT:
        name, provider = route.provider, providers[route.provider]
        check(name, provider)
        api_key(name, provider)
        header_values(name, provider)


def check(name: str, provider: Provider, where: str = "") -> None:
    """Check a provider's own settings. `where` names the file that they came from."""
    _check_url(name, provider.base_url, where)
    for header, value in provider.headers.items():
        if not _HEADER_NAME.fullmatch(header) or header.lower() in _OWN_HEADERS:
            raise UsageError(f"{where}{name} cannot have a header named {header!r}")
        if not _fits_a_header(value) or _MISWRITTEN_VARIABLE.search(_VARIABLE.sub("", value)):
            raise UsageError(
                f"{where}the header {header} of {name} must be plain ASCII on one line, with "
                "variables written as ${NAME}"
            )
    for key in provider.extra_body.keys() & _OWN_FIELDS:
        raise UsageError(f"{where}the extra_body of {name} cannot set `{key}`")
    try:
        if _VARIABLE.search(jsontext.encode(provider.extra_body).decode()):
            raise UsageError(f"{where}variables work in the headers of {name}, not in extra_body")
    except TypeError as error:
        raise UsageError(f"{where}the extra_body of {name} must be JSON: {error}") from None


def _check_url(name: str, url: str, where: str) -> None:
    if not url and name == "azure":
        example = "https://RESOURCE.openai.azure.com"
        raise UsageError(f"{where}azure needs an address: export AZURE_BASE_URL={example}")
    if "@" in url:
        raise UsageError(f"{where}the base_url of {name} contains a secret; use api_key_env")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise UsageError(f"{where}the base_url of {name} must be like http://HOST/v1, not {url!r}")


def _base_url_from_environment(name: str) -> str:
    url = os.environ.get(f"{name.upper()}_BASE_URL", "").strip()
    # Azure's portal shows the address of a resource, and the API lies below it.
    if name == "azure" and (resource := re.fullmatch(_AZURE_RESOURCE, url)):
        return f"{resource[1]}/openai/v1"
    return url


def api_key(name: str, provider: Provider) -> str | None:
    """A key is demanded for the vendors' own addresses. Any other server may do without."""
    variable = provider.api_key_env
    key = os.environ.get(variable or "", "").strip()
    if not _fits_a_header(key):
        raise UsageError(f"{variable} holds characters that no key has; set it again")
    in_header = any(header.lower() in _KEY_HEADERS for header in provider.headers)
    if not (key or in_header) and is_vendor(name, provider):
        raise UsageError(f"{name} needs a key: export {variable}=...")
    return key or None


def header_values(name: str, provider: Provider) -> dict[str, str]:
    values = {
        variable: os.environ.get(variable, "").strip() for variable in provider.header_variables
    }
    for variable, value in values.items():
        if not value:
            raise UsageError(f"a header of {name} needs a value: export {variable}=...")
        if not _fits_a_header(value):
            raise UsageError(f"{variable} holds characters that no header can have; set it again")
    return values


def _fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()

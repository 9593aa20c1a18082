"""A model behind a streaming HTTP API."""

import asyncio
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import structs

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.events.vocabulary import RequestAdapted, Route
from wakeline.runtime.models import compatibility, errors
from wakeline.runtime.models.base import Model, OnDelta, Reply, Request, Window
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.models.sse import EventReader
from wakeline.runtime.models.window_probe import WindowProbe
from wakeline.runtime.models.wire import Adapter, Assembler
from wakeline.tools.system import awake
from wakeline.tools.system.http import urls
from wakeline.tools.system.http.client import Client, HttpError, NotConnected, Response, TimedOut

_KEEP_ALIVE_FACTOR = 2  # a server that sends only keep-alives gets this many timeouts
_HEADERS = {
    "content-type": "application/json",
    "accept": "text/event-stream, application/json",
    "cache-control": "no-store",
}
_LINGER = 1.0  # seconds to wait for the end of a response after its last event
_MAX_UNUSED = 1 << 17  # bytes to read of an error, or after the last event
_MISSHAPEN = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
# The words of an error, and what cures it. A remedy can quote a group of the match.
_REMEDIES = {
    r"404: model ['\"](\w[\w.:/-]*)['\"] not found": r"to download it, run `ollama pull \1`",
    r"404 page not found": "check the base URL, which usually ends in /v1",
}
# These help only while tools are sent in the API's own form.
_TOOL_REMEDIES = {
    r"requires --jinja": "restart llama.cpp with --jinja",
    r"not support tools|tools?\b.{0,20} (requires --|not supported)|support tool use": (
        "set `native_tools: false` for this provider"
    ),
    r"/v1/responses\b": "set `api: responses` for this provider",
}


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    key: str | None = field(repr=False)
    key_name: str | None  # its environment variable, for error messages
    timeout: float  # seconds of silence
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)  # values that went into the headers
    is_vendor: bool = False  # a vendor's own service, whose windows are in the catalog


class HttpModel(Model):
    def __init__(self, endpoint: Endpoint, adapter: Adapter) -> None:
        self._endpoint = endpoint
        self._adapter = adapter
        try:
            base = urls.parse(endpoint.base_url)
        except ValueError as error:
            raise UsageError(f"the provider's base URL cannot be used: {error}") from None
        path = base.path.rstrip("/")
        if adapter.PATH.startswith("/v1/"):  # people write the base with and without it
            path = path.removesuffix("/v1")
        self._url = base._replace(path=path + adapter.PATH)
        self._host = base.netloc.rpartition("@")[2]
        headers = {**_HEADERS, **adapter.headers(endpoint.key), **endpoint.headers}
        self._client = Client(base, headers)
        api_root = base._replace(path=f"{path}/v1") if adapter.PATH.startswith("/v1/") else base
        self._probe = WindowProbe(self._client, api_root, endpoint.timeout)

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        assembler = self._adapter.assembler(on_delta)
        try:
            if await self._drops_images_of(request):  # This is handled like a server's refusal.
                raise ModelError("INVALID_REQUEST", "Ollama says that this model has no vision")
            await self._exchange(self._adapter.body(request), assembler)
            try:
                return assembler.reply()
            except (TypeError, KeyError) as error:
                raise ModelError("SERVER", f"malformed reply ({error})") from None
        except ModelError as error:
            explained = self._explained(error)
            explained.usage = assembler.usage
            if error.failure.code in ("INVALID_REQUEST", "SERVER"):  # a chat template raises a 500
                explained.adaptation = self._adaptation(request, explained.failure.message)
            raise explained from None

    async def served_window(self, route: Route) -> Window | None:
        return None if self._endpoint.is_vendor else await self._probe.window(route.model)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _drops_images_of(self, request: Request) -> bool:
        has_images = self._probe.is_ollama and request.image_count > 0
        return has_images and await self._probe.lacks_vision(request.route.model)

    async def _exchange(self, body: bytes, assembler: Assembler) -> None:
        patience = _KEEP_ALIVE_FACTOR * self._endpoint.timeout
        exchange = self._client.request(self._url, body, silence=self._endpoint.timeout)
        try:
            async with exchange as response, awake.timeout(patience) as deadline:
                await _check(response)
                await _consume(response, assembler, deadline, patience)
        except TimeoutError:
            if not assembler.finished:
                message = f"only keep-alives for {patience:g} seconds; see `timeout_sec`"
                raise ModelError("TIMEOUT", message) from None
        except TimedOut as error:
            if not assembler.finished:
                raise ModelError("TIMEOUT", str(error)) from None
        except NotConnected as error:
            raise ModelError("TRANSPORT", f"cannot connect ({error}); check the base URL") from None
        except HttpError as error:
            if not assembler.finished and not assembler.inside_call:
                raise ModelError("TRANSPORT", f"the connection broke ({error})") from None

    def _adaptation(self, request: Request, refusal: str) -> RequestAdapted | None:
        """The first change that the refusal calls for and that gives another body."""
        for adapted in compatibility.adaptations(request.wire, refusal):
            messages, most = request.messages, adapted.options.max_images
            # The surface applies this limit, so the messages at hand do not show its effect.
            if most is not None and most < request.image_count:
                return adapted
            if adapted.drop_reasoning:
                messages = [
                    structs.replace(m, source=structs.replace(m.source, replay_state=None))
                    for m in messages
                ]
            changed = structs.replace(request, wire=adapted.options, messages=messages)
            if self._adapter.body(changed) != self._adapter.body(request):
                return adapted
        return None

    def _explained(self, error: ModelError) -> ModelError:
        """The error as it will be logged: with the host and the remedy, and without secrets."""
        failure, endpoint = error.failure, self._endpoint
        message = f"{self._host}: {failure.message}"
        if failure.code == "AUTH" and endpoint.key_name:
            message += f"; check {endpoint.key_name}"
        remedies = _REMEDIES if self._adapter.rewrite else _REMEDIES | _TOOL_REMEDIES
        for words, remedy in remedies.items():
            if found := re.search(words, failure.message):
                message += f"; {found.expand(remedy)}"
        for secret in (endpoint.key, *endpoint.secrets):
            if secret and len(secret) >= 8:  # servers echo a key that they reject
                message = message.replace(secret, "[key]")
        return ModelError(failure.code, message, failure.status, error.retry_after)


async def _consume(
    response: Response, assembler: Assembler, deadline: awake.Countdown, patience: float
) -> None:
    """Feed a stream to the assembler. Only real output moves the deadline on."""
    reader = EventReader()
    async for chunk in response:
        size = assembler.size
        for data in reader.feed(chunk):
            if data == "[DONE]":
                assembler.feed_done()
            elif data:
                try:
                    assembler.feed(jsontext.decode(data))
                except _MISSHAPEN:
                    if assembler.inside_call and jsontext.is_cut_short(data):
                        return
                    raise ModelError("SERVER", f"malformed event {data[:200]!r}") from None
            if assembler.closed:
                deadline.stop()
                # Reading to the end lets the connection be used again.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER):
                        await response.read(_MAX_UNUSED)
                return
        if assembler.size != size:
            deadline.restart(patience)


async def _check(response: Response) -> None:
    streams = "text/event-stream" in response.headers.get("content-type", "").lower()
    if response.is_success and streams:
        return
    body = await response.read(_MAX_UNUSED)
    if response.is_success:
        cause = errors.cause_in(body.decode(errors="replace"))
        raise ModelError("INVALID_RESPONSE", f"not an event stream; check the base URL: {cause}")
    raise errors.from_response(response.status, body, _retry_after(response))


def _retry_after(response: Response) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return float(response.headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(response.headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(response.headers["retry-after"]).timestamp() - time.time()
    return None

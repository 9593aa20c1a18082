"""Sends spans to an OpenTelemetry collector, by OTLP over HTTP."""

import asyncio
import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import aclosing
from urllib.parse import SplitResult

from wakeline.events import jsontext
from wakeline.events.errors import UsageError, WakelineError
from wakeline.replay.export import otlp
from wakeline.replay.export.extras import from_extra
from wakeline.replay.export.otlp import Json
from wakeline.replay.export.text import gist
from wakeline.replay.labels import count
from wakeline.tools.system.http import urls
from wakeline.tools.system.http.client import Client, HttpError

_PATH = "/v1/traces"
_BATCH_SPANS, _BATCH_BYTES = 512, 2 * 1024 * 1024
_BUSY = (429, 502, 503, 504)  # The protocol lets a client retry only these.
_ATTEMPTS, _LONGEST_WAIT = 3, 30  # seconds
_ANSWER_BYTES = 64 * 1024


class _Json:
    CONTENT_TYPE = "application/json"

    def encode(self, request: Json) -> bytes:
        return jsontext.encode(request)

    def decode(self, answer: bytes) -> Json | None:
        return jsontext.as_object(answer or b"{}")


class _Protobuf:
    CONTENT_TYPE = "application/x-protobuf"

    def __init__(self) -> None:
        with from_extra("otlp", "--endpoint"):
            from google.protobuf import json_format, message
            from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

        self._format, self._service = json_format, trace_service_pb2
        self._malformed: type[Exception] = message.DecodeError

    def encode(self, request: Json) -> bytes:
        """OTLP/JSON differs from protobuf's own JSON in that ids are hex, and not base64."""
        request = jsontext.decode(jsontext.encode(request))  # This is a copy, in valid Unicode.
        for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
        parsed = self._format.ParseDict(request, self._service.ExportTraceServiceRequest())
        return bytes(parsed.SerializeToString())

    def decode(self, answer: bytes) -> Json | None:
        try:
            parsed = self._service.ExportTraceServiceResponse.FromString(answer)
        except self._malformed:
            return None
        return dict(self._format.MessageToDict(parsed))


class Collector:
    """The constructor checks the address and the `OTEL_EXPORTER_OTLP_*` variables."""

    def __init__(self, endpoint: str, env: Mapping[str, str]) -> None:
        self._url, self._env = _traces_url(endpoint), env
        # A user name or a query may hold a key.
        self.name = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}{self._url.path}"
        self._headers, self._timeout = _headers(env), _timeout(env)
        protocol = env.get(variable := _variable(env, "PROTOCOL"), "").strip() or "http/protobuf"
        if protocol not in ("http/protobuf", "http/json"):
            raise UsageError(f"{variable} is `{protocol}`; use http/protobuf or http/json")
        self._encoding = _Json() if protocol == "http/json" else _Protobuf()

    async def send(self, spans: Iterable[Json]) -> int:
        """Return the number of spans sent. It raises unless the collector took them all."""
        sent = 0
        headers = self._headers | {"content-type": self._encoding.CONTENT_TYPE}
        async with aclosing(Client(self._url, headers)) as client:
            for batch in _batches(spans):
                try:
                    await self._post(client, self._encoding.encode(otlp.request(batch, self._env)))
                except HttpError as error:
                    before = f"; it had taken {count(sent, 'span')} before" if sent else ""
                    raise WakelineError(f"cannot send to {self.name}: {error}{before}") from None
                sent += len(batch)
        return sent

    async def _post(self, client: Client, body: bytes) -> None:
        limit = self._timeout
        for attempt in range(1, _ATTEMPTS + 1):
            async with client.request(self._url, body, silence=limit, connect=limit) as response:
                answer = await response.read(_ANSWER_BYTES)
            if response.status not in _BUSY or attempt == _ATTEMPTS:
                break
            asked = response.headers.get("retry-after", "")
            seconds = int(asked) if re.fullmatch("[0-9]{1,9}", asked) else attempt
            await asyncio.sleep(min(seconds, _LONGEST_WAIT))
        if not response.is_success:
            raise HttpError(f"it answered {response.status} {self._quote(answer)}".strip())
        # Some services answer in JSON whatever they were sent.
        is_json = "json" in response.headers.get("content-type", "")
        if (outcome := (_Json() if is_json else self._encoding).decode(answer)) is None:
            raise HttpError(f"its answer is not OTLP: {self._quote(answer)}")
        partial = outcome.get("partialSuccess")
        if isinstance(partial, dict) and partial.get("rejectedSpans") not in (None, 0, "0"):
            why = self._quote(jsontext.as_text(partial.get("errorMessage", "")).encode())
            raise HttpError(f"it rejected {partial['rejectedSpans']} of the spans: {why}")

    def _quote(self, answer: bytes) -> str:
        """A server may repeat the key that it refused."""
        words = answer.decode(errors="replace")
        for value in filter(None, self._headers.values()):
            if len(key := value.split()[-1]) >= 8:
                words = words.replace(key, "[secret]")
        return gist(words, 200)


def _traces_url(endpoint: str) -> SplitResult:
    try:
        url = urls.parse(endpoint.strip())
        if not urls.is_http(url):
            raise ValueError("it must start with http:// or https:// and a host")
    except ValueError as error:
        raise UsageError(f"--endpoint is not a collector's address: {error}") from None
    return url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH, fragment="")


def _variable(env: Mapping[str, str], setting: str) -> str:
    """The variable for traces replaces the one for all signals."""
    specific = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return specific if env.get(specific) else f"OTEL_EXPORTER_OTLP_{setting}"


def _headers(env: Mapping[str, str]) -> dict[str, str]:
    headers = otlp.pairs_in(env, variable := _variable(env, "HEADERS"))
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch("[ -~]*", value)):
            raise UsageError(f"{variable} has a character that is not allowed in an HTTP header")
    return {name.lower(): value for name, value in headers.items()}


def _timeout(env: Mapping[str, str]) -> float:
    given = env.get(variable := _variable(env, "TIMEOUT"), "").strip() or "10000"
    if not re.fullmatch("[1-9][0-9]{0,8}", given):
        raise UsageError(f"{variable} must be a number of milliseconds above 0, not `{given}`")
    return int(given) / 1000


def _batches(spans: Iterable[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    size = 0
    for span in spans:
        length = len(jsontext.encode(span))
        if batch and (len(batch) == _BATCH_SPANS or size + length > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(span)
        size += length
    if batch:
        yield batch

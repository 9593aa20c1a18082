"""A loopback server that sends exact bytes, for the ways in which real streams go wrong."""

import asyncio
import json

import pytest

from wakeline.events.vocabulary import Route
from wakeline.runtime.config import providers
from wakeline.runtime.models import apis
from wakeline.runtime.models.base import Request
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.models.script import Script
from wakeline.testing.mock import MockServer

DONE = b"data: [DONE]\n\n"
# A model of a built-in provider for each API, when the providers point at a mock.
MODELS = {"openai": "openai/m", "responses": "azure/m", "anthropic": "anthropic/m"}


class RawServer(MockServer):
    """Each response is a list of stream pieces, or a function of the server and the exchange."""

    def __init__(self, *responses):
        super().__init__(Script([]))
        self.responses = list(responses)

    def answer(self, request, exchange):
        response = self.responses.pop(0)
        if callable(response):
            response(self, exchange)
        else:
            exchange.send_stream(response)


def data(document, ascii=False):
    return f"data: {json.dumps(document, ensure_ascii=ascii)}\n\n".encode()


def delta(finish=None, ascii=False, **fields):
    return data({"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}, ascii)


def piece(arguments, name=None, **keys):
    return delta(tool_calls=[keys | {"function": {"name": name, "arguments": arguments}}])


def says(text):
    return [delta(content=text), delta("stop"), DONE]


def fails(status, message="no", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda _, exchange: exchange.send_json(status, {"error": {"message": message}}, headers)


def then_silence(*pieces):
    def stream(server):
        yield from pieces
        server.pause(None)

    return lambda server, exchange: exchange.send_stream(stream(server))


def then_hang_up(*pieces):
    def stream():
        yield from pieces
        raise ConnectionAbortedError

    return lambda _, exchange: exchange.send_stream(stream())


def event(type, **fields):
    return f"event: {type}\n".encode() + data({"type": type, **fields})


def refuses(status, document):
    return lambda _, exchange: exchange.send_json(status, document)


def attempt(url, api="openai", timeout=0.3):
    """One request, with no session around it."""

    async def once():
        route = Route("local", "m")
        provider = providers.Provider(api=api, base_url=url, timeout_sec=timeout)
        model = apis.connect(route, {"local": provider})
        try:
            return await model.stream(Request(route, "", (), ()), lambda *_: None)
        finally:
            await model.aclose()

    return asyncio.run(once())


def failure_of(url, api="openai", timeout=5):
    with pytest.raises(ModelError) as caught:
        attempt(url, api, timeout)
    return caught.value.failure

"""Checks that a stream gives a `ModelError`, or a reply that can be shown, logged and resent."""

import asyncio
from functools import cache
from pathlib import Path
from random import Random

import msgspec

from benchmarks.fuzzing import mutations
from tests.support.wire import RawServer
from wakeline.events import jsontext
from wakeline.events.messages import Message, Source, Usage
from wakeline.events.vocabulary import Route
from wakeline.runtime.models.anthropic import Messages
from wakeline.runtime.models.base import Request
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.models.http import Endpoint, HttpModel
from wakeline.runtime.models.openai import ChatCompletions
from wakeline.runtime.models.responses import Responses
from wakeline.runtime.models.script import Script
from wakeline.runtime.models.wire import Adapter
from wakeline.testing.dialects import chat, messages, responses

_REPLY = {
    "reasoning": "Let me think.",
    "text": "Here it is: é😀.",
    "calls": [{"name": "read", "arguments": {"file_path": "a"}}, {"name": "glob"}],
    "usage": {"input": 9, "output": 5, "cache_read": 3},
}
_APIS = (
    (ChatCompletions, chat.Chat),
    (Messages, messages.Messages),
    (Responses, responses.Responses),
)
_DETAIL = {"type": "reasoning.text", "text": "Hm.", "index": 0, "signature": "s"}
_EXTRAS = {
    "choices": [{"delta": {"reasoning_details": [_DETAIL] * 2, "content": [{"text": "So. "}]}}],
    "usage": {"prompt_tokens": 1, "cost": 0.1},
}


def case(random: Random, _: Path) -> None:
    adapter, dialect = random.choice(_APIS)
    body = {"model": "m", "stream_options": {"include_usage": True}}
    events = dialect().stream(body, Script.of([_REPLY]).choose([]))
    rows = [event.partition(b"data: ")[2].strip() for event in events if b"[DONE]" not in event]
    rows = mutations.rows(random, [jsontext.encode(_EXTRAS), *rows])
    data = b"".join(b"data: %s\n\n" % row for row in rows)
    if random.random() < 0.2:
        data = mutations.spliced(random, data, (b"\n", b"\r", b":", b"data: [DONE]\n\n"))
    cut = random.randint(0, len(data))
    _server().responses[:] = [[piece for piece in (data[:cut], data[cut:]) if piece]]
    asyncio.run(_check(adapter()))


async def _check(adapter: Adapter) -> None:
    model, route = HttpModel(Endpoint(_server().url, None, None, 5), adapter), Route("p", "m")
    deltas: list[tuple[str, str]] = []
    try:
        reply = await model.stream(Request(route, "", (), ()), lambda *delta: deltas.append(delta))
    except ModelError as error:
        msgspec.json.decode(jsontext.encode(error.usage), type=Usage | None)
        return
    finally:
        assert all(isinstance(text, str) for _, text in deltas), "what was shown is not text"
        await model.aclose()
    source = Source("model", provider="p", model="m", replay_state=reply.replay_state)
    message = Message("m", "assistant", reply.content, source)
    logged = jsontext.encode((message, reply.usage))
    message, _ = msgspec.json.decode(logged, type=tuple[Message, Usage | None])
    shown = jsontext.well_formed("".join(text for kind, text in deltas if kind == "text"))
    assert sorted(message.text.replace("\n", "")) == sorted(shown.replace("\n", "")), "text is lost"
    assert len({call.id for call in message.calls}) == len(message.calls), "an id is repeated"
    jsontext.decode(adapter.body(Request(route, "", (), [message])))


@cache
def _server() -> RawServer:
    return RawServer().__enter__()  # it ends with the process

"""A loopback model that answers at once, and times the client between its requests.

It does not parse requests, so its own cost stays out of the figures however long the history grows.
"""

import json
import re
import socketserver
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

Json = dict[str, Any]
Call = tuple[str, Json]

_USAGE = {"input_tokens": 100, "output_tokens": 20}


class Dialect(Protocol):
    """Whole HTTP responses in one provider's format."""

    def saying(self, text: str) -> bytes: ...

    def calling(self, number: int, call: Call) -> bytes: ...


class InstantModel(socketserver.ThreadingTCPServer):
    """Makes the given calls, one a step, and then answers."""

    daemon_threads = True

    def __init__(self, calls: Sequence[Call], dialect: Dialect) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.replies = [dialect.calling(number, call) for number, call in enumerate(calls)]
        self.replies.append(dialect.saying("Done."))
        self.received: list[float] = []
        self.sent: list[float] = []
        self.last_body = b""

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def overheads(self) -> list[float]:
        """Return the milliseconds from sending each reply to receiving the whole next request."""
        pairs = zip(self.sent[:-1], self.received[1:], strict=True)
        return [(received - sent) * 1000 for sent, received in pairs]


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    server: InstantModel

    def handle(self) -> None:
        model = self.server
        while head := b"".join(iter(lambda: self.rfile.readline().rstrip(b"\r\n"), b"")):
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            body = self.rfile.read(int(length[1]) if length else 0)
            now = time.perf_counter()
            if head.startswith(b"GET "):  # a lookup of the context window
                self.wfile.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
                continue
            if b"Generate the session title" in body[:4000]:  # a side request of dsh
                self.wfile.write(model.replies[-1])
                continue
            model.received.append(now)
            model.last_body = body
            model.sent.append(time.perf_counter())
            self.wfile.write(model.replies[len(model.sent) - 1])


class Messages:
    """Anthropic's format."""

    def saying(self, text: str) -> bytes:
        start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
        return self._reply("last", start, delta, "end_turn")

    def calling(self, number: int, call: Call) -> bytes:
        start = {"type": "tool_use", "id": f"call_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        return self._reply(str(number), start, delta, "tool_use")

    def _reply(self, name: str, start: Json, delta: Json, stop: str) -> bytes:
        message = {"id": f"msg_{name}", "role": "assistant", "content": [], "usage": _USAGE}
        events = {
            "message_start": {"message": message},
            "content_block_start": {"index": 0, "content_block": start},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop}, "usage": _USAGE},
            "message_stop": {},
        }
        return _stream(events)


class Responses:
    """OpenAI's format, which Codex speaks."""

    def saying(self, text: str) -> bytes:
        content = [{"type": "output_text", "text": text}]
        return self._reply({"type": "message", "role": "assistant", "content": content})

    def calling(self, number: int, call: Call) -> bytes:
        fields = {"call_id": f"call_{number}", "name": call[0], "arguments": json.dumps(call[1])}
        return self._reply({"type": "function_call", **fields})

    def _reply(self, item: Json) -> bytes:
        response = {"id": "resp", "usage": _USAGE | {"total_tokens": 120}}
        events = {
            "response.created": {"response": response},
            "response.output_item.done": {"item": item},
            "response.completed": {"response": response},
        }
        return _stream(events)


def _stream(events: Mapping[str, Json]) -> bytes:
    body = "".join(
        f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n"
        for name, fields in events.items()
    ).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n"
    return head % len(body) + body

"""A loopback server that plays a script in the providers' wire formats.

Like the real services, it rejects a history in which calls and results do not pair up. `Checks`
turns on more of their rules.
"""

import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self

import msgspec

from wakeline.runtime.models.script import NoReply, Script
from wakeline.testing.dialects import DIALECTS
from wakeline.testing.dialects.base import Checks, Rejected, as_logged, tokens_in


class Received(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class MockServer:
    """Serves while it is open as a context manager."""

    def __init__(
        self, script: Script, port: int = 0, *, keep: bool = True, checks: Checks | None = None
    ) -> None:
        self.script = script
        self.keep = keep
        self.checks = checks or Checks()
        self.requests: list[Received] = []  # without the lookups of the context window
        self.rejections: list[str] = []
        self.overflows = 0  # requests that were too long; a client is meant to recover from those
        self.models: list[dict[str, Any]] = []  # what `GET /models` lists
        self._closing = threading.Event()
        self._choosing = threading.Lock()
        self._server = _Server(("127.0.0.1", port), Exchange)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def faults(self) -> list[str]:
        """List the refused requests, and the scripted replies that were never asked for."""
        refused = [f"refused a request: {reason}" for reason in self.rejections]
        return refused + [f"never asked for {reply}" for reply in self.script.unused()]

    def pause(self, seconds: float | None) -> None:
        """Wait, but never beyond the server's end."""
        self._closing.wait(seconds)

    def answer(self, request: Received, exchange: "Exchange") -> None:
        dialect = next((d(self.checks) for d in DIALECTS if request.path.endswith(d.PATH)), None)
        if request.path.endswith("/count_tokens"):
            return exchange.send_json(200, {"input_tokens": tokens_in(request.body)})
        if dialect is None:
            self.rejections.append(f"no route {request.path}")
            return exchange.send_json(404, {"error": {"message": f"no route {request.path}"}})
        tokens, window = tokens_in(request.body), self.checks.context_window
        if window and tokens > window:
            self.overflows += 1
            refusal = dialect.OVERFLOW.format(tokens=tokens, window=window)
            return exchange.send_json(400, dialect.error(400, refusal))
        try:
            body = _strict_json(request.body)
            if not isinstance(body["model"], str):
                raise Rejected("`model` must be a string")
            with self._choosing:
                choice = self.script.choose(as_logged(dialect.history(body)))
        except (Rejected, NoReply, KeyError, TypeError, AttributeError) as error:
            known = isinstance(error, Rejected | NoReply)
            self.rejections.append(str(error) if known else f"malformed request: {error!r}")
            return exchange.send_json(400, dialect.error(400, self.rejections[-1]))
        self.pause(None if choice.reply.hang else choice.reply.delay)
        if failure := choice.error:
            seconds = failure.retry_after
            wait = {} if seconds is None else {"retry-after": f"{seconds:g}"}
            document = dialect.error(failure.status, failure.message)
            return exchange.send_json(failure.status, document, wait)
        if not body.get("stream"):
            return exchange.send_json(200, dialect.whole(body, choice))
        return exchange.send_stream(self._paced(dialect.stream(body, choice), choice.reply.pace))

    def look_up(self, path: str) -> Any:
        """Return the document at a path, or None.

        The context window is reported as llama.cpp does.
        """
        if path.endswith("/models"):
            return {"object": "list", "data": self.models}
        if path == "/props" and (window := self.checks.context_window):
            return {"default_generation_settings": {"n_ctx": window}}
        return None

    def _paced(self, pieces: Iterable[bytes], seconds: float) -> Iterator[bytes]:
        for piece in pieces:
            yield piece
            if seconds:
                self.pause(seconds)


def _strict_json(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (ValueError, RecursionError) as error:
        raise Rejected(f"the body is not valid UTF-8 JSON: {error}") from None


class _Server(ThreadingHTTPServer):
    mock: MockServer
    request_queue_size = 256


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # clients are cancelled and killed on purpose
            super().handle()

    def do_GET(self) -> None:
        if document := self.server.mock.look_up(self.path.partition("?")[0]):
            self.send_json(200, document)
        else:
            self.send_json(404, {"error": {"message": f"no route {self.path}"}})

    def do_POST(self) -> None:
        body = self.rfile.read(length := int(self.headers.get("content-length") or 0))
        if len(body) < length:  # the client died as it sent it
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.path.partition("?")[0], headers, body)
        if self.server.mock.keep:
            self.server.mock.requests.append(request)
        self.server.mock.answer(request, self)

    def send_json(self, status: int, document: Any, headers: dict[str, str] | None = None) -> None:
        body = json.dumps(document).encode()
        fixed = {"content-type": "application/json", "content-length": str(len(body))}
        self._start(status, fixed | (headers or {}))
        self.wfile.write(body)

    def send_stream(self, pieces: Iterable[bytes]) -> None:
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _start(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

"""Certificates of a private authority, and a TLS terminator to put in front of Temporal."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import suppress

_PREFACE = 24  # the bytes with which an HTTP/2 client starts
_HEADERS = 1  # a type of frame
_IS_LAST = 5  # the flags that end a frame's headers and its stream


def issue(folder, name, signer=None):
    """Write NAME.pem and NAME.key. Without a signer it is an authority."""
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    words += f" -subj /CN={name} -keyout {name}.key -out {name}.pem"
    if signer:
        words += f" -CA {signer}.pem -CAkey {signer}.key -addext subjectAltName=DNS:{name}"
        words += " -addext basicConstraints=CA:FALSE"
    subprocess.run(["openssl", *words.split()], cwd=folder, check=True, capture_output=True)


class Terminator:
    """Passes gRPC on to a port, and keeps the `authorization` header of each request.

    It can refuse a method itself: `refused` maps the method's name to a gRPC status. It then quotes
    the header, as a careless proxy would.
    """

    def __init__(self, folder, name, port):
        self.authorizations, self.refused, self._port = [], {}, port
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(folder / f"{name}.pem", folder / f"{name}.key")
        self.context.set_alpn_protocols(["h2"])

    def __enter__(self):
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        starting = asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self.context)
        self._server = self._runner.get_loop().run_until_complete(starting)
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._runner.get_loop().run_forever)
        self._thread.start()
        return self

    def __exit__(self, *_):
        loop = self._runner.get_loop()
        loop.call_soon_threadsafe(loop.stop)
        self._thread.join()
        self._server.close()
        self._runner.close()

    async def _serve(self, reader, writer):
        import hpack

        answers, onward = await asyncio.open_connection("127.0.0.1", self._port)
        decoder, statuses = hpack.Decoder(), {}

        def on_request(head, body):
            if head[3] == _HEADERS:
                headers = dict(decoder.decode(body))
                self.authorizations.append(headers.get("authorization"))
                if status := self.refused.get(headers[":path"].rpartition("/")[2]):
                    statuses[head[5:]] = status
            return head + body

        def on_answer(head, body):
            if not (status := statuses.get(stream := head[5:])):
                return head + body
            reply = {":status": 200, "content-type": "application/grpc", "grpc-status": status}
            body = hpack.Encoder().encode(reply | {"grpc-message": self.authorizations[-1]})
            return len(body).to_bytes(3) + bytes([_HEADERS, _IS_LAST]) + stream + body

        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
            onward.write(await reader.readexactly(_PREFACE))
            await asyncio.gather(
                _copy(reader, onward, on_request), _copy(answers, writer, on_answer)
            )
        onward.close()
        writer.close()


async def _copy(reader, writer, passed):
    while True:
        head = await reader.readexactly(9)
        writer.write(passed(head, await reader.readexactly(int.from_bytes(head[:3]))))

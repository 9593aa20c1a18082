"""A web server on loopback that keeps its requests. It also plays the user's own proxy."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"from outside"
        self.server.seen.append((self.requestline, dict(self.headers)))
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def do_CONNECT(self):
        """It then answers the tunnel's requests itself."""
        self.server.seen.append((self.requestline, dict(self.headers)))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving_site():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as site:
        site.seen, site.status, site.port = [], 200, site.server_address[1]
        site.name = f"127.0.0.1:{site.port}"
        threading.Thread(target=site.serve_forever, args=(0.005,), daemon=True).start()
        yield site
        site.shutdown()

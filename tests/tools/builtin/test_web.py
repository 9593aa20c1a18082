"""`web_fetch`. Every name leads to the test's own server; other addresses are only classified."""

import asyncio
import gzip
import json
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.harness import call
from wakeline.tools.builtin.web.client import fetch
from wakeline.tools.builtin.web.guard import Guard
from wakeline.tools.contract import ToolError
from wakeline.tools.system.network.addresses import is_public


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers)
        status, headers, chunks = self.server.routes[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(OSError):
            for chunk in chunks:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.routes, self.seen, self.looked_up = {}, [], []

    def page(self, body=b"Hello.", kind="text/plain", *, host="site.test", status=200, **headers):
        path = f"/{len(self.routes)}"
        chunks = [body] if isinstance(body, bytes) else body
        self.routes[path] = status, {"content-type": kind} | headers, chunks
        return f"http://{host}:{self.server_port}{path}"

    def redirect(self, to, **options):
        return self.page(status=302, location=to, **options)

    async def resolve(self, host):
        self.looked_up.append(host)
        return ["127.0.0.1"]

    def fetch(self, url, *networks, **options):
        guard = Guard(networks or [["site.test"]], self.resolve)
        return asyncio.run(fetch(url, guard, **options))


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def endless(chunk, pause=0):
    while True:
        yield chunk
        time.sleep(pause)


def test_a_page_arrives_as_markdown_without_the_users_credentials_or_proxy(harness, site):
    html = b"<script>evil()</script><form><h1>Hi</h1><a href=/a>on</a><img src='data:image/png,AA'>"
    page = site.page(html, "text/html", host="127.0.0.1")
    url = site.redirect(page, host="127.0.0.1", set_cookie="a=b")
    (harness.home.parent / ".netrc").write_text("default login me password secret")
    harness.env["HTTP_PROXY"] = f"http://127.0.0.1:{site.server_port}"  # it would find no route
    harness.role("reader", permissions={"network": ["127.0.0.1"]})
    log = harness.play([call("web_fetch", url=url), "Done."], "--role", "reader")
    link = f"http://127.0.0.1:{site.server_port}/a"
    assert log.results[0].text == f"Fetched {page}\n\n# Hi\n\n[on]({link})"
    assert {name.lower() for headers in site.seen for name in headers} == {
        "host", "user-agent", "accept", "accept-encoding",
    }  # fmt: skip
    harness.cli("rerun", "last")


@pytest.mark.parametrize(
    ("network", "error"),
    [([], "no tool `web_fetch`"), (["site.test"], "no `network` permission"), (["*"], "loopback")],
)
def test_a_role_reaches_only_its_hosts(harness, site, network, error):
    harness.role("reader", permissions={"network": network})
    url = site.page(host="127.0.0.1")
    log = harness.play([call("web_fetch", url=url), "Done."], "--role", "reader")
    log.assert_call("web_fetch", error=True, text=error)
    assert not site.seen


def test_a_child_is_held_to_its_parents_hosts(harness, site):
    harness.role("lead", permissions={"network": ["*"]})
    harness.role("reader", permissions={"network": ["127.0.0.1"]})
    kid = harness.root / "kid.json"
    kid.write_text(json.dumps([call("web_fetch", url=site.page(host="127.0.0.1")), "No."]))
    template = {"id": "scout", "name": "Scout", "description": "Reads.", "preset": "reader"}
    harness.configure(templates=[template | {"provider": "script", "model": str(kid)}])
    delegate = call("subagent", template="scout", name="a", prompt="Read.", run_in_background=False)
    log = harness.play([delegate, "Done."], "--role", "lead")
    log.children()[0].assert_call("web_fetch", error=True, text="loopback")
    assert not site.seen


@pytest.mark.parametrize(
    "networks", [[["*"]], [["*", "test"]], [["*", "127.0.0.1"]], [["site.test"], ["*"]]]
)
def test_a_name_that_resolves_to_loopback_has_to_be_named_by_all(site, networks):
    with pytest.raises(ToolError, match="loopback or private"):
        site.fetch(site.page(), *networks)
    assert not site.seen


@pytest.mark.parametrize("name", ["Site.Test", "*.test"])
def test_it_connects_to_the_address_that_was_checked(site, name):
    assert site.fetch(site.page(), [name]).text == "Hello."
    assert site.looked_up == ["site.test"]
    assert site.seen[0]["host"] == f"site.test:{site.server_port}"


def test_which_addresses_are_public():
    inner = "127.9.9.9 10.0.0.1 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::"
    inner += " ::1 fe80::1%1 fd00::1 fec0::1 ::ffff:1.2.3.4 ::10.0.0.1 2002:a00:1:: 64:ff9b::a00:1"
    outer = ["1.2.3.4", "2a00::1", "64:ff9b::1.2.3.4"]
    assert list(filter(is_public, inner.split() + outer)) == outer


@pytest.mark.parametrize(
    ("networks", "error"),
    [
        ([["site.test"]], "other.test is not among"),
        ([["site.test", "other.test"], ["site.test"]], "other.test is not among"),
        ([["site.test", "*"]], "other.test is a loopback"),
    ],
)
def test_a_redirect_is_checked_again(site, networks, error):
    url = site.redirect(site.page(host="other.test"))
    with pytest.raises(ToolError, match=error):
        site.fetch(url, *networks)
    assert len(site.seen) == 1
    assert site.fetch(url, ["site.test", "other.test"]).text == "Hello."


def test_no_redirect_leads_to_a_host_that_a_rule_denies(harness, site):
    url = site.redirect(site.page(host="localhost"), host="127.0.0.1")
    harness.role("reader", permissions={"network": ["127.0.0.1", "localhost"]})
    rules = '{"permissions": {"deny": ["WebFetch(domain:localhost)"]}}'
    harness.write(".claude/settings.json", rules)
    harness.cli("trust")
    log = harness.play([call("web_fetch", url=url), "Done."], "--role", "reader")
    assert "whose host a rule restricts" in log.results[0].text and len(site.seen) == 1


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("/0", "10 redirects"),
        ("ftp://site.test/", "not a URL like"),
        ("http://site.test:99999/", "URL"),
        ("http://site.test:port/", "Not a valid URL"),
        ("http://me:secret@site.test:{port}/0", "credentials are never sent"),
    ],
)
def test_a_redirect_to_nowhere(site, target, error):
    with pytest.raises(ToolError, match=error):
        site.fetch(site.redirect(target.format(port=site.server_port)))


def test_reading_stops_at_200_kb(site):
    packed = site.page(gzip.compress(b"x" * 20_000_000, 1), content_encoding="gzip")
    for url in (site.page(endless(b"x" * 9999)), packed):
        page = site.fetch(url)
        assert (len(page.text), page.truncated) == (200_000, True)
    assert not site.fetch(site.page(b"x" * 200_000)).truncated


def test_a_server_that_drips_meets_the_deadline(site):
    with pytest.raises(ToolError, match="did not arrive"):
        site.fetch(site.page(endless(b"x", 0.02)), deadline=0.2)


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        ("Привет".encode("cp1251"), "text/plain; charset=windows-1251", "Привет"),
        ("<meta charset=shift_jis><p>日本①".encode("cp932"), "text/html", "日本①"),
        ("<meta charset=utf-16><p>é".encode(), "text/html", "é"),
        ("<meta charset=utf-16><p>é".encode("utf-16"), "text/html", "é"),
        (b"\x93a\x94", 'text/plain; charset="ISO-8859-1"', "“a”"),
        ("é".encode("utf-16"), "text/plain; charset=utf-8", "é"),
        ('"é"'.encode(), "application/ld+json; charset=hex", '"é"'),
        (b"<!DOCTYPE html><b>a</b>", "", "**a**"),
    ],
)
def test_charsets(site, body, kind, text):
    assert site.fetch(site.page(body, kind)).text == text


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"kind": "application/pdf"}, r"not text \(application/pdf\)"),
        ({"kind": "application/octet-stream", "body": b"a\0"}, "not text"),
        ({"status": 404}, "HTTP 404: Hello."),
        ({"content_encoding": "gzip"}, "Cannot fetch"),
        ({"content_length": "99"}, "Cannot fetch"),
    ],
)
def test_what_cannot_be_read_gets_its_cause(site, options, error):
    with pytest.raises(ToolError, match=error):
        site.fetch(site.page(**options))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_certificate_is_checked_against_the_name(site, tmp_path, monkeypatch):
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert "
    options += "-subj /CN=site.test -addext subjectAltName=DNS:site.test"
    subprocess.run(["openssl", "req", *options.split()], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    site.get_request = lambda: (context.wrap_socket(site.socket.accept()[0], True), None)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    url = site.page(content_length="6").replace("http:", "https:")
    assert site.fetch(url).text == "Hello."
    with pytest.raises(ToolError, match=r"no .*certificate subject name matches .*other\.test"):
        site.fetch(url.replace("site.test", "other.test"), ["other.test"])

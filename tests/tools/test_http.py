"""The HTTP client, against servers and proxies of the test's own on loopback."""

import asyncio
import gzip
import os
import shutil
import ssl
import subprocess
from contextlib import aclosing, asynccontextmanager, suppress

import pytest

from wakeline.events.errors import UsageError
from wakeline.runtime.models.sse import EventReader
from wakeline.tools.system.http import environment, urls
from wakeline.tools.system.http.client import Client, HttpError, NotConnected

HELLO = b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nHello"


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@asynccontextmanager
async def serving(*replies, tls=None):
    """Answer each request with the next reply, or hang up for None. Yield the port and the heads.

    With `tls`, it is a proxy whose tunnel leads to itself.
    """
    heads, left = [], list(replies)

    async def answer(reader, writer):
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                if heads[-1].startswith("CONNECT"):
                    writer.write(b"HTTP/1.1 200 Connected\r\nvia: proxy\r\n\r\n")
                    await writer.start_tls(tls)
                elif reply := left.pop(0):
                    writer.write(reply)
                else:
                    break
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        yield server.sockets[0].getsockname()[1], heads


async def get(text, times=1, **limits):
    url = urls.parse(text)
    async with aclosing(Client(url, {})) as client:
        for _ in range(times):
            async with client.request(url, silence=5, **limits) as response:
                body = await response.read()
    return response.status, response.headers, body


def test_a_plain_request_goes_through_the_proxy_with_its_password(monkeypatch):
    async def check():
        async with serving(HELLO) as (port, heads):
            monkeypatch.setenv("HTTP_PROXY", f"me:pw@127.0.0.1:{port}")
            assert (await get("http://model.test/v1"))[2] == b"Hello"
        assert heads[0].startswith("GET http://model.test/v1 ")
        assert "Proxy-Authorization: Basic bWU6cHc=" in heads[0]

    asyncio.run(check())


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_a_tunnel_trusts_only_the_named_certificates(tmp_path, monkeypatch, variable):
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert.pem "
    options += "-subj /CN=model.test -addext subjectAltName=DNS:model.test"
    for command in (["req", *options.split()], ["rehash", "."]):
        subprocess.run(["openssl", *command], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key")
    trusted = tmp_path / "cert.pem" if variable == "SSL_CERT_FILE" else tmp_path

    async def check():
        async with serving(HELLO, tls=tls) as (port, heads):
            monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
            with pytest.raises(NotConnected, match="self-signed"):
                await get("https://model.test/")
            monkeypatch.setenv(variable, str(trusted))
            assert await get("https://model.test/") == (200, {"content-length": "5"}, b"Hello")
        assert [head.split()[:2] for head in heads[1:]] == [
            ["CONNECT", "model.test:443"],
            ["GET", "/"],
        ]

    asyncio.run(check())


@pytest.mark.parametrize("content", [None, "no certificate"])
def test_certificates_that_cannot_be_loaded_are_named(tmp_path, monkeypatch, content):
    if content:
        (tmp_path / "cert").write_text(content)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    with pytest.raises(UsageError, match="SSL_CERT_FILE"):
        Client(urls.parse("https://127.0.0.1/"), {})


@pytest.mark.parametrize(
    ("given", "bypass", "expected"),
    [
        ("proxy.test", "", ("http://proxy.test:80", "")),
        ("socks5://proxy.test:9", "a, .b", ("socks5h://proxy.test:9", "a,.b")),
        ("proxy.test:9", "https://a,b:443,c:8,[::2]", ("http://proxy.test:9", "a,b,c:8,::2")),
        ("proxy.test:9", "a,*", ("", "")),
    ],
)
def test_proxy_variables_are_put_in_libcurls_form(monkeypatch, given, bypass, expected):
    monkeypatch.setenv("ALL_PROXY", given)
    monkeypatch.setenv("NO_PROXY", bypass)
    assert environment.proxy_for(urls.parse("https://model.test/")) == expected
    assert environment.proxy_for(urls.parse("https://localhost/")) == ("", "")


def test_a_request_is_never_sent_again_unasked():
    async def check():
        with_cookie = HELLO.replace(b"OK\r\n", b"OK\r\nset-cookie: node=7\r\n")
        async with serving(with_cookie, None, HELLO) as (port, heads):
            with pytest.raises(HttpError, match="without an answer"):
                await get(f"http://127.0.0.1:{port}/", times=2)
        assert ["node=7" in head for head in heads] == [False, True]

    asyncio.run(check())


def test_an_interim_response_is_skipped_and_inflating_is_bounded():
    packed = gzip.compress(b"x" * 2_000_000)
    head = b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: %d\r\n\r\n" % len(packed)

    async def check():
        hinted = b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n" + HELLO
        async with serving(hinted, head + packed) as (port, _):
            url = f"http://127.0.0.1:{port}/"
            assert await get(url) == (200, {"content-length": "5"}, b"Hello")
            with pytest.raises(HttpError, match="over 1000 bytes"):
                await get(url, max_unread=1000)

    asyncio.run(check())


def test_urls_are_put_into_one_form():
    url = urls.parse("HTTP://Straße.test:80/a b/é%20?q=ü&r=[1]")
    assert url.geturl() == "http://xn--strae-oqa.test/a%20b/%C3%A9%20?q=%C3%BC&r=[1]"
    for text in ("http://a%2eb/", "http://a\\b/", "http://a/\r\nb: c", "http://[::g]/"):
        with pytest.raises(ValueError):
            urls.parse(text)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_the_stream_is_cut(end):
    lines = [
        "\ufeffdata: a\u2028é",
        "data:b",
        "",
        ": ping",
        "",
        "event: x",
        "data:  c",
        "",
        "data: d",
    ]
    stream = end.join(lines).encode()
    for cut in range(1, len(stream)):
        reader = EventReader()
        assert reader.feed(stream[:cut]) + reader.feed(stream[cut:]) == ["a\u2028é\nb", " c"]

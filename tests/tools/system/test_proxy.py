"""The proxy on its own. Names are resolved by a table, and every server is the test's own."""

import asyncio
import socket
from base64 import b64encode

import pytest

from support.sites import serving_site
from wakeline.tools.system.network import proxy
from wakeline.tools.system.network.hosts import Endpoint, OpenHosts
from wakeline.tools.system.network.upstream import upstream_for


@pytest.fixture
def site():
    with serving_site() as made:
        yield made


class Client:
    def __init__(self):
        self.contacts, self.looked_up = [], []

    async def resolve(self, host):
        self.looked_up.append(host)
        if host == "far.test":
            raise socket.gaierror("no such name")
        return ["127.0.0.1"]

    def send(self, text, *lists, env=(), idle=0):
        listener = socket.socket()

        async def make_socket(_):
            return listener

        async def talk():
            made = proxy.Proxy(OpenHosts(lists), dict(env), self.contacts.append, self.resolve)
            async with made.serving(make_socket), asyncio.timeout(10):
                address = listener.getsockname()
                opened = [await asyncio.open_connection(*address) for _ in range(idle + 1)]
                opened[-1][1].write(text.encode())
                reply = await opened[-1][0].read()
                for _, writer in opened:
                    writer.close()
                return reply.decode()

        return asyncio.run(talk())


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(proxy, "PORT", 0)  # Here it shares a network with other tests.
    return Client()


def get(name):
    return f"GET http://{name}/a?b HTTP/1.1\r\nHost: {name}\r\n\r\n"


def tunnel(name):
    inner = "GET /inner HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
    return f"CONNECT {name} HTTP/1.1\r\nHost: {name}\r\n\r\n{inner}"


@pytest.mark.parametrize("request_for", [get, tunnel])
@pytest.mark.parametrize(
    ("lists", "outcome"),
    [
        ([["a.site.test"]], "reached"),
        ([["A.Site.test.:PORT"]], "reached"),
        ([["*.site.test"], ["a.site.test:PORT"]], "reached"),
        ([["a.site.test:1"]], "refused"),
        ([["a.site.test"], []], "refused"),
        ([["a.site.test"], ["*"]], "refused"),  # These three do not name the private host.
        ([["site.test"]], "refused"),
        ([["*"]], "refused"),
    ],
)
def test_every_list_must_open_the_host_and_name_a_private_one(
    client, site, request_for, lists, outcome
):
    lists = [[entry.replace("PORT", str(site.port)) for entry in one] for one in lists]
    reply = client.send(request_for(f"a.site.test:{site.port}"), *lists)
    assert [(c.host, c.outcome) for c in client.contacts] == [("a.site.test", outcome)]
    if outcome == "reached":
        assert reply.endswith("from outside")
        assert client.looked_up == ["a.site.test"]
    else:
        assert reply.startswith("HTTP/1.1 403")
        assert site.seen == []


def test_a_host_that_is_not_open_is_not_even_looked_up(client):
    assert "other.test:80 is refused" in client.send(get("other.test"), ["site.test"])
    assert client.looked_up == []


def test_one_request_is_passed_on_with_its_body_and_the_host_of_its_url(client, site):
    name, body = f"site.test:{site.port}", "x" * 300_000
    head = f"Host: other.test\r\nProxy-Connection: keep-alive\r\nContent-Length: {len(body)}"
    post = f"POST http://{name} HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n{body}"
    assert client.send(post + get("other.test"), ["site.test"]).endswith(f"\r\n\r\n{body}")
    ((line, headers),) = site.seen
    assert (line, headers["Host"]) == ("POST / HTTP/1.1", name)
    assert "Proxy-Connection" not in headers


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("nonsense\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: site.test\r\n\r\n", 400),
        (get("site.test:99999"), 400),
        (get("*.site.test"), 400),
        ("GET http://site.test/ HTTP/1.1\r\nX: " + "x" * 66_000, 431),
        (get("far.test"), 502),
        (f"GET http://{'a@' * 3}{'a' * 60_000}#b HTTP/1.1\r\nHost: a\r\n\r\n", 400),  # backtracked
    ],
    ids=range(7),
)
def test_a_request_that_cannot_be_served_gets_an_error(client, text, status):
    assert client.send(text, ["site.test", "far.test"]).startswith(f"HTTP/1.1 {status}")


def test_connections_are_bounded(client, monkeypatch):
    monkeypatch.setattr(proxy, "MOST_CONNECTIONS", 3)
    assert client.send("", ["site.test"], idle=3).startswith("HTTP/1.1 503")


@pytest.mark.parametrize(
    ("request_for", "variable", "line"),
    [
        (get, "HTTP_PROXY", "GET http://far.test:81/a?b HTTP/1.1"),
        (tunnel, "https_proxy", "CONNECT far.test:81 HTTP/1.1"),
    ],
)
def test_the_users_own_proxy_is_used_with_its_login(client, site, request_for, variable, line):
    env = {variable: f"http://me:p%40ss@{site.name}"}
    assert client.send(request_for("far.test:81"), ["*"], env=env).startswith("HTTP/1.1 502")
    assert site.seen == []  # Its address could not be checked.
    assert client.send(request_for("far.test:81"), ["far.test"], env=env).endswith("from outside")
    assert site.seen[0][0] == line
    assert site.seen[0][1]["Proxy-Authorization"] == f"Basic {b64encode(b'me:p@ss').decode()}"


def test_a_failure_of_the_users_proxy_is_named_without_its_password(client, site):
    site.status = 407
    for scheme, cause in (("http", "answered HTTP 407"), ("socks5", "HTTPS_PROXY is not an http")):
        env = {"HTTPS_PROXY": f"{scheme}://me:hunter2@{site.name}"}
        reply = client.send(tunnel("far.test:443"), ["far.test"], env=env)
        assert cause in reply
        assert "hunter2" not in reply + str(client.contacts)


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("a.site.test", "x.test, .site.test", True),
        ("a.site.test", "*", True),
        ("a.site.test", "site.test:81,ite.test", False),
        ("127.0.0.2", "127.0.0.0/8", True),
        ("localhost", "", True),
    ],
)
def test_no_proxy(host, no_proxy, is_direct):
    env = {"ALL_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy}
    assert (upstream_for(env, Endpoint(host, 80), False) is None) == is_direct


def test_what_several_lists_have_in_common():
    lists = [["a.test", "x.b.test", "c.test", "[::1]:80"], ["x.a.test", "b.test:443", "::1"]]
    assert str(OpenHosts(lists)) == "x.b.test:443, [::1]:80, x.a.test"

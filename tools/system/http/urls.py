"""Puts a URL into a form in which libcurl and our own checks must read the same host."""

import re
from ipaddress import IPv6Address
from urllib.parse import SplitResult, quote, urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PUNCTUATION = "!$%&'()*+,/:;=?@[\\]^|"  # These stay as they are in a path or a query.


def parse(text: str) -> SplitResult:
    """Return the URL in ASCII, with a lower-case host. Raises `ValueError` with the cause."""
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("it has a control character")
    url = urlsplit(text)
    user, at, _ = url.netloc.rpartition("@")
    port = "" if url.port in (None, _DEFAULT_PORTS.get(url.scheme)) else f":{url.port}"
    netloc = quote(user, "%:") + at + _ascii_host(url.hostname or "") + port
    return SplitResult(url.scheme, netloc, *(quote(part, _PUNCTUATION) for part in url[2:]))


def is_http(url: SplitResult) -> bool:
    return url.scheme in _DEFAULT_PORTS and bool(url.hostname) and url.port != 0


def port_of(url: SplitResult) -> int | None:
    return url.port or _DEFAULT_PORTS.get(url.scheme)


def _ascii_host(host: str) -> str:
    if ":" in host:
        IPv6Address(host)
        return f"[{host}]"
    if not host.isascii():
        import idna  # Python's own codec follows an older standard, which gives other names.

        return idna.encode(host).decode()
    if not re.fullmatch(r"[\w.~-]*", host):
        raise ValueError(f"{host[:200]!r} is not a host name")
    return host

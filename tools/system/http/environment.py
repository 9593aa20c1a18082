"""The proxy and the certificates that the user's environment names.

libcurl would ignore HTTP_PROXY in upper case, SSL_CERT_FILE and SSL_CERT_DIR.
"""

import os
import ssl
import sys
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from wakeline.events.errors import UsageError
from wakeline.tools.system.http import urls

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# With `socks5h`, the proxy looks the name up. A machine behind a proxy often cannot.
_PROXY_SCHEMES = {"http": "http", "https": "https", "socks5": "socks5h", "socks5h": "socks5h"}


def proxy_for(url: SplitResult) -> tuple[str, str]:
    """Return the proxy, and the hosts that bypass it, in libcurl's form. Each may be empty."""
    found = {} if url.hostname in _LOOPBACK else _proxies()
    given = found.get(url.scheme) or found.get("all")
    # libcurl knows no entry with a scheme or a port, so those that fit the URL lose theirs.
    bypassed = [
        entry.strip().removeprefix(f"{url.scheme}://").removesuffix(f":{urls.port_of(url)}")
        for entry in found.get("no", "").split(",")
    ]
    if not given or "*" in bypassed:
        return "", ""
    try:
        proxy = urlsplit(given if "://" in given else f"http://{given}")
        scheme = _PROXY_SCHEMES[proxy.scheme]
        port = urls.port_of(proxy)  # libcurl's default is 1080 for every scheme.
        if not proxy.hostname:
            raise ValueError
    except (KeyError, ValueError):
        raise UsageError(
            "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used; it must be like "
            "http://HOST:PORT or socks5://HOST:PORT"
        ) from None
    address = f"{proxy.netloc}:{port}" if port and not proxy.port else proxy.netloc
    return f"{scheme}://{address}", ",".join(host.strip("[]") for host in bypassed)


def _proxies() -> dict[str, str]:
    # The import is slow. Only macOS has proxy settings outside the environment.
    if sys.platform == "darwin" or any(name.lower().endswith("_proxy") for name in os.environ):
        from urllib.request import getproxies

        return getproxies()
    return {}


def certificates() -> tuple[str | None, str | None]:
    """Return the file and the folder of trusted certificates. Without either, libcurl chooses."""
    if file := os.environ.get("SSL_CERT_FILE"):
        try:
            if b"CERTIFICATE-----" in Path(file).read_bytes():
                return file, None
            cause = "there is none in the file"
        except OSError as error:
            cause = str(error)
        raise UsageError(f"cannot load certificates ({cause}); check SSL_CERT_FILE")
    if folder := os.environ.get("SSL_CERT_DIR"):
        return None, folder
    if sys.platform == "darwin":  # libcurl asks the keychain.
        return None, None
    defaults = ssl.get_default_verify_paths()
    if defaults.cafile or (defaults.capath and any(Path(defaults.capath).glob("*.0"))):
        return defaults.cafile, defaults.capath
    return None, None

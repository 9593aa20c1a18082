"""The URLs of repositories: their form, their credentials, and which ones a worker may clone."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from wakeline.events.errors import UsageError
from wakeline.tools.system import git

_FORM = re.compile(
    r"(?:(?:https?|ssh|git)://(?:\w[\w.+-]*@)?(?:\w[\w.-]*|\[[0-9a-f:]+\])(?::\d+)?/"
    r"|(?:\w[\w.+-]*@)?\w[\w.-]*:(?![-:]|//)|(?:file://)?/)[^?#\\]+",
    re.ASCII,
)
_AUTHORITY = re.compile(r"[^/:]*(?:://[^/]*|:)?")
# Nobody may be there to type a password, and a stalled server must not hold a worker for ever.
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
}


def is_url(text: str) -> bool:
    """As in git, a colon before any slash tells a URL from a folder."""
    return re.match(r"[^/]+:", text) is not None


def checked(url: str) -> str:
    """Return the URL without its credentials. Raise `UsageError` unless it is a plain one."""
    url = re.sub(r"(?is)^((?!ssh:)[a-z+]+://)[^/]*@", r"\1", url)  # A token may stand as the user.
    url = re.sub(r"(?is)^(ssh://[^/:@]*):[^/]*@", r"\1@", url)
    if not (_FORM.fullmatch(url) and url.isprintable()) or ".." in re.split("[/:]", unquote(url)):
        shown = re.sub(r"(?s)[?#].*", "", url.rpartition("@")[2])
        raise UsageError(
            f"{shown[:200]!r} is not the plain URL of a repository; give https://HOST/PATH, "
            "ssh://HOST/PATH, USER@HOST:PATH or an absolute path, without `..` or a query"
        )
    return url


def check_allowed(url: str, patterns: Sequence[str]) -> None:
    """In a pattern, `*` matches any text, but one in the host never reaches into the path."""
    if checked(url) != url:
        raise UsageError(f"the URL of {checked(url)} has credentials in it; leave them out")
    if not any(_matches(url, pattern) for pattern in patterns):
        raise UsageError(
            f"this worker may not clone {url}; add it, or a pattern with `*`, to "
            "`fleet.allowed_urls` in the worker's config.yaml"
        )


def _matches(url: str, pattern: str) -> bool:
    both = [text.removeprefix("file://").rstrip("/") for text in (url, pattern)]
    hosts = [_AUTHORITY.findall(text)[0] for text in both]
    both = [text.removesuffix(_optional_suffix(url)) for text in both]
    path, wanted = (text.removeprefix(host) for text, host in zip(both, hosts, strict=True))
    if not wanted and hosts[1].endswith("*"):  # A pattern such as `https://*` allows every path.
        wanted = "*"
    return fnmatchcase(*hosts) and fnmatchcase(path, wanted)


def canonical(url: str) -> str:
    """Return the same text for every spelling of one repository's URL."""
    return url.removeprefix("file://").rstrip("/").removesuffix(_optional_suffix(url))


def _optional_suffix(url: str) -> str:
    """A forge serves one repository as `X` and `X.git`. In a file system, those can be two."""
    return ".git" if url.startswith(("https://", "http://")) else ""


def of_submodule(url: str, parent: str) -> str:
    """A URL that starts with `./` or `../` is relative to that of the repository above."""
    if not url.startswith(("./", "../")):
        return url
    host: str = _AUTHORITY.findall(parent)[0]
    return host + posixpath.normpath(f"{parent.removeprefix(host)}/{url}")


def contact(folder: Path, *arguments: str) -> str:
    """Run a git command that reaches a remote."""
    return git.run(folder, *arguments, protocols="file:git:http:https:ssh", variables=_UNATTENDED)

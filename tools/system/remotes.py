"""Reads a repository's remotes from its config and its remote-tracking branches."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wakeline.tools.system import git
from wakeline.tools.system.sandbox.program import which

TRACKING = "refs/remotes/"
_URL = re.compile(
    r"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>\w[\w.-]*)(?(scheme)(?::\d+)?/|:/?)"
    r"(?P<owner>[\w.-]+)/(?P<name>[\w.-]+?)(?:\.git)?/?"
)
_LOOKUP_SECONDS = 5


class Hosted(NamedTuple):
    """A repository on a host such as GitHub. It has none of its URL's credentials."""

    host: str
    owner: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


def names(root: Path) -> list[str]:
    """Return the names of the remotes, with `origin` first."""
    return sorted(git.run(root, "remote").split(), key=lambda name: name != "origin")


def setting(root: Path, key: str) -> str | None:
    try:
        return git.run(root, "config", "--get", key).removesuffix("\n")
    except git.GitError:
        return None


def hosted(root: Path, remote: str, *, for_push: bool = False) -> Hosted | None:
    """Returns None if the remote is a folder, or if its URL does not end in OWNER/NAME."""
    urls = [setting(root, f"remote.{remote}.url") or ""]
    with suppress(git.GitError):  # This applies `insteadOf`.
        options = ["--push"] if for_push else []
        urls.insert(0, git.run(root, "remote", "get-url", *options, "--", remote).strip())
    if not (found := next(filter(None, map(_URL.fullmatch, urls)), None)):
        return None
    host = found["host"].lower()
    if "ssh" in (found["scheme"] or "ssh"):
        host = _behind_alias(host, root)
    is_github = host.endswith(".github.com")  # as ssh.github.com is
    return Hosted("github.com" if is_github else host, found["owner"], found["name"])


def _behind_alias(host: str, root: Path) -> str:
    """People who have two accounts give the host another name in their ssh config."""
    if host == "github.com" or not (ssh := which("ssh", root)):
        return host
    try:
        done = subprocess.run(
            [ssh, "-G", host], cwd="/", input=b"", capture_output=True, timeout=_LOOKUP_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return host
    found = re.search(rb"(?m)^hostname ([\w.-]+)$", done.stdout)
    return found[1].decode() if found else host

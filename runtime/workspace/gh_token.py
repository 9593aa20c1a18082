"""Fetches gh's token for an approved command of a run.

gh keeps its token in the system's keyring, which the sandbox hides, because a command that could
reach it could read every password there. So gh is asked outside the sandbox for the one token, and
that is given to the one command in a variable.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from wakeline.tools.system import git, remotes
from wakeline.tools.system.sandbox.program import which
from wakeline.tools.system.shell.arguments import values
from wakeline.tools.system.shell.facts import Word

_PATIENCE = 30  # seconds; the keyring may ask for its password
_LFS_LINE = (
    r'#.*|git lfs pre-push "\$@"|command -v git-lfs >/dev/null 2>&1 \|\| '
    r'\{ (echo|printf) >&2( "[^"$`]*")+; exit 2; \}'
)


class Login(NamedTuple):
    token: str | None = None
    is_missing: bool = False  # gh says so itself. An old gh or a wrapper may say nothing.


def login(host: str, root: Path) -> Login:
    """Ask the user's gh, from a folder in which no repository's config applies."""
    if token := next(filter(None, map(os.environ.get, _variables(host))), None):
        return Login(token)
    if not (program := which("gh", root)):
        return Login()
    words = [program, "auth", "token", "--hostname", host]
    try:
        done = subprocess.run(words, cwd="/", input=b"", capture_output=True, timeout=_PATIENCE)
    except (OSError, subprocess.TimeoutExpired):
        return Login()
    if done.returncode:
        return Login(is_missing=b"no oauth token" in done.stderr)
    return Login(
        text.decode() if re.fullmatch(rb"[\w.-]{8,}", text := done.stdout.strip()) else None
    )


def for_command(command: str, root: Path) -> tuple[dict[str, str], str | None]:
    """Return the variables for one plain command, and the reason if they are held back."""
    try:
        words = shlex.split(command, comments=False)
        if words[:1] == ["gh"]:
            hosts = _hosts_of_gh(words, root)
        elif words[:2] == ["git", "push"]:
            hosts = _hosts_with_gh_as_helper(words, root)
        else:
            return {}, None
        tokens = _tokens(hosts, root)
        if tokens and words[0] == "git" and (hook := _own_pre_push_hook(root)):
            return {}, (
                f"a token in gh's keyring is kept from the push, because {hook} could pass it to "
                "code that the run has changed; to allow that, resume with GH_TOKEN set"
            )
    except (ValueError, git.GitError):
        return {}, None
    return tokens, None


def _variables(host: str) -> tuple[str, str]:
    if host in ("github.com", "github.localhost") or host.endswith(".ghe.com"):
        return "GH_TOKEN", "GITHUB_TOKEN"
    return "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"


def _tokens(hosts: set[str], root: Path) -> dict[str, str]:
    """gh sends a variable's token to any host of its kind, so two hosts must not share one."""
    names = {host: _variables(host)[0] for host in hosts}
    wanted = {name: host for host, name in names.items() if [*names.values()].count(name) == 1}
    found = {name: login(host, root).token for name, host in wanted.items()}
    return {name: t for name, t in found.items() if t and t not in os.environ.values()}


def _hosts_of_gh(words: list[str], root: Path) -> set[str]:
    usual = os.environ.get("GH_HOST") or "github.com"
    if given := values([Word(word) for word in words], ("--repo", "-R")):
        parts = given[-1].removeprefix("https://").split("/")
        return {parts[0] if len(parts) > 2 else usual}
    found = (remotes.hosted(root, name) for name in remotes.names(root))
    return {repository.host for repository in found if repository} or {usual}


def _hosts_with_gh_as_helper(words: list[str], root: Path) -> set[str]:
    """`gh auth login` makes gh the program that git asks for a password over HTTP."""
    known = remotes.names(root)
    hosts = set()
    for name in [word for word in words[2:] if word in known][:1] or known:
        url = git.run(root, "remote", "get-url", "--push", "--", name).strip()
        if url.startswith(("https://", "http://")):
            try:
                helper = git.run(root, "config", "--get-urlmatch", "credential.helper", url)
            except git.GitError:
                continue
            if "auth git-credential" in helper:
                hosts.add(urlsplit(url).netloc.rpartition("@")[2].lower())
    return hosts


def _own_pre_push_hook(root: Path) -> Path | None:
    """Return the hook, unless it is Git LFS's, which runs nothing of the workspace."""
    # The last value is the one with which the runtime switches hooks off for itself.
    given = git.run(root, "config", "--type=path", "--get-all", "core.hooksPath").splitlines()[:-1]
    common = git.run(root, "rev-parse", "--git-common-dir").removesuffix("\n")
    hook = root / (given[-1] if given else f"{common}/hooks") / "pre-push"
    if not os.access(hook, os.X_OK):
        return None
    lines = hook.read_text(errors="replace").splitlines() if hook.is_file() else ["?"]
    return None if all(re.fullmatch(_LFS_LINE, line) for line in lines if line) else hook

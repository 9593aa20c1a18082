"""Finds the hosts that a command will contact."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from wakeline.tools.system.shell.arguments import has_option, names, operands, values
from wakeline.tools.system.shell.facts import Word
from wakeline.tools.system.shell.hosts import ANY_HOST

# An install counts as any host: its registry is a setting, and its scripts can go anywhere.
_NODE = "install i in ci add update up upgrade audit outdated view info create"
_INSTALLS = {
    "apk": "add update upgrade",
    "apt": "install update upgrade",
    "apt-get": "install update upgrade source download",
    "brew": "install update upgrade",
    "bun": _NODE,
    "bundle": "install update add",
    "cargo": "install add fetch update search vendor",
    "composer": "install require update",
    "conda": "install create update",
    "deno": "install add cache",
    "dnf": "install update upgrade",
    "docker": "pull login",
    "dotnet": "restore add",
    "gem": "install update fetch",
    "go": "get install download tidy",
    "mamba": "install create update",
    "micromamba": "install create update",
    "npm": _NODE,
    "pdm": "install add update lock sync",
    "pip": "install download wheel index",
    "pipenv": "install update lock sync",
    "pipx": "install upgrade inject",
    "pnpm": _NODE,
    "podman": "pull login",
    "poetry": "install add update lock sync",
    "rustup": "install update add",
    "terraform": "init plan",
    "uv": "install add sync lock compile",
    "yarn": _NODE,
    "yum": "install update upgrade",
}
_LOCAL_VERBS = names("run run-script test exec build list show uninstall remove")
_SERVICE_CLIENTS = names("gh glab kubectl oc aws gcloud az gsutil")
_SOCKET_CLIENTS = names("nc ncat netcat telnet ftp socat ping dig nslookup host whois http https")

# Options that take a value, and options that send the connection somewhere else.
_DOWNLOADERS = {
    "curl": (
        "-o -H -X -d -u -A -e -F -T -m -w -b -c -D -r --output --header --request --data "
        "--data-raw --data-binary --data-urlencode --json --user --user-agent --form --max-time "
        "--connect-timeout --retry --write-out --upload-file --cacert --retry-delay "
        "--retry-max-time --max-redirs --output-dir --proto --limit-rate --parallel-max",
        "-x -K --proxy --preproxy --socks5 --socks5-hostname --config --connect-to --resolve "
        "--unix-socket --url --doh-url",
    ),
    "wget": (
        "-O -o -P -T -t -U --header --timeout --tries",
        "-i -e --input-file --execute --config",
    ),
}
_SSH_VALUED = names("-p -i -l -P -E -c -m")


def hosts_of(program: str, arguments: Sequence[Word]) -> list[str]:
    program = re.sub(r"^pip[\d.]+$", "pip", program)
    if [word.text for word in arguments] in (["--version"], ["--help"], ["-V"], ["version"]):
        return []
    if program in _INSTALLS:
        return [ANY_HOST] if _installs(program, arguments) else []
    if program in _SERVICE_CLIENTS or program in _SOCKET_CLIENTS:
        return [ANY_HOST]
    if program in _DOWNLOADERS:
        valued, diverting = map(names, _DOWNLOADERS[program])
        targets = [host_of(word) for word in operands(arguments, valued)]
        return [ANY_HOST] if has_option(arguments, diverting) else targets or [ANY_HOST]
    if program in ("ssh", "sftp", "scp", "rsync"):
        targets = _ssh_hosts(program, operands(arguments, _SSH_VALUED))
        diverted = values(arguments, ["-o", "-J", "-F", "-W", "-S", "-e"])
        return [ANY_HOST] if targets and diverted else targets
    return []


def uses_proxy(program: str) -> bool:
    """Return whether a program that contacts hosts can do its work through an HTTP proxy."""
    program = re.sub(r"^pip[\d.]+$", "pip", program)
    return program in _DOWNLOADERS or (program in _INSTALLS and program not in ("docker", "podman"))


def host_of(word: Word) -> str:
    """Return the host of a URL, of `user@host:path` or of a bare name."""
    text = word.text if "://" in word.text else "//" + re.sub(r":(?!\d+(/|$)).*", "", word.text)
    try:
        parts = urlsplit(text)
        host = (parts.hostname or "").rstrip(".")
    except ValueError:
        return ANY_HOST
    plain = re.fullmatch(r"[\w.:-]+", host) and re.fullmatch(r"[\w.:@%\[\]-]+", parts.netloc)
    return host if plain and (word.literal or word.glob) else ANY_HOST


def is_remote(location: str) -> bool:
    """Return whether a location is a remote address, by the rule that git, scp and rsync use."""
    return not location.startswith("file://") and bool(re.match(r"[^/]+:", location))


def _installs(program: str, arguments: Sequence[Word]) -> bool:
    if has_option(arguments, ["--offline", "--no-index", "--help"]):
        return False
    verbs = [word.text for word in operands(arguments)[:3]]
    if not verbs:
        return program in ("yarn", "bundle")  # alone, these install
    return verbs[0] not in _LOCAL_VERBS and not names(_INSTALLS[program]).isdisjoint(verbs)


def _ssh_hosts(program: str, found: Sequence[Word]) -> list[str]:
    if program in ("ssh", "sftp"):
        return [host_of(word) for word in found[:1]]
    return [host_of(w) for w in found if is_remote(w.text) or not (w.literal or w.glob)]

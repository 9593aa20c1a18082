"""Finds text that has the shape of a key or a token, whatever name it has."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wakeline.events.secrets.values import is_placeholder

PRIVATE_KEY = "a private key"
URL_PASSWORD = "a password in a URL"


class Found(NamedTuple):
    kind: str
    value: str
    label: str = ""  # the text just before the value, if that is what marks it as a secret


# Each pattern has a literal that is searched for first, which is many times faster than a regex.
# If ordinary text has that literal, the pattern must also start with one. Otherwise `re` tries it
# at every position of a long text, which is about twenty times slower.
_SHAPES = (
    ("an API key", "sk-", r"sk-(?:(?<![A-Za-z0-9]...)|(?<=\\[nt]...))(?=[\w-]{0,200}\d)[\w-]{20,}"),
    ("a Stripe key", "k_live_", r"[sr]k_live_\w{16,}"),
    ("a Stripe key", "k_test_", r"[sr]k_test_[A-Za-z0-9]{16,}"),
    ("a Stripe key", "whsec_", r"whsec_[A-Za-z0-9+/]{24,}"),
    ("a SendGrid key", "SG.", r"SG\.[\w-]{22}\.[\w-]{43}"),
    ("a GitHub token", "gh", r"gh[pousr]_[A-Za-z0-9]{30,}"),
    ("a GitHub token", "github_pat_", r"github_pat_\w{30,}"),
    ("a GitLab token", "glpat-", r"glpat-[\w-]{20,}"),
    ("an AWS key", "IA", r"A[KS]IA[0-9A-Z]{16}(?![0-9A-Z])"),
    ("a Google key", "AIza", r"AIza[\w-]{35}"),
    ("a Slack token", "xox", r"xox[abeprs]-[\w-]{10,}"),
    ("an npm token", "npm_", r"npm_[A-Za-z0-9]{36}"),
    ("a PyPI token", "pypi-", r"pypi-Ag[\w-]{30,}"),
    ("a Hugging Face token", "hf_", r"hf_[A-Za-z0-9]{34,}"),
    ("a Telegram token", ":AA", r"(?<!\d)\d{8,10}:AA[\w-]{33}"),
    ("a JSON web token", ".eyJ", r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
    (PRIVATE_KEY, "PRIVATE KEY", r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\w\s+/=\\]*"),
)
# These follow their literal, which is not part of the secret.
_AFTER_LITERAL = (
    ("a token in a URL", "://", r"(?=[A-Za-z]{0,200}\d)[A-Za-z0-9]{24,200}(?=@\w)"),
    ("a Slack webhook", "hooks.slack.com/services/", r"T\w+/B\w+/\w{20,}"),
    ("a bearer token", "Bearer ", r"(?=[\w.~+/-]*\d)[\w.~+/-]{20,}"),
    ("a password in a header", "uthorization: Basic ", r"[A-Za-z0-9+/]{12,}=*"),
)
# A password in a URL may have a slash, but a slash after a port or a host starts the path.
_WITH_SLASH = (
    r"(://[\w.%+-]{0,100}:)(?!\d+[/?#,;])(?![^\s/]{0,100}@[\w-]{1,63}[.:][^\s/@]{0,100}/)"
    r"([^\s/\"'\\]{1,100}/[^\s\"'\\:?]{0,100})(?<!/)(?=@[\w\[$])"
)
# The other arguments of the same command, which end with it or with its string in JSON.
_ARGUMENTS = r"""(?=\s)(?:(?!",)[^\n|;&]){0,300}?"""
_WORD = (
    r"""((?<=')[^'\s][^'\n]{0,200}(?=')|(?<=")[^"\s,}\]][^"\n]{0,200}(?=")"""
    r"""|(?![-<>]|\d+:\d)[^\s"'`\\|;&]{1,200})"""
)
_WITH_LOGIN = ("docker", "podman", "buildah", "skopeo", "oras", "registry", "az", "oc")
_LOGIN = " login(?:{})".format("|".join(rf"(?<=\b{name} login)" for name in _WITH_LOGIN))
# A literal of each command, its words, and the option that takes its password.
_COMMANDS = (
    # `find /var/lib/mysql -print` is no such command.
    ("mysql", rf"mysql\w{{0,9}}{_ARGUMENTS}", r"-p(?!(?:rint0?|rune|ath|erm)\b)"),
    ("mariadb", rf"mariadb[\w-]{{0,9}}{_ARGUMENTS}", r"-p(?!(?:rint0?|rune|ath|erm)\b)"),
    ("mongo", rf"mongo(?:sh|dump|restore|export|import){_ARGUMENTS}", "-p ?"),
    ("redis-cli", f"redis-cli{_ARGUMENTS}", "-a "),
    ("sshpass", r"sshpass(?: -\w{1,20}){0,3}?", "-p ?"),
    (" login", f"{_LOGIN}{_ARGUMENTS}", "-p[ =]?"),
)
_GAP = r"\s{1,80}+(?:\d{1,6}\t\s{0,80}+)?"  # A line of a listing starts with its number.
_NETRC_HOSTS = (r"machine[ \t]+\S{1,200}+", r"default(?<![a-z] default)")
_NETRC = rf"""{_GAP}login[ \t]+\S{{1,200}}+{_GAP}(password[ \t]{{1,80}}"?){_WORD}"""
# These match a label and then a password, which may be any word.
_LABELLED = (
    (URL_PASSWORD, "://", r"(://[\w.%+@-]{0,100}:)(?!\d+[?#,;])([^\s/\"'\\]{1,200})(?=@[\w\[$])"),
    (URL_PASSWORD, "://", _WITH_SLASH),
    ("a password in a command", "curl ", r"( (?:-u|--user)[ =]?[\"']?[\w.@-]{1,99}:)([^\s\"'\\]+)"),
    *(
        ("a password in a command", literal, f"""{words}( {option}["']?){_WORD}""")
        for literal, words, option in _COMMANDS
    ),
    *(("a password in a netrc file", "login", host + _NETRC) for host in _NETRC_HOSTS),
    ("a Discord webhook", "/api/webhooks/", r"(/api/webhooks/\d{1,30}/)([\w-]{30,})"),
    ("a password in SQL", "IDENTIFIED ", r"(IDENTIFIED (?:WITH \w{1,40} )?BY ')([^\s'\\]{1,200})'"),
)
_PATTERNS = [
    *((kind, literal, f"()({shape})") for kind, literal, shape in _SHAPES),
    *((kind, text, f"{re.escape(text)}(?=()({shape}))") for kind, text, shape in _AFTER_LITERAL),
    *_LABELLED,
]
_KEY_START = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----")
_KEY_CHARS = 16_000


def find(text: str) -> Iterator[Found]:
    for kind, literal, pattern in _PATTERNS:
        if literal in text:
            for label, value in re.findall(pattern, text):  # Compiling late keeps start-up short.
                if not (label and is_placeholder(value)):
                    yield Found(kind, value, label)


def private_keys(text: str) -> Iterator[list[str]]:
    """Yield the lines of each private key."""
    for start in _KEY_START.finditer(text):
        if lines := _key_lines(text[start.end() : start.end() + _KEY_CHARS]):
            yield lines


def _key_lines(text: str) -> list[str]:
    """Return a private key's lines.

    Each is masked separately, because a diff or a numbered listing puts a prefix before it.
    """
    body, ended, _ = text.partition("-----END")
    runs = re.findall(r"[A-Za-z0-9][A-Za-z0-9+/]{7,}=*", body)
    if not any(len(run) >= 16 and run in body[:300] for run in runs[:5]):
        return []  # The text only mentions a key, as code that reads keys does.
    if ended:
        return [run for run in runs[:-1] if len(run) >= 16] + runs[-1:]
    return [run for run in runs if len(run) >= 40]

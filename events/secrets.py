"""Finds text that has the shape of a key or a token. A password in prose is missed."""

import re
from collections.abc import Iterator
from itertools import pairwise

# Each pattern has a literal that is searched for first, which is many times faster than a regex.
_SHAPES = (
    ("an API key", "sk-", r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))sk-(?=[\w-]{0,200}\d)[\w-]{20,}"),
    ("a Stripe key", "k_live_", r"[sr]k_live_\w{16,}"),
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
    ("a private key", "PRIVATE KEY", r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\w\s+/=\\]*"),
    ("a password in a URL", "://", r"(?<=://)[\w.%+-]{1,100}:[^\s/@:\"'\\$<{*]{4,200}(?=@\w)"),
    ("a bearer token", "Bearer ", r"(?<=Bearer )(?=[\w.~+/-]*\d)[\w.~+/-]{20,}"),
    ("a password in a header", "ion: Basic ", r"(?<=uthorization: Basic )[A-Za-z0-9+/]{12,}=*"),
)
_ASSIGNED = r"[A-Z_]{0,20}\\?[\"']? ?[=:] ?\\?[\"']?((?=[\w+/.~-]{0,200}\d)[\w+/.~-]{12,}+)(?!\()"
# In lower case a name is as likely to be a variable's, so the value must not look like code.
_SET = (
    r"\\?[\"']? ?[=:] ?\\?[\"']?"
    r"((?=[a-zA-Z+/-]*\d)(?=[\d+/-]*[a-zA-Z])[a-zA-Z\d+/-]{12,}+)(?![(\[_]|\.\w)"
)
_PATTERNS = [
    *((kind, literal, re.compile(f"({shape})")) for kind, literal, shape in _SHAPES),
    *(
        ("a value named as a secret", word, re.compile(word + _ASSIGNED))
        for word in ("API_KEY", "ACCESS_KEY", "SECRET", "TOKEN", "PASSWORD")
    ),
    *(
        ("a value named as a secret", word, re.compile(word + _SET))
        for word in ("api_key", "apiKey", "api-key", "access_key", "secret", "token", "password")
    ),
]
MASK = "[secret]"
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_ESCAPE = re.compile(r'\\(?<!\\\\)\\*+(?:([nrt])|(["/])|u([0-9a-fA-F]{4}))')
_KEY_START = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----")
_KEY_CHARS = 16_000
_CUT = re.compile(r"\Z|…|\.\.\.|\s?\[(?:…|\.\.\.)")


def find(text: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and the value of each secret."""
    for kind, literal, pattern in _PATTERNS:
        if literal in text:
            yield from ((kind, match[1]) for match in pattern.finditer(text))


def mask(text: str) -> str:
    for _, value in list(find(text)):
        text = text.replace(value, MASK)
    return text


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


class Masker:
    """Learns all the secrets of a document first, so it can also mask them where they have no
    label.
    """

    def __init__(self) -> None:
        self._secrets: dict[str, str] = {}  # This maps each revealing text to its secret.
        self._longest_first: list[str] | None = None

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def count(self) -> int:
        """Count the different secrets. A prefix of one secret does not count as another."""
        known = sorted(set(self._secrets.values()))
        return len(known) - sum(after.startswith(value) for value, after in pairwise(known))

    def learn(self, text: str) -> None:
        """Learn the secrets in plain text, or in JSON that was encoded any number of times."""
        text = _unescaped(text)
        for kind, value in find(text):
            if kind == "a password in a URL":
                password = value.partition(":")[2]
                # A password that is an ordinary word is not masked alone, since that would hide
                # prose.
                alone = [password] if len(password) >= 8 and not password.isalpha() else []
                self._add(password, [value, *alone])
            elif kind != "a private key":
                self._add(value, [value])
        for start in _KEY_START.finditer(text):
            if lines := _key_lines(text[start.end() : start.end() + _KEY_CHARS]):
                self._add(lines[0], lines)

    def is_in(self, text: str) -> bool:
        """Return whether a text, or a string in its JSON, may hold something to mask."""
        plain = _unescaped(text) if self._secrets else ""
        return any(value[:8] in plain for value in self._secrets)

    def mask(self, text: str, least: int = 8) -> str:
        """Mask the known secrets, and truncated ones that have `least` characters or more."""
        if self._longest_first is None:
            self._longest_first = sorted(self._secrets, key=len, reverse=True)
        masked = plain = without_colour(text)
        present = [value for value in self._longest_first if value[:least] in plain]
        for value in present:
            masked = masked.replace(value, MASK)
        for value in present:
            masked = _mask_truncated(masked, value, least)
        return text if masked == plain else masked

    def _add(self, secret: str, texts: list[str]) -> None:
        for text in texts:
            self._secrets.setdefault(text, secret)
            self._secrets.setdefault(text.replace("/", "\\/"), secret)
        self._longest_first = None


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


def _unescaped(text: str) -> str:
    def meant(match: re.Match[str]) -> str:
        return "\n" if match[1] else match[2] or chr(int(match[3], 16))

    return without_colour(_ESCAPE.sub(meant, text))


def _mask_truncated(text: str, value: str, least: int) -> str:
    start = text.find(value[:least])
    while start >= 0:
        end = start + 1
        while end - start < len(value) and text[end : end + 1] == value[end - start]:
            end += 1
        # A field that is one word is a name or a status, which a secret happens to start with.
        if _CUT.match(text, end) and not text.isalpha():
            text, end = text[:start] + MASK + text[end:], start + len(MASK)
        start = text.find(value[:least], end)
    return text

"""Judges a name by its words, so that `DB_PASS`, `dbPass` and `db-pass` are all alike."""

from enum import IntEnum
from functools import lru_cache

from wakeline.events import patterns


class Secrecy(IntEnum):
    """What a name says about its value."""

    NONE = 0
    UNLIKELY = 1  # `key`: only a long, random value is a secret
    LIKELY = 2  # `STRIPE_KEY`, `token`: a value is a secret unless it is made of words
    CERTAIN = 3  # `password`, `api_key`: any value is a secret


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Every secret name contains one of these.
STEMS = ("pass", "pw", "secret", "token", "key", "auth", "cred", "salt", "cookie", "sig", "psk")

_MOST_WORDS = 40  # Judging each further word of a name would take quadratic time.
_WORD = patterns.lazy(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CERTAIN = patterns.lazy(
    r".*(?:password|passwd|passphrase|passcode|secret|(?<!old)pwd)"
    r"|(?:db|pg|ssh|smtp|mail|user|admin|root|store|key|require)?(?:pass|pw)|psk"
)
_CERTAIN_PAIR = patterns.lazy(
    r"(?:api|access|secret|private|account|auth|master|encryption|signing|license|licence|app"
    r"|client|consumer|subscription|shared|hmac)key$"
    r"|(?:api|access|auth|refresh|bearer|bot|session|security|private|secret)token$"
)
_LIKELY = _set("auth authorization credential credentials creds salt cookie secrets passwords")
# These may follow the word that matters, as in `SECRET_KEY_BASE`.
_SUFFIXES = _set("""
    value val str string text plain raw base b hex data old new confirm confirmation
    prod production dev development staging test live local
""")
# A name that ends in one of these describes a secret and does not hold it.
_DESCRIPTIONS = _set("""
    file files filename path dir folder url uri endpoint host port name names id ids arn ref type
    kind mode method format algorithm alg length len size count limit min max ttl timeout expiry
    expires expiration lifetime age at days hours minutes seconds ms header field label prefix
    suffix pattern regex env var variable enabled required policy version provider backend store
    command cmd prompt message error hint user username email region issuer audience domain rounds
    fingerprint digest sha commit
""")
_VERSIONS = _set("version revision release commit sha digest checksum fingerprint")
_NOT_A_KEY = _set("""
    sort primary foreign partition range cache row object s idempotency lookup map dict hash index
    group unique routing translation storage hot short ssh host gpg
""")
_NOT_A_TOKEN = _set("""
    next page prev previous continuation pagination sync cancel cancellation idempotency max min
    starting request lock change start end stop pad eos bos unk sep cls mask last first current
""")
_NOT_A_PASSWORD = _set("first second last next one two single multi render compiler low high by")


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def is_public(name: str) -> bool:
    """Return whether the name says that its value is no secret, however random that looks."""
    parts = words(name)
    return bool(parts) and (parts[-1] in _DESCRIPTIONS or _is_published(parts))


def is_never_secret(name: str) -> bool:
    """Unlike `is_public`, this does not trust a name such as `RPC_URL`, which may hold a token."""
    parts = words(name)
    return bool(parts) and (parts[-1] in _VERSIONS or _is_published(parts))


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy:
    parts = words(name)
    while len(parts) > 1 and parts[-1] in _SUFFIXES:
        parts.pop()
    if not parts or parts[-1] in _DESCRIPTIONS:
        return Secrecy.NONE
    if (found := _of_ending(parts, name.isupper())) is not None:
        return found
    # The secret word may come first, as in `API_KEY_OPENAI`.
    ends = range(1, min(len(parts), _MOST_WORDS))
    earlier = (_of_ending(parts[:end], name.isupper()) for end in ends)
    best = max(filter(None, earlier), default=Secrecy.NONE)
    if best is Secrecy.CERTAIN:
        return Secrecy.LIKELY if name.isupper() else Secrecy.UNLIKELY
    return Secrecy.UNLIKELY if best is Secrecy.LIKELY else Secrecy.NONE


def _of_ending(parts: list[str], is_upper: bool) -> Secrecy | None:
    """Judge a name by its last two words. Return None if they are not about secrets."""
    before, last = ["", *parts][-2:]
    if last in ("pass", "pw", "pwd") and before in _NOT_A_PASSWORD:
        return Secrecy.NONE
    if (before, last) == ("on", "pass") and parts[-3:-2] not in (["log"], ["sign"]):
        return Secrecy.NONE  # It names what follows a check, as in a workflow.
    if (before, last) == ("old", "pwd"):  # The shell keeps the last folder there.
        return Secrecy.NONE
    if _CERTAIN.fullmatch(last) or _CERTAIN_PAIR.search(before + last):
        return Secrecy.CERTAIN
    if last.endswith("token"):
        return Secrecy.NONE if before in _NOT_A_TOKEN else Secrecy.LIKELY
    if last.endswith("key") or last == "keys":
        if _is_published(parts):
            return Secrecy.NONE
        if before in _NOT_A_KEY:  # As a variable, `STORAGE_KEY` may well be a credential.
            return Secrecy.UNLIKELY if is_upper else Secrecy.NONE
        return Secrecy.LIKELY if is_upper or (before and last == "key") else Secrecy.UNLIKELY
    if last in ("sig", "signature"):
        return Secrecy.UNLIKELY
    return Secrecy.LIKELY if last in _LIKELY else None


def _is_published(parts: list[str]) -> bool:
    return any(word in ("public", "pub", "pubkey", "publishable") for word in parts)

"""Judges a variable. It holds a literal and never code, so it is judged less strictly than text."""

import re
from collections.abc import Iterator

from wakeline.events import patterns
from wakeline.events.secrets import assignments, names, values

_LEAST = 12  # characters of a value that is masked only because it looks generated
_ITEM = patterns.lazy(r"""[^\s,;|"'\[\]{}]+""")
_URL = patterns.lazy(r"\w://(?:([^/]*)@)?[^/?#]*(.*)")
_URL_PART = patterns.lazy(r"[^/?#&=:@]+")
_ADDRESS = patterns.lazy(r"(?:[\w.+-]+@)?(?:[a-z\d-]+\.)+[a-z]{2,12}")  # of a host or a mailbox
_HEX = patterns.lazy(r"(?=.*\d)(?=.*[a-f])[\da-f-]{16,}", re.IGNORECASE)
_SIGN = patterns.lazy(r"[!#$%^&*@+]")
_CONSONANTS = patterns.lazy(r"[b-df-hj-np-tv-xz]{6}", re.IGNORECASE)
_CLASS_NAME = patterns.lazy(r"(?:[A-Z]{1,4}[a-z]{3,}+\d{0,4})+")


def is_secret(name: str, value: str) -> bool:
    """Return whether the whole value is a secret."""
    if name == "PWD" or _is_path(value):
        return False
    parts, secrecy = names.words(name), _secrecy(name)
    if secrecy is names.Secrecy.CERTAIN or _is_pin_or_phrase(parts, value):
        return not values.is_unset(value)
    if secrecy is names.Secrecy.LIKELY and parts[-1].removesuffix("s") in ("token", "key"):
        return not (values.is_unset(value) or values.is_path_or_time(value) or value.isdigit())
    is_generated = re.fullmatch(r"[\w+/=.-]+", value) and values.is_random(value, 24)
    is_token = is_generated and not (names.is_public(name) or values.is_path_or_time(value))
    return bool(is_token) or assignments.is_secret(value, secrecy)


def secret_parts(name: str, value: str) -> Iterator[str]:
    """Yield the list items and URL segments of a `.env` value that look like secrets.

    Such a file exists to hold secrets, so any name will do unless it says that the value is public.
    """
    if names.is_never_secret(name):
        return
    is_list_of_secrets = name.lower().endswith("s") and is_secret(name, value)
    for item in _ITEM.findall(value):
        if url := _URL.search(item):
            yield from filter(_is_generated, _URL_PART.findall(f"{url[1] or ''}/{url[2]}"))
        elif is_list_of_secrets and values.is_distinctive(item):
            yield item
        elif not _is_path(item):
            yield from filter(_is_generated, re.split(r":|=(?=[^=])", item))


def _secrecy(name: str) -> names.Secrecy:
    """A list such as `API_KEYS` is as secret as one of its items."""
    singular = re.sub(r"(KEY|TOKEN|SECRET|PASSWORD)S$", r"\1", name.upper())
    return names.secrecy(singular)


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~/", "./")) and values.is_path_or_time(value)


def _is_pin_or_phrase(parts: list[str], value: str) -> bool:
    """These words are too common in code to mark a secret there."""
    if parts[-1:] in (["pin"], ["pincode"]) or parts[-2:] == ["pin", "code"]:
        return len(value) >= 4 and value.isdigit()  # A shorter one is on a circuit board.
    least_words = 2 if "mnemonic" in parts else 12
    is_phrase = not {"mnemonic", "seed", "phrase", "recovery", "wallet"}.isdisjoint(parts)
    return is_phrase and len(value.split()) >= least_words


def _is_generated(text: str) -> bool:
    if len(text) < _LEAST or _ADDRESS.fullmatch(text):
        return False
    is_mixed = values.is_random(text, _LEAST)
    if _HEX.fullmatch(text) or (is_mixed and (_SIGN.search(text) or _has_both_cases(text))):
        return True
    # A name such as `utf8mb4_0900_ai_ci` mixes letters and digits too, but only in short runs.
    runs = re.findall(r"[A-Za-z\d]{8,}", text)
    return any(_is_generated_run(run) for run in runs if is_mixed or len(run) >= _LEAST)


def _is_generated_run(run: str) -> bool:
    if (len(run) >= 16 and _CONSONANTS.search(run)) or (
        len(run) >= _LEAST and _has_both_cases(run)
    ):
        return True
    return values.is_random(run, 8) and not _CLASS_NAME.fullmatch(run)


def _has_both_cases(text: str) -> bool:
    """Return whether capitals are more common than in a name, but are not all the letters."""
    return sum(map(str.isupper, text)) > 0.3 * len(text) and not text.isupper()

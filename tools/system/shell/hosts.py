"""Matches a host against those that a role may contact."""

from collections.abc import Sequence

ANY_HOST = "*"  # in a role: all of them; of a command: its text does not say which


def is_allowed(host: str, allowed: Sequence[str]) -> bool:
    """A name covers its subdomains."""
    domains = (name.lower().removeprefix("*.") for name in allowed)
    return any(name in (ANY_HOST, host) or host.endswith(f".{name}") for name in domains)

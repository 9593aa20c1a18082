"""Matches a host against those that a role may contact."""

from collections.abc import Sequence

# In a role, this allows every host. For a command, it means that the host is unknown.
ANY_HOST = "*"


def is_allowed(host: str, allowed: Sequence[str]) -> bool:
    """Return whether the host is allowed. An allowed name also covers its subdomains."""
    domains = (name.lower().removeprefix("*.") for name in allowed)
    return any(name in (ANY_HOST, host) or host.endswith(f".{name}") for name in domains)

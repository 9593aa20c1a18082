"""Explains how to install a library that only one feature needs."""

from collections.abc import Iterator
from contextlib import contextmanager

from wakeline.events.errors import UsageError


@contextmanager
def from_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional extra."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs an optional library ({error}); "
            f"install it with `pip install '.[{extra}]'` in a checkout of wakeline"
        ) from None

"""Tells an open page that nothing has changed, so that it is not computed again."""

import secrets
import time

from wakeline.server.hub import Hub

_THIS_SERVER = secrets.token_hex(4)
# These are the seconds for which a page holds, if it also depends on files, prices or the date.
_LIFETIMES = {"inbox": 15, "sessions": 60, "spend": 60, "new": 1, "sightline": 1}


async def tag(hub: Hub, page: str) -> str:
    """Return a page's ETag. Take it before the page is computed, so that no change is missed."""
    period = time.time() // _LIFETIMES[page] if page in _LIFETIMES else 0
    return f'"{_THIS_SERVER}-{(await hub.listing()).version}-{period:.0f}"'

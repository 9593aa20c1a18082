"""Connects one private Telegram chat to a conversation. docs/guides/dashboard.md describes it."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from wakeline.server.hub import Hub


def bridge(
    hub: Hub, env: Mapping[str, str], say: Callable[[str], None]
) -> Coroutine[Any, Any, None] | None:
    """Return the bridge to run, or None if there is no bot token or the server is read-only."""
    token = env.get("TELEGRAM_BOT_TOKEN", "").strip()
    if not token or hub.read_only:
        return None
    from wakeline.server.telegram import service

    return service.run(hub, token, env.get("TELEGRAM_BASE_URL", "").strip(), say)

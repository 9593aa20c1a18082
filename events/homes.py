"""Finds the stores of other agents in their usual places. Nothing is ever written to them."""

import os
from contextlib import suppress
from pathlib import Path

from wakeline.events.errors import NotFound
from wakeline.events.store import Store

_HOMES = (
    ("DSH_HOME", "~/.dsh", "sessions"),
    ("CLAUDE_CONFIG_DIR", "~/.claude", "projects"),
    ("CODEX_HOME", "~/.codex", "sessions"),
    ("CODEX_HOME", "~/.codex", "archived_sessions"),
)


def stores(root: Path | None, everywhere: bool) -> list[Store]:
    """Return the stores for `--root` and `--all`. The first is the one that was asked for."""
    first = Store.given(root)
    others = [Store(Path(os.environ.get(name) or home, part)) for name, home, part in _HOMES]
    return [first, *(s for s in others if everywhere and s.root != first.root and s.root.is_dir())]


def find(root: Path | None, reference: str) -> Path:
    """Find a log for a command that only reads. An id that `--all` showed needs no `--root`."""
    first, *others = stores(root, everywhere=root is None and reference != "last")
    try:
        return first.find(reference)
    except NotFound:
        for store in others:
            with suppress(NotFound):
                return store.find(reference)
        raise

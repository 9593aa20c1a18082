"""Finds the stores of other agents in their usual places. Nothing is ever written to them."""

from contextlib import suppress
from pathlib import Path

from wakeline.events.errors import NotFound
from wakeline.events.store import Store


def stores(root: Path | None, everywhere: bool) -> list[Store]:
    """Return the stores for `--root` and `--all`. The first is the one that was asked for."""
    first = Store.given(root)
    others = {store.root: store for store in map(Store, _homes() if everywhere else ())}
    return [first, *(s for s in others.values() if s.root != first.root and s.root.exists())]


def _homes() -> list[Path]:
    from wakeline.events.formats import registry, transcript

    dsh = transcript.home("DSH_HOME", "~/.dsh") / "sessions"
    return [dsh, *(path for format_ in registry.FORMATS for path in format_.homes())]


def find(root: Path | None, reference: str) -> Path:
    """Find a log for a command that only reads. An id that `--all` showed needs no `--root`."""
    try:
        return Store.given(root).find(reference)
    except NotFound:
        _, *others = stores(root, everywhere=root is None and reference != "last")
        for store in others:
            with suppress(NotFound):
                return store.find(reference)
        raise

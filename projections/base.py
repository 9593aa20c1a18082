"""What a projection is."""

from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from wakeline.events.vocabulary import Event, Payload


class Projection(Protocol):
    """A fold over events: the same live, on resume and offline, with constant work for each."""

    READS: ClassVar[tuple[type[Payload], ...]]

    def apply(self, event: Event) -> None: ...


class Fold:
    """Several projections behind one cursor. An event goes only to those that read its type."""

    def __init__(self) -> None:
        self.seq = -1  # of the last event applied
        self.time = 0
        self.projections: list[Projection] = []
        self._readers: dict[type[Payload], list[Callable[[Event], None]]] = {}

    def include(self, *projections: Projection) -> None:
        self.projections += projections
        for projection in projections:
            for payload_type in projection.READS:
                self._readers.setdefault(payload_type, []).append(projection.apply)

    def apply(self, event: Event) -> None:
        self.seq, self.time = event.seq, event.time
        for apply in self._readers.get(type(event.data), ()):
            apply(event)

    def __getstate__(self) -> dict[str, Any]:
        """Bound methods are left out, because unpickling one would need `getattr`."""
        return vars(self) | {"_readers": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, projections=[])
        self.include(*state["projections"])

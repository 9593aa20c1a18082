"""What the log says about the model in use: its context window, and how requests are encoded."""

from typing import ClassVar

from wakeline.events import vocabulary as v


class CurrentModel:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (v.Terms, v.RequestContext, v.RequestAdapted)

    def __init__(self) -> None:
        self.wire = v.WireOptions()
        self.known_window: int | None = None  # tokens
        self._terms: v.Terms | None = None

    def apply(self, event: v.Event) -> None:
        data, old = event.data, self._terms
        if isinstance(data, v.Terms):
            if not old or (old.route, old.api, old.wire) != (data.route, data.api, data.wire):
                self.wire, self.known_window = data.wire or v.WireOptions(), None
            self._terms = data
        elif isinstance(data, v.RequestAdapted):
            self.wire = data.options
        elif isinstance(data, v.RequestContext) and old and data.model == old.route.model:
            self.known_window = data.context_window

    @property
    def window(self) -> int | None:
        """The window that the session works with, whether it is known or assumed."""
        return self.known_window or (self._terms.context_window if self._terms else None)

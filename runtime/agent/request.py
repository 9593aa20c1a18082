"""The request that a log implies. The loop sends it, and a reader can rebuild it at any seq."""

from wakeline.projections.state import State
from wakeline.runtime.models.base import Request


def build_request(state: State) -> Request | None:
    """None if the log has no `request/header` yet."""
    settings = state.activity.settings
    if settings is None:
        return None
    surface = state.surface
    system = settings.system or surface.system
    return Request(
        settings.config,
        system,
        settings.tools or (),
        surface.messages.copy(),
        state.model.wire,
        state.model.known_window,
        surface.stale,
    )

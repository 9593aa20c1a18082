"""The deferred tools that the model has found with a search, and so is offered."""

from typing import ClassVar

from wakeline.events import vocabulary as v

_KEPT = 40  # The ones that were found last stay, so that searching cannot fill the window either.


class LoadedTools:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (v.ToolResult,)

    def __init__(self) -> None:
        self.names: list[str] = []

    def apply(self, event: v.Event) -> None:
        assert isinstance(event.data, v.ToolResult)
        match event.data.own_meta:
            case {"value": {"loaded_tools": dict(found)}} if event.surface_op == "append":
                self.names = [*(name for name in self.names if name not in found), *found][-_KEPT:]

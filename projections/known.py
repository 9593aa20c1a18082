"""The content that each file had when the model last read or changed it."""

from typing import ClassVar, NamedTuple

from wakeline.events import vocabulary as v


class Known(NamedTuple):
    digest: str
    is_seen: bool  # If not, it has a change that the model may have missed.


class KnownFiles:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (v.ToolResult, v.HookResult)

    def __init__(self) -> None:
        self.files: dict[str, Known] = {}  # by the name that the tools show

    def apply(self, event: v.Event) -> None:
        if isinstance(event.data, v.HookResult):
            changed = event.data.changed or {}
            self.files |= {name: Known(digest, False) for name, digest in changed.items()}
            return
        assert isinstance(event.data, v.ToolResult)
        meta = event.data.own_meta
        if meta and event.surface_op == "append":
            for key in ("seen", "changed"):
                if type(digests := meta.get(key)) is dict:
                    self.files |= {
                        name: Known(str(d), key == "seen") for name, d in digests.items()
                    }

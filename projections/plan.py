"""Whether the session is in plan mode, and what the model has been told about that."""

from typing import ClassVar

from wakeline.events import vocabulary as v

NOTICE_KIND = "plan-mode"


class Planning:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (v.PlanMode, v.UserMessage)

    def __init__(self) -> None:
        self.active = False
        self.was_used = False
        self.announced = False  # The value of `active` at the model's last notice.

    def apply(self, event: v.Event) -> None:
        data = event.data
        if isinstance(data, v.PlanMode):
            self.active = data.active
            self.was_used |= data.active
        elif isinstance(data, v.UserMessage) and data.source.kind == NOTICE_KIND:
            self.announced = self.active

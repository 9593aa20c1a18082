"""Whether a person has stopped a turn, and the model has yet to be told."""

from typing import ClassVar

from wakeline.events import vocabulary as v
from wakeline.projections.inbox import Inbox

NOTICE_KIND = "interrupted"


class Interruption:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.TurnStart,
        v.StepStart,
        v.TurnEnd,
        v.UserMessage,
        v.AssistantMessage,
    )

    def __init__(self, inbox: Inbox) -> None:
        self.is_untold = False
        self.unread: set[str] = set()  # the ids of the prompts of a turn that had no step
        self._inbox = inbox
        self._has_step = False

    def apply(self, event: v.Event) -> None:
        match event.data:
            case v.TurnStart():
                self._has_step = False
            case v.StepStart():
                self._has_step = True
            case v.TurnEnd(reason=v.EndReason(kind="aborted", reason=v.Cause(kind="user"))):
                if not self._has_step:
                    self.unread = {message.id for message in self._inbox.waiting("next-turn")}
                # Cancelling an idle session logs an empty turn, which has interrupted nothing.
                self.is_untold |= self._has_step or bool(self.unread)
            case v.AssistantMessage():
                self.is_untold, self.unread = False, set()
            case v.UserMessage(source=source) if source.kind == NOTICE_KIND:
                self.is_untold, self.unread = False, set()

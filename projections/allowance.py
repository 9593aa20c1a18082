"""What counts against a role's step limit and budget.

A turn has a count of its own if a person or the session's parent opened it. The turns that
children and jobs open share one count, or a parent and a child could wake each other for ever.
"""

from dataclasses import dataclass
from typing import ClassVar

from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.projections import jobs
from wakeline.projections.family import Family
from wakeline.projections.usage import Spend


@dataclass
class Allowance:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.InboxSpliced,
        v.TurnStart,
        v.StepStart,
        v.CommandRun,
        v.EndSeed,
    )

    _family: Family
    _spend: Spend
    steps: int = 0
    is_shared: bool = False  # the current turn is one that a child opened
    _start_usd: float = 0
    _was_asked: bool = True  # by a person or the parent, since the last turn began

    @property
    def spent_usd(self) -> float:
        return self._spend.priced_usd - self._start_usd

    def apply(self, event: v.Event) -> None:
        match data := event.data:
            case v.StepStart():
                self.steps += 1
            case v.CommandRun() if any(part.shell for part in data.parts):
                self.steps -= 1  # The step of its shell lines asks no model.
            case v.InboxSpliced():
                self._was_asked |= any(self._is_asking(message.source) for message in data.inserted)
            case v.EndSeed():  # somebody has resumed the session
                self._was_asked = True
            case v.TurnStart():
                if self._was_asked or not self.is_shared:
                    self.steps, self._start_usd = 0, self._spend.priced_usd
                self.is_shared, self._was_asked = not self._was_asked, False

    def _is_asking(self, source: Source) -> bool:
        is_own = (
            source.kind == jobs.NOTICE_KIND or source.sender_session_id in self._family.children
        )
        return not is_own

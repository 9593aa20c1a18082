"""What the hooks have decided about the work at hand, and what the model has yet to be told."""

from typing import ClassVar

from wakeline.events import vocabulary as v

SOURCE_KIND = "hook"  # of the message that tells the model
STOP_POINTS = ("Stop", "SubagentStop")


class HookRuns:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.HookInvoked,
        v.HookResult,
        v.TurnStart,
        v.StepStart,
        v.StepEnd,
        v.UserMessage,
        v.CompactionEnd,
        v.EndSeed,
    )

    def __init__(self) -> None:
        self.count = 0
        self.running: dict[str, int] = {}  # the seq of each `hook/invoked` that has no result
        self.untold: list[str] = []
        self.halt: v.HookResult | None = None  # of the hook that has stopped this turn
        self.blocked_stops: set[str] = set()  # the subjects, in this turn
        self.is_compacted = False  # since the last step began
        # These are kept until a step ends, because the next may use the same ids for its calls.
        self._results: dict[tuple[str, str], list[v.HookResult]] = {}

    def results(self, point: str, subject: str) -> list[v.HookResult]:
        return self._results.get((point, subject), [])

    def apply(self, event: v.Event) -> None:
        match data := event.data:
            case v.StepStart():
                self.is_compacted = False
            case v.StepEnd():
                self._results.clear()
            case v.UserMessage() if data.source.kind == SOURCE_KIND:
                self.untold = []
            case v.HookInvoked():
                self.count += 1
                self.running[data.handler_id] = event.seq
            case v.HookResult():
                self._result(data)
            case v.TurnStart():
                self.running, self.halt, self.blocked_stops = {}, None, set()
            case v.CompactionEnd(error=None):
                self.is_compacted = True
            case v.EndSeed(inherited=True):
                self.running, self.untold, self._results = {}, [], {}

    def _result(self, data: v.HookResult) -> None:
        self.running.pop(data.handler_id, None)
        if data.context:
            self.untold.append(data.context)
        if data.subject is None:
            return
        self._results.setdefault((data.point, data.subject), []).append(data)
        if data.decision == "stop":
            self.halt = self.halt or data
        elif data.decision == "block" and data.point in STOP_POINTS:
            self.blocked_stops.add(data.subject)

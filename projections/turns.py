"""Who opened the current turn; and in a task, how far it is from being finished."""

from typing import ClassVar

from wakeline.events import vocabulary as v

STEERING = "steering"
MAX_INVALID_OUTPUTS = 2  # of an output, in one round
_NOTICES = ("subagent-settled", "agent-message")


class CurrentTurn:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.TurnStart,
        v.StepStart,
        v.StepEnd,
        v.UserMessage,
        v.TaskAssigned,
        v.TaskFinished,
        v.EndSeed,
    )

    def __init__(self) -> None:
        self.by_person = False  # a turn that only continues another keeps that one's value
        self.task: v.TaskAssigned | None = None
        self.finished: v.TaskFinished | None = None  # whether or not its output fits the schema
        self.invalid_outputs = 0  # in this round, which a note starts anew
        self.notes = 0  # that the model has read
        self._is_opening = self._heard_person = False

    def apply(self, event: v.Event) -> None:
        data = event.data
        if isinstance(data, v.StepEnd):
            self._is_opening = False
        elif isinstance(data, v.StepStart):
            self.finished = None  # A finished task takes another step only if a hook sent it back.
        elif isinstance(data, v.UserMessage):
            kind = data.source.kind
            if kind == STEERING:
                self.notes, self.invalid_outputs = self.notes + 1, 0
            elif self._is_opening and kind in ("user", *_NOTICES):
                self._heard_person |= kind == "user"
                self.invalid_outputs = 0 if kind == "user" else self.invalid_outputs
                self.by_person = self._heard_person
        elif isinstance(data, v.TurnStart):
            self._is_opening, self._heard_person, self.finished = True, False, None
        elif isinstance(data, v.TaskAssigned):
            self.task = data
        elif isinstance(data, v.TaskFinished):
            self.invalid_outputs += bool(data.errors)
            if not data.errors or self.invalid_outputs >= MAX_INVALID_OUTPUTS:
                self.finished = self.finished or data
        elif isinstance(data, v.EndSeed) and data.inherited:
            self.task = None

"""What a session's own log says of its children, and of itself as a child."""

from typing import ClassVar, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.projections.turns import CurrentTurn

NOTICE_KIND = "subagent-settled"
SUBAGENT, WORKER, RUN, TASK = "subagent", "worker", "run", "task"
_FROM_OUTSIDE = ("aborted", "interrupted", "suspended", "forked")


class ChildRecord(NamedTuple):
    id: str  # of its session
    name: str | None
    kind: str = "subagent"
    template: str | None = None
    background: bool = True
    ended: v.WorkerEnded | None = None  # a worker has no log of ours to say so


class Ending(NamedTuple):
    turn: int
    reason: v.EndReason
    words: str  # the last that the model said in it, or a run's report
    finished: v.TaskFinished | None = None
    notes: int = 0  # of steering, that it had read by then


class Endings:
    """The turns that a child ended by itself. Each is reported to its parent once."""

    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.Origin,
        v.AssistantMessage,
        v.RunEnded,
        v.TurnEnd,
    )

    def __init__(self, turn: CurrentTurn) -> None:
        self.all: list[Ending] = []
        self._turn = turn
        self._kind: str | None = None
        self._words = ""

    def apply(self, event: v.Event) -> None:
        data, turn = event.data, self._turn
        if isinstance(data, v.Origin):
            self._kind = data.kind
        elif isinstance(data, v.AssistantMessage) and self._kind:
            self._words = data.message.text or self._words
        elif isinstance(data, v.RunEnded):
            self._words = data.report
        elif isinstance(data, v.TurnEnd) and self._kind:
            if _is_ending(self._kind, data.reason):
                ending = Ending(data.turn, data.reason, self._words, turn.finished, turn.notes)
                self.all.append(ending)
            self._words = ""


def _is_ending(child_kind: str, reason: v.EndReason) -> bool:
    """Whether a parent must hear of this turn. For a run, being cancelled is an outcome too."""
    return reason.kind not in _FROM_OUTSIDE or (child_kind, reason.kind) == (RUN, "aborted")


class Family:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.Origin,
        v.ChildStarted,
        v.ChildReported,
        v.ChildRemoved,
        v.WorkerStarted,
        v.WorkerEnded,
        v.SubagentCatalog,
        v.SubagentDescriptor,
        v.UserMessage,
        v.TurnEnd,
        v.EndSeed,
    )

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self.origin: v.Origin | None = None
        self.name: str | None = None  # its own, as a child
        self.children: dict[str, ChildRecord] = {}  # by session id
        self.named: dict[str, ChildRecord] = {}  # those that wakeline started and has not deleted
        self.own_ids: list[str] = []  # of the sessions that wakeline started; dsh drives its own
        self.reported: dict[str, set[int]] = {}  # the turns of each child that it has heard of
        self.ended_turns: list[int] = []  # its own, which its parent must hear of

    def apply(self, event: v.Event) -> None:
        match data := event.data:
            case v.UserMessage(source=source):
                if source.kind == NOTICE_KIND and (sender := source.sender_session_id):
                    self.children.setdefault(sender, ChildRecord(sender, None))
            case v.TurnEnd() if self.origin and _is_ending(self.origin.kind, data.reason):
                self.ended_turns.append(data.turn)
            case v.Origin():
                self.origin, self.name = data, data.lineage[-1]
            case v.ChildStarted():
                child = ChildRecord(data.id, data.name, data.kind, data.template, data.background)
                self.children[data.id] = self.named[data.name] = child
                self.own_ids.append(data.id)
            case v.ChildReported():
                self.reported.setdefault(data.id, set()).add(data.turn)
            case v.ChildRemoved():
                self.named = {name: c for name, c in self.named.items() if c.id != data.id}
            case v.WorkerStarted():
                self.children[data.id] = ChildRecord(data.id, data.worker, WORKER, data.role, False)
            case v.WorkerEnded() if data.id in self.children:
                self.children[data.id] = self.children[data.id]._replace(ended=data)
            case v.SubagentCatalog():
                self.children[data.child_id] = ChildRecord(data.child_id, data.label)
            case v.SubagentDescriptor():
                self.name = data.label
            case v.EndSeed(inherited=True):
                self._reset()

    def of_kind(self, kind: str) -> list[ChildRecord]:
        return [child for child in self.children.values() if child.kind == kind]

    def unreported(self, child_id: str, endings: Endings) -> list[Ending]:
        return [end for end in endings.all if end.turn not in self.reported.get(child_id, ())]

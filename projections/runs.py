"""Where a workflow run stands."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from msgspec import Struct

from wakeline.events import jsontext
from wakeline.events import vocabulary as v


@dataclass
class Visit:
    """One entry into one node."""

    started: v.NodeStarted
    mark: int | v.Baseline | None  # how the workspace stood at its start
    ended_before: int  # how many visits had; those of other branches may end later
    ended: v.NodeEnded | None = None
    notes: list[v.Steered] = field(default_factory=list)
    is_spent: bool = False  # the run has failed since, and a resume starts afresh from there

    @property
    def type(self) -> str:
        return self.started.type


class NodeState(Struct, frozen=True):
    id: str
    type: str
    status: str  # pending, completed, skipped, failed; or while it is open, the run's
    visits: int = 0
    child: str | None = None
    waits_for: str | None = None  # the id of a question
    error: str | None = None


class Run:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.RunStarted,
        v.Baseline,
        v.NodeStarted,
        v.NodeEnded,
        v.Steered,
        v.RunEnded,
        v.TurnEnd,
        v.EndSeed,
    )

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self.started: v.RunStarted | None = None
        self.visits: dict[str, Visit] = {}
        self.ended: list[v.NodeEnded] = []  # in the order in which they did
        self.files: set[str] = set()  # that its tasks, commands and reviewers changed
        self.byproducts: set[str] = set()  # that only its gates changed
        self.steerings: dict[str, v.Steered] = {}
        self.answer: Any = None
        self._baseline: v.Baseline | None = None

    def apply(self, event: v.Event) -> None:
        match data := event.data:
            case v.RunStarted():
                self.started = data
            case v.Baseline():
                self._baseline = data
            case v.NodeStarted():
                mark = self._baseline or data.after_snapshot
                # A task that continues in its session has read the notes of its earlier visits.
                earlier = (one for one in self.visits_to(data.node) if data.child)
                notes = [one.notes for one in earlier if one.started.child == data.child]
                visit = Visit(data, mark, len(self.ended), notes=[*notes[-1]] if notes else [])
                self.visits[data.id] = visit
                self._baseline = None
            case v.NodeEnded() if data.id in self.visits:
                self.visits[data.id].ended = data
                self.ended.append(data)
                self.files = self.files.union(data.files).difference(data.byproducts)
                self.byproducts = self.byproducts.union(data.byproducts).difference(data.files)
            case v.Steered():
                self.steerings[data.id] = data
                for visit in filter(None, map(self.visits.get, data.visits)):
                    visit.notes.append(data)
            case v.RunEnded():
                self.answer = data.answer
            case v.TurnEnd() if data.reason.kind == "error":
                for visit in self.visits.values():
                    visit.is_spent = True
            case v.EndSeed(inherited=True):
                self._reset()

    @property
    def name(self) -> str | None:
        return str(self.started.workflow.get("workflow")) if self.started else None

    def visits_to(self, node: str) -> list[Visit]:
        return [visit for visit in self.visits.values() if visit.started.node == node]

    def nodes(self, status: str, questions: list[v.ApprovalAsked]) -> Iterator[NodeState]:
        """Each node of the workflow, by its latest visit."""
        graph = self.started.workflow.get("nodes") if self.started else None
        for name, node in graph.items() if isinstance(graph, dict) else ():
            if not (visits := self.visits_to(name)):
                yield NodeState(
                    name, str(node.get("type")) if type(node) is dict else "", "pending"
                )
                continue
            started, ended = visits[-1].started, visits[-1].ended
            if ended and ended.reason in ("revise", "stale"):  # The run will come back to it.
                yield NodeState(name, started.type, "pending", len(visits))
                continue
            own = (q.id for q in questions if (q.call_id or "").startswith(f"{started.id}:"))
            asked = next(own, None)
            yield NodeState(
                name,
                started.type,
                ended.shown_status if ended else "waiting" if asked else status,
                len(visits),
                started.child,
                asked,
                jsontext.as_text(ended.output) if ended and ended.status == "failed" else None,
            )


def is_question_of_a_run(call_id: str | None) -> bool:
    """A run names each of its questions after the visit, with `:ask` and a number."""
    return (call_id or "").rstrip("0123456789").endswith(":ask")


class RunCalls:
    """How the commands and questions of a run ended, so that a resume repeats none."""

    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.RunStarted,
        v.ToolResult,
        v.ApprovalAsked,
        v.ApprovalDecided,
    )

    def __init__(self) -> None:
        self.results: dict[str | None, v.ToolResult] = {}
        self.answers: dict[str | None, v.ApprovalDecided] = {}  # All three are by call id.
        self.arguments: dict[str | None, str | None] = {}  # of the calls that asked
        self._asked: dict[str, str | None] = {}
        self._is_run = False

    def apply(self, event: v.Event) -> None:
        data = event.data
        if not self._is_run:
            self._is_run = isinstance(data, v.RunStarted)
        elif isinstance(data, v.ToolResult):
            self.results[data.message.tool_call_id] = data
        elif isinstance(data, v.ApprovalAsked):
            self._asked[data.id] = data.call_id
            self.arguments[data.call_id] = data.arguments
        elif isinstance(data, v.ApprovalDecided):
            self.answers.setdefault(self._asked.get(data.id), data)

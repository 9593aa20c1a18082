"""Tracks the state of a log: which turn, step and calls are open, and what may come next.

The rules check each event against this state, and the runtime reads its turn and step from it. It
accepts any event, valid or not, so that an audit can continue after a finding.
"""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wakeline.events import vocabulary as v
from wakeline.events.messages import Call
from wakeline.events.vocabulary import Event, Replace


class SurfaceOrder:
    """The seqs of the messages that the model sees, in order: eight bytes a message."""

    def __init__(self) -> None:
        self.seqs = array("q")

    def span(self, start_seq: int, end_seq: int) -> slice | None:
        """Return the slice between two seqs.

        After a replacement, the start may have the higher seq.
        """
        try:
            first = self.seqs.index(start_seq)
            return slice(first, self.seqs.index(end_seq, first) + 1)
        except ValueError:
            return None

    def apply(self, event: Event) -> Sequence[int]:
        """Place a message event, and return the seqs that it removed."""
        op = event.surface_op
        if type(op) is Replace and (span := self.span(op.start_seq, op.end_seq)):
            removed = self.seqs[span]
            self.seqs[span] = array("q", [event.seq])
            return removed
        self.seqs.append(event.seq)
        return ()


@dataclass(slots=True)
class OpenCall:
    """A call that the model announced and that has no result yet."""

    call: Call  # as it is to run, so with the arguments that a hook gave it
    seq: int | None = None  # of its `tool/call`
    question: v.ApprovalAsked | None = None  # This is set only for questions that wakeline asked.
    answer: v.ApprovalDecided | None = None
    started: bool = False  # The call started after its question.
    # This is the child that it started. Such a call can be resumed at any time.
    child: str | None = None
    # This is the worker that it started, until the worker ends.
    worker: v.WorkerStarted | None = None
    original: Call | None = None  # This is set only if a hook has rewritten the call.

    @property
    def announced(self) -> Call:
        """The call as the model made it."""
        return self.original or self.call

    def rewrite(self, arguments: str) -> None:
        self.original, self.call = self.announced, Call(self.call.id, self.call.name, arguments)

    @property
    def is_held(self) -> bool:
        """Whether the call asked for approval and is known not to have run."""
        return self.question is not None and not self.started

    @property
    def may_have_run(self) -> bool:
        return self.seq is not None and not self.is_held


class Position:
    def __init__(self) -> None:
        self.lifted = False  # The log has an older format, whose requests hold the system prompt.
        self.next_seq = 0
        self.turn = 0  # the open turn, or the last one
        self.step = 0
        self.in_turn = False
        self.in_step = False
        self.calls: dict[str, OpenCall] = {}
        self.surface = SurfaceOrder()
        self.system_seq: int | None = None  # the system message at the head of the surface
        self.prompt_seqs = array("q")
        self.provider: str | None = None
        self.retries: dict[tuple[str, str], v.Retry] = {}  # the step's last, by provider and policy
        self.retries_due: set[tuple[str, int]] = set()
        self.compaction: v.CompactionStart | None = None
        self.summarized = False
        self.queued = {"next-turn": 0, "next-step": 0}
        self.inherited = False
        self.catalogued: set[str] = set()

    def advance(self, event: Event) -> None:
        self.next_seq = event.seq + 1
        data = event.data
        if event.surface_op is not None:
            self.surface.apply(event)
        if handler := _HANDLERS.get(type(data)):
            handler(self, data, event)

    def waiting_on(self, question_id: str) -> OpenCall | None:
        """Return the call that is waiting for an answer to this question."""
        waiting = (call for call in self.calls.values() if call.answer is None)
        return next((c for c in waiting if c.question and c.question.id == question_id), None)

    def _turn_start(self, data: v.TurnStart, _: Event) -> None:
        self.turn, self.step, self.in_turn, self.in_step = data.turn, 0, True, False
        self.calls.clear()

    def _turn_end(self, data: v.TurnEnd, _: Event) -> None:
        self.turn, self.in_turn, self.in_step = data.turn, False, False
        self.calls.clear()

    def _step_start(self, data: v.StepStart, _: Event) -> None:
        self.turn, self.step, self.in_turn, self.in_step = data.turn, data.step, True, True
        self.calls.clear()
        self.retries.clear()

    def _step_end(self, data: v.StepEnd, _: Event) -> None:
        self.step, self.in_step = data.step, False
        self.calls.clear()

    def _system(self, _: v.SystemMessage, event: Event) -> None:
        if self.surface.seqs and self.surface.seqs[0] == event.seq:
            self.system_seq = event.seq

    def _user(self, data: v.UserMessage, event: Event) -> None:
        if data.source.kind == "user":
            self.prompt_seqs.append(event.seq)

    def _assistant(self, data: v.AssistantMessage, _: Event) -> None:
        for call in data.message.calls:
            self.calls[call.id] = OpenCall(call)

    def _call(self, data: v.ToolCall, event: Event) -> None:
        if open_call := self.calls.get(data.call_id):
            open_call.seq = event.seq

    def _result(self, data: v.ToolResult, event: Event) -> None:
        if type(event.surface_op) is not Replace:
            self.calls.pop(data.message.tool_call_id or "", None)

    def _asked(self, data: v.ApprovalAsked, _: Event) -> None:
        if data.arguments is not None and (open_call := self.calls.get(data.call_id or "")):
            open_call.question = data

    def _decided(self, data: v.ApprovalDecided, _: Event) -> None:
        if open_call := self.waiting_on(data.id):
            open_call.answer = data

    def _call_started(self, data: v.CallStarted, _: Event) -> None:
        if open_call := self.calls.get(data.call_id):
            open_call.started = True

    def _hook_result(self, data: v.HookResult, _: Event) -> None:
        open_call = self.calls.get(data.subject or "")
        if data.arguments and open_call and open_call.seq is None:
            open_call.rewrite(data.arguments)

    def _child(self, data: v.ChildStarted, _: Event) -> None:
        if open_call := self.calls.get(data.call_id):
            open_call.child = data.id

    def _worker_started(self, data: v.WorkerStarted, _: Event) -> None:
        if open_call := self.calls.get(data.call_id):
            open_call.worker = data

    def _worker_ended(self, data: v.WorkerEnded, _: Event) -> None:
        for open_call in self.calls.values():
            if open_call.worker and open_call.worker.id == data.id:
                open_call.worker = None

    def _request(self, data: v.RequestHeader, _: Event) -> None:
        self.provider = data.header.config.provider

    def _retry(self, data: v.Retry, _: Event) -> None:
        self.retries[data.provider, data.policy_key] = data
        self.retries_due.add((data.retry_id, data.retry))

    def _retry_started(self, data: v.RetryStarted, _: Event) -> None:
        self.retries_due.discard((data.retry_id, data.retry))

    def _splice(self, data: v.InboxSpliced, _: Event) -> None:
        kept = max(0, self.queued[data.target] - data.removed_count)
        self.queued[data.target] = kept + len(data.inserted)

    def _catalog(self, data: v.SubagentCatalog, _: Event) -> None:
        self.catalogued.add(data.child_id)

    def _compaction_start(self, data: v.CompactionStart, _: Event) -> None:
        self.compaction, self.summarized = data, False

    def _compaction_summary(self, *_: object) -> None:
        self.summarized = True

    def _compaction_end(self, *_: object) -> None:
        self.compaction = None

    def _end_seed(self, data: v.EndSeed, _: Event) -> None:
        self.compaction = None
        if data.inherited:
            self.inherited = True
            self.catalogued.clear()


_HANDLERS: dict[type[v.Payload], Callable[[Position, Any, Event], None]] = {
    v.TurnStart: Position._turn_start,
    v.TurnEnd: Position._turn_end,
    v.StepStart: Position._step_start,
    v.StepEnd: Position._step_end,
    v.SystemMessage: Position._system,
    v.UserMessage: Position._user,
    v.AssistantMessage: Position._assistant,
    v.ToolCall: Position._call,
    v.ToolResult: Position._result,
    v.ApprovalAsked: Position._asked,
    v.ApprovalDecided: Position._decided,
    v.CallStarted: Position._call_started,
    v.HookResult: Position._hook_result,
    v.ChildStarted: Position._child,
    v.WorkerStarted: Position._worker_started,
    v.WorkerEnded: Position._worker_ended,
    v.RequestHeader: Position._request,
    v.Retry: Position._retry,
    v.RetryStarted: Position._retry_started,
    v.InboxSpliced: Position._splice,
    v.SubagentCatalog: Position._catalog,
    v.CompactionStart: Position._compaction_start,
    v.CompactionSummary: Position._compaction_summary,
    v.CompactionEnd: Position._compaction_end,
    v.EndSeed: Position._end_seed,
}

"""Joins each reply in a log with its calls and their results, for exports that programs read."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from wakeline.events import vocabulary as v
from wakeline.events.frames import Damage
from wakeline.events.messages import Call, Message
from wakeline.events.reader import is_foreign
from wakeline.projections.runs import is_question_of_a_run
from wakeline.projections.summary import Summary

FORK = v.EndSeed(inherited=True)  # All that comes before this event belongs to the fork's source.


class ToolUse(Struct):
    call: Call  # with the arguments that it ran with
    started: int
    ended: int | None = None
    result: v.ToolResult | None = None

    @property
    def failed(self) -> bool:
        """A person's no to a run's question is an answer, and not a failure."""
        is_error = bool(self.result and self.result.message.is_error)
        return is_error and not is_question_of_a_run(self.call.id)

    @property
    def error_code(self) -> str | None:
        if not (self.result and self.failed):
            return None
        return (self.result.error or v.FAILED).code


class Step(Struct):
    seq: int
    started: int
    time: int  # of the reply
    reply: v.AssistantMessage
    model: str | None  # PROVIDER/MODEL
    uses: list[ToolUse]

    @property
    def message(self) -> Message:
        return self.reply.message


Item = Step | v.Event | Damage


class Steps:
    """Yields a `Step` in the place of a reply and its results, and every other record as it is.

    What was logged while a step was open comes after that step. Only one step is held in memory.
    """

    def __init__(self, summary: Summary, records: Iterable[v.Event | Damage]) -> None:
        # These two are known once the log has been read.
        self.agent = _agent_of(summary.format)
        self.workspace = summary.cwd or ""
        self._records = records
        self._route: str | None = None
        self._step_start = self._last_input = 0
        self._is_imported = False

    def __iter__(self) -> Iterator[Item]:
        held: list[Item] = []
        waiting: dict[str, ToolUse] = {}
        for record in self._records:
            data = None if isinstance(record, Damage) else record.data
            if isinstance(data, v.AssistantMessage | v.StepEnd | v.TurnEnd) or data == FORK:
                yield from held
                held, waiting = [], {}
            if isinstance(record, Damage):
                held.append(record)
                continue
            self._note(record)
            if isinstance(data, v.AssistantMessage):
                held.append(step := self._step(record, data))
                waiting = {use.call.id: use for use in step.uses}
            elif not _add_to_call(record, waiting):
                held.append(record)
            if not waiting:
                yield from held
                held = []
        yield from held

    def _note(self, event: v.Event) -> None:
        match data := event.data:
            case v.StepStart():
                self._step_start = event.time
            case v.UserMessage() | v.ToolResult():
                self._last_input = event.time
            case v.RequestHeader():
                self._route = str(data.header.config)
            case v.Imported():
                self.agent, self._is_imported = _agent_of(data.format), True
            case v.Terms():
                self.agent = self.agent if self._is_imported else "wakeline"
                self.workspace = data.workspace or self.workspace

    def _step(self, event: v.Event, reply: v.AssistantMessage) -> Step:
        # Other agents do not record when they sent a request, so it starts with its last input.
        starts = (time for time in (self._step_start, self._last_input) if 0 < time < event.time)
        started = max(starts, default=event.time)
        self._last_input, source = event.time, reply.message.source
        model = f"{source.provider}/{source.model}" if source.model else self._route
        uses = [ToolUse(call, event.time) for call in reply.message.calls]
        return Step(event.seq, started, event.time, reply, model, uses)


def _add_to_call(event: v.Event, waiting: dict[str, ToolUse]) -> bool:
    """Return whether the event is the start or the result of a waiting call."""
    data = event.data
    if isinstance(data, v.ToolCall) and (use := waiting.get(data.call_id)):
        use.call = Call(use.call.id, use.call.name, data.rewritten or use.call.arguments)
        use.started = event.time
        return True
    if isinstance(data, v.ToolResult) and event.surface_op == "append":
        if use := waiting.pop(data.message.tool_call_id or "", None):
            use.result, use.ended = data, event.time
        return use is not None
    return False


def _agent_of(format_: str | None) -> str:
    if format_ is None:
        return "unknown"
    return format_ if is_foreign(format_) else "dsh"

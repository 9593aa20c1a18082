"""The rules of a valid log, which real dsh checks before it resumes one.

This is their only definition. The writer refuses an event that breaks them, and `resume`, the audit
and the tests check stored logs against them. A violation's code is stable.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from hashlib import sha1
from typing import Any, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.messages import Message
from wakeline.events.position import Position
from wakeline.events.vocabulary import Event, Replace, SeqRanges


class Violation(NamedTuple):
    code: str
    message: str


# This is the SHA-1 of the exact sentence that dsh requires.
_DSH_WORDING = "3879aa863822558e27aa1cbfa79c683be59c59c3"

Found = Iterable[Violation]
_has_null = re.compile(b"null").search
_MESSAGES = frozenset(v.SURFACE_PAYLOADS)


def violations(at: Position, event: Event) -> list[Violation]:
    """Return the rules that `event` would break if it came next at this position."""
    found: list[Violation] = []
    data: Any = event.data
    kind = type(data)
    # This runs for every event of a long log, so the usual case makes few calls.
    if event.seq != at.next_seq or event.flaw or kind is v.Opaque or _has_null(event.line):
        found += _envelope(at, event)
    if kind in _MESSAGES:
        found += _message(data.message, event)
        if event.surface_op != "append" or event.source_seqs is not None or not at.surface.seqs:
            found += _surface(at, event)
    elif (event.surface_op or event.source_seqs is not None) and kind is not v.Opaque:
        found.append(Violation("bad-surface", f"{event.type} is no message, but has surface keys"))
    if rule := _RULES.get(kind):
        found += rule(at, data, event)
    return found


def _envelope(at: Position, event: Event) -> Found:
    if event.seq != at.next_seq:
        code = "seq-gap" if event.seq > at.next_seq else "seq-repeat"
        yield Violation(code, f"seq {event.seq} stands where {at.next_seq} belongs")
    if event.flaw:
        yield Violation("bad-event", f"{event.type} is malformed: {event.flaw}")
    elif b"null" in event.line and (key := _null_key(event)):
        yield Violation("bad-event", f"{event.type} has a null {key}; leave the key out")
    if not (event.ignorable or event.type in v.PAYLOADS or event.type in v.UNTYPED):
        yield Violation("unknown-event", f"unknown event {event.type} is not marked ignorable")


def _null_key(event: Event) -> str | None:
    row = event.as_dict()
    nulls = [key for key in ("surfaceOp", "sourceEventSeqs") if row.get(key, 0) is None]
    if isinstance(event.data, v.AssistantMessage | v.ToolResult):
        nulls += [key for key in ("usage", "error") if row["data"].get(key, 0) is None]
    return nulls[0] if nulls else None


# Messages and the surface

_SOURCE_KINDS = {"system": "system-prompt", "assistant": "model", "tool": "tool"}


def _message(message: Message, event: Event) -> Found:
    role, source = event.type.partition("/")[0], message.source
    if not message.id or message.role != role:
        yield Violation("bad-message", f"{event.type} needs an id and the role {role}")
    elif source.kind in ("", "plugin") or source.kind != _SOURCE_KINDS.get(role, source.kind):
        yield Violation("bad-message", f"{event.type} cannot have the source {source.kind!r}")
    elif role == "assistant" and not (source.provider and source.model):
        yield Violation("bad-message", "assistant/message does not name its provider and model")
    elif role == "tool" and source.call_id != message.tool_call_id:
        yield Violation("bad-message", "tool/result names two different calls")


def _surface(at: Position, event: Event) -> Found:
    op, is_system = event.surface_op, type(event.data) is v.SystemMessage
    if event.source_seqs is not None and not _are_valid_sources(event.source_seqs, event):
        yield Violation("bad-surface", "sourceEventSeqs must name earlier events, each once")
    if op is None:
        yield Violation("bad-surface", f"{event.type} has no surfaceOp")
    elif not at.surface.seqs and not is_system and not at.lifted:
        yield Violation("no-system-head", "the surface must start with a system/message")
    elif isinstance(op, Replace):
        span = at.surface.span(op.start_seq, op.end_seq)
        removed = at.surface.seqs[span] if span else ()
        if not removed:
            yield Violation("bad-surface", "the replaced range is not on the surface")
        elif not _cites_all(event.source_seqs or (), removed):
            yield Violation("bad-surface", "sourceEventSeqs leaves out a replaced message")
        elif at.system_seq in removed and (not is_system or len(removed) > 1):
            yield Violation("bad-surface", "only a system/message may replace the system prompt")
        elif isinstance(event.data, v.ToolResult) and len(removed) > 1:
            yield Violation("bad-surface", "a tool/result may replace only one message")


def _ranges(seqs: SeqRanges) -> list[tuple[int, int]]:
    return [(entry, entry) if isinstance(entry, int) else entry for entry in seqs]


def _are_valid_sources(seqs: SeqRanges, event: Event) -> bool:
    if len(seqs) == 1 and isinstance(seqs[0], int):  # A result cites only its call.
        return 0 <= seqs[0] < event.seq and type(event.data) is not v.AssistantMessage
    ranges = _ranges(seqs)
    if all(isinstance(entry, int) for entry in seqs):
        ranges.sort()  # only a list that holds pairs must ascend
    last = -1
    for low, high in ranges:
        if not last < low <= high < event.seq:
            return False
        last = high
    return bool(ranges) and not isinstance(event.data, v.AssistantMessage)


def _cites_all(seqs: SeqRanges, wanted: Iterable[int]) -> bool:
    ranges = sorted(_ranges(seqs))
    starts = [low for low, _ in ranges]
    return all((i := bisect_right(starts, seq)) and seq <= ranges[i - 1][1] for seq in wanted)


# Turns and steps


def _turn_start(at: Position, data: v.TurnStart, _: Event) -> Found:
    if at.in_turn or data.turn != at.turn + 1:
        state = "is open" if at.in_turn else "was the last"
        yield Violation("bad-turn", f"turn {data.turn} starts, but turn {at.turn} {state}")


def _turn_end(at: Position, data: v.TurnEnd, _: Event) -> Found:
    if not at.in_turn or data.turn != at.turn:
        yield Violation("bad-turn", f"turn {data.turn} ends, but is not open")
    elif at.in_step:
        yield Violation("bad-turn", f"turn {data.turn} ends with step {at.step} open")


def _in_turn(at: Position, _: v.Payload, event: Event) -> Found:
    if not at.in_turn:
        yield Violation("bad-turn", f"{event.type} stands outside a turn")


def _step_start(at: Position, data: v.StepStart, _: Event) -> Found:
    if not at.in_turn or at.in_step or (data.turn, data.step) != (at.turn, at.step + 1):
        yield Violation("bad-step", f"step {data.turn}.{data.step} cannot follow {_place(at)}")


def _in_step(at: Position, data: v.InStep, event: Event) -> Found:
    if at.in_step and data.step == at.step and data.turn == at.turn:
        return ()
    named = f"{data.turn}.{data.step}"
    return [Violation("bad-step", f"{event.type} names step {named}, after {_place(at)}")]


def _place(at: Position) -> str:
    return f"{'open' if at.in_step else 'closed'} step {at.turn}.{at.step}"


def _step_end(at: Position, data: v.StepEnd, event: Event) -> Found:
    yield from _in_step(at, data, event)
    for call_id in at.calls:
        yield Violation("unpaired-call", f"call {call_id} has no result when its step ends")


# Requests


def _request_header(at: Position, data: v.RequestHeader, event: Event) -> Found:
    yield from _in_turn(at, data, event)
    route = data.header.config
    if not (route.provider and route.model) or data.header.tools == ():
        yield Violation("bad-event", "request/header needs a route, and no empty list of tools")
    elif data.header.system is not None and not at.lifted:
        yield Violation("bad-event", "request/header holds a system prompt")


def _retry(at: Position, data: v.Retry, _: Event) -> Found:
    last = at.retries.get((data.provider, data.policy_key))
    if not at.in_turn or (data.turn, data.step, data.provider) != (at.turn, at.step, at.provider):
        yield Violation("bad-retry", "llm/retry does not match the request that is open")
    elif data.retry != (last.retry + 1 if last else 1) or (last and last.retry_id != data.retry_id):
        yield Violation("bad-retry", "retries must count from 1 under one retryId")


def _retry_started(at: Position, data: v.RetryStarted, _: Event) -> Found:
    if (data.retry_id, data.retry) not in at.retries_due:
        yield Violation("bad-retry", "llm/retry-started has no llm/retry that is due")


# Tools


def _assistant(at: Position, data: v.AssistantMessage, event: Event) -> Found:
    yield from _in_step(at, data, event)
    seen = set(at.calls)
    for call in data.message.calls:
        if not call.id:
            yield Violation("blank-call", "a tool call has no id")
        elif call.id in seen:
            yield Violation("unpaired-call", f"call {call.id} is announced twice")
        seen.add(call.id)


def _tool_call(at: Position, data: v.ToolCall, event: Event) -> Found:
    yield from _in_step(at, data, event)
    open_call = at.calls.get(data.call_id)
    if open_call is None or open_call.seq is not None:
        yield Violation("unpaired-call", f"call {data.call_id} was not announced, or starts twice")
    elif (open_call.announced.name, open_call.announced.arguments) != (data.name, data.arguments):
        yield Violation("unpaired-call", f"call {data.call_id} differs from its announcement")


def _tool_result(at: Position, data: v.ToolResult, event: Event) -> Found:
    if data.error and not data.message.is_error:
        yield Violation("bad-message", "tool/result has an error, but not isError")
    if type(event.surface_op) is Replace:
        yield from _in_turn(at, data, event)
        return
    yield from _in_step(at, data, event)
    call_id = data.message.tool_call_id
    announced = at.calls.get(call_id or "")
    if announced is None:
        yield Violation("unpaired-result", f"the result for {call_id} has no open call")
    elif announced.seq is None and not _is_dsh_repair(data):
        yield Violation("unpaired-result", f"the result for {call_id} has no tool/call")


def _is_dsh_repair(data: v.ToolResult) -> bool:
    """Return whether this is dsh's repair result, the only kind that needs no `tool/call`.

    Wakeline reads such results and never writes them.
    """
    message, call_id = data.message, re.escape(data.message.tool_call_id or "")
    if data.error != v.NOT_STARTED:
        return False
    if re.fullmatch(rf"interrupted-tool-result-{call_id}-\d+", message.id):
        return sha1(message.text.encode()).hexdigest() == _DSH_WORDING
    return bool(re.match(f"forked-tool-result-{call_id}-", message.id))


def _call_started(at: Position, data: v.CallStarted, _: Event) -> Found:
    held = at.calls.get(data.call_id)
    if not (held and held.is_held and held.answer and held.answer.allowed):
        yield Violation("unapproved-call", f"call {data.call_id} starts without an approval")


# The session


def _splice(at: Position, data: v.InboxSpliced, _: Event) -> Found:
    if not 0 <= data.start <= data.start + data.removed_count <= at.queued[data.target]:
        yield Violation("bad-splice", f"a splice is out of range for the {data.target} queue")


def _title(at: Position, data: v.Title, _: Event) -> Found:
    if (data.source.kind == "user") == bool(data.message_seqs):
        yield Violation("bad-title", "a title cites prompts unless a person gave it")
    elif not all(seq in at.prompt_seqs for seq in data.message_seqs):
        yield Violation("bad-title", "a title cites an event that is no earlier prompt")


def _catalog(at: Position, data: v.SubagentCatalog, _: Event) -> Found:
    if data.child_id in at.catalogued:
        yield Violation("bad-child", f"the child {data.child_id} is catalogued twice")


# Compaction


def _compaction_start(at: Position, data: v.CompactionStart, _: Event) -> Found:
    if at.compaction or data.turn != (at.turn if at.in_turn else None):
        yield Violation("bad-compaction", "a compaction starts inside another, or in a wrong turn")


def _in_compaction(at: Position, compaction_id: str | None, event: Event) -> Found:
    if at.compaction is None or at.compaction.compaction_id != compaction_id:
        yield Violation("bad-compaction", f"{event.type} has no matching compaction/start")
    elif at.compaction.turn != (at.turn if at.in_turn else None):
        yield Violation("bad-compaction", "a compaction crosses the edge of a turn")


def _shadowed(at: Position, data: v.CompactionSummary | v.CompactionPrune, _: Event) -> Found:
    span = at.surface.span(data.shadowed_range.start, data.shadowed_range.end)
    if not span or tuple(at.surface.seqs[span]) != data.shadowed_seqs:
        yield Violation("bad-compaction", "shadowedSeqs is not a span of the surface")
    elif at.system_seq in data.shadowed_seqs:
        yield Violation("bad-compaction", "a compaction covers the system prompt")


def _compaction_summary(at: Position, data: v.CompactionSummary, event: Event) -> Found:
    yield from _in_compaction(at, data.compaction_id, event)
    yield from _shadowed(at, data, event)
    if at.compaction and at.summarized:
        yield Violation("bad-compaction", "a compaction has two summaries")


def _compaction_end(at: Position, data: v.CompactionEnd, event: Event) -> Found:
    yield from _in_compaction(at, data.compaction_id, event)
    if data.error is None and not at.summarized:
        yield Violation("bad-compaction", "a compaction succeeds without a summary")


def _user(at: Position, data: v.UserMessage, event: Event) -> Found:
    if data.source.kind == "compact-checkpoint" and isinstance(event.surface_op, Replace):
        yield from _in_compaction(at, data.source.compaction_id, event)


_RULES: dict[type[v.Payload], Callable[[Position, Any, Event], Found]] = {
    v.TurnStart: _turn_start,
    v.TurnEnd: _turn_end,
    v.StepStart: _step_start,
    v.StepEnd: _step_end,
    v.SystemMessage: _in_step,
    v.DeveloperMessage: _in_step,
    v.UserMessage: _user,
    v.AssistantMessage: _assistant,
    v.AssistantAttempt: _in_step,
    v.RequestHeader: _request_header,
    v.RequestContext: _in_turn,
    v.Retry: _retry,
    v.RetryStarted: _retry_started,
    v.ToolCall: _tool_call,
    v.ToolResult: _tool_result,
    v.CallStarted: _call_started,
    v.InboxSpliced: _splice,
    v.Title: _title,
    v.SubagentCatalog: _catalog,
    v.CompactionStart: _compaction_start,
    v.CompactionSummary: _compaction_summary,
    v.CompactionEnd: _compaction_end,
    v.CompactionPrune: _shadowed,
}

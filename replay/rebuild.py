"""Turns any sequence of events into a valid v4 log, losing as little as it can.

Each event is renumbered and then checked against the rules. Missing events around it are added. An
event that still breaks a rule is kept inside a `set-aside` event, where it has no effect.
"""

from collections import Counter

from wakeline.events import jsontext, rules
from wakeline.events import vocabulary as v
from wakeline.events.codec import decode_event, encode_event, renumbered
from wakeline.events.messages import Call, Message, Source, Text, new_id
from wakeline.events.position import Position
from wakeline.events.writer import Draft, now_ms
from wakeline.projections.base import Fold, Projection
from wakeline.projections.inbox import Inbox
from wakeline.replay import fixes
from wakeline.replay.fixes import Row
from wakeline.runtime.session import recovery, results

_LOSS = "Part of this conversation was lost here. Check the current state before relying on it."
_IN_STEP = (
    v.SystemMessage,
    v.DeveloperMessage,
    v.AssistantMessage,
    v.AssistantAttempt,
    v.ToolCall,
    v.ToolResult,
)
_DROPPED = (v.CHUNK, v.Seal.TYPE)
_PAIRED = (v.ToolCall, v.ToolResult)
# dsh checks these against earlier events that wakeline has no rules for.
_FRAGILE = ("command/", "tool/ptc-", "image/offload", "session-log-deepseek/", "session/title-llm")


class Rebuilder:
    """It applies the new log to `projections`, and keeps only its compressed lines."""

    def __init__(self, *projections: Projection) -> None:
        self.events = Draft()
        # This has the number of calls that each reply opens, and -1 for each result, by new seq.
        self._call_counts: dict[int, int] = {}
        self.changes: Counter[str] = Counter()
        self.position = Position()
        self._seqs: dict[int, int] = {}  # This maps old seqs to new ones.
        # This maps each old turn and step to the new one.
        self._places: dict[tuple[int, int], tuple[int, int]] = {}
        # These are the old numbers of the open turn and step, or None if the rebuilder added them.
        self._old_turn: int | None = None
        self._old_step: int | None = None
        self._ids: dict[tuple[type, str], list[str]] = {}  # the new ids of blank or repeated calls
        # These are calls whose reply is lost.
        self._orphans: dict[str, tuple[Call, Row | None]] = {}
        self._system: str | None = None
        self._inbox = Inbox()
        self._fold = Fold()
        self._fold.include(self._inbox, *projections)
        self._turn_seq = 0
        self._time = 0
        self._uncertain = False  # events of the open step may be lost
        self._owes_notice = False
        self._had_loss = False
        self._suspect = False

    def suspect_loss(self) -> None:
        """Note that some bytes were unreadable. The next seq will show whether they held events."""
        self._suspect = True

    def settle_loss(self, lost: bool) -> None:
        self._suspect = False
        if lost:
            self._uncertain = self._owes_notice = self._had_loss = True

    def feed(self, event: v.Event) -> None:
        if event.type in _DROPPED:
            return
        self._time = event.time or self._time
        if self._copy(event):
            return
        row, notes = fixes.tidy(event, self._time)
        self.changes.update(notes)
        data = decode_event(jsontext.encode(row)).data
        if self._enter(data, row):
            self._carry_over(data, row, event.seq)

    def finish(self, reason: v.EndReason, keep_questions: bool = False) -> None:
        """Close what is open. With `keep_questions`, a step that is certainly parked stays open."""
        at = self.position
        self.settle_loss(self._suspect)
        parked = any(call.is_held for call in at.calls.values()) and not self._uncertain
        if not (parked and keep_questions):
            self._close_turn(reason)
        for name, queue in self._inbox.queues.items():
            # If the event that took a message off its queue is lost, dsh would deliver it again.
            if len(waiting := self._inbox.waiting(name)) < len(queue):
                self.add(v.InboxSpliced(name, 0, tuple(waiting), len(queue)))
        self._time = now_ms()  # what is added from here on happens today

    def cut(self) -> None:
        """End a fork's inherited prefix. What was open may have gone on in the source."""
        self._uncertain = True
        self.finish(v.EndReason("forked"))
        for name, queue in self._inbox.queues.items():
            if queue:
                self.add(v.InboxSpliced(name, 0, (), len(queue), "canceled"))
        self.add(v.EndSeed(inherited=True))

    def add(self, data: v.Payload, replace: v.Replace | None = None, time: int = 0) -> None:
        """Add an event that the original log does not have."""
        self._time = time or self._time
        sources = (replace.start_seq,) if replace else None
        problem = self._take(encode_event(data, self.events.count, self._time, replace, sources))
        assert problem is None, problem

    # Events that need no repair

    def _copy(self, event: v.Event) -> bool:
        """Take an event that needs only new seqs, as nearly all do. Returns whether it was taken.

        This is a shortcut: the general path writes the same event, but parses its JSON four times.
        """
        at, data = self.position, event.data
        if self._had_loss or self._uncertain or self._orphans or self._old_turn != at.turn:
            return False
        if type(data) is v.StepStart:
            if is_taken := self._admit_renumbered(event):
                self._old_step, self._places[data.turn, data.step] = data.step, (at.turn, at.step)
            return is_taken
        if self._old_step != at.step:
            return False
        if type(data) is v.StepEnd:
            if is_taken := self._admit_renumbered(event):
                self._ids = {}
            return is_taken
        if type(data) is v.AssistantMessage:
            is_taken = self._copy_reply(data, event)
        elif type(data) is v.ToolCall:
            is_taken = self._copy_paired(data.call_id, event)
        elif type(data) is v.ToolResult and event.surface_op == "append":
            call = at.calls.get(call_id := data.message.tool_call_id or "")
            is_taken = bool(call and call.seq is not None) and self._copy_paired(call_id, event)
        else:
            is_taken = type(data) is v.Snapshot and self._admit_renumbered(event)
        if is_taken:
            self._seqs[event.seq] = at.next_seq - 1
        return is_taken

    def _copy_reply(self, data: v.AssistantMessage, event: v.Event) -> bool:
        calls = self.position.calls
        if calls or event.surface_op != "append":
            return False
        for block in data.message.content:
            if type(block) is Call and not block.name:
                return False
        if is_taken := self._admit_renumbered(event):
            self._ids = {(kind, id_): [id_] for id_ in calls for kind in _PAIRED}
        return is_taken

    def _copy_paired(self, call_id: str, event: v.Event) -> bool:
        waiting = self._ids.get((type(event.data), call_id))
        if waiting == [call_id] and self._admit_renumbered(event):
            waiting.clear()
            return True
        return False

    def _admit_renumbered(self, event: v.Event) -> bool:
        sources = event.source_seqs
        if sources is not None:
            if len(sources) != 1 or sources[0] not in self._seqs:
                return False
            sources = (self._seqs[sources[0]],)
        try:
            copy = renumbered(event, self.position.next_seq, sources)
        except (ValueError, RecursionError):
            return False
        return event.time > 0 and self._admit(copy) is None

    # Turns and steps

    def _enter(self, data: v.Payload, row: Row) -> bool:
        """Open and close what the event implies. Returns whether it is still to be written."""
        at = self.position
        if isinstance(data, v.TurnStart):
            self._open_turn(data.turn, row)
        elif isinstance(data, v.StepStart):
            self._open_step(data, row)
        elif isinstance(data, v.StepEnd):
            if at.in_step and self._old_step in (None, data.step):
                self._close_step(row)
        elif isinstance(data, v.TurnEnd):
            self._ensure_turn(data.turn)
            self._close_turn(data.reason, row)
        else:
            if isinstance(data, _IN_STEP) and not fixes.is_trimmed_copy(row):
                self._ensure_step(data)
            elif isinstance(data, v.RequestHeader | v.RequestContext):
                self._ensure_turn(None)
            return True
        return False

    def _ensure_turn(self, old: int | None) -> None:
        if not self.position.in_turn or (old is not None and self._old_turn not in (None, old)):
            self._open_turn(old, None)
        self._old_turn = self._old_turn if old is None else old

    def _open_turn(self, old: int | None, row: Row | None) -> None:
        at = self.position
        # Otherwise the open turn was added early, and is this same turn.
        if not (at.in_turn and self._old_turn is None):
            self._close_turn(recovery.INTERRUPTED)
            self._turn_seq = self.events.count
            self._frame(v.TurnStart(at.turn + 1), row)
        self._old_turn = old

    def _ensure_step(self, data: v.InStep | None) -> None:
        self._ensure_turn(data.turn if data else None)
        if not self.position.in_step or (data and self._old_step != data.step):
            self._open_step(data, None)

    def _open_step(self, data: v.InStep | None, row: Row | None) -> None:
        at = self.position
        self._ensure_turn(data.turn if data else None)
        if not (at.in_step and self._old_step is None):
            self._close_step(None)
            self._frame(v.StepStart(at.turn, at.step + 1), row)
        self._old_step = data.step if data else None
        if data:
            self._places[data.turn, data.step] = (at.turn, at.step)

    def _close_step(self, row: Row | None) -> None:
        at = self.position
        if not at.in_step:
            return
        self._answer_open_calls()
        for call, result in self._orphans.values():
            self._restore(call, result)
        self._orphans, self._ids, self._uncertain = {}, {}, False
        self._give_notice()
        self._frame(v.StepEnd(at.turn, at.step), row)

    def _close_turn(self, reason: v.EndReason, row: Row | None = None) -> None:
        at = self.position
        for data in recovery.close_compaction(at):
            self.add(data)
        self._close_step(None)
        self._give_notice()
        if at.in_turn:
            self._frame(v.TurnEnd(at.turn, reason), row)

    def _frame(self, data: v.TurnStart | v.TurnEnd | v.InStep, row: Row | None) -> None:
        """Write the start or end of a turn or step: the original, renumbered, if there is one."""
        if row is not None:
            keys = [key for key in ("turn", "step") if hasattr(data, key)]
            row["data"] |= {key: getattr(data, key) for key in keys}
            if self._try(row) is None:
                return
        self.changes[f"supplied a missing {data.TYPE}"] += 1
        self.add(data)

    def _give_notice(self) -> None:
        if self._owes_notice and self.position.system_seq is not None:
            self.add(v.UserMessage.of(_LOSS, Source("repair")))
            self._owes_notice = False

    # Calls

    def _answer_open_calls(self) -> None:
        at = self.position
        for open_call in list(at.calls.values()):
            self.changes["gave an unanswered call an error result"] += 1
            for data in recovery.close_call(at, open_call, uncertain=self._uncertain):
                self.add(data)

    def _restore(self, call: Call, result: Row | None) -> None:
        at = self.position
        self.changes["announced a call whose reply is lost"] += 1
        self._ensure_head()
        source = Source("model", provider=at.provider or "unknown", model="unknown")
        message = Message(new_id(), "assistant", (call,), source)
        self.add(v.AssistantMessage(at.turn, at.step, message, ()))
        self.add(results.start(at, call))
        if result is not None:
            result.pop("sourceEventSeqs", None)
            self._write(result)
        self._answer_open_calls()

    def _pair(self, data: v.Payload, row: Row) -> bool:
        """Make calls and results agree. Returns False for one that is held back as an orphan."""
        at, payload = self.position, row["data"]
        if isinstance(data, v.AssistantMessage):
            self._answer_open_calls()
            self._ids = {}
            for old, new in fixes.rename_calls(payload["message"]):
                self.changes["gave an id to a blank or repeated call"] += old != new
                for kind in _PAIRED:
                    self._ids.setdefault((kind, old), []).append(new)
        elif isinstance(data, v.ToolCall):
            call_id = payload["callId"] = self._id(data, data.call_id)
            if call_id not in at.calls:
                call = Call(call_id, data.name or "unnamed", data.arguments)
                self._orphans.setdefault(call_id, (call, None))
                return False
            call = at.calls[call_id].announced
            payload |= {"name": call.name, "arguments": call.arguments}
        elif isinstance(data, v.ToolResult) and not fixes.is_trimmed_copy(row):
            old = data.message.tool_call_id or ""
            if self._ids.get((v.ToolResult, old)) == []:
                return True  # a second result for one call, which the rules will set aside
            call_id = self._id(data, old)
            source = {"kind": "tool", "callId": call_id}
            payload["message"] |= {"toolCallId": call_id, "source": source}
            if call_id not in at.calls:
                call, _ = self._orphans.get(call_id, (Call(call_id, "unknown", "{}"), None))
                self._orphans[call_id] = (call, row)
                return False
            if at.calls[call_id].seq is None:
                self.add(results.start(at, at.calls[call_id].call))
        return True

    def _id(self, data: v.Payload, old: str) -> str:
        waiting = self._ids.get((type(data), old))
        return waiting.pop(0) if waiting else old or "call_unnamed"

    # Everything else

    def _carry_over(self, data: v.Payload, row: Row, old_seq: int) -> None:
        at = self.position
        if isinstance(data, v.SURFACE_PAYLOADS) and not isinstance(data, v.SystemMessage):
            self._ensure_head()
        if isinstance(data, v.AssistantMessage) and self._had_loss:
            self._restore_prompt()
        if isinstance(data, v.RequestHeader):
            system = row["data"]["header"].pop("system", None)  # Old formats keep it here.
            if system not in (None, self._system):
                self._write_system(system)
        if isinstance(data, v.InStep):
            turn, step = self._places.get((data.turn, data.step), (at.turn, at.step))
            row["data"] |= {"turn": turn, "step": step}
        elif isinstance(data, v.CompactionStart | v.CompactionEnd):
            row["data"]["turn"] = at.turn if at.in_turn else None
        if not self._pair(data, row):
            return
        moved = self._had_loss or old_seq != self.events.count
        if moved and row["type"].startswith(_FRAGILE):
            self._set_aside(row, "it refers to events that may have moved")
            return
        fixes.renumber(row, self._seqs, self._call_counts, at)
        if self._write(row):
            self._seqs[old_seq] = self.events.count - 1

    def _restore_prompt(self) -> None:
        """Restore a lost prompt from the queue.

        A turn that has a reply must have taken one from it.
        """
        prompts, waiting = self.position.prompt_seqs, self._inbox.waiting("next-turn")
        if waiting and not (prompts and prompts[-1] > self._turn_seq):
            self.changes["restored a prompt from the queue"] += 1
            self.add(waiting[0])

    def _ensure_head(self) -> None:
        if not self.position.surface.seqs:
            self.changes["supplied an empty system prompt"] += 1
            self._write_system("")

    def _write_system(self, text: str) -> None:
        at, self._system = self.position, text
        self._ensure_step(None)
        content = (Text(text),) if text else ()
        message = Message(new_id(), "system", content, Source("system-prompt"))
        head = None if at.system_seq is None else v.Replace(at.system_seq, at.system_seq)
        self.add(v.SystemMessage(at.turn, at.step, message), head)

    def _write(self, row: Row) -> bool:
        problem = self._try(row)
        for fallback in fixes.fallbacks(row) if problem else ():
            if self._try(fallback) is None:
                self.changes[f"adjusted a {row['type']} to fit"] += 1
                return True
        if problem:
            self._set_aside(row, problem)
        return problem is None

    def _set_aside(self, row: Row, reason: str) -> None:
        self.changes[f"set a {row['type']} aside"] += 1
        self.add(v.SetAside(reason, row))

    def _try(self, row: Row) -> str | None:
        return self._take(jsontext.encode(row | {"seq": self.events.count}))

    def _take(self, line: bytes) -> str | None:
        return self._admit(decode_event(line))

    def _admit(self, event: v.Event) -> str | None:
        """Append the event. If it breaks a rule, return that rule's message instead."""
        for violation in rules.violations(self.position, event):
            return violation.message
        self.position.advance(event)
        if type(event.data) is v.AssistantMessage:
            self._call_counts[event.seq] = len(self.position.calls)
        elif type(event.data) is v.ToolResult:
            self._call_counts[event.seq] = -1
        self.events.add(event)
        self._fold.apply(event)
        return None

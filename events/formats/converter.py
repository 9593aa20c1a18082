"""Converts another agent's transcript to turns, steps and messages. Each format is a subclass.

Those transcripts have no steps. They spread one reply over several rows, and results may fall
between the rows. So a reply is buffered until it is known to be complete. The events do not depend
on how the file was divided into reads, so their seqs stay the same as the file grows.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.codec import decode_event, encode_event
from wakeline.events.formats import counts
from wakeline.events.messages import Block, Call, Message, Source, Text, Usage

Row = dict[str, Any]

MALFORMED = (KeyError, TypeError, AttributeError, ValueError, IndexError, OverflowError)
COMPLETED = v.EndReason("completed")
ABORTED = v.EndReason("aborted", reason=v.Cause("user"))
INTERRUPTED = v.EndReason("interrupted")
_COUNTS = re.compile(rb'"\w*(?:[uU]sage|[tT]okens)":(?!null)')
_REWOUND = "[The conversation was rewound to this point.]"
_NO_RESULT = "The transcript has no result for this call."


@dataclass
class Reply:
    key: object  # All rows of the reply share this key.
    id: str | None
    time: int
    route: v.Route
    blocks: list[Block] = field(default_factory=list)
    usage: Usage | None = None
    ends_turn: bool | None = None  # None if the record does not say
    # These arrived while the reply was buffered. Each is a message, or a call's id and its result.
    later: list[tuple[int, v.UserMessage | tuple[str, Row]]] = field(default_factory=list)

    @property
    def calls(self) -> list[Call]:
        return [block for block in self.blocks if type(block) is Call]


class TranscriptConverter(ABC):
    FORMAT: ClassVar[str]

    def __init__(self, header: v.Header) -> None:
        self.header = header
        self.time = header.created_at
        self.offset = 0
        self.reply: Reply | None = None
        self.in_turn = False
        self._events: list[v.Event] = []
        self._seq = self._turn = self._step = 0
        self._in_step = self._has_answered = False
        self.open_calls: list[str] = []  # calls without a result
        self._route: v.Route | None = None
        self._surface: list[int] = []
        self._summary_seq: int | None = None
        self._requests = 0
        # Reading an event back from its line checks its types. Without lines it is faster, and
        # only a converter that checks every value itself may do without them.
        self.writes_lines = True
        self.bad_counts: list[str] = []  # The reader reports these as damage.

    @abstractmethod
    def convert(self, row: Row) -> None:
        """Convert one row.

        If this raises one of `MALFORMED`, the row is kept as an opaque event.
        """

    def feed(self, row: Row, offset: int) -> list[v.Event]:
        self.offset, counted = offset, self._counted_so_far()
        try:
            self.convert(row)
        except MALFORMED:
            self.keep(row)
            if counted == self._counted_so_far() and _COUNTS.search(self._events[-1].line):
                self.bad_counts.append("the row is malformed, so its token counts were left out")
        return self._take_events()

    def finish(self, may_grow: bool) -> list[v.Event]:
        """Return the events that are still buffered at the end of the file."""
        if not may_grow or (self.reply and self.reply.ends_turn):
            unsaid = self.reply is not None and self.reply.ends_turn is None
            self.flush_reply()
            if unsaid and self._has_answered:
                self.end_turn(COMPLETED)
        return self._take_events()

    # Subclasses call the following methods.

    def add(self, data: v.Payload, time: int | None = None, over: list[int] | None = None) -> None:
        replace, sources = (v.Replace(over[0], over[-1]), tuple(over)) if over else (None, None)
        seq, time, is_shown = self._seq, time or self.time, isinstance(data, v.SURFACE_PAYLOADS)
        if self.writes_lines:
            self._push(encode_event(data, seq, time, replace, sources))
        else:
            op: v.SurfaceOp | None = replace or ("append" if is_shown else None)
            event = v.Event(data.TYPE, seq, time, data, op, sources, False, b"", self.offset)
            self._events.append(event)
            self._seq += 1
        if is_shown:
            self._surface.append(self._seq - 1)

    def keep(self, row: Row, type_: str | None = None) -> None:
        """Log a row as it is. Without `type_`, `audit` names it as not understood."""
        type_ = type_ or f"plugin:{self.FORMAT}/{jsontext.as_text(row.get('type', 'record'))[:60]}"
        envelope = {"type": type_, "seq": self._seq, "time": self.time, "ignorable": True}
        self._push(jsontext.encode(envelope | {"data": row}))

    def start_turn(self) -> None:
        """Start a turn, unless the open turn has no reply from the model yet."""
        self.flush_reply()
        if self._step:
            self.end_turn(COMPLETED if self._has_answered else INTERRUPTED)
        self._ensure_turn()

    def end_turn(self, reason: v.EndReason) -> None:
        self.flush_reply()
        self._end_step()
        if self.in_turn:
            self.in_turn = False
            self.add(v.TurnEnd(self._turn, reason))

    def fail(self, message: object, status: object = None) -> None:
        self.flush_reply()
        self._ensure_turn()
        failure = v.Failure(jsontext.as_text(message), "", status if type(status) is int else None)
        self.end_turn(v.EndReason("error", failure))

    def add_message(self, id_: object, content: tuple[Block, ...], source: Source) -> None:
        message = v.UserMessage(self._id(id_), "user", content, source)
        if self.reply:
            self.reply.later.append((self.time, message))
        else:
            self.add(message)

    def summarize(self, id_: object, text: str) -> None:
        """Replace the conversation with a summary, as the agent did when it compacted."""
        self.flush_reply()
        self._end_step()
        earlier, self._surface = self._surface, []
        message = v.UserMessage(self._id(id_), "user", (Text(text),), Source("summary"))
        self._summary_seq = self._seq
        self.add(message, over=earlier)

    @property
    def next_seq(self) -> int:
        """This is a mark too, if no reply is buffered or the buffered one is to follow it."""
        return self._seq

    def mark(self) -> int:
        """Name the present end of the conversation, for `rewind`. Call it between two replies."""
        self.flush_reply()
        self._end_step()
        return self._seq

    def rewind(self, mark: int, keep_summary: bool = True) -> None:
        """Take all that followed a mark out of the conversation. Its requests stay paid for.

        A later summary is kept, since it also stands for what came before the mark. A format
        that brings those messages back itself turns `keep_summary` off.
        """
        self.flush_reply()
        self.end_turn(COMPLETED if self._has_answered else ABORTED)
        kept = self._summary_seq if keep_summary else None
        gone = [seq for seq in self._surface if seq >= mark and seq != kept]
        if gone:
            del self._surface[-len(gone) :]
            note = v.UserMessage(self._id(None), "user", (Text(_REWOUND),), Source(v.REWIND))
            self.add(note, over=gone)

    def count(self, value: object) -> int:
        return counts.count(value, self.bad_counts)

    def count_request(
        self, id_: object, route: v.Route | None, usage: Usage, time: int = 0
    ) -> None:
        """Log a request that was paid for, and that is no step of this conversation.

        Requests with the same id count once, even if several logs have them.
        """
        self._requests += 1
        own_id = id_ if id_ and isinstance(id_, str) else None
        self.add(v.RequestCounted(own_id, str(route) if route else None, usage), time)

    def reply_for(self, key: object, id_: object, route: v.Route) -> Reply:
        """Return the reply that a row belongs to, and start a new one if the key has changed."""
        if self.reply is None or self.reply.key != key:
            self.flush_reply()
            self.reply = Reply(key, id_ if isinstance(id_, str) else None, self.time, route)
        return self.reply

    def result(
        self,
        call_id: str,
        content: tuple[Block, ...],
        failed: bool,
        meta: Any,
        *,
        is_last: bool = True,
    ) -> None:
        """Add a call's result. Raises KeyError if the call is not open.

        Without `is_last`, more of the reply that made the call may follow.
        """
        ending = {"content": content, "failed": failed, "meta": meta}
        if call_id in self.open_calls:
            self._answer(call_id, self.time, **ending)
        elif self.reply and any(call.id == call_id for call in self.reply.calls):
            self.reply.later.append((self.time, (call_id, ending)))
        else:
            raise KeyError(call_id)
        if is_last and self.reply and self.reply.later and not self.open_calls:
            self.flush_reply()

    def add_usage(self, usage: Usage) -> None:
        """Record token counts that arrive after their reply."""
        self._requests += 1
        if self.reply and self.reply.usage is None:
            self.reply.usage = usage
        elif self._in_step:
            entry = v.StreamEntry("chunk", self.time, v.Chunk("usage", usage))
            self.add(v.AssistantAttempt(self._turn, self._step, (entry,)))
        else:
            self.count_request(None, self._route, usage)

    def flush_reply(self) -> None:
        reply, self.reply = self.reply, None
        if reply is None:
            return
        self._end_step()
        self._ensure_turn()
        self._step, self._in_step = self._step + 1, True
        here = (self._turn, self._step)
        self.add(v.StepStart(*here), reply.time)
        if reply.route != self._route:
            settings = v.RequestSettings(reply.route)
            self.add(v.RequestHeader(settings, "change" if self._route else "initial"), reply.time)
            self._route = reply.route
        source = Source("model", provider=reply.route.provider, model=reply.route.model)
        message = Message(self._id(reply.id), "assistant", tuple(reply.blocks), source)
        self.add(v.AssistantMessage(*here, message, (), reply.usage), reply.time)
        for call in reply.calls:
            self.add(v.ToolCall(*here, call.id, call.name, call.arguments), reply.time)
        self.open_calls = [call.id for call in reply.calls]
        is_answer = bool(message.text) and not self.open_calls
        self._has_answered = is_answer and reply.ends_turn is not False
        for time, item in reply.later:
            if isinstance(item, v.UserMessage):
                self.add(item, time)
            elif item[0] in self.open_calls:
                self._answer(item[0], time, **item[1])
        if reply.ends_turn and not self.open_calls:
            self.end_turn(COMPLETED)

    def _counted_so_far(self) -> tuple[int, Usage | None]:
        return self._requests, self.reply.usage if self.reply else None

    def _answer(self, call_id: str, time: int, content: Any, failed: Any, meta: Any) -> None:
        self.open_calls.remove(call_id)
        source = Source("tool", call_id=call_id)
        message = Message(self._id(None), "tool", content, source, call_id, bool(failed))
        error = failed if isinstance(failed, v.ToolFailure) else None
        self.add(v.ToolResult(self._turn, self._step, message, error, meta), time)

    def _ensure_turn(self) -> None:
        if not self.in_turn:
            self._turn, self._step = self._turn + 1, 0
            self.in_turn, self._has_answered = True, False
            self.add(v.TurnStart(self._turn))

    def _end_step(self) -> None:
        for call_id in self.open_calls.copy():
            self._answer(call_id, self.time, (Text(_NO_RESULT),), v.OUTCOME_UNKNOWN, None)
        if self._in_step:
            self._in_step = False
            self.add(v.StepEnd(self._turn, self._step))

    def _id(self, given: object) -> str:
        return given if given and isinstance(given, str) else f"{self.header.id}-{self._seq}"

    def _push(self, line: bytes) -> None:
        self._events.append(decode_event(line, self.offset))
        self._seq += 1

    def _take_events(self) -> list[v.Event]:
        events, self._events = self._events, []
        return events


def header(id_: object, created: int, cwd: object, parent: object = None) -> v.Header:
    above = parent if parent and isinstance(parent, str) else None
    return v.Header(
        v.FORMAT_VERSION,
        jsontext.well_formed(jsontext.as_text(id_)),
        created,
        False,
        int(bool(above)),
        jsontext.well_formed(cwd) if isinstance(cwd, str) else None,
        above and jsontext.well_formed(above),
        "subagent" if above else None,
    )


def milliseconds(when: object) -> int:
    """Convert an ISO time or a number to epoch milliseconds. Anything else gives 0."""
    try:
        value = datetime.fromisoformat(when).timestamp() * 1000 if isinstance(when, str) else when
        return round(value) if isinstance(value, (int, float)) and 0 < value < 2**48 else 0
    except (ValueError, OverflowError):
        return 0


def string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("not a string")
    return value


def content_of(given: object) -> tuple[Block, ...]:
    """Convert a string or a list of parts to blocks. The bytes of an image are not copied."""
    parts = given if isinstance(given, list) else [] if given is None else [given]
    return tuple(map(_block, parts))


def text_of(content: tuple[Block, ...]) -> str:
    return "\n".join(block.text for block in content if type(block) is Text)


def _block(part: object) -> Block:
    if isinstance(part, dict) and isinstance(part.get("text"), str):
        return Text(part["text"])
    if isinstance(part, dict) and part.get("type") in ("image", "input_image", "document"):
        return Text(f"[{part['type'].removeprefix('input_')}, not kept]")
    return Text(jsontext.as_text(part))

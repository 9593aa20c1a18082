"""The messages that the model sees now."""

from bisect import bisect
from typing import ClassVar

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.messages import Message, Reasoning
from wakeline.events.position import SurfaceOrder
from wakeline.projections.images import ImageQuota
from wakeline.projections.model import CurrentModel
from wakeline.projections.shortening import (
    BYTES_PER_TOKEN,
    bytes_in,
    image_tokens_in,
    shortened,
    tokens_in,
)

COMMAND_TEXT, SKILL_TEXT = "command-text", "skill-invocation"  # what `/name` has expanded to
# These kinds of source set a task.
ASKING = ("user", "agent-message", "steering", COMMAND_TEXT, SKILL_TEXT)
SUMMARIES = ("compact-checkpoint", "summary")


class Surface:
    """It must get each event after `model` has."""

    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        *v.SURFACE_PAYLOADS,
        v.RequestHeader,
        v.RequestAdapted,
        v.RequestContext,
        v.Shortened,
        v.Terms,
    )

    def __init__(self, model: CurrentModel | None = None) -> None:
        self._model = model or CurrentModel()
        self.system = ""
        self.system_seq: int | None = None
        self.tools: tuple[v.ToolSchema, ...] = ()
        # These are in the log's order, except that results directly follow their reply, in the
        # order of its calls. Some chat templates pair calls and results by position.
        self.messages: list[Message] = []
        self.tokens = 0  # an estimate for `messages`
        self.reasoning_tokens = 0  # the part of `tokens` that many servers leave out of a prompt
        self.image_tokens = 0  # the part that each server counts in its own way
        self.image_quota = ImageQuota()
        self.asks: list[Message] = []  # the first and the latest requests, on the surface or not
        # The prefix is what the model has already seen: the system prompt, the tools and the
        # earlier messages. Claude's thinking is valid only while its prefix stays the same.
        self.prefix_changes = 0
        self.stale: frozenset[str] = frozenset()  # ids of the replies before the last change
        self._latest: dict[str, Message] = {}
        self._order = SurfaceOrder()
        self._by_seq: dict[int, Message] = {}  # whole, as they were logged
        self._max_bytes: dict[str, int] = {}  # of the messages that are shortened, by id
        self._results_at = 0  # where the results of the last reply go
        self._ranks: dict[str | None, int] = {}  # the place of each of its calls, by id
        self._placed: list[int] = []  # the ranks of its results so far

    def apply(self, event: v.Event) -> None:
        data = event.data
        if isinstance(data, v.SURFACE_PAYLOADS):
            self._add(event, data.message)
        elif isinstance(data, v.Shortened):
            self._set_max_bytes(self._max_bytes | dict.fromkeys(data.message_ids, data.max_bytes))
        elif isinstance(data, v.RequestContext) and self._max_bytes:
            self._set_max_bytes({})  # they were cut to fit another window
        elif isinstance(data, v.RequestHeader) and (data.header.tools or ()) != self.tools:
            self.tools = data.header.tools or ()
            self._change_prefix()
        elif isinstance(data, v.RequestAdapted) and data.drop_reasoning:
            for seq, message in self._by_seq.items():
                source = replace(message.source, replay_state=None)
                self._by_seq[seq] = replace(message, source=source)
            self._rebuild()
        elif isinstance(data, v.Terms | v.RequestAdapted):
            self._show_again(self.image_quota.set_limits(self._model.wire))

    def latest(self, source_kind: str) -> Message | None:
        return self._latest.get(source_kind)

    def entries(self) -> list[tuple[int, Message]]:
        """The messages in the log's order, with their seqs. The system prompt is the first."""
        return [(seq, self._shown(seq, self._by_seq[seq])) for seq in self._order.seqs]

    @property
    def uncertain_tokens(self) -> int:
        """The part of `tokens` that a server may not count at all."""
        return self.reasoning_tokens + self.image_tokens

    def last_step(self) -> list[Message]:
        """The last reply and the results of its calls."""
        return self.messages[max(self._results_at - 1, 0) : self._results_at + len(self._placed)]

    def _add(self, event: v.Event, message: Message) -> None:
        self._by_seq[event.seq] = message
        if message.source.kind in ASKING:
            self.asks = [*self.asks[:1], *self.asks[1:][-3:], message]
        removed = self._order.apply(event)
        for seq in removed:
            self._by_seq.pop(seq, None)
            self.image_quota.remove(seq)
        # A command's text replaces its calls before any request has held them.
        if (removed and not message.source.command_id) or message.role == "system":
            self._change_prefix()
        if removed:
            self._rebuild()
        else:
            self._place(event.seq, message)
        self._show_again(self.image_quota.add(event.seq, message))

    def _show_again(self, seqs: set[int]) -> None:
        if seqs:
            self._rebuild_changed({self._by_seq[seq].id for seq in seqs if seq in self._by_seq})

    def _set_max_bytes(self, limits: dict[str, int]) -> None:
        old, self._max_bytes = self._max_bytes, limits
        self._rebuild_changed({id_ for id_, _ in old.items() ^ limits.items()})

    def _rebuild_changed(self, changed: set[str]) -> None:
        """Only the thinking from the first changed message on goes stale."""
        ids = [message.id for message in self.messages]
        first = next((n for n, id_ in enumerate(ids) if id_ in changed), len(ids))
        if first < self._results_at:
            self.prefix_changes += 1
            self.stale |= set(ids[first:])
        self._rebuild()

    def _shown(self, seq: int, message: Message) -> Message:
        message = self.image_quota.shown(seq, message)
        limit = self._max_bytes.get(message.id)
        return message if limit is None else shortened(message, limit)

    def _change_prefix(self) -> None:
        self.prefix_changes += 1
        self.stale = frozenset(m.id for m in self._by_seq.values() if m.source.replay_state)

    def _rebuild(self) -> None:
        self.system, self.messages, self._latest = "", [], {}
        self.tokens = self.reasoning_tokens = self.image_tokens = 0
        self._results_at, self._ranks, self._placed = 0, {}, []
        for seq in self._order.seqs:
            if message := self._by_seq.get(seq):
                self._place(seq, self._shown(seq, message))

    def _place(self, seq: int, message: Message) -> None:
        if message.role == "system":
            self.system, self.system_seq = message.text, seq  # each is whole, so the last holds
            return
        if message.source.kind in SUMMARIES:
            message = replace(message, summary=True)
        self._latest[message.source.kind] = message
        self.tokens += tokens_in(message)
        self.image_tokens += image_tokens_in(message)
        if (rank := self._ranks.get(message.tool_call_id)) is not None:
            index = bisect(self._placed, rank)
            self._placed.insert(index, rank)
            self.messages.insert(self._results_at + index, message)
        elif message.content:
            self.messages.append(message)
            if message.role == "assistant":
                self._results_at, self._placed = len(self.messages), []
                self._ranks = {call.id: rank for rank, call in enumerate(message.calls)}
                thoughts = (block for block in message.content if type(block) is Reasoning)
                self.reasoning_tokens += sum(map(bytes_in, thoughts)) // BYTES_PER_TOKEN

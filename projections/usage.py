"""Tokens and cost of replies, failed attempts, summaries and workers; not what a fork inherits."""

from typing import ClassVar

from msgspec import Struct

from wakeline.events import vocabulary as v
from wakeline.events.messages import Usage

OWN = "wakeline"  # the provider of the replies that the runtime writes itself


class Tokens(Struct):
    input: int = 0  # without the cached ones
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


def is_request(reply: v.AssistantMessage) -> bool:
    """The runtime writes some replies itself, to make the calls of a gate, a question, a slash
    command or a worker. No model is asked for them."""
    source, usage = reply.message.source, reply.usage
    is_own = source.provider == OWN and not (usage and usage.output_tokens)
    return not (is_own or source.command_id)


class Spend:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.AssistantMessage,
        v.AssistantAttempt,
        v.CompactionSummary,
        v.SummaryFailed,
        v.WorkerEnded,
        v.RequestCounted,
        v.StatedCost,
        v.EndSeed,
    )

    stated_usd: float | None  # by another agent, for the whole tree

    def __init__(self) -> None:
        self._reset()

    def apply(self, event: v.Event) -> None:
        data = event.data
        if isinstance(data, v.AssistantMessage):
            if data.usage or not data.interrupted:
                self._add(data.usage or Usage(0, 0))  # a reply was not free for being uncounted
        elif isinstance(
            data, v.AssistantAttempt | v.CompactionSummary | v.SummaryFailed | v.WorkerEnded
        ):
            if usage := data.usage:
                self._add(usage)
        elif isinstance(data, v.RequestCounted):
            self._add(data.usage)
        elif isinstance(data, v.StatedCost):
            # A stated cost of zero means that the agent knew no price.
            is_known = data.usd > 0 and data.output_tokens >= self.tokens.output
            self.stated_usd = data.usd if is_known else None
        elif isinstance(data, v.EndSeed) and data.inherited:
            self._reset()

    @property
    def cost_usd(self) -> float | None:
        """None if any request has no price: an unknown price is not zero."""
        return None if self.unpriced else round(self.priced_usd, 10)

    def _reset(self) -> None:
        self.tokens = Tokens()
        self.priced_usd = 0.0
        self.unpriced = 0  # requests
        self.stated_usd = None

    def _add(self, usage: Usage) -> None:
        tokens, self.stated_usd = self.tokens, None
        tokens.input += usage.input_tokens
        tokens.output += usage.output_tokens
        tokens.cache_read += usage.cache_read_tokens
        tokens.cache_write += usage.cache_write_tokens
        if usage.cost_usd is None:
            self.unpriced += 1
        else:
            self.priced_usd += usage.cost_usd

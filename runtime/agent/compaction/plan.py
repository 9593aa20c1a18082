"""Where to cut a surface. A call is never parted from its result."""

from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from wakeline.events import attachments
from wakeline.events.messages import Message, Text
from wakeline.projections.shortening import BYTES_PER_TOKEN, shortened, tokens_in
from wakeline.projections.surface import ASKING, SUMMARIES, Surface

# These are put before the model again, so they are neither summed up nor a saving.
RELOADED = ("agent-instructions", "runtime-context", "preamble", "git-status", "skill-catalog")


class Plan(NamedTuple):
    seqs: tuple[int, ...]  # of the messages that the summary replaces
    summed_up: tuple[int, ...]  # those of them that are not loaded again
    messages: list[Message]  # at `summed_up`
    quoted: list[Message]  # the requests among them that are still in force
    tokens: int  # that an empty summary would save


def plan(
    surface: Surface, keep: int, room: int | None, keep_first: bool, window: int
) -> Plan | None:
    """Keep about `keep` recent tokens, and sum up the rest.

    The last question and its answer stay whole if they fit in `room`. Otherwise the cut falls
    between steps, and the question is quoted. With no `room`, it falls after the last step.
    """
    entries = surface.entries()[1:]  # the system prompt stays
    messages = [message for _, message in entries]
    after = list(accumulate(map(tokens_in, reversed(messages))))[::-1]
    edges = _edges(messages)
    replies = [at for at in edges if messages[at].role == "assistant"]
    if not replies:
        return None
    asks = [at for at in edges if messages[at].source.kind in ASKING and at < replies[-1]]
    if room is None:
        cuts = [next((at for at in edges if at > replies[-1]), len(messages))]
    else:
        cuts = asks if asks and after[asks[-1]] <= room else replies
    cut = next((at for at in cuts[:-1] if after[at] <= keep), cuts[-1])
    recent = {message.id for message in messages[cut:]}
    answered = [ask for ask in surface.asks if ask.id not in recent]
    # The current task is quoted whole, with its images. Earlier ones must leave room for the work.
    size = window * BYTES_PER_TOKEN
    first = [shortened(_as_text(ask), size // 4) for ask in answered[:keep_first]]
    last = [] if cuts is asks else [shortened(_as_text(ask), size // 2) for ask in answered[-1:]]
    current = answered[-1:] if last and answered[-1] is surface.asks[-1] else []
    current = current if surface.image_quota.has_vision else [*map(_as_text, current)]
    quoted = list({ask.id: ask for ask in [*first, *last, *current]}.values())
    early = {seq: m for seq, m in entries[:cut] if m.source.kind not in RELOADED}
    if all(message.source.kind in SUMMARIES for message in early.values()):
        return None  # a summary of a summary frees nothing
    saved = sum(map(tokens_in, early.values())) - sum(map(tokens_in, quoted))
    return Plan(tuple(seq for seq, _ in entries[:cut]), (*early,), [*early.values()], quoted, saved)


def _as_text(ask: Message) -> Message:
    return replace(ask, content=(Text(attachments.with_labels(ask)),)) if ask.images else ask


def _edges(messages: list[Message]) -> list[int]:
    """The places before which no call is open."""
    edges, open_calls = [], 0
    for at, message in enumerate(messages):
        if open_calls <= 0:
            edges.append(at)
        open_calls = len(message.calls) or open_calls - (message.role == "tool")
    return edges

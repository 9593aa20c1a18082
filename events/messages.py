"""Messages: what people, models and tools say, and where each one came from."""

import os
from typing import Any, Literal

from msgspec import Struct, field

_STANDARD_TIERS = ("", "standard", "default", "auto", "on_demand")


class Record(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Inert data as dsh spells it: camelCase, with absent keys in place of nulls."""


class Text(Record, frozen=True, tag="text"):
    text: str


class Reasoning(Record, frozen=True, tag="reasoning"):
    text: str


class Call(Record, frozen=True, tag="tool-call"):
    id: str
    name: str
    arguments: str  # exactly as the model wrote them, so not always valid JSON


class Image(Record, frozen=True, tag="image"):
    attachment: Any = None


class WithheldImage(Image, frozen=True, tag="image"):
    """An image that the surface keeps from the model. It is never logged."""

    withheld: Literal["vision", "quota", "window"] | None = None  # what there is too little of


class File(Record, frozen=True, tag="file"):
    attachment: Any = None


class ToolAddition(Record, frozen=True, tag="tool-addition"):
    tool_name: str


class ToolRemoval(Record, frozen=True, tag="tool-removal"):
    tool_name: str


Block = Text | Reasoning | Call | Image | File | ToolAddition | ToolRemoval


class InstructionChange(Record, frozen=True):
    action: Literal["set", "replace", "remove"]
    scope: str  # the directory, a NUL, and the file name
    path: str  # for display
    digest: str | None = None  # SHA-1 of the whole file
    kept_bytes: int | None = None  # Wakeline sets this if the byte budget truncated the file.


class Source(Record, frozen=True):
    """Who a message is from. The set of kinds is open, and only `user` marks a prompt."""

    kind: str
    form: str | None = None
    # model
    provider: str | None = None
    model: str | None = None
    replay_state: Any = None  # what its provider wants back, such as signatures
    # user (added by wakeline)
    # This says how the message arrived, unless it is the host's own prompt.
    channel: str | None = None
    # tool
    call_id: str | None = None
    # agent-instructions
    baseline: bool = False
    baseline_identity: str | None = None
    changes: tuple[InstructionChange, ...] | None = None
    # subagent-settled, agent-message
    sender_session_id: str | None = None
    summary: str | None = None
    # compact-checkpoint
    compaction_id: str | None = None
    # skill-invocation, command-text
    name: str | None = None
    # Wakeline sets this on a command's text, and on the message that makes its shell calls.
    command_id: str | None = None
    # skill-catalog
    entries: Any = None  # the name and description of each skill
    update: bool = False


class Message(Record, frozen=True):
    id: str
    role: Literal["system", "user", "assistant", "tool", "developer"]
    content: tuple[Block, ...]
    source: Source
    tool_call_id: str | None = None
    is_error: bool | None = None
    summary: bool = False  # Wakeline sets this on a message that replaces earlier ones.

    @property
    def text(self) -> str:
        return "\n".join([block.text for block in self.content if type(block) is Text])

    @property
    def calls(self) -> list[Call]:
        return [block for block in self.content if type(block) is Call]

    @property
    def images(self) -> list[Image]:
        return [block for block in self.content if isinstance(block, Image)]


class Usage(Record, frozen=True):
    input_tokens: int  # without the cached ones
    output_tokens: int  # with the reasoning ones
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None  # absent is unknown, not zero
    # Wakeline sets this if the server gave no counts, so they come from the text's length, or if
    # the request's service tier has no known price, so it has the standard one.
    estimated: bool = False
    # This is the part of `cache_write_tokens` that is kept for an hour, and so costs more.
    cache_write_1h_tokens: int = field(default=0, name="cacheWrite1hTokens")
    web_searches: int = 0  # that the provider ran, and charges for one by one
    service_tier: str | None = None  # such as batch, flex, priority or fast; None is the standard
    region: str | None = None  # that the request was bound to, such as us; None is anywhere
    # Another agent may record one reply several times. Counts with the same id are one request:
    # in one log they add up, and among several logs the fullest holds.
    reply_id: str | None = None
    summed: bool = False  # over several requests, so the length of one prompt is not known
    # Another agent did not record these counts readably, so they are too low and give no price.
    # The names are `input`, `output`, `cacheRead` and `cacheWrite`. A reply's last part decides.
    unknown: tuple[str, ...] = ()

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens


def plus(total: Usage | None, more: Usage) -> Usage:
    if total is None:
        return more
    costs = (total.cost_usd, more.cost_usd)
    return Usage(
        total.input_tokens + more.input_tokens,
        total.output_tokens + more.output_tokens,
        total.cache_read_tokens + more.cache_read_tokens,
        total.cache_write_tokens + more.cache_write_tokens,
        cost_usd=None if None in costs else sum(filter(None, costs)),
        cache_write_1h_tokens=total.cache_write_1h_tokens + more.cache_write_1h_tokens,
        web_searches=total.web_searches + more.web_searches,
        service_tier=more.service_tier or total.service_tier,
        region=more.region or total.region,
        unknown=tuple(sorted({*total.unknown, *more.unknown})),
    )


def service_tier(name: object) -> str | None:
    """Return a provider's name of a tier as `Usage` has it, which is None for the standard tier."""
    return name if isinstance(name, str) and name not in _STANDARD_TIERS else None


def is_fuller(usage: Usage, than: Usage) -> bool:
    """Whether a record of a reply replaces another. Early rows and copies may count less."""
    return (usage.output_tokens, usage.prompt_tokens) >= (than.output_tokens, than.prompt_tokens)


def new_id() -> str:
    """Return a random UUID. It avoids `uuid`, whose import takes longer than a step."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"

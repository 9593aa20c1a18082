"""Messages: what people, models and tools say, and where each one came from."""

import os
from typing import Any, Literal

from msgspec import Struct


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
    kept_bytes: int | None = None  # ours: set when the byte budget cut the file short


class Source(Record, frozen=True):
    """Who a message is from. The set of kinds is open, and only `user` marks a prompt."""

    kind: str
    form: str | None = None
    # model
    provider: str | None = None
    model: str | None = None
    replay_state: Any = None  # what its provider wants back, such as signatures
    # user; ours
    channel: str | None = None  # how it came, if not as the host's own prompt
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


class Message(Record, frozen=True):
    id: str
    role: Literal["system", "user", "assistant", "tool", "developer"]
    content: tuple[Block, ...]
    source: Source
    tool_call_id: str | None = None
    is_error: bool | None = None
    summary: bool = False  # ours: it stands for earlier messages

    @property
    def text(self) -> str:
        return "\n".join([block.text for block in self.content if type(block) is Text])

    @property
    def calls(self) -> list[Call]:
        return [block for block in self.content if type(block) is Call]


class Usage(Record, frozen=True):
    input_tokens: int  # without the cached ones
    output_tokens: int  # with the reasoning ones
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None  # absent is unknown, not zero
    estimated: bool = False  # ours: the server gave no counts, so they are from the text's length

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
    )


def new_id() -> str:
    """A random UUID, made without `uuid`, whose import costs more than a step."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"

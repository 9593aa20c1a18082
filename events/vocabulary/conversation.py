"""dsh's events for turns and steps, messages, model requests and tool calls."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from wakeline.events.messages import Image, Message, Record, Source, Text, Usage, new_id
from wakeline.events.vocabulary.envelope import Payload

# Turns and steps


class Failure(Record, frozen=True):
    message: str
    code: str = ""
    status: int | None = None


class Cause(Record, frozen=True):
    kind: str


class EndReason(Record, frozen=True):
    kind: str  # completed, max-tokens, error, interrupted, aborted, paused, ...
    error: Failure | None = None
    reason: Cause | None = None  # of `aborted`
    message: str | None = None  # of `paused`: the limit that was reached


class TurnStart(Payload, frozen=True):
    """A turn starts: the steps from one input until the model answers without calling a tool."""

    TYPE = "turn/start"
    turn: int


class TurnEnd(Payload, frozen=True):
    """A turn ends. `reason` determines the session's status."""

    TYPE = "turn/end"
    turn: int
    reason: EndReason


class InStep(Payload, frozen=True):
    turn: int
    step: int


class StepStart(InStep, frozen=True):
    """A step starts: one model request and the tool calls in its reply."""

    TYPE = "step/start"


class StepEnd(InStep, frozen=True):
    """A step ends, after every tool call in it has a result."""

    TYPE = "step/end"


class EndSeed(Payload, frozen=True):
    """A process reopened the log here, or the events copied into a fork end here."""

    TYPE = "session/end-seed"
    inherited: bool = False


# Messages


class SystemMessage(InStep, frozen=True):
    """The system prompt, which is the first message that the model sees."""

    TYPE = "system/message"
    message: Message


class DeveloperMessage(InStep, frozen=True):
    """A message from the runtime to the model."""

    TYPE = "developer/message"
    message: Message


class UserMessage(Message, Payload, frozen=True):
    """A user's prompt, or text that the runtime added for the model. `source.kind` says which."""

    TYPE = "user/message"

    @classmethod
    def of(cls, text: str, source: Source, images: Iterable[Image] = ()) -> Self:
        said = [Text(text)] if text else []
        return cls(new_id(), "user", (*said, *images), source)

    @property
    def message(self) -> Message:
        return self


class Chunk(Record, frozen=True):
    type: str
    usage: Usage | None = None


class StreamEntry(Record, frozen=True):
    """Part of a response as it arrived. Wakeline records only a failed attempt's usage here."""

    type: str
    time: int | None = None
    chunk: Chunk | None = None


class AssistantMessage(InStep, frozen=True):
    """The model's reply, including the tool calls that it requests."""

    TYPE = "assistant/message"
    message: Message
    stream: tuple[StreamEntry, ...]
    usage: Usage | None = None
    interrupted: bool = False


# Model requests


class ToolSchema(Record, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Route(Record, frozen=True):
    provider: str
    model: str
    max_tokens: int | None = None
    reasoning_effort: str | None = None

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"


class RequestSettings(Record, frozen=True):
    config: Route
    tools: tuple[ToolSchema, ...] | None = None  # never empty
    system: str | None = None  # only in a lifted log, which has no `system/message`


class RequestHeader(Payload, frozen=True):
    """Everything in a model request except its messages. It applies until the next such event."""

    TYPE = "request/header"
    header: RequestSettings
    reason: Literal["initial", "resume", "series", "change"]


class RequestContext(Payload, frozen=True):
    """The provider, name and context window of the model in use."""

    TYPE = "request/context"
    provider: str
    model: str
    context_window: int | None = None


class AssistantAttempt(InStep, frozen=True):
    """A model request ended without producing a message."""

    TYPE = "assistant/attempt"
    stream: tuple[StreamEntry, ...]

    @property
    def usage(self) -> Usage | None:
        chunks = (entry.chunk for entry in reversed(self.stream) if entry.chunk)
        return next((chunk.usage for chunk in chunks if chunk.usage), None)


class Retry(InStep, frozen=True):
    """A failed request will be sent again after a delay."""

    TYPE = "llm/retry"
    retry_id: str
    provider: str
    mode: str
    policy_key: str
    retry: int
    delay_ms: float
    failure: Failure
    max_retries: int | None = None


class RetryStarted(InStep, frozen=True):
    """The delay before a retry has passed."""

    TYPE = "llm/retry-started"
    retry_id: str
    retry: int


# Tools


class ToolCall(InStep, frozen=True):
    """The runtime starts to handle a tool call. This event is on disk before the tool runs."""

    TYPE = "tool/call"
    call_id: str
    name: str
    arguments: str
    rule: str | None = None  # ours: the gate's rule that allowed it, refused it or asked
    rewritten: str | None = None  # ours: the arguments that a hook put in the place of the model's

    @property
    def effective_arguments(self) -> str:
        return self.rewritten or self.arguments


class ToolFailure(Record, frozen=True):
    name: str
    code: str


OUTCOME_UNKNOWN = ToolFailure("ToolOutcomeUnknownError", "TOOL_OUTCOME_UNKNOWN")
FAILED = ToolFailure("ToolError", "TOOL_FAILED")
REFUSED = ToolFailure("ToolRefusedError", "TOOL_REFUSED")
CANCELLED = ToolFailure("ToolCancelledError", "TOOL_CANCELLED")
NOT_STARTED = ToolFailure("ToolNotStartedError", "TOOL_NOT_STARTED")


class ToolResult(InStep, frozen=True):
    """The result of a tool call. `meta.wakeline` contains the value that the tool returned."""

    TYPE = "tool/result"
    message: Message
    error: ToolFailure | None = None
    meta: Any = None

    @property
    def own_meta(self) -> dict[str, Any] | None:
        """Return `meta.wakeline`, if it is an object."""
        stored = self.meta.get("wakeline") if isinstance(self.meta, dict) else None
        return stored if isinstance(stored, dict) else None


class Todo(Record, frozen=True):
    content: str
    status: str


class TodoWrite(Payload, frozen=True):
    """The agent's complete to-do list, which replaces the previous one."""

    TYPE = "todo/write"
    todos: tuple[Todo, ...]


SURFACE_PAYLOADS = (SystemMessage, DeveloperMessage, UserMessage, AssistantMessage, ToolResult)

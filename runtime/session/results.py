"""The events that start and answer a tool call."""

from collections.abc import Sequence
from typing import Any

from wakeline.events import vocabulary as v
from wakeline.events.messages import Block, Call, Image, Message, Source, Text, new_id
from wakeline.events.position import Position


def start(at: Position, call: Call, rule: str | None = None) -> v.ToolCall:
    """dsh requires the arguments that the model wrote, so those of a hook stand beside them."""
    made = at.calls[call.id].announced if call.id in at.calls else call
    rewritten = None if call.arguments == made.arguments else call.arguments
    return v.ToolCall(at.turn, at.step, call.id, call.name, made.arguments, rule, rewritten)


def success(
    at: Position, call: Call, text: str, meta: dict[str, Any], images: Sequence[Image]
) -> v.ToolResult:
    message = _message(call, (Text(text), *images), False)
    return v.ToolResult(at.turn, at.step, message, meta={"wakeline": meta})


def failure(
    at: Position, call: Call, text: str, error: v.ToolFailure, meta: dict[str, Any] | None = None
) -> v.ToolResult:
    message = _message(call, (Text(text),), True)
    return v.ToolResult(at.turn, at.step, message, error, {"wakeline": meta} if meta else None)


def _message(call: Call, content: tuple[Block, ...], is_error: bool) -> Message:
    return Message(new_id(), "tool", content, Source("tool", call_id=call.id), call.id, is_error)

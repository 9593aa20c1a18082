"""The events that start and answer a tool call."""

from typing import Any

from wakeline.events import vocabulary as v
from wakeline.events.messages import Call, Message, Source, Text, new_id
from wakeline.events.position import Position


def start(at: Position, call: Call, rule: str | None = None) -> v.ToolCall:
    return v.ToolCall(at.turn, at.step, call.id, call.name, call.arguments, rule)


def success(at: Position, call: Call, text: str, meta: dict[str, Any]) -> v.ToolResult:
    return v.ToolResult(at.turn, at.step, _message(call, text, False), meta={"wakeline": meta})


def failure(at: Position, call: Call, text: str, error: v.ToolFailure) -> v.ToolResult:
    return v.ToolResult(at.turn, at.step, _message(call, text, True), error)


def _message(call: Call, text: str, is_error: bool) -> Message:
    source = Source("tool", call_id=call.id)
    return Message(new_id(), "tool", (Text(text),), source, call.id, is_error)

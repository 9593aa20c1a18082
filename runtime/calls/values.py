"""From what a tool returned to what the model reads and the log keeps."""

import inspect
from typing import Any

import msgspec

from wakeline.events import jsontext
from wakeline.events.messages import Call
from wakeline.runtime.setup.resolve import AfterTool
from wakeline.tools.contract import AnyTool, Context

_LONGEST = 64_000  # characters; the built-in tools keep below it by themselves


async def store(
    tool: AnyTool, call: Call, value: Any, hook: AfterTool | None, context: Context
) -> tuple[str, dict[str, Any]]:
    """The text, and `meta.wakeline`. A value that a hook replaced is never logged."""
    meta: dict[str, Any] = {"version": tool.version}
    plain = msgspec.to_builtins(value)
    replacement = await _ask(hook, call, plain) if hook else None
    if replacement is None:
        text = tool.render(value)
    else:
        plain, meta["replaced"] = replacement, True
        try:
            text = tool.render(msgspec.convert(plain, tool.value))
        except Exception:  # a hook need not keep the shape
            text = jsontext.as_text(plain)
    if not isinstance(text, str):
        raise TypeError(f"its renderer returned {type(text).__name__}, not str")
    if len(text) > _LONGEST:
        clipped = context.clipper().clip(text)
        plain, text, meta["clipped"] = clipped if plain == text else plain, clipped, True
    if plain != text:  # a value that is only its text is stored once
        meta["value"] = plain
    return text, meta


async def _ask(hook: AfterTool, call: Call, plain: Any) -> Any:
    """The hook gets a copy, so a change in place counts as a replacement like any other."""
    original = jsontext.encode(plain)
    copy = jsontext.decode(original)
    answer = hook(call.name, jsontext.as_object(call.arguments) or {}, copy)
    answer = await answer if inspect.isawaitable(answer) else answer
    answer = msgspec.to_builtins(copy if answer is None else answer)
    return None if jsontext.encode(answer) == original else answer

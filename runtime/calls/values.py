"""Turns a tool's value into the text that the model reads and the data that the log keeps."""

import inspect
from collections.abc import Callable
from typing import Any

import msgspec

from wakeline.events import jsontext
from wakeline.events.messages import Call
from wakeline.tools.contract import AnyTool, Context

# It gets a tool's name, arguments and value, and returns another value or None to keep it.
AfterTool = Callable[[str, dict[str, Any], Any], Any]

_LONGEST = 64_000  # characters; the built-in tools keep below it by themselves


async def store(
    tool: AnyTool, call: Call, value: Any, hook: AfterTool | None, context: Context
) -> tuple[str, dict[str, Any]]:
    """Returns the text and `meta.wakeline`. A value that the hook replaced is never logged.

    If the renderer fails, or the hook changed the value's shape, the text is the value's JSON.
    """
    meta: dict[str, Any] = {"version": tool.version}
    plain = msgspec.to_builtins(value)
    replacement = await _ask(hook, call, plain) if hook else None
    if replacement is not None:
        plain, meta["replaced"] = replacement, True
    try:
        shown = value if replacement is None else msgspec.convert(plain, tool.value)
        text = "" + tool.render(shown)  # the addition raises if that is not text
    except Exception as error:  # the call has taken effect, so it must not be reported as failed
        text = jsontext.as_text(plain)
        if replacement is None:
            meta["renderError"] = f"{type(error).__name__}: {error}"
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

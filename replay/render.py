"""Renders a stored tool result again, with today's renderer. It never raises."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from wakeline.events import jsontext
from wakeline.events.messages import Call
from wakeline.events.vocabulary import ToolResult
from wakeline.projections.activity import FILE_WRITERS, patched
from wakeline.tools.contract import AnyTool
from wakeline.tools.mcp import names as mcp
from wakeline.tools.system.diffs import unified_diff

NO_VALUE = "this log stores no tool values"
REPLACED = "a policy replaced the value"


class Rendered(NamedTuple):
    text: str
    unavailable: str | None = None  # why `text` is what was stored, and not rendered again


def render(name: str, result: ToolResult, tools: Mapping[str, AnyTool]) -> Rendered:
    text = result.message.text
    if result.message.is_error:
        return Rendered(text)  # An error has no value to render.
    stored, tool = _stored(result), tools.get(name) or _of_mcp_server(name)
    if stored is None:
        return Rendered(text, NO_VALUE)
    if not isinstance(stored, dict):
        return Rendered(text, "the stored value has the wrong shape")
    if stored.get("replaced"):
        return Rendered(text, REPLACED)
    if tool is None:
        return Rendered(text, f"there is no tool `{name}` here")
    if (version := stored.get("version")) != tool.version:
        reason = f"the value is of version {version!s:.20}, and `{name}` has {tool.version}"
        return Rendered(text, reason)
    try:
        value = msgspec.convert(stored.get("value", text), tool.value)
    except Exception as error:
        return Rendered(text, f"the stored value has the wrong shape ({error})")
    try:
        again = "" + tool.render(value)
        head, _, rest = text.partition("\n[... ")  # where a clip was made
        same_ends = again.startswith(head) and again.endswith(rest.partition(" ...]\n")[2])
        return Rendered(text if stored.get("clipped") and same_ends else again)
    except Exception as error:
        is_new = "renderError" not in stored  # otherwise the stored text is what it gave then, too
        problem = f"the renderer raised {type(error).__name__}: {error}"
        return Rendered(text, problem if is_new else None)


def diff_of(call: Call, result: ToolResult) -> str | None:
    """Return what a `write` or an `edit` changed, from its value or else from its arguments."""
    if diffs := patched(result):
        return "\n".join(f"{name}\n{diff.rstrip()}" for name, diff in diffs.items())
    if call.name not in FILE_WRITERS or result.message.is_error:
        return None
    match _stored(result):
        case {"value": {"diff": str(diff)}} if diff:
            return diff
    match jsontext.as_object(call.arguments):
        case (
            {"old_string": str(old), "new_string": str(new)}
            | {"oldString": str(old), "newString": str(new)}
            | {"old_str": str(old), "new_str": str(new)}
            | {"oldText": str(old), "newText": str(new)}
            | {"edits": [{"oldText": str(old), "newText": str(new)}]}
        ):
            # The position in the file is unknown, so the hunk headers are dropped.
            return "\n".join(row for row in unified_diff(old, new).split("\n") if row[:1] != "@")
        case {"content": str(content)} | {"file_text": str(content)}:
            return unified_diff("", content)
    return None


def _of_mcp_server(name: str) -> AnyTool | None:
    if not mcp.is_valid(name):
        return None
    from wakeline.tools.mcp.recorded import stand_in

    return stand_in(name)


def _stored(result: ToolResult) -> Any:
    return result.meta.get("wakeline") if isinstance(result.meta, dict) else None

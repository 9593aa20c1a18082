"""Reads the items of Codex's conversation: prompts, calls and their outputs."""

from typing import Any

from wakeline.events import jsontext
from wakeline.events.formats.converter import Row, content_of, string, text_of
from wakeline.events.messages import Block, Call

CALLS = (
    "function_call",
    "custom_tool_call",
    "local_shell_call",
    "tool_search_call",
    "web_search_call",
    "image_generation_call",
)
OUTPUTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "mcp_tool_call_output",
    "tool_search_output",
)
_INJECTED = (
    "<environment_context",
    "<user_instructions",
    "# AGENTS.md",
    "<turn_aborted",
    "<subagent_notification",
    "<user_shell_command",
    "<user_action",
    "<skill>",
    "<hook_prompt",
)
# An output does not say whether its call failed, but Codex's own refusals start with these.
_REFUSALS = (
    "unsupported call",
    "unsupported custom tool call",
    "failed to parse function arguments",
    "apply_patch verification failed",
    "tool call error",
)


def is_typed(item: Row) -> bool:
    """Whether a person wrote the message. Codex gives its own context the same role."""
    if item.get("role") != "user":
        return False
    passed = item.get("internal_chat_message_metadata_passthrough") or {}
    if kinds := passed.get("content_item_kinds"):
        return "user.text" in kinds or "user.image" in kinds
    return not text(item).lstrip().startswith(_INJECTED)


def text(item: Row) -> str:
    """Return a message's text. Encrypted parts are no text."""
    return text_of(content(item))


def content(item: Row) -> tuple[Block, ...]:
    parts = item.get("content")
    if isinstance(parts, list):
        parts = [p for p in parts if not (isinstance(p, dict) and "encrypted_content" in p)]
    return content_of(parts)


def is_hosted(item: Row) -> bool:
    """Whether the provider ran the call within its reply, so that no output row names it."""
    if item["type"] == "tool_search_call":
        return not item.get("call_id")
    return item["type"] in ("web_search_call", "image_generation_call")


def call_of(item: Row, spare_id: str) -> Call:
    id_, name = string(item.get("call_id") or item.get("id") or spare_id), item["type"][:-5]
    arguments: Any
    match item["type"]:
        case "function_call":
            name, arguments = _name(item), item.get("arguments", "{}")
        case "custom_tool_call":
            name, arguments = _name(item), {"input": item.get("input", "")}
        case "local_shell_call":
            name, arguments = "shell", item.get("action")
        case "image_generation_call":
            arguments = {"prompt": item.get("revised_prompt")}
        case _:
            arguments = item.get("action") or item.get("arguments")
    return Call(id_, name, jsontext.as_text(arguments or {}))


def output_of(item: Row) -> tuple[tuple[Block, ...], bool]:
    """Return an output's content, and whether it shows that the call failed."""
    output = item.get("output", item.get("tools"))
    has_failed = item.get("status") == "failed"
    if item["type"] == "tool_search_output":
        output = jsontext.as_text(output or [])
    elif isinstance(output, dict) and "content" in output:
        has_failed |= output.get("success") is False or output.get("isError") is True
        output = output["content"]
    blocks = content_of(output)
    return blocks, has_failed or text_of(blocks[:1]).startswith(_REFUSALS)


def _name(item: Row) -> str:
    """Name an MCP tool with its server, as Codex did before it had namespaces."""
    name, space = string(item["name"]), item.get("namespace")
    if isinstance(space, str) and space.startswith("mcp__") and not name.startswith("mcp__"):
        return f"{space.rstrip('_')}__{name.lstrip('_')}"
    return name

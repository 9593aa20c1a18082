"""Translates calls and results into the names and fields of Claude Code's tools, and back.

A tool that Claude Code does not have keeps its name and its arguments. So does an argument.
"""

import os
import re
from pathlib import Path
from typing import Any

import msgspec

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Call
from wakeline.runtime.config.claude_names import OF_TOOL
from wakeline.tools.contract import AnyTool

Fields = dict[str, Any]

# Each tool's arguments that have another name in Claude Code.
_RENAMED = {
    "bash": {"timeout_sec": "timeout"},
    "grep": {"include": "glob", "ignore_case": "-i"},
    "subagent": {"name": "description", "template": "subagent_type"},
    "skill": {"name": "skill"},
}
_RENAMED_IN_QUESTIONS = {"multi_select": "multiSelect"}
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n", re.MULTILINE)


def names(tool: str) -> tuple[str, ...]:
    """Return the names that a matcher may use. Scripts are given the first."""
    return (*OF_TOOL.get(tool, ()), tool)


def tool_input(call: Call, parsed: Any, cwd: Path) -> Fields:
    """The values are the parsed ones, so a script sees `true` where the model wrote `"true"`."""
    given = jsontext.as_object(call.arguments) or {}
    if call.name not in OF_TOOL:
        return given
    plain = msgspec.to_builtins(parsed)
    fields = {k: plain[k] for k in plain if given.get(k) is not None or k == "replace_all"}
    for key in {"file_path", "path"} & fields.keys():
        fields[key] = _absolute(fields[key], cwd)
    if call.name == "bash" and "timeout_sec" in fields:
        fields["timeout_sec"] = round(fields["timeout_sec"] * 1000)
    return _renamed(fields, _RENAMED.get(call.name, {}), _RENAMED_IN_QUESTIONS)


def arguments(tool: AnyTool, updated: Fields) -> str:
    """Turn a hook's `updatedInput` into a call's arguments."""
    if tool.name not in OF_TOOL:
        return jsontext.as_text(updated)
    back = (
        {b: a for a, b in one.items()}
        for one in (_RENAMED.get(tool.name, {}), _RENAMED_IN_QUESTIONS)
    )
    fields = _renamed(updated, *back)
    if tool.name == "bash" and type(updated.get("timeout")) in (int, float):
        fields["timeout_sec"] = max(min(updated["timeout"], 10**12), 0) / 1000
    known = tool.schema.parameters.get("properties", {})  # Others are only for Claude Code.
    return jsontext.as_text({key: item for key, item in fields.items() if key in known})


def failure(tool: str, result: v.ToolResult) -> str | None:
    """Return the `error` of a call that failed. For Claude Code, a command's exit code is one."""
    if result.message.is_error:
        return result.message.text
    match tool, _value(result):
        case "bash", {"exit_code": code, "timed_out": late, "output": output} if code or late:
            return f"Exit code {code}\n{output}".rstrip()
    return None


def tool_response(tool: str, given: Fields, result: v.ToolResult) -> Any:
    """`given` is the call's `tool_input`."""
    text, path = result.message.text, given.get("file_path")
    match tool, value := _value(result):
        case "bash", {"output": str(output)}:
            job = {"backgroundTaskId": value["job_id"]} if "job_id" in value else {}
            return {
                "stdout": output.rstrip("\n"),
                "stderr": "",
                "interrupted": False,
                "isImage": False,
            } | job
        case "read", {"lines": list(lines), "offset": offset}:
            content = "".join(f"{line}\n" for line in lines)
            file = {
                "filePath": path,
                "content": content,
                "numLines": len(lines),
                "startLine": offset,
            }
            return {"type": "text", "file": file}
        case "write", {"created": created, "diff": str(diff)}:
            kind = "create" if created else "update"
            return {"type": kind, "content": given["content"]} | _change(path, diff)
        case "edit", {"diff": str(diff)}:
            strings = {"oldString": given["old_string"], "newString": given["new_string"]}
            return strings | {"replaceAll": given["replace_all"]} | _change(path, diff)
        case "glob", {"count": count, "text": str(found)}:
            files = found.splitlines()
            return {"filenames": files, "numFiles": count, "truncated": len(files) != count}
        case "grep", {"count": count, "text": str(found)}:
            return {"mode": "content", "content": found, "numLines": count}
        case "web_fetch", {"url": url, "text": page}:
            return {"url": url, "result": page}
        case "subagent", {"session": child}:
            words = text.split("\n", 2)[-1]  # A report opens with two lines for the model.
            return {"agentId": child, "prompt": given["prompt"], "content": _blocks(words)}
        case "todo_write", list():
            return {"newTodos": value}
    return _blocks(text) if tool.startswith("mcp__") else value


def _value(result: v.ToolResult) -> Any:
    return (result.own_meta or {}).get("value", result.message.text)


def _blocks(text: str) -> list[Fields]:
    return [{"type": "text", "text": text}]


def _change(path: Any, diff: str) -> Fields:
    parts = _HUNK.split(diff)[1:]
    keys = ("oldStart", "oldLines", "newStart", "newLines")
    hunks = [
        {key: int(number or 1) for key, number in zip(keys, parts[at : at + 4], strict=True)}
        | {"lines": parts[at + 4].removesuffix("\n").split("\n")}
        for at in range(0, len(parts), 5)
    ]
    return {"filePath": path, "structuredPatch": hunks, "userModified": False}


def _absolute(name: str, cwd: Path) -> str:
    """After a link, `..` leads elsewhere than its spelling says, so such a path is resolved."""
    path = cwd / os.path.expanduser(name)
    return os.path.realpath(path) if ".." in path.parts else str(path)


def _renamed(fields: Fields, keys: dict[str, str], in_questions: dict[str, str]) -> Fields:
    fields = {keys.get(key, key): item for key, item in fields.items()}
    if isinstance(questions := fields.get("questions"), list):
        fields["questions"] = [
            _renamed(one, in_questions, {}) if isinstance(one, dict) else one for one in questions
        ]
    return fields

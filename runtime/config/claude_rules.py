"""Reads Claude Code's permission rules, such as `Bash(npm test:*)` and `Read(./.env)`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from wakeline.runtime.config.claude_names import TOOLS
from wakeline.runtime.config.prefixes import MAX_LENGTH
from wakeline.runtime.config.sources import Source

Kind = Literal["allow", "ask", "deny"]

READ, EDIT = "Read", "Edit"
_WRITERS = ("Write", "MultiEdit", "NotebookEdit")  # A rule for one of these counts as `Edit`.
_NAMING = ("Agent", "Task", "Skill")  # Their pattern is the name of an agent or a skill.


class Rule(NamedTuple):
    text: str  # as it is written
    kind: Kind
    file: Path
    tool: str  # by Claude Code's name
    # For `Bash`, a command in which `*` is any text. For `WebFetch`, a domain. For `Read` and
    # `Edit`, a path as `hidden_paths` takes it. For `Agent` and `Skill`, a name.
    pattern: str | None


class Skipped(NamedTuple):
    text: str
    kind: str
    file: Path
    why: str
    is_a_loss: bool  # It would have restricted something that a session can do.


class _NoSuchTool(ValueError):
    pass


def of_sources(sources: Iterable[Source]) -> tuple[list[Rule], list[Skipped]]:
    rules, skipped = [], []
    for source in sources:
        for kind in ("deny", "ask", "allow"):
            if source.inactive and (kind == "allow" or not source.was_trusted):
                continue
            given = source.rules.get(kind, [])
            for text in given if isinstance(given, list) else [given]:
                try:
                    rules.append(_with_effect(parse(text, kind, source)))
                except ValueError as error:
                    is_a_loss = kind != "allow" and not isinstance(error, _NoSuchTool)
                    skipped.append(
                        Skipped(str(text)[:100], kind, source.path, str(error), is_a_loss)
                    )
    return rules, skipped


def parse(text: object, kind: Kind, source: Source) -> Rule:
    """Raises `ValueError` with the reason why the rule cannot be applied."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise ValueError(f"a rule is a text of at most {MAX_LENGTH:,} characters")
    if not text.strip().isprintable():
        raise ValueError("it has a line break, a no-break space or another invisible character")
    if not (found := re.fullmatch(r"([\w*.-]+)(?:\((.*)\))?", text.strip())):
        raise ValueError("a rule is written `Tool` or `Tool(pattern)`")
    tool = EDIT if found[1] in _WRITERS else found[1]
    pattern = None if (found[2] or "*").strip() == "*" else found[2].strip()
    if not (tool in TOOLS or tool.startswith("mcp__")):
        raise _NoSuchTool(f"wakeline has no tool like `{tool}`")
    if pattern is None:
        pass
    elif tool == "Bash":
        pattern = re.sub(r":\*$", " *", pattern)
    elif tool in (READ, EDIT):
        pattern = _path(pattern, source)
    elif tool in _NAMING:
        pattern = re.sub(r"[ :]\*$", "", pattern)  # A skill's arguments do not count.
    elif tool == "WebFetch" and pattern.startswith("domain:"):
        pattern = pattern.removeprefix("domain:").strip().lower()
    else:
        raise ValueError(f"wakeline does not apply such a pattern to `{tool}`")
    return Rule(text.strip(), kind, source.path, tool, pattern)


def _with_effect(rule: Rule) -> Rule:
    if rule.kind == "allow" and not (rule.tool == "Bash" or rule.tool.startswith("mcp__")):
        raise ValueError("an allowing rule counts only for commands and MCP tools")
    return rule


def _path(pattern: str, source: Source) -> str:
    """One slash starts at the project's root, or for the user's file at its own folder."""
    if pattern.startswith("//"):
        return pattern[1:]
    if pattern.startswith("/"):
        return f"{source.path.parent if source.scope == 'user' else '.'}{pattern}"
    return pattern

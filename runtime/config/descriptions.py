"""Says in words what a source would start or allow, for the person who is to trust it."""

import json
import os
import shlex
from collections.abc import Iterator
from typing import Any

from wakeline.runtime.config.sources import Source


def of(source: Source) -> Iterator[str]:
    """Nothing is left out, not even of an entry that is malformed."""
    for name, server in source.servers.items():
        yield f"MCP server {name}: {_program(server)}"
    for event, groups in source.hooks.items():
        for group in _listed(groups):
            is_group = isinstance(group, dict) and "hooks" in group
            matcher = f" for {group['matcher']}" if is_group and group.get("matcher") else ""
            for handler in _listed(group["hooks"] if is_group else group):
                yield f"hook {event}{matcher}: {_program(handler)}"
    for kind, rules in source.rules.items():
        yield f"{kind}: {', '.join(map(str, _listed(rules)))}"
    for path in source.scripts:
        yield f"script {os.path.relpath(path)}"


def counted(source: Source) -> str:
    """This form shows no value, since the user's own files may hold keys."""
    parts = {"MCP servers": source.servers, "hooks": source.hooks, "rules": source.rules}
    return "; ".join(f"{name}: {', '.join(keys)}" for name, keys in parts.items() if keys)


def _program(entry: Any) -> str:
    if not isinstance(entry, dict):
        return json.dumps(entry)
    rest = dict(entry)
    words = [str(rest.pop(key)) for key in ("command", "url") if key in rest]
    words += map(shlex.quote, map(str, _listed(rest.pop("args", []))))
    if rest.get("type") in ("command", "stdio"):
        del rest["type"]
    return " ".join([*words, *([json.dumps(rest, default=str)] if rest else [])])


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]

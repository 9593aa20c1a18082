"""The files that start programs or grant permissions, and whether each of them counts.

They are our own config files and Claude Code's. A project's file counts once `wakeline trust` has
pinned it, together with the scripts that it names. The user's own Claude Code files count if their
config has `adopt: [claude]`.
"""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from wakeline.events.errors import UsageError
from wakeline.runtime.config import scripts, trust, yamlfile

Scope = Literal["user", "project"]

PROJECT_FILES = (".mcp.json", ".claude/settings.json", ".claude/settings.local.json")
NOT_ADOPTED = "your config does not have `adopt: [claude]`"
_RULE_LISTS = ("allow", "ask", "deny")


class Source(Struct, frozen=True):
    """What one file defines, as it is written there."""

    path: Path
    scope: Scope
    is_ours: bool = False  # It is a `config.yaml`, whose content has passed the schema.
    servers: dict[str, Any] = {}  # MCP servers, by name
    hooks: dict[str, Any] = {}  # by event
    rules: dict[str, Any] = {}  # Claude Code's lists `allow`, `ask` and `deny`
    scripts: dict[Path, str] = {}  # the digest of each file of the workspace that it names
    inactive: str | None = None  # why it does not count

    @property
    def is_empty(self) -> bool:
        return not (self.servers or self.hooks or self.rules or self.inactive)

    def changed_scripts(self) -> list[Path]:
        """Check this before a program of a project's is started outside the sandbox."""
        return [path for path, digest in self.scripts.items() if scripts.digest(path) != digest]


def of_config(path: Path, scope: Scope, given: Mapping[str, Any]) -> Source:
    return Source(path, scope, True, given.get("mcp_servers", {}), given.get("hooks", {}))


def of_user(project: Path | None) -> Iterator[Source]:
    """Read the user's own Claude Code files."""
    chosen = os.environ.get("CLAUDE_CONFIG_DIR")
    folder = Path(chosen) if chosen else Path.home() / ".claude"
    yield from _read(folder / "settings.json", "user", project)
    yield from _read((folder if chosen else folder.parent) / ".claude.json", "user", project)


def of_project(project: Path) -> Iterator[Source]:
    for name in PROJECT_FILES:
        yield from _read(project / name, "project", project)


def with_scripts(source: Source, project: Path) -> Source:
    named = scripts.named_in([source.servers, source.hooks], project)
    return structs.replace(source, scripts={path: scripts.digest(path) for path in named})


def pin(home: Path, project: Path, sources: list[Source]) -> None:
    contents = {name: data for one in sources for name, data in _contents(one).items()}
    trust.pin(home, _pinned_as(project), contents)


def checked(home: Path, project: Path, source: Source) -> Source:
    """Make a project's source inactive, unless it is just as it was pinned."""
    pinned, now = trust.pinned(home, _pinned_as(project)), trust.digests(_contents(source))
    name, *_ = now
    if source.inactive or now.items() <= pinned.items():
        return source
    keys = zip(now, [source.path, *source.scripts], strict=True)
    changed = [os.path.relpath(path, project) for key, path in keys if pinned.get(key) != now[key]]
    why = f"{', '.join(changed)} changed since it was trusted" if name in pinned else "not trusted"
    return structs.replace(source, inactive=why)


def _pinned_as(project: Path) -> Path:
    """These pins are kept apart from those of `.wakeline/`, whose absence stops a session."""
    return project / ".claude"


def _contents(source: Source) -> dict[str, bytes]:
    """Only what counts is pinned, since Claude Code itself rewrites other keys."""
    own = {str(source.path): msgspec.json.encode([source.servers, source.hooks, source.rules])}
    return own | {f"{source.path} > {path}": d.encode() for path, d in source.scripts.items()}


def _read(path: Path, scope: Scope, project: Path | None) -> Iterator[Source]:
    if not os.path.lexists(path):
        return
    try:
        data = yamlfile.read(path)
        source = _parse(path, scope, json.loads(data) if data.strip() else {}, project)
    except (UsageError, ValueError, RecursionError) as error:
        source = Source(path, scope, inactive=f"it cannot be used: {error}")
    if not source.is_empty:
        yield source


def _parse(path: Path, scope: Scope, document: Any, project: Path | None) -> Source:
    if path.name.startswith("settings"):
        permissions = _object(document, "permissions")
        rules = {name: permissions[name] for name in _RULE_LISTS if permissions.get(name)}
        hooks = _object(document, "hooks")
        is_off = document.get("disableAllHooks") is True
        return Source(path, scope, hooks={} if is_off else hooks, rules=rules)
    for_project = _object(_object(document, "projects"), str(project)) if scope == "user" else {}
    servers = _object(document, "mcpServers") | _object(for_project, "mcpServers")
    return Source(path, scope, servers=servers)


def _object(document: Any, key: str) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    if not isinstance(value := document.get(key) or {}, dict):
        raise ValueError(f"`{key}` is not an object")
    return value

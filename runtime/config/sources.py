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

from msgspec import Struct, structs

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.runtime.config import jsonfile, scripts, yamlfile

Scope = Literal["user", "project"]

PROJECT_FILES = (".mcp.json", ".claude/settings.json", ".claude/settings.local.json")
NOT_ADOPTED = "your config does not have `adopt: [claude]`"
_RULE_LISTS = ("allow", "ask", "deny")
_UNREAD = ("env", "model", "sandbox", "enabledPlugins", "defaultMode", "additionalDirectories")


class Source(Struct, frozen=True):
    """What one file defines, as it is written there."""

    path: Path
    scope: Scope
    is_ours: bool = False  # It is a `config.yaml`, whose content has passed the schema.
    servers: dict[str, Any] = {}  # MCP servers, by name
    hooks: dict[str, Any] = {}  # by event
    rules: dict[str, Any] = {}  # Claude Code's lists `allow`, `ask` and `deny`
    scripts: dict[Path, str] = {}  # the pinned digest of each script of the workspace that it names
    inactive: str | None = None  # why it does not count
    was_trusted: bool = False  # If so, the rules that only restrict count although it is inactive.
    disables_hooks: bool = False
    disabled_servers: tuple[str, ...] = ()
    unread_keys: tuple[str, ...] = ()  # which have an effect in Claude Code, and none here

    @property
    def defines_any(self) -> bool:
        return bool(self.servers or self.hooks or self.rules)

    @property
    def is_empty(self) -> bool:
        switches = self.disables_hooks or self.disabled_servers or self.unread_keys
        return not (self.defines_any or self.inactive or switches)

    def changed_script(self, program: Any, project: Path) -> Path | None:
        """Return a pinned script that has changed, of those that one server or hook names."""
        named = scripts.candidates(program, project) & self.scripts.keys()
        return next((p for p in sorted(named) if scripts.digest(p) != self.scripts[p]), None)

    def untrusted_script(self, program: Any, project: Path, root: Path) -> Path | None:
        """Ask this before a program starts outside the sandbox, in the workspace `root`.

        Besides a changed script, it finds a new one, and a worktree's copy that differs.
        """
        if self.scope == "user":
            return None
        found = (
            path
            for folder in dict.fromkeys([project, root])
            for path in scripts.named_in(program, folder)
            if scripts.digest(path) != self.scripts.get(project / path.relative_to(folder))
        )
        return self.changed_script(program, project) or next(found, None)


def of_config(path: Path, scope: Scope, given: Mapping[str, Any]) -> Source:
    return Source(path, scope, True, given.get("mcp_servers", {}), given.get("hooks", {}))


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()


def of_user(project: Path | None) -> Iterator[Source]:
    """Read the user's own Claude Code files."""
    folder = claude_folder()
    beside = folder if os.environ.get("CLAUDE_CONFIG_DIR") else folder.parent
    yield from _read(folder / "settings.json", "user", project)
    yield from _read(beside / ".claude.json", "user", project)


def of_project(project: Path) -> Iterator[Source]:
    for name in PROJECT_FILES:
        yield from _read(project / name, "project", project)


def with_scripts(source: Source, project: Path) -> Source:
    named = scripts.named_in([source.servers, source.hooks], project)
    return structs.replace(source, scripts={path: scripts.digest(path) for path in named})


def switched(sources: list[Source]) -> Iterator[Source]:
    """Leave off what is switched off in Claude Code. A project cannot do that to the user's own."""
    for source in sources:
        if source.is_ours:
            yield source
            continue
        others = [one for one in sources if source.scope == "project" or one.scope == "user"]
        off = {name for one in others for name in one.disabled_servers}
        servers = {
            name: server | {"disabled": True} if name in off and type(server) is dict else server
            for name, server in source.servers.items()
        }
        hooks = {} if any(one.disables_hooks for one in others) else source.hooks
        yield structs.replace(source, servers=servers, hooks=hooks)


def _read(path: Path, scope: Scope, project: Path | None) -> Iterator[Source]:
    if not os.path.lexists(path):
        return
    try:
        data = yamlfile.read(path)
        document = jsonfile.document(data) if data.strip() else {}
        # JavaScript can write half of a surrogate pair, which no log can hold.
        document = json.loads(jsontext.well_formed(json.dumps(document, ensure_ascii=False)))
        source = _parse(path, scope, document, project)
    except (UsageError, ValueError, RecursionError) as error:
        source = Source(path, scope, inactive=f"it cannot be used: {error}")
    if not source.is_empty:
        yield source


def _parse(path: Path, scope: Scope, document: Any, project: Path | None) -> Source:
    if path.name.startswith("settings"):
        permissions = _object(document, "permissions")
        rules = {name: permissions[name] for name in _RULE_LISTS if permissions.get(name)}
        return Source(
            path,
            scope,
            hooks=_object(document, "hooks"),
            rules=rules,
            disables_hooks=document.get("disableAllHooks") is True,
            disabled_servers=_disabled(document),
            unread_keys=tuple(key for key in _UNREAD if document.get(key) or permissions.get(key)),
        )
    for_project = _object(_object(document, "projects"), str(project)) if scope == "user" else {}
    servers = _object(document, "mcpServers") | _object(for_project, "mcpServers")
    if scope == "project" and document and "mcpServers" not in document:
        raise ValueError("its servers must be under the key `mcpServers`")
    return Source(path, scope, servers=servers, disabled_servers=_disabled(for_project))


def _disabled(document: dict[str, Any]) -> tuple[str, ...]:
    lists = map(document.get, ("disabledMcpjsonServers", "disabledMcpServers"))
    return tuple(str(name) for names in lists if isinstance(names, list) for name in names)


def _object(document: Any, key: str) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    if not isinstance(value := document.get(key) or {}, dict):
        raise ValueError(f"`{key}` is not an object")
    return value

"""Reads the MCP servers of all sources. Our own files are strict, and Claude Code's are not."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from wakeline.events import jsontext
from wakeline.runtime.config.sources import Source
from wakeline.tools.mcp import names
from wakeline.tools.mcp.definition import McpServer

_VARIABLE = r"\$\{([A-Za-z_]\w*)(?::-([^}]{0,10000}+))?}"
_TYPES = {"streamable-http": "http", "streamableHttp": "http", "streamable_http": "http"}
_OAUTH_KEYS = {"clientId": "client_id", "callbackPort": "callback_port", "scopes": "scopes"}


class Entry(Struct, frozen=True):
    """One server of one file, as it is written there."""

    name: str
    source: Source | None  # None if the caller gave it for one session
    server: McpServer | None  # None if it is malformed
    problem: str | None = None

    @property
    def inactive(self) -> str | None:
        """Why it is not started."""
        if self.source and self.source.inactive:
            return self.source.inactive
        return self.problem or (None if self.server and self.server.enabled else "disabled")


class Expanded(Struct, frozen=True):
    server: McpServer
    variables: dict[str, str]  # those that were used
    warnings: list[str]


def entries(sources: Iterable[Source], given: Mapping[str, McpServer] = {}) -> list[Entry]:
    """Return one entry for each name: the last that counts, or else the last."""
    found = [_entry(name, raw, one) for one in sources for name, raw in one.servers.items()]
    found += [_named(name, None, server) for name, server in given.items()]
    chosen: dict[str, Entry] = {}
    for entry in found:
        earlier = chosen.get(entry.name)
        if not (earlier and _counts(earlier)) or _counts(entry):
            chosen[entry.name] = entry
    return list(chosen.values())


def expand(entry: Entry, env: Mapping[str, str], keys: Collection[str]) -> Expanded:
    """Expand `${VAR}` and `${VAR:-default}`. For a project's file, the `keys` count as unset.

    Raises `ValueError` if that leaves no valid definition.
    """
    assert entry.server is not None
    used, warnings = dict[str, str](), list[str]()
    withheld = keys if entry.source and entry.source.scope == "project" else ()

    def value_of(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name in withheld:
            warnings.append(f"does not get ${{{name}}}, since a project's file cannot name a key")
        elif name in env and (env[name] or default is None):
            return used.setdefault(name, env[name])
        elif default is None:
            warnings.append(f"uses ${{{name}}}, which is not set")
        return match[0] if default is None else default

    def expanded(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: expanded(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [expanded(item) for item in value]
        return re.sub(_VARIABLE, value_of, value) if isinstance(value, str) else value

    fields = msgspec.to_builtins(entry.server)
    server = msgspec.convert(expanded(fields) if entry.source else fields, McpServer)
    if server.url and not re.match(r"(?i)https?://[^/\s]", server.url):
        raise ValueError("; it ".join(["`url` must start with http:// or https://", *warnings]))
    # A token that was read from a file often ends in a line break.
    headers = {name: value.strip() for name, value in server.headers.items()}
    for name, value in headers.items():
        if not ((name + value).isascii() and (name + value).isprintable()):
            raise ValueError(f"the header `{name}` has a character that HTTP does not allow")
    server = msgspec.structs.replace(server, headers=headers)
    return Expanded(server, used, list(dict.fromkeys(warnings)))


def _counts(entry: Entry) -> bool:
    return not (entry.source and entry.source.inactive)


def _entry(name: str, raw: Any, source: Source) -> Entry:
    try:
        server = msgspec.convert(raw if source.is_ours else _as_ours(raw), McpServer)
    except ValueError as error:
        return Entry(names.plain(name), source, None, str(error).replace("`$.", "`"))
    return _named(name, source, server)


def _named(written: str, source: Source | None, server: McpServer) -> Entry:
    name = names.plain(written).rstrip("_")
    is_valid = re.match(names.SERVER_PATTERN, name)
    return Entry(name, source, server, None if is_valid else names.SERVER_RULE)


def _as_ours(raw: Any) -> dict[str, Any]:
    """Keep the keys that we know. Other programs read the same file, and add their own."""
    if not isinstance(raw, dict):
        raise ValueError("it is not a JSON object")
    fields = {key: raw[key] for key in ("type", "command", "url") if raw.get(key)}
    if isinstance(kind := fields.get("type"), str):
        fields["type"] = kind = _TYPES.get(kind, kind)
        if kind not in ("stdio", "http", "sse"):
            raise ValueError(f"the type `{kind}` is not supported; use stdio, http or sse")
    is_stdio = kind == "stdio" or (kind is None and "command" in fields)
    fields.pop("url" if is_stdio else "command", None)
    for key in ("args", "env") if is_stdio else ("headers",):
        if raw.get(key):
            fields[key] = _with_text(raw[key])
    if not is_stdio and isinstance(oauth := raw.get("oauth"), dict):
        fields["oauth"] = {ours: oauth[key] for key, ours in _OAUTH_KEYS.items() if key in oauth}
        if isinstance(scopes := oauth.get("scopes"), str):
            fields["oauth"]["scopes"] = scopes.split()
    return fields | {"enabled": raw.get("disabled") is not True}


def _with_text(items: Any) -> Any:
    """People write a port or a switch without quotes."""

    def text(item: Any) -> Any:
        return jsontext.as_text(item) if isinstance(item, int | float) else item

    if isinstance(items, dict):
        return {key: text(item) for key, item in items.items() if item is not None}
    return [text(item) for item in items] if isinstance(items, list) else items

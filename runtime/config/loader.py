"""Reads the layers of config, checks them, and remembers where each setting came from."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct, field

from wakeline.events.errors import UsageError
from wakeline.runtime.config import (
    claude_rules,
    hooks,
    pins,
    prefixes,
    providers,
    roles,
    sources,
    trust,
    yamlfile,
)
from wakeline.runtime.config.claude_rules import Rule, Skipped
from wakeline.runtime.config.roles import Role
from wakeline.runtime.config.schema import CATEGORIES, GIT_REFS, Config
from wakeline.runtime.config.sources import Scope, Source
from wakeline.runtime.config.yamlfile import suggestion
from wakeline.tools import registry
from wakeline.tools.mcp import names as mcp_names
from wakeline.tools.system.files import spelt
from wakeline.tools.system.network import hosts

if TYPE_CHECKING:
    from wakeline.runtime.config.workflows import Workflow

PROJECT_FOLDER = ".wakeline"
BUILT_IN = "built-in"
_CONFIG_NAMES = ("config.yaml", "config.yml")

Key = tuple[str, ...]


class Loaded(Struct):
    config: Config = field(default_factory=Config)
    roles: dict[str, Role] = field(default_factory=roles.BUILT_IN.copy)
    origins: dict[Key, str] = field(default_factory=dict)  # of all that is not built in
    workflows: "dict[str, Workflow]" = field(default_factory=dict)  # but the built-in ones
    sources: list[Source] = field(default_factory=list)  # A later one beats an earlier one.
    claude_rules: list[Rule] = field(default_factory=list)
    skipped_rules: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # of pasted values and misnamed files

    @property
    def active_sources(self) -> list[Source]:
        return [source for source in self.sources if not source.inactive]

    def guarded_files(self, project: Path) -> list[str]:
        """Return the files that an agent must not write unasked, relative to the project."""
        scripts = (path for source in self.active_sources for path in source.scripts)
        return [*sources.PROJECT_FILES, *(os.path.relpath(path, project) for path in scripts)]

    def all_workflows(self) -> "dict[str, Workflow]":
        from wakeline.runtime.config import workflows

        return workflows.built_in() | self.workflows

    def workflow(self, name: str) -> "Workflow":
        known = self.all_workflows()
        if name not in known:
            raise UsageError(f"unknown workflow `{name}`; {suggestion(name, known)}")
        return known[name]

    def origin(self, *key: str) -> str:
        return self.origins.get(key, BUILT_IN)

    def written_budget(self, role: str) -> float | None:
        """The role's budget if the user set it. Only such a one requires a priced model."""
        is_written = self.origin("roles", role, "budget_usd") != BUILT_IN
        return self.roles[role].budget_usd if is_written else None

    def warning_for(self, name: str) -> str | None:
        role = self.roles.get(name)
        if role is None or role.tools or role.extends or name not in roles.BUILT_IN:
            return None
        return (
            f"{self.origin('roles', name)} replaces the built-in role `{name}` and leaves it with "
            f"no tools; add `extends: {name}` to change only the keys that the file gives"
        )


def defaults() -> Loaded:
    loaded = Loaded(Config(providers=providers.built_in()))
    for name in loaded.config.providers:
        if os.environ.get(variable := f"{name.upper()}_BASE_URL"):
            loaded.origins["providers", name, "base_url"] = variable
    return loaded


def load(
    home: Path, project: Path | None, *, trusted: bool = False, tools: Collection[str] | None = None
) -> Loaded:
    """`project` is a workspace. With `trusted`, its files count although they are not pinned."""
    loaded = defaults()
    try:
        _add_layers(loaded, home, project, trusted)
        _check(loaded, registry.available() if tools is None else tools)
    except UsageError as error:
        # A pasted value looks right in the error, so its file's warnings may be the real cause.
        file = str(error).partition(": ")[0]
        causes = [
            one.removeprefix(f"{file}, ") for one in loaded.warnings if one.startswith(f"{file}, ")
        ]
        if causes:
            raise UsageError(f"{error} ({'; '.join(causes)})") from None
        raise
    return loaded


def _add_layers(loaded: Loaded, home: Path, project: Path | None, trusted: bool) -> None:
    _add_layer(loaded, home, read_files(home), "user")
    if loaded.config.adopt:  # A project's config cannot adopt the user's files for them.
        loaded.sources[:0] = sources.of_user(project)
    of_user = len(loaded.sources)
    if project and (folder := project / PROJECT_FOLDER).resolve() != home:
        files = read_files(folder)  # once, so that what is checked is what is used
        if not trusted:
            trust.check(home, folder, files)
        _add_layer(loaded, folder, files, "project")
    if project:
        found = [*sources.of_project(project), *loaded.sources[of_user:]]
        loaded.sources[of_user:] = _checked(found, loaded, home, project, trusted)
    loaded.sources = list(sources.switched(loaded.sources))
    loaded.claude_rules, loaded.skipped_rules = claude_rules.of_sources(loaded.sources)
    _choose_apis(loaded)


def read_files(folder: Path) -> dict[str, bytes]:
    names = (*_CONFIG_NAMES, *_definitions(folder))
    wanted = (name for name in names if name.endswith((".yaml", ".yml")))
    return {name: yamlfile.read(folder / name) for name in wanted if os.path.lexists(folder / name)}


def _definitions(folder: Path) -> Iterator[str]:
    for part in ("roles", "workflows"):
        if (folder / part).is_dir():
            names = sorted(os.listdir(folder / part))
            yield from (f"{part}/{name}" for name in names if not name.startswith("."))


def _misnamed(folder: Path, files: Collection[str]) -> Iterator[str]:
    """Warn of each file that is not read because its name has capitals or an added `.txt`."""
    configs = [] if any(name in files for name in _CONFIG_NAMES) else folder.glob("[cC]*")
    for name in (*(path.name for path in configs), *_definitions(folder)):
        if name not in files and re.fullmatch(r"(?i)(config|.+/.+)\.ya?ml(\.txt)?", name):
            fix = "end its name with .yaml" if "/" in name else "name it config.yaml"
            yield f"{spelt(str(folder / name))} is not read; {fix}"


def flatten(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, dict) and (value or not key):
        for name, item in value.items():
            yield from flatten(item, (*key, name))
    else:
        yield key, value


def check_policy_name(name: str, tools: Collection[str], where: str) -> None:
    if prefixes.is_rule(name):
        try:
            prefixes.parse(name)
        except ValueError as error:
            raise UsageError(
                f"{where} names `{name[:100]}`, which is not a valid rule; {error}"
            ) from None
    elif name not in (known := [*tools, *CATEGORIES, GIT_REFS]) and not mcp_names.is_valid(name):
        hint = suggestion(name, known)
        if name.startswith(mcp_names.PREFIX):
            hint = "write `mcp__SERVER__TOOL` or `mcp__SERVER__*`"
        raise UsageError(f"{where} names `{name}`, which is not a tool or a category; {hint}")


def _checked(
    found: list[Source], loaded: Loaded, home: Path, project: Path, trusted: bool
) -> Iterator[Source]:
    """`--trust` alone does not cover Claude Code's files, so that a CI job starts nothing new."""
    of_user = {source.path for source in loaded.sources if source.scope == "user"}
    for source in found:
        if source.path not in of_user:  # The project may be the home folder.
            if trusted and (source.is_ours or loaded.config.adopt):
                yield sources.with_scripts(source, project)
            else:
                yield pins.checked(home, project, source)


def _add_layer(loaded: Loaded, folder: Path, files: dict[str, bytes], scope: Scope) -> None:
    if "config.yaml" in files and "config.yml" in files:
        raise UsageError(f"{folder} has both config.yaml and config.yml; keep one")
    loaded.warnings += _misnamed(folder, files)
    written_roles: dict[str, Any] = {}
    for name, data in files.items():
        path = str(folder / name)
        if name.startswith("config."):
            given = yamlfile.tidy(yamlfile.document(data, path, loaded.warnings), Config, path)
            yamlfile.convert(given, Config, path)
            merged = _merge(msgspec.to_builtins(loaded.config), given)
            # A project's list must not uncover what the user's hides.
            merged["hidden_paths"] = [*loaded.config.hidden_paths, *given.get("hidden_paths", ())]
            # A server is replaced whole, so one file's address never gets another's headers.
            merged["mcp_servers"] |= given.get("mcp_servers", {})
            for key in ("unsandboxed_hooks", "fleet"):
                if scope == "project" and key in given:
                    raise UsageError(f"{path}: only your own config can set `{key}`")
            for point, groups in given.get("hooks", {}).items():  # The layers' hooks add up.
                merged["hooks"][point] = [
                    *msgspec.to_builtins(loaded.config.hooks.get(point, ())),
                    *groups,
                ]
            loaded.config = msgspec.convert(merged, Config)
            loaded.origins |= {key: path for key, _ in flatten(given)}
            if not (source := sources.of_config(folder / name, scope, given)).is_empty:
                hooks.check_conditions(source)
                loaded.sources.append(source)
        elif name.startswith("roles/"):
            given = yamlfile.tidy(yamlfile.document(data, path, loaded.warnings), Role, path)
            role = yamlfile.convert(given, Role, path)
            if (other := loaded.origin("roles", role.role)).startswith(f"{folder}/roles/"):
                raise UsageError(f"{path}: the role `{role.role}` is also defined in {other}")
            written_roles[role.role] = given
            loaded.origins["roles", role.role] = path
        else:
            from wakeline.runtime.config import workflows

            name = (workflow := workflows.parse(data, path, loaded.warnings)).workflow
            if (other := loaded.origin("workflows", name)).startswith(f"{folder}/workflows/"):
                raise UsageError(f"{path}: the workflow `{name}` is also defined in {other}")
            loaded.workflows[name], loaded.origins["workflows", name] = workflow, path
    while written_roles:
        _add_role(loaded, next(iter(written_roles)), written_roles)


def _add_role(
    loaded: Loaded, name: str, pending: dict[str, Any], heirs: tuple[str, ...] = ()
) -> None:
    """Add a role after the one that it extends. Its own name means the role that it replaces."""
    given, path = pending.pop(name), loaded.origin("roles", name)
    base, kept = given.get("extends"), {}
    if base in heirs:
        raise UsageError(f"{path}: the roles `{name}` and `{base}` extend each other")
    if base in pending:
        _add_role(loaded, base, pending, (*heirs, name))
    if base is not None:
        if base not in loaded.roles:
            hint = suggestion(base, loaded.roles)
            raise UsageError(f"{path}: `extends` names the unknown role `{base}`; {hint}")
        kept = msgspec.to_builtins(loaded.roles[base])
    loaded.roles[name] = msgspec.convert(_merge(kept, given), Role)
    inherited = loaded.origin("roles", base, "budget_usd") if base else BUILT_IN
    loaded.origins["roles", name, "budget_usd"] = path if "budget_usd" in given else inherited


def _choose_apis(loaded: Loaded) -> None:
    """A provider's default API depends on its address, which any layer may have set."""
    known = loaded.config.providers
    for name, provider in known.items():
        if loaded.origin("providers", name, "api") == BUILT_IN:
            known[name] = msgspec.structs.replace(
                provider, api=providers.default_api(name, provider)
            )


def _merge(below: Any, above: Any) -> Any:
    """Mappings merge key by key. Anything else, a list too, replaces what is below it."""
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {name: _merge(below.get(name), item) for name, item in above.items()}


def _check(loaded: Loaded, tools: Collection[str]) -> None:
    """What can be told only from all the layers together."""
    config = loaded.config
    for name in config.gate_policies:
        check_policy_name(name, tools, f"{loaded.origin('gate_policies', name)}: gate_policies")
    for name in config.mcp_servers:
        if not re.match(mcp_names.SERVER_PATTERN, name):
            file = next(f for key, f in loaded.origins.items() if key[:2] == ("mcp_servers", name))
            raise UsageError(f"{file}: `mcp_servers.{name}`: {mcp_names.SERVER_RULE}")
    for entry in config.network:
        try:
            hosts.parse(entry)
        except ValueError as error:
            raise UsageError(f"{loaded.origin('network')}: `network`: {error}") from None
    for name, provider in config.providers.items():
        files = [origin for key, origin in loaded.origins.items() if key[:2] == ("providers", name)]
        if files and os.path.isabs(files[-1]):  # a variable is checked when its provider is used
            providers.check(name, provider, f"{files[-1]}: ")
    models = {("model",): config.model} | {("tiers", n): text for n, text in config.tiers.items()}
    models |= {("models", name): name for name in config.models}
    for key, text in models.items():
        try:
            if key[0] == "models" and "*" in key[-1].removesuffix("/*"):
                raise UsageError("the only wildcard is PROVIDER/*")
            if text is not None:
                providers.parse_route(text, config.providers, Path("/"))
        except UsageError as error:
            files = [origin for given, origin in loaded.origins.items() if given[: len(key)] == key]
            raise UsageError(f"{files[-1]}: `{'.'.join(key)}`: {error}") from None
    _check_templates(loaded, tools)
    for name, workflow in loaded.workflows.items():
        for role_name in {node.role for node in workflow.nodes.values()} - loaded.roles.keys():
            hint = suggestion(role_name, loaded.roles)
            raise UsageError(
                f"{loaded.origin('workflows', name)}: unknown role `{role_name}`; {hint}"
            )
    tiers = {*roles.TIERS, *config.tiers}
    for name, role in loaded.roles.items():
        if role.model_tier is not None and role.model_tier not in tiers:
            problem = f"`model_tier` cannot be `{role.model_tier}`"
            hint = suggestion(role.model_tier, tiers)
            raise UsageError(f"{loaded.origin('roles', name)}: {problem}; {hint}")


def _check_templates(loaded: Loaded, tools: Collection[str]) -> None:
    config, seen = loaded.config, set()
    for template in config.templates:
        where = f"{loaded.origin('templates')}: the template `{template.id}`"
        if template.id in seen:
            raise UsageError(f"{where} is defined twice")
        seen.add(template.id)
        filtered = (*(template.tool_filter.allow or ()), *template.tool_filter.deny)
        named: list[tuple[str, str | None, Collection[str]]] = [
            ("provider", template.provider, [*config.providers, providers.SCRIPT]),
            ("preset", template.preset, loaded.roles),
            *(("tool", name, tools) for name in filtered if not mcp_names.is_valid(name)),
        ]
        for key, name, known in named:
            if name is not None and name not in known:
                raise UsageError(
                    f"{where} names the unknown {key} `{name}`; {suggestion(name, known)}"
                )

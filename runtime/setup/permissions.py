"""Lists what a session may do, with the source of each setting, and takes a saved prefix back."""

from msgspec import Struct

from wakeline.events.errors import UsageError
from wakeline.runtime.config import loader, mcp_servers, prefixes
from wakeline.runtime.config.yamlfile import suggestion
from wakeline.runtime.setup.settings import Setup


class Setting(Struct, frozen=True):
    value: str
    source: str  # a file, a flag or `built-in`


class PermissionReport(Struct, frozen=True):
    project: str
    gate_mode: Setting
    sandbox: Setting
    sandboxed: bool
    open_hosts: list[Setting]
    gate_policies: dict[str, Setting]
    saved_prefixes: list[Setting]
    claude_rules: list[Setting]
    mcp_servers: list[Setting]  # They run outside the sandbox.
    warnings: list[str]


def in_effect(setup: Setup) -> PermissionReport:
    config, flags, loaded, file = setup.config, setup.flags, setup.loaded, setup.saved_prefixes
    saved, warnings = file.read()
    if setup.sandbox.trouble:
        warnings.append(f"{setup.sandbox.trouble}, so commands are not sandboxed")
    return PermissionReport(
        str(file.project),
        Setting(config.gate_mode, "--gate" if flags.gate_mode else loaded.origin("gate_mode")),
        Setting(config.sandbox, "--sandbox" if flags.sandbox else loaded.origin("sandbox")),
        setup.sandbox.program is not None,
        [Setting(host, loaded.origin("network")) for host in config.network],
        {
            name: Setting(value, _source(setup, name))
            for name, value in config.gate_policies.items()
        },
        [Setting(rule, str(file.path)) for rule in saved],
        [Setting(f"{rule.text}: {rule.kind}", str(rule.file)) for rule in loaded.claude_rules],
        [
            Setting(entry.name, str(entry.source.path))
            for entry in mcp_servers.entries(loaded.sources)
            if entry.source and not entry.inactive
        ],
        warnings,
    )


def remove(setup: Setup, rule: str) -> None:
    """Remove a saved prefix. That holds at once, also in the sessions that are open."""
    file, rule = setup.saved_prefixes, rule.strip()
    if file.remove(rule):
        return
    if rule in setup.config.gate_policies:
        source = _source(setup, rule)
        remedy = "resume with `--allow none`" if source == "--allow" else "remove it there"
        raise UsageError(f"`{rule}` is not a saved prefix, but comes from {source}; {remedy}")
    if prefixes.is_rule(rule):
        loader.check_policy_name(rule, (), "the rule to remove")
    saved = file.read().rules
    hint = suggestion(rule, saved) if saved else "none is"
    raise UsageError(f"`{rule}` is not saved for {file.project}; {hint}")


def _source(setup: Setup, name: str) -> str:
    return "--allow" if name in setup.flags.allow else setup.loaded.origin("gate_policies", name)

"""Prints what a session may do, and where each setting comes from."""

from wakeline.cli import terminal
from wakeline.runtime.setup.permissions import Setting, in_effect
from wakeline.runtime.setup.settings import Setup


def show(setup: Setup, as_json: bool = False) -> None:
    found = in_effect(setup)
    if as_json:
        terminal.print_json(found)
        return
    policies = [
        Setting(f"{name}: {policy.value}", policy.source)
        for name, policy in found.gate_policies.items()
    ]
    sections = {
        "Gate mode": [found.gate_mode],
        "Sandbox": [found.sandbox],
        "Open hosts": found.open_hosts,
        "Gate policies": policies,
        "Saved prefixes": found.saved_prefixes,
    }
    if found.claude_rules:
        sections["Claude Code's rules"] = found.claude_rules
    if found.mcp_servers:
        sections["MCP servers, outside the sandbox"] = found.mcp_servers
    terminal.out_lines(line for item in sections.items() for line in _section(*item))
    for warning in found.warnings:
        terminal.note(warning, "yellow")


def _section(title: str, settings: list[Setting]) -> list[terminal.Line]:
    """A source is often a long path, so it has a line of its own below its settings."""
    if not settings:
        return [(f"{title}: none", "dim")]
    lines: list[terminal.Line] = [(title, "bold")]
    for source in dict.fromkeys(setting.source for setting in settings):
        lines += [(f"  {setting.value}", None) for setting in settings if setting.source == source]
        lines.append((f"    from {source}", "dim"))
    return lines

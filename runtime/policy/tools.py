"""Which tools a session has."""

from collections.abc import Mapping

from msgspec.structs import replace

from wakeline.events.vocabulary import Origin
from wakeline.projections.family import SUBAGENT, TASK
from wakeline.runtime.config.roles import RUNNER, Role
from wakeline.runtime.config.schema import Config
from wakeline.tools import registry
from wakeline.tools.builtin import nodes, runs, subagents
from wakeline.tools.builtin.bash import BASH
from wakeline.tools.builtin.memory import tool as memory
from wakeline.tools.builtin.web import tool as web
from wakeline.tools.contract import AnyTool
from wakeline.tools.workers import tool as workers


def choose(
    role: Role, known: Mapping[str, AnyTool], config: Config, origin: Origin | None
) -> tuple[Role, dict[str, AnyTool]]:
    """The role comes back without the names of installed tools, which are not programs."""
    installed = {name for name, tool in known.items() if tool.group == registry.INSTALLED}
    listed, role = (
        role.tools,
        replace(role, tools=tuple(n for n in role.tools if n not in installed)),
    )
    depth, kind = (len(origin.lineage), origin.kind) if origin else (0, None)
    if role == RUNNER or role.runtime == "claude":  # no model of ours chooses
        fixed = (BASH, nodes.HUMAN) if role == RUNNER else (workers.DISPATCH,)
        return role, {tool.name: tool for tool in fixed}

    def has(tool: AnyTool) -> bool:
        if tool.group == subagents.ASKING:
            return kind == SUBAGENT and not (origin and tool.name in origin.denied_tools)
        if tool.group in (nodes.FINISHING, nodes.ASKING_A_PERSON):
            return kind == TASK and tool.group == nodes.FINISHING
        if origin and _filtered_out(tool.name, origin):
            return False
        if tool.group in subagents.GROUPS:
            return bool(config.templates) and depth < config.max_depth
        if tool.group == workers.GROUP:
            return config.workers.enabled
        if tool.group == runs.GROUP:
            return "orchestrate" in role.capabilities and not (origin and tool is runs.START)
        if tool.group == memory.GROUP:
            return "memory" in role.capabilities
        if tool.group == web.GROUP:
            return bool(role.permissions.network)
        if tool.name in installed:  # for a role that names it, or may run any program anyway
            return tool.name in listed or "bash" in listed
        return role.has_group(tool.group)

    return role, {name: tool for name, tool in known.items() if has(tool)}


def _filtered_out(name: str, origin: Origin) -> bool:
    allowed = origin.allowed_tools
    return name in origin.denied_tools or (allowed is not None and name not in allowed)

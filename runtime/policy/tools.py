"""Decides which tools a session has, and which of them the model is offered in a step."""

from collections.abc import Collection

from msgspec import Struct

from wakeline.events.vocabulary import Origin
from wakeline.projections.family import SUBAGENT, TASK
from wakeline.projections.state import State
from wakeline.runtime.config.roles import RUNNER, Role
from wakeline.runtime.config.schema import Config
from wakeline.tools import registry
from wakeline.tools.builtin import asking, nodes, runs, skill, subagents
from wakeline.tools.builtin.memory import tool as memory
from wakeline.tools.builtin.web import tool as web
from wakeline.tools.contract import AnyTool
from wakeline.tools.mcp import names as mcp
from wakeline.tools.workers import tool as workers


class Audience(Struct, frozen=True):
    """What the person at a session can do. It decides about the tools that wait for them."""

    can_answer: bool = False  # They are at the terminal, or in a conversation.
    can_switch: bool = False  # They can enter plan mode at any time.

    def has(self, tool: AnyTool, state: State) -> bool:
        """A change of tools loses the provider's cache, so no switch of plan mode makes one."""
        if tool.group == asking.PLANNING:
            return self.can_switch or state.plan.was_used
        return self.can_answer or tool.group != asking.QUESTIONING


class ToolPolicy(Struct, frozen=True):
    role: Role
    named: Collection[str]  # the installed tools that the role lists
    config: Config
    origin: Origin | None
    audience: Audience = Audience()

    def allows(self, tool: AnyTool) -> bool:
        role, config, origin = self.role, self.config, self.origin
        depth, kind = (len(origin.lineage), origin.kind) if origin else (0, None)
        if role == RUNNER:  # here and in the next case, the runtime makes the calls itself
            return tool.name in ("bash", nodes.HUMAN.name)
        if role.runtime == "claude":
            return tool.name == workers.DISPATCH.name
        if tool.group in asking.GROUPS:  # A child asks its parent, and has no plan of its own.
            return origin is None and config.gate_policies.get(tool.name) != "deny"
        if tool.group == subagents.ASKING:
            return kind == SUBAGENT and not (origin and tool.name in origin.denied_tools)
        if tool.group in (nodes.FINISHING, nodes.ASKING_A_PERSON):
            return kind == TASK and tool.group == nodes.FINISHING
        if tool.group == mcp.GROUP:
            return self._allows_mcp({tool.name, *mcp.wildcards(mcp.server_of(tool.name))})
        if tool.group == mcp.HELPER_GROUP:  # They come with the servers that they reach.
            return not (origin and tool.name in origin.denied_tools)
        if origin and _is_filtered_out(tool, origin):
            return False
        if tool.group in subagents.GROUPS:
            return bool(config.templates) and depth < config.max_depth
        if tool.group == workers.GROUP:
            return config.workers.enabled
        if tool.group == runs.GROUP:
            is_nested_start = origin is not None and tool.name == runs.start_workflow.name
            return "orchestrate" in role.capabilities and not is_nested_start
        if tool.group == memory.GROUP:
            return "memory" in role.capabilities
        if tool.group == skill.GROUP:
            return role.has_group("read")
        if tool.group == web.GROUP:
            return bool(role.permissions.network)
        if tool.group == registry.INSTALLED:  # a role that may run any program has them all
            return tool.name in self.named or "bash" in role.tools
        return role.has_group(tool.group)

    def allows_all_of(self, server: str) -> bool:
        return self._allows_mcp(set(mcp.wildcards(server)))

    def may_use_server(self, server: str) -> bool:
        """Whether any tool of an MCP server could be allowed. If not, it need not start."""
        listed = (*self.role.tools, *((self.origin and self.origin.allowed_tools) or ()))
        own = (name for name in listed if name.startswith(f"{mcp.PREFIX}{server}__"))
        wildcards = mcp.wildcards(server)
        return any(self._allows_mcp({name, *wildcards}) for name in (*wildcards, *own))

    def _allows_mcp(self, names: set[str]) -> bool:
        """A role that may run any program has every server's tools. Another has to list them."""
        role, origin = self.role, self.origin
        if role == RUNNER or role.runtime == "claude" or (origin and _excludes(origin, names)):
            return False
        return "bash" in role.tools or not names.isdisjoint(role.tools)


def is_offered(tool: AnyTool, state: State) -> bool:
    """Only a turn that a person began can start a run, so that runs cannot start one another."""
    if tool.deferred:
        return tool.name in state.loaded_tools.names
    if tool.group == skill.GROUP:
        catalog = state.surface.latest(skill.CATALOG)
        return bool(catalog and catalog.source.entries)
    if tool.group == subagents.MANAGING:
        return bool(state.family.of_kind(SUBAGENT))
    return tool.name != runs.start_workflow.name or state.turn.by_person


def _is_filtered_out(tool: AnyTool, origin: Origin) -> bool:
    """The job tools come and go with `bash`."""
    names = {tool.name, "bash"} if tool.group == "bash" else {tool.name, tool.follows or tool.name}
    return _excludes(origin, names)


def _excludes(origin: Origin, names: set[str]) -> bool:
    allowed = origin.allowed_tools
    return not names.isdisjoint(origin.denied_tools) or (
        allowed is not None and names.isdisjoint(allowed)
    )

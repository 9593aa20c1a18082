"""The gate in plan mode. It only narrows the usual decision, so no policy or mode can lift it."""

from dataclasses import replace

from wakeline.runtime.policy import gate
from wakeline.runtime.policy.gate import Decision, GatePolicy
from wakeline.tools import registry
from wakeline.tools.builtin import asking, nodes, subagents
from wakeline.tools.builtin.web import tool as web
from wakeline.tools.contract import AnyTool, Needs, ToolError

_REFUSED, _UNPROVEN = "plan:read-only", "plan:unproven"

# These are not of the class `read`, but change no file. A subagent is in plan mode too.
_HARMLESS_GROUPS = (
    *("todo", web.GROUP, nodes.FINISHING, nodes.ASKING_A_PERSON),
    *(*subagents.GROUPS, *asking.GROUPS),
)
_HARMLESS_TOOLS = ("recall", "job_kill", "list_runs", "run_status", "cancel_run")


def decide(policy: GatePolicy, tool: AnyTool, needs: Needs) -> Decision:
    if change := _change(tool, needs):
        return _refusal(change)
    usual = gate.decide(
        replace(policy, sandbox="read-only") if policy.sandboxed else policy, tool, needs
    )
    usual = usual._replace(access=usual.access._replace(read_only=True))
    is_unproven = needs.command and not (policy.sandboxed or needs.command.only_reads)
    if not is_unproven or (usual.verdict == "refuse" and not usual.asks):
        return usual
    why = "no sandbox keeps this command from writing"
    if policy.mode != "ask":
        return _refusal(why)
    reason = "; ".join(filter(None, [f"plan mode is on, and {why}", usual.reason]))
    return Decision("ask", _UNPROVEN, reason, (_UNPROVEN, *usual.asks), usual.access)


def decide_outside(policy: GatePolicy, tool: AnyTool, needs: Needs) -> Decision:
    """Decide on a call while plan mode is off. Raises `ToolError` for one that needs the mode."""
    if tool.group == asking.PLANNING:
        raise ToolError("Plan mode is off, so there is no plan to approve. Do the work.")
    return gate.decide(policy, tool, needs)


def _change(tool: AnyTool, needs: Needs) -> str | None:
    """Say what the call would change that a read-only sandbox cannot stop."""
    if command := needs.command:
        return next(iter([*command.pushes, *command.deploys]), None)
    if needs.writes or not (tool.effect == "read" or _is_harmless(tool)):
        return f"`{tool.name}` may make changes"
    return None


def _is_harmless(tool: AnyTool) -> bool:
    """A tool of the user's may have the name of a built-in one, but never its group."""
    built_in = registry.TOOLS.get(tool.name)
    if built_in is None or built_in.group != tool.group:
        return False
    return tool.group in _HARMLESS_GROUPS or tool.name in _HARMLESS_TOOLS


def _refusal(why: str) -> Decision:
    reason = f"plan mode allows no change until the user approves a plan, and {why}."
    return Decision("refuse", _REFUSED, reason)

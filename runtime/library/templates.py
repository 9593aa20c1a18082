"""Turns a Claude Code agent into a subagent template. Its file can only narrow the parent."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wakeline.events.vocabulary import Origin, Route
from wakeline.runtime.config import claude_names
from wakeline.runtime.config.schema import Config, Template, ToolFilter
from wakeline.runtime.library.entries import Agent, Prompt
from wakeline.runtime.library.expansion import for_model
from wakeline.tools.builtin import subagents
from wakeline.tools.builtin.skill import SKILL

_GROUPS = (subagents.DELEGATING, subagents.MANAGING)
_DELEGATING = tuple(tool.name for tool in subagents.TOOLS if tool.group in _GROUPS)
_TOOLS = claude_names.TOOLS | {"Agent": _DELEGATING, "Task": _DELEGATING}
_BY_LOWER_CASE = {name.lower(): tools for name, tools in _TOOLS.items()}
_TIERS = {"opus": "strong", "haiku": "cheap"}


class Parent(NamedTuple):
    role: str
    route: Route
    origin: Origin | None  # if it is a child itself


def of(agent: Agent, skills: Mapping[str, Prompt], config: Config, parent: Parent) -> Template:
    """The child has its parent's role."""
    chosen = configured_model(agent.model, config)
    provider, _, model = (chosen or "").partition("/")
    route = Route(provider, model) if chosen else parent.route
    preloaded = (SKILL.render(for_model(skills[name])) for name in agent.skills if name in skills)
    return Template(
        id=agent.name,
        name=agent.name,
        description=agent.description,
        provider=route.provider,
        model=route.model,
        preset=parent.role,
        persona="\n\n".join(filter(None, [agent.body, *preloaded])),
        reasoning_effort=route.reasoning_effort,
        max_tokens=route.max_tokens,
        max_steps=agent.max_turns,
        tool_filter=_tool_filter(agent, parent.origin),
    )


def configured_model(wanted: str, config: Config) -> str | None:
    """Return the model if the user's config names it. Otherwise the parent's is used."""
    if tier := config.tiers.get(wanted) or config.tiers.get(_TIERS.get(wanted, "")):
        return tier
    named = [config.model, *config.tiers.values()]
    named += [f"{template.provider}/{template.model}" for template in config.templates]
    return next((one for one in named if one and wanted in (one, one.partition("/")[2])), None)


def without_effect(agent: Agent) -> list[str]:
    """Return the entries of `tools` that give the child no tool."""
    return [name for name in agent.tools or () if name != "*" and not _ours([name])]


def _tool_filter(agent: Agent, above: Origin | None) -> ToolFilter:
    """No filter can express a pattern such as `Bash(git:*)`, so that tool is left out whole."""
    denied = _ours(name.partition("(")[0] for name in agent.disallowed_tools)
    allowed = None if agent.tools is None or "*" in agent.tools else _ours(agent.tools)
    if above and (limit := above.allowed_tools) is not None:
        allowed = tuple(name for name in limit if allowed is None or name in allowed)
    return ToolFilter(allow=allowed, deny=(*denied, *(above.denied_tools if above else ())))


def _ours(names: Iterable[str]) -> tuple[str, ...]:
    found: list[str] = []
    for name in (name.strip().removesuffix("(*)") for name in names):
        if name.startswith("mcp__"):
            found.append(name if name.count("__") > 1 or "*" in name else f"{name}__*")
        else:
            found += _BY_LOWER_CASE.get(name.lower(), ())
    return tuple(dict.fromkeys(found))

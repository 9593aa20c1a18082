"""Leaves wakeline's own wording out of a rerun's comparison, so that an upgrade fails no test.

Each session logs what is built in, so a new tool or a reworded prompt needs no entry here. Only
0.1.0 did not log it, and the facts about that release never change.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Message
from wakeline.replay.diff import spelt
from wakeline.tools import registry
from wakeline.tools.builtin import asking
from wakeline.tools.mcp import names as mcp

# The length and the start of the SHA-256 of each built-in role's prompt.
_PROMPTS_0_1_0 = {"coder": (607, "7a957f525cd29e2d"), "assistant": (601, "b31b7b7bc49417ee")}
_WORKERS_0_1_0 = ("claude", "opencode", "codex", "xdev")
_WORKFLOWS_0_1_0 = (
    "- feature: Researches, specifies, implements and tests a feature, then commits it and opens "
    "a pull request.",
    "- fix: Makes a small change, gets the tests to pass, and commits once a person approves.",
)
_LISTING = re.compile(r"(There is no tool `.*`; you have:|Bad arguments: .*`[\w-]+` takes) .*")
_EDIT_HINT = re.compile(r"(?s)(\nold_string is (?:not )?in [^\n]*)\n.*")


def recorded_built_ins(
    terms: v.Terms | None, system: str, tools: Sequence[v.ToolSchema]
) -> v.BuiltIns:
    """Return what was built in at a request. In another agent's log, nothing was."""
    if terms is None:
        return v.BuiltIns()
    return terms.built_ins or _as_in_0_1_0(system, tools)


def _as_in_0_1_0(system: str, tools: Sequence[v.ToolSchema]) -> v.BuiltIns:
    role, length = None, 0
    for name, (size, digest) in _PROMPTS_0_1_0.items():
        if sha256(system[:size].encode(errors="replace")).hexdigest().startswith(digest):
            role, length = name, size
    described = {tool.name: tool.description for tool in tools}
    workers = described.get("dispatch_worker", "").rpartition("is one of:")[2]
    workflows = re.split(r"\n- ([^:\n]+): ", described.get("start_workflow", ""))
    # The earliest logs of 0.1.0 have the rest of the group `read` without `sightline`.
    unknown = {"sightline"} - described.keys()
    return v.BuiltIns(
        tools=tuple(registry.ORIGINAL - unknown),
        prompt_role=role,
        prompt_length=length,
        allowed_workers={name: name in workers for name in _WORKERS_0_1_0},
        user_workflows=dict(zip(workflows[1::2], workflows[2::2], strict=True)),
    )


def spelt_result(result: Message) -> str:
    """Two errors list tools or arguments. The lists are left out, as the schemas are compared.

    So are the lines that a failed `edit` shows, since a release may choose other ones or none.
    """
    if not result.is_error:
        return spelt(result)
    return _EDIT_HINT.sub(r"\1", _LISTING.sub(r"\1 ...", spelt(result)))


@dataclass(frozen=True)
class Releases:
    """Each method returns the recorded text and today's, which differ only by the user's doing."""

    then: v.BuiltIns
    now: v.BuiltIns

    def prompts(self, recorded: str, today: str) -> tuple[str, str]:
        role = self.then.prompt_role
        if recorded == today or role is None or role != self.now.prompt_role:
            return recorded, today
        label = f"[the built-in prompt of {role}]"
        return label + recorded[self.then.prompt_length :], label + today[self.now.prompt_length :]

    def tools(
        self, recorded: Sequence[v.ToolSchema], today: Sequence[v.ToolSchema]
    ) -> tuple[str, str]:
        added = set(self.now.tools) - set(self.then.tools) - {tool.name for tool in recorded}
        removed = set(self.then.tools) - registry.TOOLS.keys() - {tool.name for tool in today}
        # Whether these were offered depended on who was there, which a rerun cannot repeat.
        attended = {tool.name for tool in asking.TOOLS}
        removed |= attended.intersection(self.then.tools)
        added |= attended.intersection(self.now.tools)
        # Release 0.1.0 did not read agent files.
        added |= set(self.now.for_agent_files) - {tool.name for tool in recorded}
        # A rerun starts no MCP server.
        removed |= {t.name for t in recorded if mcp.is_valid(t.name)} - {t.name for t in today}
        before = self._rows([tool for tool in recorded if tool.name not in removed], self.then)
        after = self._rows([tool for tool in today if tool.name not in added], self.now)
        return "\n".join(before), "\n".join(after)

    def _rows(self, tools: Sequence[v.ToolSchema], side: v.BuiltIns) -> Iterator[str]:
        shared = set(self.then.tools) & set(self.now.tools)
        for name in sorted(tool.name for tool in tools if tool.name in shared):
            yield f"{name} (built in)"
            yield from (f"  {row}" for row in sorted(self._settings(name, side)))
        yield from (jsontext.as_text(tool, indent=2) for tool in tools if tool.name not in shared)

    def _settings(self, tool: str, side: v.BuiltIns) -> list[str]:
        """Return the user's part of a built-in tool's description."""
        if tool == "dispatch_worker":
            known = self.then.allowed_workers.keys() & self.now.allowed_workers.keys()
            return [f"- {name}" for name in known if side.allowed_workers[name]]
        if tool == "start_workflow":
            rows = (f"- {name}: {text}" for name, text in side.user_workflows.items())
            return [row for row in "\n".join(rows).splitlines() if row not in _WORKFLOWS_0_1_0]
        return []

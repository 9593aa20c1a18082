"""The shape of a workflow file, and what is checked when one is loaded."""

from collections.abc import Container, Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from wakeline.events.errors import UsageError
from wakeline.runtime.config import yamlfile
from wakeline.runtime.config.roles import DEFAULT_ROLE
from wakeline.runtime.config.yamlfile import Section, suggestion

END = "end"  # as the target of an edge, unless a node has that name
Name = Annotated[str, Meta(pattern=r"^[\w-]{1,64}$")]
Words = Annotated[str, Meta(pattern=r"\S")]

# For each type of node: the keys that it needs, and the others that it may have.
_KEYS = {
    "task": ("", "instruction with_workers role budget_share next"),
    "code": ("command", "idempotent timeout_sec network next"),
    "gate": ("checks", "on_pass on_fail max_retries timeout_sec network"),
    "decide": ("options", "question role budget_share"),
    "human": ("question", "next on_deny on_revise"),
    "git": ("", "action message next"),
    "parallel": ("branches", "join"),
}


class Check(Section, frozen=True, kw_only=True, omit_defaults=True):
    """One of the first three."""

    command: Words | None = None
    file: Words | None = None
    changes: Name | None = None  # a node, which must have changed files that no earlier one did
    matching: Words | None = None  # a glob, of which one of those must be a file with content


class Node(Section, frozen=True, kw_only=True, omit_defaults=True):
    type: Literal["task", "code", "gate", "decide", "human", "git", "parallel"]
    next: Name | None = None
    role: str = DEFAULT_ROLE
    instruction: str = ""
    with_workers: str | None = None  # the instruction, if workers are enabled
    budget_share: Annotated[float, Meta(gt=0, le=1)] | None = None
    command: Words | None = None
    idempotent: bool = False
    timeout_sec: Annotated[float, Meta(gt=0, le=3600)] = 1800
    network: bool = False
    checks: tuple[Literal["tests", "committed"] | Check, ...] = ()
    on_pass: Name | None = None
    on_fail: Name | None = None
    max_retries: Annotated[int, Meta(ge=0)] = 3
    question: Words | None = None
    options: dict[str, Name] = field(default_factory=dict)  # where each leads
    on_deny: Name | None = None
    on_revise: Name | None = None  # where a denial with a note leads
    action: Literal["commit", "pull_request"] = "commit"
    message: Words | None = None
    branches: tuple[Name, ...] = ()
    join: Name | None = None

    @property
    def onward(self) -> list[str]:
        """Where it can lead if all goes well; "" where the edge is left out."""
        edges = (self.next, self.on_pass, *self.options.values(), *self.branches)
        return [name for name in edges if name] or [""]

    @property
    def edges(self) -> list[str]:
        others = (self.join, self.on_fail, self.on_deny, self.on_revise)
        return [name for name in (*self.onward, *others) if name]


class Workflow(Section, frozen=True, kw_only=True):
    workflow: Name
    description: str = ""
    start: Name
    nodes: dict[Name, Node]
    conversation: bool = False

    @property
    def speaker(self) -> Node | None:
        """If it is a conversation with one role, the node that names that."""
        first = self.nodes[self.start]
        return (
            first if self.conversation and len(self.nodes) == 1 and first.type == "task" else None
        )

    def first_after(self, name: str, type_: str) -> Node | None:
        """Return the nearest node of a type that can follow this one if all goes well."""
        after, pending = self._successors(), [name]
        for at in pending:
            if at != name and self.nodes[at].type == type_:
                return self.nodes[at]
            pending += [to for to in after[at] if to and to not in pending]
        return None

    def last_tasks(self) -> set[str]:
        """Those with no task downstream if all goes well. In a loop, those that can end the run."""
        tasks = {name for name, node in self.nodes.items() if node.type == "task"}
        after = self._successors()

        def below(name: str, stops: Container[str] = ()) -> set[str | None]:
            found = set(pending := after[name].copy())
            for at in pending:
                if at is not None and at not in stops:
                    pending += (fresh := set(after[at]) - found)
                    found |= fresh
            return found

        reach = {name: below(name) for name in tasks}
        return {
            name
            for name in tasks
            if all(name in reach[other] for other in tasks & reach[name])
            and (None in below(name, tasks) or None not in reach[name])
        }

    def _successors(self) -> dict[str, list[str | None]]:
        """Where each node leads if all goes well: at a branch's end, the join. None is the end."""
        nodes = self.nodes
        inside = {name: _reached(nodes, [*n.branches], n.join) for name, n in nodes.items()}

        def resolved(target: str | None, source: str) -> str | None:
            if target in nodes:
                return target
            around = (name for name in nodes if source in inside[name])
            fan = min(around, key=lambda name: len(inside[name]), default=None)
            return resolved(nodes[fan].join, fan) if fan else None

        return {name: [resolved(to, name) for to in node.onward] for name, node in nodes.items()}


def parse(data: bytes, path: str, warnings: list[str] | None = None) -> Workflow:
    document = yamlfile.document(data, path, warnings)
    if isinstance(document, dict) and isinstance(document.get("nodes"), list):
        document["nodes"] = _by_id(document["nodes"], path)
    given = yamlfile.tidy(document, Workflow, path)
    workflow = yamlfile.convert(given, Workflow, path)
    for fault in _faults(workflow, given["nodes"]):
        raise UsageError(f"{path}: {fault}")
    return workflow


@cache
def built_in() -> dict[str, Workflow]:
    paths = sorted(Path(__file__).with_name("builtin_workflows").glob("*.yaml"))
    return {path.stem: parse(path.read_bytes(), str(path)) for path in paths}


def _by_id(nodes: list[Any], path: str) -> dict[Any, Any]:
    named = {str(node["id"]): node for node in nodes if isinstance(node, dict) and "id" in node}
    if len(named) < len(nodes):
        raise UsageError(f"{path}: each node in a list needs an `id` of its own")
    return {
        name: {k: item for k, item in node.items() if k != "id"} for name, node in named.items()
    }


def _faults(workflow: Workflow, given: dict[str, dict[str, Any]]) -> Iterator[str]:
    nodes = workflow.nodes
    if workflow.start not in nodes:
        yield f"`start` names no node; {suggestion(workflow.start, nodes)}"
    if len(nodes) > 200:
        yield "a workflow may have 200 nodes at most"
    for name, node in nodes.items():
        needed, optional = (keys.split() for keys in _KEYS[node.type])
        for key in given[name].keys() - {"type", *needed, *optional}:
            hint = suggestion(key, needed + optional)
            yield f"the {node.type} node `{name}` takes no `{key}`; {hint}"
        yield from (
            f"the {node.type} node `{name}` needs `{k}`" for k in needed if not given[name].get(k)
        )
        if node.on_revise and (node.on_revise not in nodes or nodes[node.on_revise].type != "task"):
            tasks = [other for other in nodes if nodes[other].type == "task"]
            yield f"`on_revise` of `{name}` must name a task; {suggestion(node.on_revise, tasks)}"
        checks = [check for check in node.checks if isinstance(check, Check)]
        if any([c.command, c.file, c.changes].count(None) != 2 for c in checks):
            yield f"each check of `{name}` needs one of `command`, `file` and `changes`"
        for target in [*node.edges, *(check.changes for check in checks if check.changes)]:
            if target not in nodes and (target != END or target in node.branches):
                yield f"`{name}` names the unknown node `{target}`; {suggestion(target, nodes)}"
    reached = _reached(nodes, [workflow.start])
    yield from (f"nothing leads to the node `{name}`" for name in nodes if name not in reached)
    for name, node in nodes.items():
        inside = [n for first in node.branches for n in _reached(nodes, [first], node.join)]
        if name in inside or len(set(inside)) < len(inside):
            yield f"the branches of `{name}` must stay apart until its `join`"
        bare = {n: other for n, other in nodes.items() if len(other.edges) == 1 and other.next}
        if name in _reached(bare, node.edges):
            yield f"`{name}` is in a loop with no way out"


def _reached(nodes: dict[str, Node], starts: list[str], stop: str | None = None) -> set[str]:
    found: set[str] = set()
    pending = starts.copy()
    for name in pending:
        if name in nodes and name != stop and name not in found:
            found.add(name)
            pending += nodes[name].edges
    return found

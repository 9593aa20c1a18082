"""A session with its descendants. The tree's status, cost and remaining work are decided here.

Everything in this module is pure. `catalog` reads the logs and passes them in.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from wakeline.projections.family import WORKER
from wakeline.projections.state import Overview
from wakeline.projections.status import Status
from wakeline.projections.summary import Child, Summary, partial_cost

MAX_DEPTH = 50


class Facts(Struct, frozen=True, array_like=True):
    """What the tree needs to know about one log, besides its summary."""

    in_turn: bool = False
    is_due: bool = False  # it was cut short, or it has a message that will start a turn
    is_unfinished: bool = False
    ended_turns: list[int] = []  # as a child; its parent must hear of each
    reported_turns: dict[str, set[int]] = {}  # of each child that has not been deleted
    priced_usd: float = 0
    budget_usd: float | None = None
    has_snapshots: bool = False  # of its own changes
    is_served: bool = False  # `serve` has hosted it
    is_at_rest: bool = False  # it stopped in good order in mid-turn, and left no job open
    answered: list[str] = []  # the questions that are decided, and whose calls have no result
    is_declined: bool = False  # a person's no ended the run

    @classmethod
    def of(cls, seen: Overview) -> Self:
        progress, family, terms = seen.progress, seen.family, seen.terms.latest
        failure = progress.last_end.error if progress.last_end and not progress.in_turn else None
        return cls(
            progress.in_turn,
            progress.was_cut_short or seen.has_message_to_answer,
            progress.is_unfinished,
            family.ended_turns,
            {child.id: family.reported.get(child.id, set()) for child in family.named.values()},
            seen.spend.priced_usd,
            terms.budget_usd if terms else None,
            seen.activity.has_snapshots,
            bool(terms and terms.flags.served),
            progress.is_parked and not seen.jobs.open,
            list(seen.approvals.answered),
            failure is not None and failure.code == "DECLINED",
        )


class Tree(NamedTuple):
    summary: Summary  # once the tree is built, its status and cost include the descendants'
    facts: Facts = Facts()
    children: tuple["Tree", ...] = ()

    def walk(self) -> Iterator["Tree"]:
        """The session and all its descendants, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def summaries(self) -> list[Summary]:
        return [member.summary for member in self.walk()]


def build(root: Tree, children_of: Callable[[Summary], Iterable[Tree]]) -> Tree:
    """Attach the descendants to a session. Each log is used once, even if bad logs form a ring."""
    seen = {root.summary.path}

    def grown(node: Tree, depth: int) -> Tree:
        children = []
        for child in children_of(node.summary) if depth < MAX_DEPTH else ():
            if child.summary.path not in seen:
                seen.add(child.summary.path)
                children.append(grown(child, depth + 1))
        return Tree(_with_children(node, children), node.facts, tuple(children))

    return grown(root, 0)


def has_work(tree: Tree, *, as_child: bool = False) -> bool:
    """Whether a host would find anything to do here, short of retrying a turn that was stopped.

    A turn that fails or pauses does not stop the children that it started. But a parent does not
    wake a child that has stopped in that way, so `as_child` leaves out such a child's descendants.
    """
    facts = tree.facts
    if facts.is_due or (as_child and facts.is_unfinished):
        return facts.is_due
    return any(
        not reported.issuperset(child.facts.ended_turns) or has_work(child, as_child=True)
        for child in tree.children
        if (reported := facts.reported_turns.get(child.summary.id)) is not None
    )


def _status(node: Tree, children: list[Tree]) -> Status:
    """A session is not `completed` while one of its descendants has work left."""
    own = node.summary.status
    statuses = {child.summary.status for child in children}
    if "waiting" in statuses:
        return "waiting"
    if own != "completed":
        return own
    if "running" in statuses:
        return "running"
    ours = (child for child in children if child.summary.id in node.facts.reported_turns)
    stopped = {child.summary.status for child in ours if has_work(child, as_child=True)}
    return "crashed" if "crashed" in stopped else "paused" if "paused" in stopped else own


def _with_children(node: Tree, children: list[Tree]) -> Summary:
    parent = node.summary
    if not children and not parent.children:
        return parent
    found = [child.summary for child in children]
    listed = {child.id: child for child in parent.children}
    costs = {child.id: child.tree_cost_usd for child in found}
    for child in found:
        name = (listed[child.id].name if child.id in listed else None) or child.name
        listed[child.id] = Child(child.id, child.kind, name, child.template, child.status)
    # A worker's cost is already in its parent's log.
    parts = [parent.cost_usd, *(costs.get(c.id) for c in listed.values() if c.kind != WORKER)]
    total = None if None in parts else round(sum(filter(None, parts)), 10)
    if parent.tree_cost_usd != parent.cost_usd:  # another agent stated the total itself
        total = parent.tree_cost_usd
    # A run lists the files of its finished tasks itself, without their caches.
    at_work = {n.child for n in parent.nodes if n.status not in ("completed", "failed")}
    unlisted = (child for child in children if not parent.nodes or child.summary.id in at_work)
    below = (member for child in unlisted for member in child.walk() if member.facts.has_snapshots)
    files = (n for m in below if m.summary.cwd == parent.cwd for n in m.summary.files_changed)
    asks = {child.id: child.questions[0].id for child in found if child.questions}
    return replace(
        parent,
        nodes=[
            replace(n, status="waiting", waits_for=asks[n.child]) if n.child in asks else n
            for n in parent.nodes
        ],
        children=list(listed.values()),
        files_changed=list(dict.fromkeys([*parent.files_changed, *files])),
        tree_cost_usd=total,
        priced_usd=partial_cost(total, sum(member.known_usd for member in (parent, *found))),
        status=_status(node, children),
        questions=[question for member in (parent, *found) for question in member.questions],
    )

"""Whether a tree with no host only waits for a person, or could continue. This module is pure."""

from collections.abc import Iterator

from wakeline.projections.tree import Tree

Reason = tuple[str, str, object]  # a session's id, a kind, and what tells two of that kind apart


def is_parked(tree: Tree) -> bool:
    """Return whether a member stopped at a question, which may have been answered since."""
    return any(member.summary.questions or member.facts.answered for member in tree.walk())


def reasons_to_wake(tree: Tree) -> frozenset[Reason]:
    """Return what a host would do here. Unlike `tree.has_work`, this leaves out waiting."""
    is_cancelled = tree.summary.status == "cancelled" and not tree.facts.is_due
    return frozenset(_reasons(tree, is_cancelled))


def _reasons(tree: Tree, is_cancelled: bool) -> Iterator[Reason]:
    summary, facts = tree.summary, tree.facts
    yield from ((summary.id, "answer", question) for question in facts.answered)
    if facts.is_due and not _only_waits(tree):
        yield summary.id, "turn", (summary.turns, summary.steps, facts.in_turn)
    for child in tree.children:
        if (reported := facts.reported_turns.get(child.summary.id)) is None:
            continue
        # News of a child that was cancelled with its root must not start the root again.
        if not (is_cancelled and child.summary.status == "cancelled"):
            unreported = (turn for turn in child.facts.ended_turns if turn not in reported)
            yield from ((child.summary.id, "ending", turn) for turn in unreported)
        if child.facts.is_due or not child.facts.is_unfinished:
            yield from _reasons(child, is_cancelled)


def _only_waits(tree: Tree) -> bool:
    """A host that was killed may have had a job or another branch at work beside the question."""
    summary, facts = tree.summary, tree.facts
    is_cut = any(node.status == "paused" and node.type != "parallel" for node in summary.nodes)
    return facts.is_at_rest and bool(summary.questions) and not is_cut

"""Tells whether the gates and approvals that a run has just passed still hold for its files.

A task or a command changes files on purpose, so only the nodes since the last of those count.
"""

from collections.abc import Iterator

from wakeline.projections.runs import Run, Visit
from wakeline.runtime.workflows.changeset import Changeset
from wakeline.runtime.workflows.node_calls import Outcome

_MOST_RETURNS = 2  # Formatters settle after one.


def go_back_if_stale(
    run: Run, visit: Visit, changeset: Changeset, shown: str | None = None
) -> Outcome | None:
    """Return the outcome that leads back to the first check, if the files have changed since.

    `shown` is the digest of what this node itself has shown to a person.
    """
    if "/" in visit.started.id:  # The other branches may change files at any time.
        return None
    passed = checks_before(run)
    latest = {one.started.node: one.ended for top in passed for one in with_branches(run, top)}
    if {shown, *(ended.digest for ended in latest.values() if ended)} <= {changeset.digest, None}:
        return None
    if shown is None and _unseen_returns(run) >= _MOST_RETURNS:
        return Outcome(False, "each gate changes files that another has checked, without end")
    first = next((one.started.node for one in passed if one.type != "decide"), visit.started.node)
    text = f"the files have changed since they were checked, so the run goes back to `{first}`"
    return Outcome(False, text, first, "stale", shown)


def _unseen_returns(run: Run) -> int:
    """Count how often in a row the run has gone back without asking anyone or changing course."""
    count = 0
    for ended in run.ended:
        if ended.reason == "stale" and ended.digest is None:
            count += 1
        elif run.visits[ended.id].type in ("task", "code", "git", "human"):
            count = 0
    return count


def checks_before(run: Run) -> list[Visit]:
    """Return the visits since the files last changed, without those inside a parallel node."""
    found: list[Visit] = []
    for visit in (run.visits[ended.id] for ended in run.ended if "/" not in ended.id):
        assert visit.ended is not None
        types = {one.type for one in with_branches(run, visit)}
        if visit.ended.status == "failed" and visit.ended.next is None:
            continue  # It ended the run, and a resume has tried it again.
        if visit.ended.reason == "stale" or types & {"task", "code", "git"}:
            found = []
        else:
            found.append(visit)
    return found


def with_branches(run: Run, visit: Visit) -> Iterator[Visit]:
    yield visit
    if visit.type == "parallel":
        node = f"{visit.started.node}."
        prefix = f"{node}{visit.started.id.removeprefix(node).partition('r')[0]}/"
        yield from (one for id_, one in run.visits.items() if id_.startswith(prefix))

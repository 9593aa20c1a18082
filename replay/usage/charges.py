"""Turns the ledgers of many logs into charges: each request once, with its price and its root.

One request can be in several logs. `import` copies a history, Claude Code copies rows into a forked
transcript, and a worker has a transcript of its own besides its total in its parent's log.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events.messages import Usage, is_fuller
from wakeline.events.vocabulary import StatedCost
from wakeline.projections.index.logs import LogInfo
from wakeline.projections.index.requests import Ledger, Request
from wakeline.replay.usage.prices import PriceList

Log = tuple[LogInfo, Ledger]
Statement = tuple[int, StatedCost]


class Charge(Struct, gc=False):
    root: LogInfo
    request: Request
    usd: float | None
    session: str  # that made the request


class _Tree(Struct, gc=False):
    root: LogInfo
    members: list[Log]
    statements: list[Statement] = []  # of the root, in order of time


def charges(logs: Sequence[Log], links: Mapping[str, str], prices: PriceList) -> Iterator[Charge]:
    """Yield each request once. `links` gives the parents that the children's logs do not name."""
    logs = _without_old_imports(logs)
    workers: dict[str, int] = {}
    for _, ledger in logs:
        for session, ended in ledger.workers.items():
            workers[session] = max(ended, workers.get(session, ended))
    counted: dict[Hashable, _Tree] = {}
    fullest = _fullest(logs)
    for tree in _trees(logs, links):
        root = tree.root
        every = {
            key: Charge(root, request, prices.cost(request), session)
            for key, (session, request) in _requests_in(tree.members, fullest).items()
        }
        own = {key: charge for key, charge in every.items() if key not in counted}
        if tree.statements:
            time, stated = tree.statements[-1]
            copied = [(c.request.time, counted[key]) for key, c in every.items() if key not in own]
            source = max(copied, key=lambda copy: copy[0])[1] if copied else None
            added = _added_by_fork(stated, list(own.values()), source) if source else None
            if not (added and _spread(time, added, list(own.values()), is_exact=False)):
                _spread(time, stated, list(every.values()), is_exact=source is not None)
        # Later requests were made by a person, not by the worker.
        ended_as_worker = workers.get(root.session)
        for charge in own.values():
            if ended_as_worker is None or charge.request.time > ended_as_worker:
                yield charge
        counted |= dict.fromkeys(own, tree)


def _trees(logs: Sequence[Log], links: Mapping[str, str]) -> list[_Tree]:
    """Group logs by root, oldest first, so that a copied request is charged to its original.

    A fork starts with the same row as its source, but it states its first total later.
    """
    by_id = {about.session: about for about, _ in reversed(logs)}
    trees: dict[str, _Tree] = {}
    for log in logs:
        root, below = by_id[log[0].session], set()
        while root.session not in below:  # Bad logs may form a cycle.
            below.add(root.session)
            root = by_id.get(links.get(root.session) or root.parent or "", root)
        tree = trees.setdefault(root.session, _Tree(root, []))
        tree.members.append(log)
        if log[0].session == root.session:
            tree.statements = sorted([*tree.statements, *log[1].stated], key=lambda one: one[0])

    def age(tree: _Tree) -> tuple[int, int, int]:
        root = tree.root
        return (
            root.created,
            tree.statements[0][0] if tree.statements else root.updated,
            root.updated,
        )

    return sorted(trees.values(), key=age)


def _fullest(logs: Sequence[Log]) -> dict[str, Usage]:
    """Find the final counts of each reply. One of its logs may have only its early rows."""
    found: dict[str, Usage] = {}
    for _, ledger in logs:
        for request in ledger.requests:
            if (usage := request.usage) and (key := usage.reply_id):
                found[key] = usage if is_fuller(usage, found.get(key, usage)) else found[key]
    return found


def _requests_in(
    members: list[Log], fullest: Mapping[str, Usage]
) -> dict[Hashable, tuple[str, Request]]:
    """Return each request of a tree once, with the session that made it.

    That is the oldest session that has it as a step, or else the oldest that has it at all.
    """
    found: dict[Hashable, tuple[str, Request]] = {}
    for about, ledger in sorted(members, key=lambda log: (log[0].created, -log[0].updated)):
        for key, request in _identified(about.session, ledger.requests):
            if key not in found or (found[key][1].inline and not request.inline):
                usage = fullest[key] if isinstance(key, str) else request.usage
                whole = request if usage is request.usage else replace(request, usage=usage)
                found[key] = about.session, whole
    return found


def _without_old_imports(logs: Sequence[Log]) -> list[Log]:
    """Leave out what 0.1.0 copied from a history that is here too, since it counted wrongly."""
    present, kept = {about.session for about, ledger in logs if not ledger.old_import}, []
    for about, ledger in logs:
        source, copied = ledger.old_import or (None, 0)
        later = Ledger(ledger.requests[copied:], ledger.workers) if source in present else ledger
        kept.append((about, later))
    return kept


def _identified(session: str, requests: list[Request]) -> Iterator[tuple[Hashable, Request]]:
    """Yield each request with a key that its copies in other logs share.

    Two identical requests in one log get different keys.
    """
    alike: dict[Hashable, int] = {}
    for request in requests:
        usage = request.usage
        if usage and usage.reply_id:
            yield usage.reply_id, request
            continue
        tokens = (usage.input_tokens, usage.output_tokens) if usage else None
        looks = (request.id, request.time) if request.id else (session, request.time, tokens)
        alike[looks] = alike.get(looks, 0) + 1
        yield (looks, alike[looks]), request


def _added_by_fork(stated: StatedCost, own: list[Charge], source: _Tree) -> StatedCost | None:
    """Take off a fork's total what its source had spent by then, if the source stated that."""
    began = min((charge.request.time for charge in own), default=0)
    if not (earlier := [one for one in source.statements if one[0] <= began]):
        return None
    time, before = earlier[-1]
    if any(time < r.time < began for _, ledger in source.members for r in ledger.requests):
        return None
    return StatedCost(stated.usd - before.usd, stated.output_tokens - before.output_tokens)


def _spread(time: int, stated: StatedCost, tree: list[Charge], is_exact: bool) -> bool:
    """Divide an agent's stated total among its requests. Return whether it could be used.

    The total includes requests that the transcript leaves out. It is used only if it covers all
    that the tree did, or all that it had done by then. With `is_exact` it must cover no more than
    that: the rest of a fork's total may be its source's, and be counted there.
    """
    unlogged = [(c, u) for c in tree if (u := c.request.usage) and u.cost_usd is None]
    for covered in (unlogged, [(c, u) for c, u in unlogged if c.request.time <= time]):
        unseen = stated.output_tokens - sum(usage.output_tokens for _, usage in covered)
        if unseen < 0 or (is_exact and unseen):
            continue
        weights = [charge.usd or 0.0 for charge, _ in covered]
        if not all(weights):
            weights = [u.input_tokens + u.cache_write_tokens + u.output_tokens for _, u in covered]
        if stated.usd > 0 and (whole := sum(weights)) > 0:  # A stated cost of zero means unknown.
            for (charge, _), weight in zip(covered, weights, strict=True):
                charge.usd = stated.usd * (weight / whole)
            return True
        break
    return False
